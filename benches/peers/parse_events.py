"""parse_events.py EXPRESSION...: prints the nanoseconds that perf takes to parse each, at best over some rounds."""
import sys
import timeit
from functools import partial

import perf  # type: ignore[import-not-found]  # built from the Linux source

ROUNDS: int = 20
CALLS: int = 250

for expression in sys.argv[1:]:
    print(min(timeit.repeat(partial(perf.parse_events, expression), number=CALLS, repeat=ROUNDS)) / CALLS * 1e9)
