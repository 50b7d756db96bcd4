"""What every format is turned into: numbered rows of strings."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...support.language import say

Column = str | int | None  # a name, a number counted from 0, or "find it"

SAMPLE = 2000  # rows that are enough to tell what a column holds
UNITS = {
    "line": ("line {numbers}", "lines {numbers}"),
    "row": ("row {numbers}", "rows {numbers}"),
    "item": ("item {numbers}", "items {numbers}"),
}


class Unreadable(str):
    """A cell with no usable value. It reads as the reason, such as "an Excel error value"."""


class Row(NamedTuple):
    line: int  # counted from 1, as an editor or a spreadsheet shows it
    cells: list[str]
    raw: str = ""  # in delimited text, the row as it was typed

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass
class Table:
    rows: list[Row]
    unit: str = "line"  # what `Row.line` counts
    names: list[str] | None = None  # the column names, once they are known
    delimiter: str = ""
    plain: bool = False  # a text on each line, where no header is expected
    doubtful: str = ""  # lines that may be one text or several rows, such as "3 to 7"
    notes: list[str] = field(default_factory=list)  # each becomes a warning

    def sample(self) -> list[Row]:
        """Filled rows from all over the table, since files are often sorted by label."""
        rows = [row for row in self.rows if row.filled]
        return sorted(random.Random(0).sample(rows, SAMPLE)) if len(rows) > SAMPLE else rows

    def where(self, lines: Sequence[int]) -> str:
        """Such as "line 3", or "lines 3, 8, 9"."""
        more = say(" and {count:,} more", count=len(lines) - 20) if len(lines) > 20 else ""
        numbers = say(", ").join(map(str, lines[:20]))
        return say(UNITS[self.unit][len(lines) > 1], numbers=numbers) + more

    def reasons(self, lines: Mapping[str, Sequence[int]]) -> str:
        """Such as "line 3: no label; lines 8, 9: no text"."""
        each = (
            say("{where}: {text}", where=self.where(lines[why]), text=say(why)) for why in lines
        )
        return say("; ").join(each)

    def note_dropped(self, lines: Mapping[str, Sequence[int]], kept: int) -> None:
        if lost := sum(map(len, lines.values())):
            note = say(
                "Dropped {lost:,} of {count:,} rows ({reasons}).",
                lost=lost,
                count=lost + kept,
                reasons=self.reasons(lines),
            )
            self.notes.append(note)


def shape(cell: str) -> str:
    """What the values of one column of numbers, ids or dates share: "A17" and "A2" give "A0".

    It is "" for a cell with no digit, or one as long as a sentence.
    """
    pattern, digits = re.subn(r"[+-]?\d+([.,]\d+)?", "0", cell[:50])
    return pattern if digits and len(pattern) <= 12 and pattern.count(" ") < 3 else ""


def clean(cell: str) -> str:
    """Strip spaces, NUL padding, and the byte-order mark that joining two files leaves behind."""
    return cell.strip().strip("\ufeff\u200b\0").strip()
