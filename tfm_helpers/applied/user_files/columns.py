"""Which column is the text and which the label: as the user said, by name, or by contents."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from ...support.language import say
from .header import ID_NAME, OWN, USUAL, find_header, fold, is_name, is_vague, rank
from .table import Column, Row, Table, Unreadable, shape

NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
STAMP = re.compile(r"(\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}日?[ T]?)?[\d:.+Z]*:?|https?://\S+")
CODE = re.compile(r"[A-Za-z_#-]*\d[\w-]*", re.ASCII)  # such as A-0017, or a hash
WORD = re.compile(r"\w+", re.ASCII)
FEW = 20  # under this many rows, it is no surprise if every label differs


@dataclass
class Profile:
    """What one column holds, judged from a sample of the rows."""

    number: int
    name: str
    values: list[str]

    def __post_init__(self) -> None:
        self.distinct = len(set(self.values))
        self.length = sum(map(len, self.values)) / max(1, len(self.values))

    def mostly(self, pattern: re.Pattern[str]) -> bool:
        return 2 * sum(bool(pattern.fullmatch(v)) for v in self.values) > len(self.values)

    @property
    def is_stamp(self) -> bool:
        return self.mostly(STAMP) and not self.mostly(NUMBER)

    @property
    def repeats(self) -> bool:
        return 1 < self.distinct < len(self.values)

    @property
    def is_counter(self) -> bool:
        numbers = [int(v) for v in self.values if v.isdecimal() and len(v) < 19]
        rising = len(numbers) >= max(2, len(self.values) - 1)
        return rising and all(a < b for a, b in pairwise(numbers))

    def __str__(self) -> str:
        example = say(" (such as {value!r})", value=self.values[-1][:20]) if self.values else ""
        return f"{repr(self.name) if self.name else self.number}{example}"


def find_columns(table: Table, wanted: dict[str, Column]) -> dict[str, int]:
    """The number of each wanted column. The header and all above it are taken out of `table`."""
    above: list[Row] = []
    if table.names is None and (place := find_header(table.rows, wanted, strict=True)) is not None:
        above = _take_header(table, place)
    if not any(row.filled for row in table.rows):
        raise ValueError(say("It has no rows of data."))
    found = _choose(table, wanted)
    if table.names is None and (place := _unknown_header(table, found)) is not None:
        above = _take_header(table, place)
    if table.delimiter == "," and wanted["text"] is None:
        _refuse_cut_sentences(table, found)
    if lost := [row.line for row in above if all(row.cell(c) for c in found.values())]:
        table.notes.append(say("Left out {where}, above the header.", where=table.where(lost)))
    return found


def usual_width(table: Table) -> int:
    """The number of cells in a sound row. A delimiter inside a text can only add to it."""
    rows = table.sample()
    widths = Counter(len(row.cells) for row in rows if row.filled > 1)
    if table.names is not None:
        size = len(table.names)  # every row may end in a delimiter that the header lacks
        padded = Counter(len(row.cells) for row in rows if not any(row.cells[size:]))
        return max(size, max(padded, key=padded.__getitem__, default=size))
    if not table.delimiter:
        return max(widths, default=max(len(row.cells) for row in rows))
    if table.delimiter == " " and len(widths) > 1:  # the words of a text are not columns
        return 2
    return min((w for w, n in widths.items() if 5 * n >= max(widths.values())), default=1)


def _take_header(table: Table, place: int) -> list[Row]:
    above, names = table.rows[:place], table.rows[place].cells
    table.names, table.rows = names, table.rows[place + 1 :]
    rows = table.sample()
    one_more = rows and all(len(r.cells) == len(names) + 1 and r.cells[-1] for r in rows)
    if one_more and not ID_NAME.fullmatch(fold(names[0])):
        first = [row.cells[0] for row in rows]
        if all(map(str.isdecimal, first)) and len(set(first)) == len(first):
            table.names = ["", *names]  # R gives its row numbers no name
    return above


def _choose(table: Table, wanted: dict[str, Column]) -> dict[str, int]:
    width, names, rows = usual_width(table), Row(0, table.names or []), table.sample()
    if table.delimiter:
        rows = [row for row in rows if not any(row.cells[width:])] or rows
    columns = [
        Profile(
            c, names.cell(c), [v for r in rows if (v := r.cell(c)) and type(v) is not Unreadable]
        )
        for c in range(width)
    ]
    if width < len(wanted):
        raise ValueError(
            say(
                "It has only one column, and each row needs a text and a label, with a tab, a "
                "comma or a semicolon between them. If something else stands there, name it with "
                "delimiter=. For a file with no labels, use read_texts."
            )
        )
    found = {role: given_column(columns, role, c) for role, c in wanted.items() if c is not None}
    if len(set(found.values())) < len(found):
        raise ValueError(say("text= and label= name the same column."))
    for by_contents in (False, True):
        for role in wanted:
            if role not in found:
                free = [column for column in columns if column.number not in found.values()]
                choose = _by_name if not by_contents else _text if role == "text" else _label
                likely = choose(free, role)
                if len(likely) == 1:
                    found[role] = likely[0].number
                elif likely or by_contents:
                    raise _unclear(role, likely, columns)
    if table.delimiter == " " and wanted.get("label", 0) is None:
        label = columns[found["label"]]
        if label.is_counter and len(label.values) > 2:  # the real label has joined the text
            raise ValueError(
                say(
                    "Column {label} seems to number the rows. With a space as the delimiter, each "
                    "line must be one label and one text. If it is the label, name it with label=.",
                    label=label,
                )
            )
    others = [column for column in columns if column.number not in found.values()]
    for role, number in found.items():
        chosen = columns[number]
        if others and wanted[role] is None and (rivals := _rivals(chosen, others, role)):
            raise _unclear(role, [chosen, *rivals], columns)
    return found


def _rivals(chosen: Profile, others: list[Profile], role: str) -> list[Profile]:
    """A name such as "type" or "job_title" decides nothing if another column would do as well."""
    if not is_vague(chosen.name, role):
        return []
    if role == "label":
        return [column for column in _label(others, role) if column.repeats]
    likely = _text([chosen, *others], role)
    return [] if chosen in likely else likely


def given_column(columns: list[Profile], role: str, given: str | int) -> int:
    if isinstance(given, int):
        matches = columns[given : given + 1]
    else:
        matches = [column for column in columns if column.name == given] or [
            column for column in columns if fold(column.name) == fold(given)
        ]
    if len(matches) != 1:
        problem = say("matches several columns") if matches else say("matches no column")
        raise ValueError(
            say(
                "{role}={given!r} {problem}. Give a name, or a number counted from 0. The columns "
                "are {columns}.",
                role=role,
                given=given,
                problem=problem,
                columns=_listed(columns),
            )
        )
    return matches[0].number


def _well_filled(columns: list[Profile], share: float) -> list[Profile]:
    most = max(len(column.values) for column in columns)
    return [column for column in columns if len(column.values) >= share * most]


def _by_name(columns: list[Profile], role: str) -> list[Profile]:
    named = [column for column in columns if rank(column.name, role)]
    if any(rank(column.name, role) == OWN for column in named):
        named = [column for column in named if rank(column.name, role) >= USUAL]
    return [column for column in named if column.values] or named


def _text(columns: list[Profile], role: str) -> list[Profile]:
    """The column of words that is clearly more varied, or clearly longer, than every other."""

    def beats(a: Profile, b: Profile) -> bool:
        if 2 * b.distinct <= a.distinct and 4 * a.length > b.length:
            return True
        if b.distinct < a.distinct < FEW and b.length < a.length and b.length <= 20:
            return True
        return 2 * b.length <= a.length and b.length <= 10 and a.distinct >= 0.75 * b.distinct

    filled = [column for column in _well_filled(columns, 0.3) if column.values]
    wordy = [c for c in filled if not (c.mostly(NUMBER) or c.is_stamp or rank(c.name, "label"))]
    wordy = [c for c in wordy if not (c.mostly(CODE) or ID_NAME.fullmatch(fold(c.name)))] or wordy
    best = [a for a in wordy if all(a is b or beats(a, b) for b in wordy)]
    return filled if len(columns) == 1 else best or wordy


def _label(columns: list[Profile], role: str) -> list[Profile]:
    """The columns whose values repeat, as classes do."""
    left = [
        column
        for column in _well_filled(columns, 0.2)
        if column.values
        and not (column.is_stamp or ID_NAME.fullmatch(fold(column.name)))
        and (
            column.repeats
            or len(column.values) < 4
            or not column.mostly(CODE)
            or column.mostly(NUMBER)
        )
        and (len(column.values) < FEW or column.distinct < 0.9 * len(column.values))
    ]
    left = [column for column in left if not column.is_counter] or left
    return [column for column in left if column.repeats] or left


def _unclear(role: str, likely: list[Profile], columns: list[Profile]) -> ValueError:
    if not likely:
        return ValueError(
            say(
                "No column looks like the {role}. The columns are {columns}. Pass {role}= with a "
                "name, or a number counted from 0.",
                role=role,
                columns=_listed(columns),
            )
        )
    names = [column.name for column in columns]
    example = (
        likely[0].name if names.count(likely[0].name) == 1 and likely[0].name else likely[0].number
    )
    return ValueError(
        say(
            "The {role} is ambiguous: it could be any of the columns {columns}. Choose one, as in "
            "{role}={example!r}.",
            role=role,
            columns=_listed(likely),
            example=example,
        )
    )


def _listed(columns: list[Profile]) -> str:
    return ", ".join(map(str, columns[:12])) + say(" and more") * (len(columns) > 12)


def _refuse_cut_sentences(table: Table, found: dict[str, int]) -> None:
    """If every text has an unquoted comma, its two halves look like two columns."""
    rows, text = table.sample(), found["text"]
    for other in {max(0, text - 1), text + 1} - set(found.values()):
        if table.names is not None and table.names[other : other + 1] != [""]:
            continue
        left, right = sorted((text, other))
        halves = [r.cell(other) for r in rows if f"{r.cell(left)}, {r.cell(right)}" in r.raw]
        half = Profile(other, "", [cell for cell in halves if cell])
        if 2 * len(half.values) > len(rows) and not (half.mostly(CODE) or half.is_stamp):
            raise ValueError(
                say(
                    "The text is ambiguous: column {half} may be a part of it, cut off at a "
                    "comma. Put quotes around the texts, or pass text={text} if the columns are "
                    "separate.",
                    half=half,
                    text=text,
                )
            )


def _unknown_header(table: Table, found: dict[str, int]) -> int | None:
    """A header with unknown names looks like a row. Decide whether there is one, and say so."""
    full = [row for row in table.rows if all(row.cell(column) for column in found.values())]
    if len(full) < 3:
        return None
    first = full[0]
    verdict = _is_header(first, full[1:], found)
    where = f"{table.where([first.line]).capitalize()} {[cell[:20] for cell in first.cells[:6]]}"
    confirm = ", ".join(f"{role}={first.cell(column)[:60]!r}" for role, column in found.items())
    if verdict:
        table.notes.append(
            say(
                "{where} was taken for a header. To confirm that, pass {confirm}. If it is data, "
                "add a header row above it.",
                where=where,
                confirm=confirm,
            )
        )
    elif verdict is None and not table.plain:
        table.notes.append(
            say(
                "{where} is unlike the other rows, but was kept. If it is a header, pass "
                "{confirm}.",
                where=where,
                confirm=confirm,
            )
        )
    return table.rows.index(first) if verdict else None


def _is_header(first: Row, rest: list[Row], found: dict[str, int]) -> bool | None:
    """None if it might be."""
    names = [cell for cell in first.cells if cell]
    if len(names) > 1 and names == [str(n) for n in range(len(names))]:  # pandas' default
        return True
    text, texts = first.cell(found["text"]), [row.cell(found["text"]) for row in rest]
    named = all(map(is_name, first.cells)) and (text.isascii() or len(text) <= 5)
    hinted = any(rank(first.cell(column), role) for role, column in found.items())
    short = 2 * len(text) <= median(map(len, texts))
    only_word = bool(WORD.fullmatch(text)) and not any(map(WORD.fullmatch, texts))
    above_numbers = any(
        not NUMBER.fullmatch(cell) and all(NUMBER.fullmatch(row.cell(column)) for row in rest)
        for column, cell in enumerate(first.cells)
    )
    # The values under the label or, failing that, under any cell beside the text.
    beside = (
        [found["label"]] if "label" in found else set(range(len(first.cells))) - {found["text"]}
    )
    under = {column: {row.cell(column) for row in rest} for column in beside if first.cell(column)}
    if any(first.cell(column) in values for column, values in under.items()):
        return False
    above_classes = any(2 * len(values) <= len(rest) for values in under.values())
    above_ids = any(
        not shape(first.cell(column)) and all(map(shape, values)) and 2 * len(values) > len(rest)
        for column in set(range(len(first.cells))) - set(found.values())
        if first.cell(column) and (values := {row.cell(column) for row in rest})
    )
    if above_ids or (named and above_numbers):
        return True
    if "label" in found:
        if named and (hinted or short or only_word):
            return True
        longest = len(first.cell(found["label"])) > 1 + max(map(len, under[found["label"]]))
        odd = above_numbers or above_classes
        return None if odd and (named or longest or len(rest) >= FEW) else False
    if named and " " not in text and (hinted or (above_classes and (only_word or short))):
        return True  # but not "Great review"
    asks = text[-1] in "?？:：" and not any(other[-1] == text[-1] for other in texts[:FEW])
    above_prose = 2 * sum(map(is_name, texts)) < len(texts)
    unlike = all(map(is_name, first.cells)) and (short or only_word or above_prose or bool(under))
    return None if asks or unlike or above_numbers else False
