"""Runs perf or evc on a modelled machine and reports what it asked the kernel to open."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import struct
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "evc-conformance"
MACHINE_DIRS = [HERE.parents[1] / "machines", HERE / "machines", *map(Path, filter(None, [os.environ.get("EXTRA_MACHINES")]))]

Attr = dict[str, int]
Case = dict[str, Any]  # one line of a file in cases/ or answers/
# CPU list ("any" for cpu -1) -> groups -> events, leader first, each as "field=value ..."
Plan = dict[str, list[list[str]]]

WORDS = {"type": (0, "I"), "config": (8, "Q"), "sample_period": (16, "Q"), "sample_type": (24, "Q"),
         "bp_type": (52, "I"), "config1": (56, "Q"), "config2": (64, "Q"), "branch_sample_type": (72, "Q"),
         "sample_stack_user": (88, "I"), "sample_max_stack": (108, "H"), "aux_sample_size": (112, "I"),
         "aux_action": (116, "I"), "config3": (128, "Q"), "config4": (136, "Q")}
FLAGS = {"inherit": 1, "pinned": 2, "exclusive": 3, "exclude_user": 4, "exclude_kernel": 5, "exclude_hv": 6,
         "exclude_idle": 7, "freq": 10, "exclude_host": 19, "exclude_guest": 20, "write_backward": 27,
         "aux_output": 31}
# `task` is no attr field: it marks an open that names both a task and a CPU.
COUNTING = ["type", "config", "config1", "config2", "config3", "config4", "bp_type", "exclude_user",
            "exclude_kernel", "exclude_hv", "exclude_idle", "exclude_host", "exclude_guest", "precise_ip",
            "pinned", "exclusive", "task"]
SAMPLING = COUNTING + ["sample_period", "freq", "sample_type", "branch_sample_type", "sample_stack_user",
                       "sample_max_stack", "write_backward", "aux_output", "aux_sample_size", "aux_action"]
# Of sample_type only what an expression asks for: READ, CALLCHAIN, BRANCH_STACK, STACK_USER, AUX.
ASKED_SAMPLE_BITS = 1 << 4 | 1 << 5 | 1 << 11 | 1 << 13 | 1 << 20
SOFTWARE_PMUS = {"software", "tracepoint", "breakpoint", "kprobe", "uprobe", "msr", "intel_pt", "intel_bts",
                 "arm_spe_0"}
TRACEPOINTS = ["sched/sched_switch", "sched/sched_wakeup", "sched/sched_process_exec", "9p/9p_client_req",
               "syscalls/sys_enter_openat", "syscalls/sys_enter_write", "syscalls/sys_exit_write",
               "raw_syscalls/sys_enter", "irq/softirq_entry", "block/block_rq_issue", "kvm/kvm_exit",
               "xhci-hcd/xhci_urb_enqueue", "power/cpu_idle"]


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """The cache's folder NAME, which `build` fills the first time."""
    folder = CACHE / name
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=CACHE))
        build(draft)
        draft.chmod(0o755)
        try:
            draft.rename(folder)
        except OSError:
            shutil.rmtree(draft)
    return folder


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


@dataclass
class Machine:
    arch: str
    cpuid: str | None
    files: dict[str, str]
    sysfs: Path

    def pmu_file(self, pmu: str, name: str) -> str | None:
        return self.files.get(f"sys/bus/event_source/devices/{pmu}/{name}")

    def pmu_names(self) -> dict[int, str]:
        types = (re.fullmatch(r"sys/bus/event_source/devices/([^/]+)/type", path) for path in self.files)
        return {int(self.files[found[0]]): found[1] for found in types if found}


@cache
def machine(name: str) -> Machine:
    """The machine NAME, or NAME@CPUID for its sysfs with another CPU's id."""
    name, _, cpuid = name.partition("@")
    text = next(path for d in MACHINE_DIRS if (path := d / f"{name}.json").exists()).read_text()
    described = json.loads(text)
    # The cases were recorded with these tracepoints, in place of a model's own.
    files = {path: content for path, content in described["files"].items() if not path.startswith("sys/kernel/tracing/")}
    for number, tracepoint in enumerate(TRACEPOINTS, 300):
        files[f"sys/kernel/tracing/events/{tracepoint}/id"] = f"{number}\n"
    if cpuid and described["arch"] == "aarch64":
        files |= {path: cpuid + "\n" for path in files if path.endswith("midr_el1")}
        cpuid = ""

    def write(root: Path) -> None:
        for path, content in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(content)

    root = cached(f"{name}-{digest(json.dumps(files))}", write)
    return Machine(described["arch"], cpuid or described["cpuid"], files, root / "sys")


