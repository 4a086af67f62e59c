#!/usr/bin/env python3
"""Prints `start_up.txt` for a release build of evc: build/start_up.py target/release/evc. It needs valgrind."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

MODEL = Path(__file__).parent.parent / "machines/sapphirerapids.json"


def write_model(folder: Path) -> dict[str, str]:
    """Gives the environment in which evc reads the model in place of this machine."""
    model = json.loads(MODEL.read_text())
    for name, content in model["files"].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return {**os.environ, "SYSFS_PATH": f"{folder}/sys", "PERF_CPUID": model["cpuid"]}


def functions_run(command: list[str], environment: dict[str, str], folder: Path) -> set[str]:
    """Their mangled names, without the hashes that change from build to build."""
    profile = folder / "profile"
    options = ["--tool=callgrind", "--demangle=no", "--compress-strings=no", f"--callgrind-out-file={profile}"]
    subprocess.run(["valgrind", *options, *command], env=environment, capture_output=True, check=True)
    names = re.findall(r"^fn=(_ZN[\w$.]+)17h[0-9a-f]{16}E|^fn=(_R\w+)", profile.read_text(), re.MULTILINE)
    return {legacy or re.sub(r"Cs\w{11}_", "Cs*_", new) for legacy, new in names}


def main(evc: str) -> None:
    print("# The functions of a short run, written by start_up.py.")
    with tempfile.TemporaryDirectory() as scratch:
        folder, printed = Path(scratch), set[str]()
        on_model = write_model(folder)
        for arguments, environment in [
            ("parse mem_load_retired.l3_miss", on_model),
            ("list", on_model),
            ("stat -e task-clock true", dict(os.environ)),
        ]:
            names = functions_run([evc, *arguments.split()], environment, folder) - printed
            print(f"# evc {arguments}", *sorted(names), sep="\n")
            printed |= names


if __name__ == "__main__":
    main(sys.argv[1])
