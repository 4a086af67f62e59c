"""Comparing commands."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from . import _native
from ._arguments import Names, StrPath, at_least, measurement, split_command
from ._counts import State
from ._machine import EventList, read_file
from ._running import statuses_kept
from ._table import Table

Command = str | Sequence[StrPath]


@dataclass(frozen=True)
class Change:
    """How one measure of one command differs from that of the first command, or of the baseline."""

    command: str
    measure: str
    change: float | None
    """As a fraction: 0.02 is 2% more. None if a side has no value, or the change is from 0."""
    low: float | None
    """With `high`, the interval. With 95% confidence, all intervals of a comparison hold at once."""
    high: float | None
    verdict: Literal["higher", "lower", "unclear"]
    state: State
    """The weaker state of the two sides."""


class Comparison:
    """What `compare` measured. It prints as the table of `evc compare`, and as HTML in a notebook."""

    def __init__(self, native: _native.Comparison) -> None:
        self._native = native

    @property
    def changes(self) -> list[Change]:
        """The change of each measure, for each command but the first; against a baseline, for every command."""
        changes = json.loads(self.to_json())["changes"]
        return [Change(**{field.name: change[field.name] for field in fields(Change)}) for change in changes]

    @property
    def notes(self) -> list[str]:
        """Fallbacks, why values are missing, and what may have disturbed the runs."""
        return self._native.notes()

    def judge(self, gate: str) -> Literal["passed", "undecided", "failed"]:
        """The worst outcome of any command under a gate such as "instructions:u > +1%".

        It has failed if a whole interval is past the limit. A measure without an exact value is an `Error`.
        """
        outcomes = self._native.judge(gate)
        return "failed" if "failed" in outcomes else "undecided" if "undecided" in outcomes else "passed"

    def save(self, path: StrPath) -> None:
        """Writes the runs, whole or not at all, for `load` or for `evc compare --baseline`."""
        self._native.save(os.fspath(path))

    @classmethod
    def load(cls, path: StrPath) -> Comparison:
        """The runs that `save` or `evc compare --save` wrote."""
        return cls(_native.Comparison.load(read_file(path)))

    def against(self, baseline: Comparison) -> Comparison:
        """Compares each command with the one of the same name in `baseline`, or else with the first there."""
        return Comparison(self._native.against(baseline._native))

    def to_records(self) -> list[dict[str, Any]]:
        """A dict for each command, measure and round, as for `pandas.DataFrame`."""
        return [
            {"command": command["command"], "measure": samples["measure"], "round": number, "value": value}
            | {"unit": samples["unit"], "state": samples["state"]}
            for command in json.loads(self.to_json())["commands"]
            for samples in command["measures"]
            for number, value in enumerate(samples["values"])
        ]

    def to_json(self) -> str:
        """What `evc compare --json` prints."""
        return self._native.json()

    def to_markdown(self) -> str:
        """What `evc compare --markdown` prints."""
        return self._native.markdown()

    def __repr__(self) -> str:
        return "\n".join([self._native.text().rstrip(), *self.notes])

    def _repr_html_(self) -> str:
        titles = ["MEASURE", "COMMAND", "MEAN", "RANGE", "DISTRIBUTION", "CHANGE"]
        return Table(titles, self._native.cells(), [self._native.caption(), *self.notes], numbers=2).html()


def compare(
    commands: Iterable[Command] | Mapping[str, Command],
    events: EventList | Names = None,
    *,
    metrics: Names = None,
    define: Names = None,
    times: bool = False,
    runs: int | None = None,
    warmup: int = 0,
    prepare: str | None = None,
    input: StrPath | None = None,
    shell: bool = False,
    show_output: bool = False,
    ignore_failure: bool = False,
) -> Comparison:
    """Runs commands in turns, and compares each with the first.

    An exception such as KeyboardInterrupt kills the running command, and has the whole rounds so far as `comparison`.

    Args:
        commands: Each is a list of words, or a string that is split as a shell would. A dict gives them names.
        events: With `metrics` and `define`, as for `Counters`. With none of them, it measures the times and the peak
            memory, and where there is a PMU also cycles, instructions, branch misses and cache misses.
        times: Measure the times and the peak memory beside the events and metrics that are named.
        runs: How often to run each command. By default, for about three seconds and at least five times.
        warmup: How often to run each command first, unmeasured.
        prepare: A shell command to run before each run.
        input: The path of a file for each run's standard input.
        shell: Run the commands that are strings in `/bin/sh`.
        show_output: Let the commands' output through.
        ignore_failure: Measure a command even if it fails.
    """
    if isinstance(commands, str | bytes):
        raise ValueError("the commands must be a list, even if there is only one")
    named = commands.items() if isinstance(commands, Mapping) else [(None, command) for command in commands]
    choices = {
        "commands": [(name, words if isinstance(words, str) else split_command(words)) for name, words in named],
        "times": bool(times),
        "runs": None if runs is None else at_least(1, runs, "runs"),
        "warmup": at_least(0, warmup, "warmup"),
        "prepare": prepare,
        "input": input,
        "shell": bool(shell),
        "show_output": bool(show_output),
        "ignore_failure": bool(ignore_failure),
    }
    with statuses_kept():
        native, interruption = _native.Comparison.run(measurement(events, metrics, define), choices)
    comparison = None if native is None else Comparison(native)
    if interruption is not None:
        vars(interruption)["comparison"] = comparison
        raise interruption
    assert comparison is not None
    return comparison
