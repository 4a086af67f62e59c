"""Work whose counts are known."""

import mmap
import os
import subprocess
import sys
import textwrap
from pathlib import Path

PAGES = 2000


def touch_pages():
    with mmap.mmap(-1, PAGES * mmap.PAGESIZE) as memory:
        for page in range(PAGES):
            memory[page * mmap.PAGESIZE] = 1


def is_about(count, truth):
    return truth <= count < truth + PAGES / 2


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def in_new_process(code, **variables):
    """Runs code that changes or needs the state of a whole process, and fails if that does."""
    start = "import os, sys, threading, perf_evc as evc\nfrom workloads import *\n"
    command = [sys.executable, "-c", start + textwrap.dedent(code)]
    subprocess.run(command, cwd=Path(__file__).parent, env=os.environ | variables, check=True, timeout=120)
