"""Counting a command."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from . import _native
from ._arguments import By, Names, StrPath, measurement, split_command, tasks_by
from ._counts import Counts, Moment
from ._error import Error
from ._machine import EventList
from ._streams import Stream, Streams

LOST_STATUS = "the command's status is unknown: SIGCHLD is ignored, or another thread has waited for it"


@contextmanager
def statuses_kept() -> Iterator[None]:
    """While SIGCHLD is ignored, the kernel drops a child's status and times. Only the main thread can suspend that."""
    if signal.getsignal(signal.SIGCHLD) != signal.SIG_IGN or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        # Nobody will wait for the other children that have ended meanwhile.
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def check_folder(cwd: StrPath) -> None:
    """The command's own failure to enter it would read as if the program were missing."""
    try:
        os.stat(os.path.join(os.fsdecode(cwd), "."))
    except OSError as error:
        raise Error(f"cannot enter {os.fspath(cwd)!r}: {error.strerror}", "system", errno=error.errno) from error


def with_counts(error: Exception, counts: Counts | None) -> Exception:
    vars(error)["counts"] = counts
    return error


def run(
    command: Sequence[StrPath],
    events: EventList | Names = None,
    *,
    metrics: Names = None,
    define: Names = None,
    strict: bool = False,
    by: By | None = None,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    input: str | bytes | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
    capture_output: bool = False,
    text: bool = False,
    timeout: float | None = None,
    check: bool = False,
) -> Counts:
    """Runs a command, and counts it and its children from its exec to its end.

    The arguments up to `by` are as for `Counters`. The others, and the result's `returncode`, `stdout` and `stderr`,
    are as for `subprocess.run`. `TimeoutExpired` and `CalledProcessError` have the result as `counts`. An exception
    such as KeyboardInterrupt kills the command.
    """
    program, arguments = split_command(command)
    if input is not None and stdin is not None:
        raise ValueError("give only one of input and stdin")
    if cwd is not None:
        check_folder(cwd)
    if capture_output:
        if stdout is not None or stderr is not None:
            raise ValueError("capture_output cannot be given with stdout or stderr")
        stdout = stderr = subprocess.PIPE
    chosen, target = measurement(events, metrics, define, strict, by), tasks_by(_native.Target.command(), by)
    invocation: dict[str, Any] = {"program": program, "arguments": arguments, "cwd": cwd}
    invocation["env"] = None if env is None else dict(env)

    with Streams(bool(text)) as streams, statuses_kept():
        source = streams.descriptor("stdin", stdin) if input is None else streams.source(input)
        output = streams.descriptor("stdout", stdout)
        errors = streams.descriptor("stderr", stderr)
        if stderr == subprocess.STDOUT:
            errors = 1 if output is None else output
        streams.start()
        started = time.monotonic()
        result, is_out_of_time = chosen.run(invocation | {"streams": [source, output, errors]}, target, timeout)
        # A command may have ended by itself just as its time was up.
        was_killed = is_out_of_time and (result is None or result.returncode() in (None, -signal.SIGKILL))
        # Its last output may still be in the pipes.
        time_left = None if timeout is None else max(started + timeout - time.monotonic(), 0.1)
        is_late = not streams.finish(time_left) or was_killed

    counts = None
    if result is not None:
        counts = Counts(Moment.of(result, [f"warning: {LOST_STATUS}"] if result.returncode() is None else []))
        counts.returncode = result.returncode()
    if counts is None or is_late:
        expired = subprocess.TimeoutExpired(command, timeout or 0, streams.raw("stdout"), streams.raw("stderr"))
        raise with_counts(expired, counts)
    counts.stdout, counts.stderr = streams.output("stdout"), streams.output("stderr")
    if check and counts.returncode is None:
        raise with_counts(Error(LOST_STATUS), counts)
    if check and counts.returncode:
        failure = subprocess.CalledProcessError(counts.returncode, command, counts.stdout, counts.stderr)
        raise with_counts(failure, counts)
    return counts
