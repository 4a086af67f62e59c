"""Compiles Linux perf's event syntax, and counts events.

    with perf_evc.count("task-clock,faults") as counts:
        work()
    print(counts)
"""

from . import _native
from ._calls import measure
from ._comparing import Change, Comparison, compare
from ._counting import Counters, count
from ._counts import Counts, Reading, State
from ._error import Error
from ._machine import Entry, Event, EventList, Fit, Machine
from ._native import Attr
from ._running import run

__all__ = [
    "Attr",
    "Change",
    "Comparison",
    "Counters",
    "Counts",
    "Entry",
    "Error",
    "Event",
    "EventList",
    "Fit",
    "Machine",
    "Reading",
    "State",
    "compare",
    "count",
    "measure",
    "run",
]
__version__: str = _native.version()
