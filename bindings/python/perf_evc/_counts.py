"""The results of counting."""

from __future__ import annotations

from collections.abc import Callable, ItemsView, Iterator, Mapping, Sequence, ValuesView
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
    standard_error: float | None = None
    """That of `value`, if it is the mean of several calls."""


def row(reading: Reading) -> list[str]:
    if reading.value is None:
        value = "-"
    elif reading.value == reading.count:
        value = f"{reading.count:,}"
    else:
        value = f"{reading.value:,.3f}"
    spread = "" if reading.standard_error is None else f"{reading.standard_error:,.3f}"
    scope = "whole system" if reading.system_wide else ""
    remarks = [reading.core_type or "", reading.problem or "", scope]
    return [reading.name, value, reading.unit, spread, reading.state, *remarks]


def record(reading: Reading) -> dict[str, Any]:
    return {key: value for key, value in asdict(reading).items() if key != "standard_error" or value is not None}


class Moment:
    """What one read gave, for the whole target or for one place."""

    # A pickle from an earlier release has only what `__init__` sets.
    place: Mapping[str, int | str] = {}
    """The place as records have it, such as `{"cpu": 3}`."""
    parts: Sequence[Moment] = ()
    """Under `by`, the moment of each place."""
    run: _native.Run | None = None
    """The raw counts, from which a difference is worked out."""
    own_notes: Sequence[str] = ()
    """Those of the notes that the package has added."""

    def __init__(self, results: dict[str, Any]) -> None:
        self.notes: list[str] = results["notes"]
        self.elapsed: float = results["elapsed"]
        readings = [Reading(**fields) for fields in results["readings"]]
        self.readings = readings[: results["listed"]]
        self.by_any_name: dict[str, Reading] = {name: readings[position] for name, position in results["names"]}
        # Each listed reading under its best name, which is its first.
        best_names = {position: name for name, position in reversed(results["names"])}
        self.by_key = {best_names[at]: reading for at, reading in enumerate(self.readings) if at in best_names}

    @classmethod
    def of(cls, run: _native.Run, own_notes: Sequence[str]) -> Moment:
        moment = cls(run.totals())
        moment.notes += own_notes
        moment.run, moment.own_notes, moment.parts = run, own_notes, []
        for place, results in run.places():
            part = cls(results)
            part.place, part.notes = dict([place] if place else []), moment.notes
            moment.parts.append(part)
        return moment

    def placed_readings(self) -> list[tuple[Mapping[str, int | str], Reading]]:
        return [(part.place, reading) for part in self.parts or [self] for reading in part.readings]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"run": None}


class Counts(Mapping[str, Reading]):
    """Readings of the whole target by the names that were written: first the events', and then the metrics'.

    Inside the block of `count`, each look reads the counters again. Otherwise it is plain data.
    """

    returncode: int | None = None
    """After `run`: the command's exit status, or minus the signal that ended it."""
    stdout: Any = None
    """After `run`: the command's output, if that was captured. It is bytes, or under `text=True` a str."""
    stderr: Any = None

    def __init__(self, source: Callable[[], Moment] | Moment) -> None:
        self._source = source

    def _moment(self) -> Moment:
        source = self._source
        return source if isinstance(source, Moment) else source()

    def __getstate__(self) -> dict[str, Any]:
        # A copy that is made inside a block has the counts so far.
        return vars(self) | {"_source": self._moment()}

    def __sub__(self, earlier: Counts, /) -> Counts:
        """What was counted after `earlier` was read. Counts are scaled, and metrics evaluated, for that time alone."""
        if not isinstance(earlier, Counts):
            return NotImplemented
        start, end = earlier._moment(), self._moment()
        if start.run is None or end.run is None:
            raise ValueError("only whole reads of one Counters can be subtracted, and no differences or pickled copies")
        difference = Moment.of(end.run.since(start.run), end.own_notes)
        difference.run = None
        return Counts(difference)

    def __getitem__(self, name: str) -> Reading:
        moment = self._moment()
        if moment.parts and not moment.readings:
            raise KeyError(f"several cgroups have no total: look for {name!r} in one of `places`")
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

    @property
    def places(self) -> dict[int | str, Counts]:
        """Under `by`, the counts of each place: a CPU by its number, and others by names such as "S0-D0-C1"."""
        return {name: Counts(part) for part in self._moment().parts for name in part.place.values()}

    def to_dict(self) -> dict[str, float | None]:
        """The value of each key."""
        return {name: reading.value for name, reading in self.items()}

    def to_records(self) -> list[dict[str, Any]]:
        """A dict of the fields of each reading, as for `pandas.DataFrame`. An event that was written twice has two.

        Under `by` they are the readings of each place, which is a further key such as "cpu".
        """
        return [record(reading) | dict(place) for place, reading in self._moment().placed_readings()]

    def _table(self) -> Table:
        moment = self._moment()
        titles = ["NAME", "VALUE", "UNIT", "STD ERROR", "STATE", "CORE TYPE", "PROBLEM", "SCOPE"]
        placed = moment.placed_readings()
        kinds = sorted({kind for place, _ in placed for kind in place})
        rows = [[*(str(place.get(kind, "")) for kind in kinds), *row(reading)] for place, reading in placed]
        return Table([*map(str.upper, kinds), *titles], rows, moment.notes, numbers=len(kinds) + 1)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()
