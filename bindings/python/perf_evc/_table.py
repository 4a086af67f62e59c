"""Tables as text and as HTML. A cell may hold anything, and stays text in both."""

import html
from collections.abc import Sequence
from dataclasses import dataclass

from ._native import printable


@dataclass(frozen=True)
class Table:
    titles: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]
    numbers: int
    """The position of the column that is aligned to the right."""

    def lines(self) -> list[list[str]]:
        """The titles and the rows, less the columns that are empty throughout."""
        kept = [at for at in range(len(self.titles)) if at <= self.numbers or any(row[at] for row in self.rows)]
        return [[printable(line[at]) for at in kept] for line in (self.titles, *self.rows)]

    def text(self) -> str:
        lines = self.lines()
        widths = [max(map(len, column)) for column in zip(*lines)]

        def aligned(at: int, cell: str) -> str:
            return cell.rjust(widths[at]) if at == self.numbers else cell.ljust(widths[at])

        body = ["  ".join(aligned(at, cell) for at, cell in enumerate(line)).rstrip() for line in lines]
        return "\n".join([*body, *self.notes])

    def html(self) -> str:
        def tagged(tag: str, at: int, cell: str) -> str:
            return f'<{tag} style="text-align: {"right" if at == self.numbers else "left"}">{html.escape(cell)}</{tag}>'

        def row(tag: str, line: Sequence[str]) -> str:
            return f"<tr>{''.join(tagged(tag, at, cell) for at, cell in enumerate(line))}</tr>"

        titles, *rows = self.lines()
        body = "".join(row("td", line) for line in rows)
        notes = "".join(f"<pre>{html.escape(note)}</pre>" for note in self.notes)
        # A notebook would otherwise typeset what stands between two dollar signs.
        start = '<table class="tex2jax_ignore mathjax_ignore">'
        return f"{start}<thead>{row('th', titles)}</thead><tbody>{body}</tbody></table>{notes}"