@cache
def fake_kernel(compiler: str) -> Path:
    source = HERE / "fake_kernel.c"
    return cached(f"{compiler}-{digest(source.read_text())}", lambda out: subprocess.run(
        [compiler, "-O1", "-shared", "-fPIC", "-o", out / "fake_kernel.so", source, "-ldl"], check=True)) / "fake_kernel.so"


@cache
def debian_root(arch: str, package: str, release: str = "trixie") -> Path:
    """Debian's PACKAGE with all that it needs, unpacked from this system's own mirror. trixie gets its backports."""
    suites = ["trixie", "trixie-backports"] if release == "trixie" else [release]

    def unpack(root: Path) -> None:
        sources = Path("/etc/apt/sources.list.d/debian.sources").read_text()
        mirror = re.findall(r"^URIs: (\S+)", sources, re.M)[0]
        apt = root / "apt"
        for folder in ("lists/partial", "archives/partial"):
            (apt / folder).mkdir(parents=True)
        (apt / "status").touch()
        (apt / "sources.list").write_text("".join(
            f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} {suite} main\n"
            for suite in suites))
        apt_get = ["apt-get", "-qq", *(f"-o{option}" for option in (
            f"Dir::Etc::SourceList={apt}/sources.list", "Dir::Etc::SourceParts=/nonexistent",
            f"Dir::State::Lists={apt}/lists", f"Dir::Cache={apt}", f"Dir::State::status={apt}/status",
            f"APT::Architecture={arch}", f"APT::Architectures={arch}", "APT::Sandbox::User=root"))]
        subprocess.run([*apt_get, "update"], check=True)
        subprocess.run([*apt_get, "install", "-yd", "--no-install-recommends", "-t", suites[-1], package],
                       check=True)
        for archive in (apt / "archives").glob("*.deb"):
            subprocess.run(["dpkg", "-x", archive, root], check=True)
        shutil.rmtree(apt)

    return cached(f"{package}-{arch}" + ("" if release == "trixie" else f"-{release}"), unpack)


def perf_command(target: Machine, fake: bool = True) -> list[str]:
    """The command that starts real perf for TARGET. arm64 needs qemu-user and gcc-aarch64-linux-gnu."""
    if target.arch == "aarch64":
        root, emulator, compiler = debian_root("arm64", "linux-perf"), ["qemu-aarch64"], "aarch64-linux-gnu-gcc"
        loader = root / "usr/lib/aarch64-linux-gnu/ld-linux-aarch64.so.1"
    else:
        root, emulator, compiler = debian_root("amd64", "linux-perf"), [], "cc"
        loader = root / "usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2"
    preload = ["--preload", fake_kernel(compiler)] if fake else []
    return [*emulator, *map(str, (loader, "--library-path", loader.parent, *preload, root / "usr/bin/perf"))]


def selectors(target: Machine) -> dict[str, str]:
    """The variables by which perf and evc read TARGET in place of this machine."""
    cpuid = {"PERF_CPUID": target.cpuid} if target.cpuid else {}
    return {"SYSFS_PATH": str(target.sysfs), "TRACEFS_PATH": str(target.sysfs / "kernel/tracing")} | cpuid


def environment(target: Machine) -> dict[str, str]:
    return os.environ | selectors(target) | {"LC_ALL": "C", "PERF_CONFIG": "/dev/null"}


def parse_cpus(text: str) -> list[int]:
    if text == "any":
        return [-1]
    ranges = (part.partition("-") for part in text.strip().split(",") if part)
    return [cpu for first, _, last in ranges for cpu in range(int(first), int(last or first) + 1)]


