"""Counting a block of code, or a command."""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import SupportsIndex

from . import _native
from ._counts import Counts, Moment
from ._machine import EventList, strings

Names = str | Iterable[str] | None
Numbers = int | Iterable[int]
StrPath = str | os.PathLike[str]


def numbers(given: Numbers, name: str) -> list[int]:
    found = [operator.index(number) for number in ([given] if isinstance(given, SupportsIndex) else given)]
    if not found or not all(0 <= number < 2**31 for number in found):
        raise ValueError(f"{name} must be one or more numbers from 0 up, not {found}")
    return found


def choose_target(
    pid: Numbers | None, tid: Numbers | None, cgroup: StrPath | None, cpus: str | Numbers | None
) -> _native.Target:
    if sum(choice is not None for choice in (pid, tid, cgroup)) > 1:
        raise ValueError("give only one of pid, tid and cgroup")
    if pid is not None:
        target = _native.Target.processes(numbers(pid, "pid"))
    elif tid is not None:
        target = _native.Target.threads(numbers(tid, "tid"))
    elif cgroup is not None or cpus is not None:
        target = _native.Target.system(None if cgroup is None else os.fspath(cgroup))
    else:
        target = _native.Target.processes([os.getpid()])
    if cpus is None:
        return target
    return target.on_cpus(cpus if isinstance(cpus, str) else ",".join(map(str, numbers(cpus, "cpus"))))


def measurement(events: EventList | Names, metrics: Names, define: Names) -> _native.Measurement:
    if events is not None and not isinstance(events, EventList):
        events = EventList(_native.Machine.for_counting().compile(strings(events), False))
    return _native.Measurement(None if events is None else events._native, strings(metrics), strings(define))


@contextmanager
def count(
    events: EventList | Names = None,
    *,
    metrics: Names = None,
    define: Names = None,
    pid: Numbers | None = None,
    tid: Numbers | None = None,
    cgroup: StrPath | None = None,
    cpus: str | Numbers | None = None,
) -> Iterator[Counts]:
    """Counts while the block runs: by default in all threads of this process, and in those and the processes it starts.

    Args:
        events: Such as "{cycles,instructions}:u". With no events and no metrics, those of `evc stat`.
        metrics: Metrics and groups of them, such as "TopdownL1".
        define: Metrics of your own, each as "NAME=FORMULA" or "NAME[UNIT]=FORMULA".
        pid: Count these processes instead.
        tid: Count only these threads, such as `threading.get_native_id()`.
        cgroup: Count the tasks of this cgroup.
        cpus: Count only on these CPUs, such as "0-3,8". Alone, it counts all that runs there.
    """
    target = choose_target(pid, tid, cgroup, cpus)
    meter = measurement(events, metrics, define).open(target)
    counts = Counts(meter)
    opener = os.getpid()
    meter.enable()
    try:
        yield counts
    finally:
        # A forked child shares the counters, and would stop them for its parent.
        if os.getpid() == opener:
            meter.disable()
        counts._finish()
        # A traceback may keep this frame, and must not keep the descriptors.
        del meter


def run(
    command: Sequence[StrPath],
    events: EventList | Names = None,
    *,
    metrics: Names = None,
    define: Names = None,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
) -> Counts:
    """Runs a command, and counts it and its children from its exec to its end. `returncode` has its status.

    `events`, `metrics` and `define` are as for `count`; `cwd` and `env` as for `subprocess.run`. As there, an exception
    such as KeyboardInterrupt kills the command.
    """
    if isinstance(command, str | bytes) or not command:
        raise ValueError("the command must be a list of a program and its arguments")
    program, *arguments = (os.fspath(word) for word in command)
    results = measurement(events, metrics, define).run(
        program, arguments, None if cwd is None else os.fspath(cwd), None if env is None else dict(env)
    )
    counts = Counts(Moment(results))
    counts.returncode = results["returncode"]
    return counts
