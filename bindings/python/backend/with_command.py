"""maturin's build backend, with the `evc` command added to the wheel, and a platform tag that holds for both.

maturin builds either a module or a program. The command is the real program and no Python script, so that it starts at
once and leaves signals as it finds them.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import maturin  # type: ignore[import-untyped]

Settings = Mapping[str, Any] | None

# maturin puts this folder's `scripts` into the wheel.
DATA = Path("perf_evc._native.data")

build_sdist = maturin.build_sdist
get_requires_for_build_sdist = maturin.get_requires_for_build_sdist
get_requires_for_build_wheel = maturin.get_requires_for_build_wheel
get_requires_for_build_editable = maturin.get_requires_for_build_editable
prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel
prepare_metadata_for_build_editable = maturin.prepare_metadata_for_build_editable


def build_command(settings: Settings) -> str:
    """Builds the command with maturin's profile and target, and gives its path."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--profile", default=maturin.get_config()["profile"])
    parser.add_argument("--target")
    chosen, _ = parser.parse_known_args(maturin.get_maturin_pep517_args(settings))

    # Naming both packages gives their dependencies the features that maturin's build will ask for.
    cargo = ["cargo", "build", "-p", "evc", "-p", "perf-evc", "--bin", "evc", "--profile", chosen.profile]
    cargo += ["--manifest-path", maturin.get_config().get("manifest-path", "Cargo.toml")]
    cargo += ["--message-format", "json-render-diagnostics", *(["--target", chosen.target] if chosen.target else [])]
    messages = subprocess.run(cargo, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return str(next(filter(None, (json.loads(message).get("executable") for message in messages))))


@contextmanager
def command_in_place(settings: Settings) -> Iterator[None]:
    command = build_command(settings)
    (DATA / "scripts").mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy(command, DATA / "scripts")
        yield
    finally:
        shutil.rmtree(DATA)


def with_platform_tag(wheel: Path) -> Path:
    """The wheel under the manylinux or musllinux tag that the symbols of its two binaries allow.

    maturin would look only at the module. If no tag fits, the wheel stays as it is, which serves on this machine.
    """
    tagged = wheel.parent / "tagged"
    repair = [sys.executable, "-m", "auditwheel", "repair", "--patcher", "none", "--wheel-dir", str(tagged), str(wheel)]
    if subprocess.run(repair).returncode:
        print("warning: no manylinux tag fits this wheel, so it cannot go to a package index", file=sys.stderr)
        return wheel
    [result] = tagged.glob("*.whl")
    return result


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    with command_in_place(config_settings), tempfile.TemporaryDirectory() as scratch:
        wheel = with_platform_tag(Path(scratch, maturin.build_wheel(scratch, config_settings, metadata_directory)))
        shutil.copy(wheel, wheel_directory)
        return wheel.name


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    with command_in_place(config_settings):
        return str(maturin.build_editable(wheel_directory, config_settings, metadata_directory))
