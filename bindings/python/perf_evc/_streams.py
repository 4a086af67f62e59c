"""A command's standard streams, with the meanings that `subprocess` gives its arguments."""

import locale
import os
import selectors
import subprocess
import threading
from contextlib import ExitStack, suppress
from typing import IO, Any

Stream = int | IO[Any] | None
CHUNK = 1 << 16


def encoding() -> str:
    return locale.getpreferredencoding(False)


class Streams(ExitStack):
    """Opens the pipes, and serves them from a thread while evc waits for the command. Leaving its block closes them."""

    def __init__(self, text: bool) -> None:
        super().__init__()
        self.text = text
        self.commands_ends = self.enter_context(ExitStack())
        self.selector = self.enter_context(selectors.PollSelector())
        self.unwritten = memoryview(b"")
        self.captured: dict[str, bytearray] = {}
        self.pump: threading.Thread | None = None

    def pipe(self) -> tuple[IO[bytes], IO[bytes]]:
        reader, writer = os.pipe()
        return self.enter_context(open(reader, "rb", 0)), self.enter_context(open(writer, "wb", 0))

    def source(self, data: str | bytes) -> int:
        """A descriptor from which the command reads `data`."""
        if isinstance(data, str) != self.text:
            raise TypeError("input must be a str under text=True, and otherwise bytes")
        self.unwritten = memoryview(data.encode(encoding()) if isinstance(data, str) else data).cast("B")
        reader, writer = self.pipe()
        os.set_blocking(writer.fileno(), False)
        self.selector.register(writer, selectors.EVENT_WRITE, (writer, None))
        return self.commands_ends.enter_context(reader).fileno()

    def descriptor(self, name: str, stream: Stream) -> int | None:
        """The descriptor that the command gets as its stream `name`. None stands for this process's own."""
        if stream == subprocess.PIPE and name == "stdin":
            return self.source("" if self.text else b"")
        if stream == subprocess.PIPE:
            reader, writer = self.pipe()
            self.selector.register(reader, selectors.EVENT_READ, (reader, self.captured.setdefault(name, bytearray())))
            return self.commands_ends.enter_context(writer).fileno()
        if stream == subprocess.DEVNULL:
            return self.enter_context(open(os.devnull, "r+b", 0)).fileno()
        return stream if stream is None or isinstance(stream, int) else stream.fileno()

    def start(self) -> None:
        if not self.selector.get_map():
            return
        alarm, bell = self.pipe()
        self.pump = threading.Thread(target=self.serve, args=(alarm,), name="perf_evc.run", daemon=True)
        self.pump.start()
        self.callback(self.pump.join)
        # A forked child may have a copy of this end, so closing it would not do.
        self.callback(bell.write, b"!")

    def serve(self, alarm: IO[bytes]) -> None:
        self.selector.register(alarm, selectors.EVENT_READ, (alarm, None))
        is_last = False
        while len(self.selector.get_map()) > 1 and not is_last:
            for pipe, output in (key.data for key, _ in self.selector.select()):
                if pipe is alarm:
                    is_last = True
                elif not (self.write(pipe) if output is None else self.read(pipe, output)):
                    self.selector.unregister(pipe)
                    pipe.close()

    def write(self, pipe: IO[bytes]) -> bool:
        """Returns whether there is more to write."""
        with suppress(BrokenPipeError):
            self.unwritten = self.unwritten[pipe.write(self.unwritten[:CHUNK]) or 0 :]
            return bool(self.unwritten)
        return False

    @staticmethod
    def read(pipe: IO[bytes], output: bytearray) -> bool:
        """Returns whether there may be more to read."""
        output += (chunk := pipe.read(CHUNK))
        return bool(chunk)

    def finish(self, timeout: float | None) -> bool:
        """After the command's end, waits until its children have closed the pipes too. Returns whether they have."""
        self.commands_ends.close()
        if self.pump is None:
            return True
        self.pump.join(None if timeout is None else min(timeout, threading.TIMEOUT_MAX))
        return not self.pump.is_alive()

    def raw(self, name: str) -> bytes | None:
        return bytes(self.captured[name]) if name in self.captured else None

    def output(self, name: str) -> str | bytes | None:
        raw = self.raw(name)
        if raw is None or not self.text:
            return raw
        return raw.decode(encoding()).replace("\r\n", "\n").replace("\r", "\n")
