"""Tables of results, for the terminal and for Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from validation.bench.contest import Timing

Row = dict[str, Any]
"""Figures by column. Lists and dictionaries appear in the JSON alone."""

SKIPPED = 'skipped: needs "so3gpu[bench]"'


@dataclass(frozen=True)
class Section:
    """One table, and a line that says what its targets are."""

    title: str
    note: str
    rows: Sequence[Row]

    @property
    def cells(self) -> list[list[str]]:
        """The headings, then the rows, as text."""
        shown = (k for row in self.rows for k, v in row.items() if not isinstance(v, list | dict))
        columns = sorted(dict.fromkeys(shown), key=lambda column: column == "met")
        return [columns, *([_text(row.get(column)) for column in columns] for row in self.rows)]

    def table(self) -> Table:
        """For the terminal."""
        headings, *rows = self.cells
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for number, heading in enumerate(headings):
            table.add_column(Text(heading), justify="right" if number else "left")
        for row in rows:
            table.add_row(*(Text(cell, "bold red" if cell == "NO" else "") for cell in row))
        return table

    def markdown(self) -> str:
        """For the manual."""
        headings, *rows = self.cells
        rule = ["---", *["---:"] * (len(headings) - 1)]
        lines = ["| " + " | ".join(row) + " |" for row in (headings, rule, *rows)]
        return "\n".join([f"### {self.title}", "", self.note, "", *lines, ""])


def figures(timing: Timing) -> Row:
    """Our time and memory."""
    return {"ms": 1e3 * timing.seconds, "MB": timing.peak / 1e6}


def versus(own: Timing, peer: Timing | None, name: str) -> Row:
    """A peer's time and memory, and how many times as long as us it takes."""
    if peer is None:
        return {f"{name} ms": SKIPPED}
    return {
        f"{name} ms": 1e3 * peer.seconds,
        f"{name} MB": peer.peak / 1e6,
        f"{name} ratio": peer.seconds / own.seconds,
        name: {"route": peer.route, "error": peer.error, "calls": len(peer.times)},
    }


def ahead(own: Timing, peers: Sequence[Timing | None], factor: float) -> bool | None:
    """Whether we are this many times as fast as every peer, or None if one did not run."""
    times = [peer.seconds for peer in peers if peer]
    return min(times) >= factor * own.seconds if len(times) == len(peers) else None


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, float):
        if 0 < abs(value) < 1e-3:
            return f"{value:.1e}"
        return f"{value:.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
    return "" if value is None else str(value)
