"""Counting calls of a function."""

import resource
import time
from collections.abc import Callable

from ._arguments import Names, at_least, measurement
from ._counts import Counts, Moment
from ._machine import EventList

# Less CPU time than this, in seconds, is not worth a note.
NEGLIGIBLE = 0.005


def time_elsewhere() -> float:
    """The CPU time of this process's other threads, and of the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() - time.thread_time() + children.ru_utime + children.ru_stime


def measure(
    function: Callable[[], object],
    events: EventList | Names = None,
    *,
    repeat: int = 1,
    metrics: Names = None,
    define: Names = None,
    strict: bool = False,
) -> Counts:
    """Calls `function` `repeat` times, and gives what one call counts on the calling thread, on average.

    The cost of reading the counters is measured before each call, and taken off. The other arguments are as for
    `Counters`.
    """
    if not callable(function):
        raise TypeError(f"the function to measure must be callable, not {type(function).__name__}")
    chosen = measurement(events, metrics, define, strict)
    before = time_elsewhere()
    results = chosen.calls(function, at_least(1, repeat, "repeat"))
    if (missed := time_elsewhere() - before) > NEGLIGIBLE:
        note = f"warning: other threads or child processes ran for {missed * 1000:.0f} ms, which is not counted"
        results["notes"].append(f"{note}\n  = help: `count` counts them too")
    return Counts(Moment(results))