def format_cpus(cpus: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for cpu in sorted(cpus):
        if runs and runs[-1][1] == cpu - 1:
            runs[-1][1] = cpu
        else:
            runs.append([cpu, cpu])
    return ",".join("any" if a == -1 else f"{a}" if a == b else f"{a}-{b}" for a, b in runs)


def decode_attr(raw: bytes) -> Attr:
    attr = {name: struct.unpack_from("<" + kind, raw, offset)[0] for name, (offset, kind) in WORDS.items()}
    bits = struct.unpack_from("<Q", raw, 40)[0]
    attr["sample_type"] &= ASKED_SAMPLE_BITS
    return attr | {name: bits >> bit & 1 for name, bit in FLAGS.items()} | {"precise_ip": bits >> 15 & 3}


def format_attr(attr: Attr, fields: list[str]) -> str:
    def value(name: str) -> str:
        return hex(attr[name]) if name.startswith("config") or name.endswith("sample_type") else str(attr[name])
    return " ".join([f"type={attr.get('type', 0)}", *(f"{name}={value(name)}" for name in fields[1:] if attr.get(name))])


def parse_attr(text: str) -> Attr:
    return defaultdict(int, {name: int(value, 0) for name, value in (field.split("=") for field in text.split())})


def fold(groups_by_cpu: dict[int, list[list[str]]]) -> Plan:
    """Joins the CPUs that hold the same groups."""
    cpus = defaultdict(list)
    for cpu, groups in sorted(groups_by_cpu.items()):
        cpus[json.dumps(groups) if cpu >= 0 else " " + json.dumps(groups)].append(cpu)
    return {format_cpus(same): json.loads(groups) for groups, same in cpus.items()}


def unordered(plan: Plan) -> dict[int, Counter[tuple[str, ...]]]:
    """PLAN without the order of its groups, or of a group's members behind the leader."""
    return {cpu: Counter((group[0], *sorted(group[1:])) for group in groups)
            for cpus, groups in plan.items() for cpu in parse_cpus(cpus)}


def loose_events(plan: Plan) -> dict[int, Counter[str]]:
    """The events on each CPU, less what depends on who leads: slots, pinned and exclusive."""
    def kept(group: tuple[str, ...]) -> list[str]:
        return [re.sub(r" (pinned|exclusive)=1", "", e) for e in group if not re.match(r"type=4 config=0x400\b", e)]
    return {cpu: Counter(e for group in groups.elements() for e in kept(group))
            for cpu, groups in unordered(plan).items()}


def is_all_dummies(group: list[str]) -> bool:
    return len(group) > 1 and all((attr["type"], attr["config"]) == (1, 9) for attr in map(parse_attr, group))


@dataclass
class Outcome:
    plan: Plan | None  # None: the program refused
    status: int
    output: str
    kernel_refusals: int = 0


def run(program: str, target: Machine, mode: str, args: list[str], env: dict[str, str] | None = None, launcher: Iterable[str] = ()) -> Outcome:
    """Runs `PROGRAM MODE ARGS -- workload` over the fake kernel; the plan is what is open as the workload starts."""
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch) / "log"
        log.touch()
        variables = environment(target) | {"FAKE_KERNEL_LOG": str(log), "HOME": scratch} | (env or {})
        if mode == "record":
            args = ["-o", "perf.data", *args]
        if program == "perf":
            quiet = ["--no-bpf-event", "--no-buildid", "--synth=no", "-m1"] if mode == "record" else []
            command = [*perf_command(target), mode, *quiet]
        else:
            command = [program, mode]
            variables["LD_PRELOAD"] = str(fake_kernel("cc"))
        workload = f"echo start >>{log}" + (f"; sleep 0.1; : >{log}.done" if "FAKE_KERNEL_SECONDS" in variables else "")
        done = subprocess.run([*launcher, *command, *args, "--", "/bin/sh", "-c", workload], env=variables,
                              cwd=scratch, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              errors="replace", timeout=120)
        lines = log.read_text().splitlines()
    output = done.stdout + done.stderr
    if "start" not in lines:
        return Outcome(None, done.returncode, output)

    live: dict[str, tuple[int, str, Attr]] = {}
    lines = lines[:lines.index("start")]
    for verb, *words in map(str.split, lines):
        if verb == "open":
            fd, pid, cpu, leader, raw = words
            live[fd] = int(cpu), leader, decode_attr(bytes.fromhex(raw)) | {"task": int("-1" not in (pid, cpu))}
        elif verb == "close":
            live.pop(words[0], None)
    groups: dict[str, list[str]] = {}
    by_cpu = defaultdict(list)
    for fd, (on_cpu, leader, attr) in live.items():
        if (attr["type"], attr["config"]) == (1, 9) and (mode == "record" or not any("dummy" in arg.lower() for arg in args)):
            continue  # a program's own `dummy`, for side-band records or as a clock
        text = format_attr(attr, SAMPLING if mode == "record" else COUNTING)
        if leader in groups:
            groups[leader].append(text)
        else:
            groups[fd] = [text]
            by_cpu[on_cpu].append(groups[fd])
    # Where one `dummy` was asked for, a group of several is still the program's own, by which it watches a CPU.
    if sum(arg.lower().count("dummy") for arg in args) == 1:
        by_cpu = defaultdict(list, {cpu: [group for group in own if not is_all_dummies(group)] for cpu, own in by_cpu.items()})
    return Outcome(fold(by_cpu), done.returncode, output, lines.count("refuse"))


