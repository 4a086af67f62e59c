"""Counting a stretch of this program, or of other tasks."""

from __future__ import annotations

import copy
import functools
import os
import threading
from collections.abc import Iterable
from contextlib import ContextDecorator

from . import _native
from ._arguments import By, Names, Numbers, StrPath, measurement, numbers, tasks_by
from ._children import with_children
from ._counts import Counts, Moment
from ._error import Error
from ._machine import EventList

# How often to list a process's children again, if one of them ends before its events are open.
ATTEMPTS = 10


def system_target(cgroup: StrPath | Iterable[StrPath] | None, by: By | None) -> _native.Target:
    if cgroup is None and by != "cgroup":
        return _native.Target.system(None)
    paths = [os.fspath(path) for path in ([cgroup] if isinstance(cgroup, str | os.PathLike) else cgroup or ())]
    if by == "cgroup" and paths:
        return _native.Target.each_cgroup(paths)
    if len(paths) != 1:
        raise ValueError('give one cgroup, or with by="cgroup" one or more')
    return _native.Target.system(paths[0])


def raise_again(error: Error) -> Moment:
    """Stands for the counts of a block whose last read failed."""
    raise copy.copy(error)


class Counters:
    """Open events, to start, stop and read at will. They begin stopped, and a `with` block closes them at its end.

    By default they count all threads of this process, and the threads and processes that it starts from now on.

    Args:
        events: Such as "{cycles,instructions}:u". With no events and no metrics, those of `evc stat`.
        metrics: Metrics and groups of them, such as "TopdownL1".
        define: Metrics of your own, each as "NAME=FORMULA" or "NAME[UNIT]=FORMULA".
        pid: Count these processes instead.
        tid: Count only these threads, such as `threading.get_native_id()`.
        cgroup: Count the tasks of this cgroup. With `by="cgroup"` it may be a list.
        cpus: Count only on these CPUs, such as "0-3,8". Alone, it counts all that runs there.
        thread: Count only the calling thread.
        children: Count also the child processes that are running already.
        strict: Raise `Error` in place of a fallback, or of a reading that is not exact.
        by: Give each CPU, thread or other place its own readings, in `Counts.places`.
    """

    def __init__(
        self,
        events: EventList | Names = None,
        *,
        metrics: Names = None,
        define: Names = None,
        pid: Numbers | None = None,
        tid: Numbers | None = None,
        cgroup: StrPath | Iterable[StrPath] | None = None,
        cpus: str | Numbers | None = None,
        thread: bool = False,
        children: bool = False,
        strict: bool = False,
        by: By | None = None,
    ) -> None:
        if sum(choice is not None for choice in (pid, tid, cgroup)) + bool(thread) > 1:
            raise ValueError("give only one of pid, tid, cgroup and thread")
        if thread:
            tid = threading.get_native_id()
        is_system = pid is None and tid is None and (cgroup is not None or cpus is not None)
        if children and (is_system or tid is not None):
            raise ValueError("children is for processes, and not for threads, cgroups or whole CPUs")
        if cpus is not None and not isinstance(cpus, str):
            cpus = ",".join(map(str, numbers(cpus, "cpus")))
        chosen = measurement(events, metrics, define, strict, by)

        def open_on(target: _native.Target) -> _native.Meter:
            return chosen.open(target if cpus is None else target.on_cpus(cpus))

        self._notes: list[str] = []
        if is_system:
            self._meter = open_on(system_target(cgroup, by))
        elif tid is not None:
            self._meter = open_on(tasks_by(_native.Target.threads(numbers(tid, "tid")), by))
        else:
            named = [os.getpid()] if pid is None else numbers(pid, "pid")
            for attempts_left in reversed(range(ATTEMPTS)):
                processes, self._notes = with_children(named, children)
                try:
                    self._meter = open_on(tasks_by(_native.Target.processes(processes), by))
                    break
                except Error as error:
                    if error.kind != "ended" or processes == named or not attempts_left:
                        raise

    def start(self) -> None:
        """Starts counting, or goes on after `stop`."""
        self._meter.switch(True)

    def stop(self) -> None:
        """Stops counting. The counts stay."""
        self._meter.switch(False)

    def read(self) -> Counts:
        """All that was counted so far. `later - earlier` gives what was counted between two reads."""
        return Counts(self._moment())

    def _moment(self) -> Moment:
        return Moment.of(self._meter.read(), self._notes)

    def close(self) -> None:
        """Closes the events. What was read stays."""
        self._meter.close()

    def __enter__(self) -> Counters:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


class count(ContextDecorator):
    """Counts while its block runs, and gives the `Counts`. The arguments are those of `Counters`."""

    def __init__(
        self,
        events: EventList | Names = None,
        *,
        metrics: Names = None,
        define: Names = None,
        pid: Numbers | None = None,
        tid: Numbers | None = None,
        cgroup: StrPath | Iterable[StrPath] | None = None,
        cpus: str | Numbers | None = None,
        thread: bool = False,
        children: bool = False,
        strict: bool = False,
        by: By | None = None,
    ) -> None:
        what = functools.partial(Counters, events, metrics=metrics, define=define, strict=strict, by=by)
        self._open = functools.partial(
            what, pid=pid, tid=tid, cgroup=cgroup, cpus=cpus, thread=thread, children=children
        )
        self._blocks: list[tuple[Counters, Counts]] = []

    def _recreate_cm(self) -> count:
        # As a decorator it calls this for each call, since those may overlap in threads.
        fresh = copy.copy(self)
        fresh._blocks = []
        return fresh

    def __enter__(self) -> Counts:
        counters = self._open()
        counts = Counts(counters._moment)
        self._blocks.append((counters, counts))
        counters.start()
        return counts

    def __exit__(self, kind: type[BaseException] | None, /, *_exception: object) -> None:
        counters, counts = self._blocks.pop()
        # A forked child shares the counters, and would stop them for its parent.
        if counters._meter.is_inherited():
            return
        try:
            counters.stop()
            # The events close with the last reference to them, which a thread that is just reading may hold.
            counts._source = counters._moment()
        except Error as error:
            counters.close()
            counts._source = functools.partial(raise_again, error)
            # A strict refusal must not hide the block's own exception.
            if kind is None:
                raise
