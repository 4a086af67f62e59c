"""The one exception."""

from collections.abc import Iterable


class Error(Exception):
    """Why evc failed. Its text has the cause, its place in the expression and what to do."""

    __module__ = "perf_evc"

    kind: str
    """What it is about, such as "unknown-event" or "permission". Match on this, and never on the text."""
    suggestions: list[str]
    """Likely replacements for what is wrong, best first."""
    span: tuple[int, int] | None
    """Where that is in the expression, if compiling events failed: `expression[start:end]`."""
    errno: int | None
    """The errno behind it, if a system call failed."""

    def __init__(
        self,
        text: str,
        kind: str = "system",
        suggestions: Iterable[str] = (),
        span: tuple[int, int] | None = None,
        errno: int | None = None,
    ) -> None:
        super().__init__(text.removeprefix("error: "))
        self.kind, self.suggestions, self.span, self.errno = kind, list(suggestions), span, errno
