"""Compiles Linux perf's event syntax, and counts events.

    with perf_evc.count("task-clock,faults") as counts:
        work()
    print(counts)
"""

from . import _native
from ._counting import count, run
from ._counts import Counts, Reading, State
from ._error import Error
from ._machine import Entry, Event, EventList, Fit, Machine
from ._native import Attr

__all__ = [
    "Attr",
    "Counts",
    "Entry",
    "Error",
    "Event",
    "EventList",
    "Fit",
    "Machine",
    "Reading",
    "State",
    "count",
    "run",
]
__version__: str = _native.version()
