"""The results of counting."""

from __future__ import annotations

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from dataclasses import asdict, dataclass
from typing import Any, Literal

from . import _native
from ._table import Table

State = Literal["exact", "estimated", "partial", "never-scheduled", "unsupported"]


@dataclass(frozen=True)
class Reading:
    """All that one written event counted, or the value of one metric."""

    name: str
    """As it was measured: with `:u` if it fell back to user space."""
    value: float | None
    """In `unit`. None where there is no count."""
    unit: str
    state: State
    kind: Literal["event", "metric"]
    count: int | None
    """How often an event happened: its value without its scale."""
    time_enabled: int | None
    """The nanoseconds for which an event should have counted."""
    time_running: int | None
    """The nanoseconds for which it did."""
    core_type: str | None
    """On a hybrid machine, the core PMU that it is for, unless it sums all core types."""
    problem: str | None
    """Why a metric has no value, or why its value cannot be true."""
    system_wide: bool = False
    """Whether it is of the whole system although tasks were counted, as a package's energy is."""


def row(reading: Reading) -> list[str]:
    if reading.value is None:
        value = "-"
    elif reading.value == reading.count:
        value = f"{reading.count:,}"
    else:
        value = f"{reading.value:,.3f}"
    scope = "whole system" if reading.system_wide else ""
    return [reading.name, value, reading.unit, reading.state, reading.core_type or "", reading.problem or "", scope]


class Moment:
    """What one read gave."""

    def __init__(self, results: dict[str, Any]) -> None:
        self.notes: list[str] = results["notes"]
        self.elapsed: float = results["elapsed"]
        readings = [Reading(**fields) for fields in results["readings"]]
        self.readings = readings[: results["listed"]]
        self.by_any_name: dict[str, Reading] = {name: readings[position] for name, position in results["names"]}
        # Each listed reading under its best name, which is its first.
        best_names = {position: name for name, position in reversed(results["names"])}
        self.by_key = {best_names[at]: reading for at, reading in enumerate(self.readings) if at in best_names}


class Counts(Mapping[str, Reading]):
    """Readings by the names that were written: first the events', and then the metrics'.

    Inside the block of `count`, each look reads the counters again. Afterwards it is plain data.
    """

    returncode: int | None = None
    """After `run`: the command's exit status, or minus the signal that ended it."""

    def __init__(self, source: _native.Meter | Moment) -> None:
        self._source = source

    def _moment(self) -> Moment:
        source = self._source
        return source if isinstance(source, Moment) else Moment(source.read())

    def _finish(self) -> None:
        self._source = self._moment()

    def __getitem__(self, name: str) -> Reading:
        moment = self._moment()
        if name not in moment.by_any_name:
            raise KeyError(f"{name!r} is none of {', '.join(moment.by_key)}")
        return moment.by_any_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._moment().by_key)

    def __len__(self) -> int:
        return len(self._moment().by_key)

    def items(self) -> ItemsView[str, Reading]:
        return self._moment().by_key.items()

    def values(self) -> ValuesView[Reading]:
        return self._moment().by_key.values()

    @property
    def elapsed(self) -> float:
        """The seconds for which the events were enabled, by the clock."""
        return self._moment().elapsed

    @property
    def notes(self) -> list[str]:
        """What evc changed or fell back to, and why counts are missing or too low."""
        return list(self._moment().notes)

    def to_records(self) -> list[dict[str, Any]]:
        """A dict of the fields of each reading, as for `pandas.DataFrame`. An event that was written twice has two."""
        return [asdict(reading) for reading in self._moment().readings]

    def _table(self) -> Table:
        moment = self._moment()
        titles = ["NAME", "VALUE", "UNIT", "STATE", "CORE TYPE", "PROBLEM", "SCOPE"]
        return Table(titles, [row(reading) for reading in moment.readings], moment.notes, numbers=1)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()
