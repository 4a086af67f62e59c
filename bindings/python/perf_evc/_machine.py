"""Machines, and the events that are compiled for them."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, overload

from . import _native
from ._error import Error
from ._table import Table


def strings(given: str | Iterable[str] | None) -> list[str]:
    return [] if given is None else [given] if isinstance(given, str) else list(given)


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot read {os.fspath(path)!r}: {error.strerror}", "file", errno=error.errno) from error


@dataclass(frozen=True)
class Event:
    """One event on one PMU."""

    name: str
    pmu: str
    cpus: tuple[int, ...]
    """Where it opens when the whole system is counted."""
    leader: int
    """The index of its group's leader: its own, if it leads or stands alone."""
    scale: float
    """What to multiply its count by to get `unit`s."""
    unit: str
    attr: _native.Attr | None
    """None for a tool event such as `duration_time`, for which nothing is opened."""


@dataclass(frozen=True)
class Fit:
    """Whether all members of a group can have counters at once."""

    events: tuple[Event, ...]
    verdict: Literal["fits", "unknown", "does-not-fit"]
    reason: str
    share: float | None
    """If it fits: roughly for how much of the time it will run beside the other groups, from 0 to 1."""


@dataclass(frozen=True)
class Entry:
    """An event or a metric that a machine has by name."""

    name: str
    expression: str
    """What to compile or count for it."""
    pmu: str
    """For a metric, its core type on a hybrid machine."""
    source: str
    """Who names it, such as "hardware", "vendor" or "tracepoint"; or "metric"."""
    encoding: str
    """An event's terms, or a metric's formula."""
    unit: str
    description: str


class EventList(Sequence[Event]):
    """Events in the order in which they open, each behind its leader. `Machine.compile` makes one."""

    def __init__(self, native: _native.EventList, remake: Callable[[], EventList]) -> None:
        self._native, self._remake = native, remake
        self._events = tuple(Event(cpus=tuple(fields.pop("cpus")), **fields) for fields in native.events())

    def __reduce__(self) -> tuple[Callable[[], EventList], tuple[()]]:
        return self._remake, ()

    @overload
    def __getitem__(self, index: int) -> Event: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Event, ...]: ...
    def __getitem__(self, index: int | slice) -> Event | tuple[Event, ...]:
        return self._events[index]

    def __len__(self) -> int:
        return len(self._events)

    @property
    def notes(self) -> list[str]:
        """Warnings, and a note for all that was moved, added or split."""
        return self._native.notes()

    def check(self) -> list[Fit]:
        """Says for each group, without opening anything, whether it can count."""
        return [Fit(events=self._events[slice(*fit.pop("events"))], **fit) for fit in self._native.check()]

    def __repr__(self) -> str:
        return "\n".join([self._native.table().rstrip(), *self.notes])

    def _repr_html_(self) -> str:
        def row(event: Event) -> list[str]:
            encoding = [str(event.attr.type), hex(event.attr.config)] if event.attr else ["", ""]
            return [str(event.leader), event.name, event.pmu, *encoding]

        titles = ["LEADER", "EVENT", "PMU", "TYPE", "CONFIG"]
        return Table(titles, [row(event) for event in self], self.notes, numbers=0).html()


class Machine:
    """A machine to compile for. `live`, `model` and `from_snapshot` make one."""

    def __init__(self, native: _native.Machine, remake: Callable[[], Machine]) -> None:
        self._native, self._remake = native, remake

    def __reduce__(self) -> tuple[Callable[[], Machine], tuple[()]]:
        return self._remake, ()

    @classmethod
    def live(cls) -> Machine:
        """The machine that this runs on. Only its events can be counted."""
        return cls(_native.Machine.live(), cls.live)

    @classmethod
    def model(cls, name: str) -> Machine:
        """A built-in model, such as "alderlake"."""
        return cls(_native.Machine.model(name), partial(cls.model, name))

    @staticmethod
    def models() -> list[str]:
        """The names of the built-in models."""
        return _native.Machine.models()

    @classmethod
    def from_snapshot(cls, path: str | os.PathLike[str]) -> Machine:
        """The machine in a file that `evc snapshot` wrote."""
        return cls._of_snapshot(read_file(path))

    @classmethod
    def _of_snapshot(cls, content: bytes) -> Machine:
        return cls(_native.Machine.from_snapshot(content), partial(cls._of_snapshot, content))

    def compile(self, events: str | Iterable[str], *, pfm: bool = False) -> EventList:
        """Compiles an expression such as "{cycles,instructions}:u", or several as if commas were between them.

        With `pfm` they are in libpfm4's spelling, such as "INST_RETIRED:ANY_P:u".
        """
        expressions = strings(events)
        return EventList(self._native.compile(expressions, pfm), partial(self.compile, expressions, pfm=pfm))

    def events(self, pattern: str = "") -> list[Entry]:
        """The events that match a glob, a part of a name, a PMU or a source. It warns of what cannot be read."""
        entries, notes = self._native.events(pattern)
        for note in notes:
            warnings.warn(note.removeprefix("warning: "), RuntimeWarning, stacklevel=2)
        return [Entry(**fields) for fields in entries]

    def metrics(self) -> list[Entry]:
        """The metrics that it can measure."""
        return [Entry(**fields) for fields in self._native.metrics()]

    def __repr__(self) -> str:
        return f"<Machine {_native.printable(self._native.describe().strip())}>"
