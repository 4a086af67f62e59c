"""The arguments that all ways of measuring share."""

import operator
import os
from collections.abc import Iterable
from typing import Literal, SupportsIndex

from . import _native
from ._machine import EventList, strings

Names = str | Iterable[str] | None
Numbers = int | Iterable[int]
StrPath = str | os.PathLike[str]
By = Literal["cpu", "core", "cache", "cluster", "die", "socket", "node", "thread", "cgroup"]


def numbers(given: Numbers, name: str) -> list[int]:
    found = [operator.index(number) for number in ([given] if isinstance(given, SupportsIndex) else given)]
    if not found or not all(0 <= number < 2**31 for number in found):
        raise ValueError(f"{name} must be one or more numbers from 0 up, not {found}")
    return found


def at_least(least: int, given: int, name: str) -> int:
    if operator.index(given) < least:
        raise ValueError(f"{name} must be at least {least}, not {given}")
    return given


def split_command(command: Iterable[StrPath]) -> tuple[str, list[str]]:
    """The program and its arguments."""
    words = [] if isinstance(command, str | bytes) else [os.fsdecode(word) for word in command]
    if not words:
        raise ValueError("the command must be a list of a program and its arguments")
    return words[0], words[1:]


def tasks_by(tasks: _native.Target, by: By | None) -> _native.Target:
    """A target of tasks, made ready for rows by `by`."""
    if by == "cgroup":
        raise ValueError('by="cgroup" needs the argument cgroup')
    return tasks if by in (None, "thread") else tasks.on_each_cpu()


def measurement(
    events: EventList | Names, metrics: Names, define: Names, strict: bool = False, by: By | None = None
) -> _native.Measurement:
    compiled: _native.EventList | None
    if events is not None and not isinstance(events, EventList):
        compiled = _native.Machine.for_counting().compile(strings(events), False)
    else:
        compiled = None if events is None else events._native
    return _native.Measurement(compiled, strings(metrics), strings(define), bool(strict), by)
