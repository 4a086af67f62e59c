"""The results of counting."""

from __future__ import annotations

from collections import Counter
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
    """On a hybrid machine, the core PMU that a metric is for."""
    problem: str | None
    """Why a metric has no value, or why its value cannot be true."""


def row(reading: Reading) -> list[str]:
    if reading.value is None:
        value = "-"
    elif reading.value == reading.count:
        value = f"{reading.count:,}"
    else:
        value = f"{reading.value:,.3f}"
    return [reading.name, value, reading.unit, reading.state, reading.core_type or "", reading.problem or ""]


class Moment:
    """What one read gave."""

    def __init__(self, results: dict[str, Any]) -> None:
        self.notes: list[str] = results["notes"]
        self.elapsed: float = results["elapsed"]
        written: list[list[str]] = [fields.pop("keys") for fields in results["readings"]]
        self.readings = [Reading(**fields) for fields in results["readings"]]
        # Each reading under its first free name, and under all its names.
        self.by_key: dict[str, Reading] = {}
        self.by_any_name: dict[str, Reading] = {}

        metrics = Counter(reading.name for reading in self.readings if reading.kind == "metric")
        for reading, names in zip(self.readings, written):
            # The bare name of a metric that several core types have would pass one of them off as the whole.
            if metrics[reading.name] < 2 or not reading.core_type:
                names.append(reading.name)
            if reading.core_type:
                names.append(f"{reading.core_type}/{reading.name}/")
            free = [name for name in names if name not in self.by_any_name]
            self.by_key.update(dict.fromkeys(free[:1], reading))
            self.by_any_name.update(dict.fromkeys(free, reading))


class Counts(Mapping[str, Reading]):
    """Readings by the names that were written: first the events', and then the metrics'.

    Inside the block of `count`, each look reads the counters again. Afterwards it is plain data.
    """

    returncode: int | None = None
    """After `run`: the command's exit status, or minus the signal that ended it."""

    def __init__(self, counters: _native.Counters) -> None:
        self._source: _native.Counters | Moment = counters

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
        titles = ["NAME", "VALUE", "UNIT", "STATE", "CORE TYPE", "PROBLEM"]
        return Table(titles, [row(reading) for reading in moment.readings], moment.notes, numbers=1)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()
