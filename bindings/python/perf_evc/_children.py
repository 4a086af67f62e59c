"""The children that a process has already. Events pass only to those that start after they are opened."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def is_running(process: int) -> bool:
    try:
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b") ")[2][:1] not in b"ZX"
    except OSError:
        return False


def descendants(processes: Iterable[int]) -> set[int]:
    """Those of `processes` that are running."""
    found: set[int] = set()
    parents = list(processes)
    for parent in parents:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{parent}/task"):
                # A thread may end at any time.
                with suppress(OSError), open(f"/proc/{parent}/task/{thread}/children", "rb", buffering=0) as file:
                    new = set(map(int, file.read().split())) - found
                    found |= new
                    parents += new
    return set(filter(is_running, found))


def helper(module: str, attribute: str) -> set[int]:
    """The process of `multiprocessing`'s `module`, if it has one. No public name has its id."""
    process = getattr(getattr(sys.modules.get(f"multiprocessing.{module}"), f"_{module}", None), attribute, None)
    return {process} if isinstance(process, int) else set()


def with_children(processes: list[int], takes_all: bool) -> tuple[list[int], list[str]]:
    """The processes to count for `processes`, and a note if that leaves out children of theirs.

    The fork server is always among them, because the workers that this process starts are its children.
    """
    if not os.path.exists("/proc/thread-self/children"):
        unknown = "warning: /proc lists no children here, so those that were running already are not counted"
        return processes, [f"{unknown}\n  = help: give their ids, and that of a fork server, as `pid`"]
    existing = descendants(processes) - set(processes)
    counted = existing if takes_all else existing & helper("forkserver", "_forkserver_pid")
    missed = sorted(existing - counted - helper("resource_tracker", "_pid"))
    listing = ", ".join(map(str, missed[:5])) + (f" and {len(missed) - 5} more" if missed[5:] else "")
    note = f"warning: child processes that were running already are not counted: {listing}"
    return [*processes, *counted], [f"{note}\n  = help: `children=True` counts them"] if missed else []