def parse(program: str, target: Machine, args: list[str]) -> Outcome:
    """Runs `PROGRAM parse --json ARGS` and reads the plan from what it prints."""
    done = subprocess.run([program, "parse", "--json", *args], env=environment(target), capture_output=True,
                          text=True, errors="replace", timeout=120)
    if done.returncode:
        return Outcome(None, done.returncode, done.stdout + done.stderr)
    events = json.loads(done.stdout)["events"]
    groups: dict[tuple[int, int], list[str]] = defaultdict(list)
    for _, event in sorted(enumerate(events), key=lambda pair: pair[0] != pair[1]["leader"]):
        if event["attr"] is not None:
            attr = {name: int(v, 0) if isinstance(v, str) else int(v)
                    for name, v in event["attr"].items() if name in COUNTING}
            for cpu in parse_cpus(event["cpus"]):
                groups[cpu, event["leader"]].append(format_attr(attr, COUNTING))
    by_cpu = defaultdict(list)
    for (cpu, _), group in groups.items():
        by_cpu[cpu].append(group)
    return Outcome(fold(by_cpu), 0, done.stderr)


def kernel_faults(plan: Plan, target: Machine) -> list[str]:
    """Why a real kernel would refuse PLAN, by the rules that need no knowledge of counters."""
    names, faults = target.pmu_names(), set()
    has_slots = target.pmu_file(names.get(4, ""), "events/slots") is not None

    def pmu_of(attr: Attr) -> str:
        generic = attr["type"] in (0, 3)
        return names.get((attr["config"] >> 32 or 4) if generic else attr["type"], "core")

    for cpus, groups in plan.items():
        for group in ([parse_attr(text) for text in group] for group in groups):
            pmus = {pmu_of(attr) for attr in group} - SOFTWARE_PMUS
            if len(pmus - {"core"}) > 1:
                faults.add("a group spans two hardware PMUs")
            for pmu in pmus:
                own = target.pmu_file(pmu, "cpus")
                if own and cpus != "any" and not set(parse_cpus(cpus)) <= set(parse_cpus(own)):
                    faults.add("an event is on a CPU outside its PMU")
            raw = [attr["config"] if attr["type"] == 4 and not attr["config1"] else None for attr in group]
            if has_slots and any(c is not None and c & ~0x700 == 0x8000 for c in raw) and raw[0] != 0x400:
                faults.add("a topdown metric's leader is not slots")
            fixed = [c for c in raw if has_slots and c is not None and (c == 0x400 or c & ~0x700 == 0x8000)]
            if len(fixed) != len(set(fixed)):
                faults.add("a group holds slots or one topdown metric twice")
    return sorted(faults)


def csv_rows(output: str) -> list[list[str]]:
    """The rows of `stat -x';'` up to the event's name and its running percentage, sorted."""
    rows = []
    for cells in (line.split(";") for line in output.splitlines() if line.count(";") >= 4):
        percent = next((i for i in range(4, len(cells)) if re.fullmatch(r"\d+\.\d\d", cells[i])), None)
        if percent is not None:
            rows.append(cells[:percent - 1] + [cells[percent]])
    return sorted(rows)


def metric_values(output: str) -> dict[str, list[float]]:
    """The metrics of `stat -j` by name, which is the last word of `metric-unit`. A hybrid CPU can have several of a name."""
    values = defaultdict(list)
    for row in (json.loads(line) for line in output.splitlines() if line.startswith("{")):
        if row.get("metric-unit", "").strip() and row.get("metric-value") not in (None, "", "none"):
            values[row["metric-unit"].split()[-1]].append(float(row["metric-value"]))
    return {name: sorted(found) for name, found in values.items()}


def same_values(expected: list[float], got: list[float]) -> bool:
    return len(expected) == len(got) and all(abs(a - b) <= 2e-6 + 1e-5 * abs(a) for a, b in zip(sorted(expected), got))


def differences(more: Path | None) -> set[str]:
    """The ids of differences.txt, and of the list MORE."""
    lines = [line for path in (HERE / "differences.txt", more) if path for line in path.read_text().splitlines()]
    return {line.split()[0] for line in lines if line.strip() and not line.startswith("#")}
