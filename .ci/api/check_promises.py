#!/usr/bin/env python3
"""check_promises.py LISTING...: fails unless standard input has every line of the listings.

Standard input is today's API, from one of the `list_*.py` beside this. Each line is `NAME: FACT`.
"""
import sys
from pathlib import Path


def check(today: set[str], promised: set[str]) -> bool:
    broken, new = sorted(promised - today), sorted(today - promised)
    for line in broken:
        print(f"no longer holds: {line}")
        for successor in new:
            if successor.partition(": ")[0] == line.partition(": ")[0]:
                print(f"            new: {successor}")
    print(f"{len(promised) - len(broken)} of {len(promised)} promises hold, and {len(new)} are new")
    return bool(promised) and not broken


if __name__ == "__main__":
    released = {line for listing in sys.argv[1:] for line in Path(listing).read_text().splitlines()}
    sys.exit(0 if check(set(sys.stdin.read().splitlines()), released) else 1)
