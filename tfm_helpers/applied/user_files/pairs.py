"""Pairs of texts, such as translations: two columns of one file, or the lines of two files."""

import os
import warnings
from collections import defaultdict
from itertools import count

from ...support.language import say
from .columns import Profile, given_column
from .header import ID_NAME, MAX_TITLE_ROWS, fold, is_name
from .opening import opened, to_text
from .reading import TOO_WIDE, check_columns, read_table
from .table import Column, Row, Table, Unreadable, clean

Pairs = list[tuple[str, str]]

SOURCE = "source src input question prompt instruction 原文 输入 輸入 问题 問題"
TARGET = "target tgt trg output answer response translation 译文 譯文 输出 輸出 答案"
EITHER = "text zh cn chinese 中文 汉语 漢語 en english 英文 英语 英語"
ROLES = {"source": SOURCE.split(), "target": TARGET.split()}
NAMES = {*SOURCE.split(), *TARGET.split(), *EITHER.split()}


def read_pairs(
    path: str | os.PathLike[str],
    target_path: str | os.PathLike[str] | None = None,
    *,
    source: str | int | None = None,
    target: str | int | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    delimiter: str | None = None,
) -> Pairs:
    """Read (source, target) pairs from two columns of a file, or line by line from two files.

    One file may be in any format of `read_labelled`. Its first column is the source, unless the
    header or `source` and `target`, a name or a number counted from 0, say otherwise. A pair that
    lacks a side is left out, and a warning gives its line.
    """
    wanted = {"source": source, "target": target}
    check_columns(wanted)
    if target_path is None:
        with opened(path) as (file, data):
            table = read_table(
                file, data, {"text": source, "label": target}, encoding, sheet, delimiter
            )
            _take_header(table, wanted)
            pairs = _collect(table, *_sides(table, wanted))
        name = file.name
    elif (source, target, sheet, delimiter) != (None,) * 4:
        raise ValueError("Two files hold a text on each line, so only encoding= applies to them.")
    else:
        name, table = _side_by_side(path, target_path, encoding)
        pairs = _collect(table, 0, 1, 2)
    for note in table.notes:
        warnings.warn(f"{name}: {note}", stacklevel=2)
    return pairs


def _side_by_side(
    source: str | os.PathLike[str], target: str | os.PathLike[str], encoding: str | None
) -> tuple[str, Table]:
    names, sides = [], []
    for path in (source, target):
        with opened(path) as (file, data):
            lines = [clean(line) for line in to_text(data, encoding).split("\n")]
            if not any(lines):
                raise ValueError(say("It has no text."))
        while not lines[-1]:
            lines.pop()
        names.append(file.name)
        sides.append(lines)
    if len(sides[0]) != len(sides[1]):
        lone = [n for n, a, b in zip(count(1), *sides) if bool(a) != bool(b)]
        hint = say(" Line {line} is empty in only one of them.", line=lone[0]) if lone else ""
        raise ValueError(
            say(
                "'{first}' has {lines:,} lines and '{second}' has {others:,}, so they cannot be "
                "paired line by line.{hint} Look for a missing line, or a line break inside a "
                "text.",
                first=names[0],
                lines=len(sides[0]),
                second=names[1],
                others=len(sides[1]),
                hint=hint,
            )
        )
    return say(" and ").join(names), Table([Row(n, [a, b]) for n, a, b in zip(count(1), *sides)])


def _take_header(table: Table, wanted: dict[str, Column]) -> None:
    """The header is the row with the given names, or a first row of names that we know."""
    table.rows = [row for row in table.rows if row.filled]
    full = [row for row in table.rows if row.filled > 1]
    if not full:
        raise ValueError(
            say(
                "No row has both a source and a target, with a tab or a comma between them. If "
                "something else stands there, name it with delimiter=. If the targets are in "
                "another file, pass both paths."
            )
        )
    if table.names is not None:
        return
    given = {fold(name) for name in wanted.values() if isinstance(name, str)}
    plain = [all(map(is_name, row.cells)) for row in full[:MAX_TITLE_ROWS]]
    sentences = 2 * sum(plain[1:]) < len(plain[1:])  # in a list of words, 问题,question is a pair
    for row in full[: MAX_TITLE_ROWS if given else 5 if sentences else 1]:
        cells = [fold(cell) for cell in row.cells if cell]
        known = sum(cell in NAMES or bool(ID_NAME.fullmatch(cell)) for cell in cells)
        numbered = row is full[0] and cells == [str(n) for n in range(len(cells))]  # by pandas
        if given <= set(cells) if given else known > 1 or numbered:
            if above := [other.line for other in full if other.line < row.line]:
                table.notes.append(
                    say("Left out {where}, above the header.", where=table.where(above))
                )
            table.names, table.rows = row.cells, table.rows[table.rows.index(row) + 1 :]
            return
    if plain[0] and sentences:
        table.notes.append(
            say(
                "{where}, {cells}, was kept as a pair. If it is a header, pass its names as "
                "source= and target=.",
                where=table.where([full[0].line]).capitalize(),
                cells=full[0].cells[:6],
            )
        )


def _sides(table: Table, wanted: dict[str, Column]) -> tuple[int, int, int]:
    """The columns of the source and the target, and the number of cells in a sound row."""
    rows, names = table.sample(), Row(0, table.names or [])
    if not rows:
        raise ValueError(say("It has no rows of data."))
    columns = [
        Profile(c, names.cell(c), [row.cell(c) for row in rows if row.cell(c)])
        for c in range(max(len(row.cells) for row in [names, *rows]))
    ]
    used = [column for column in columns if column.name]
    if len(used) < 2:
        used = [column for column in columns if 2 * len(column.values) >= len(rows)]
    found = {role: given_column(columns, role, c) for role, c in wanted.items() if c is not None}
    for role, usual in ROLES.items():
        named = [c.number for c in used if fold(c.name) in usual and c.number not in found.values()]
        if role not in found and len(named) == 1:
            found[role] = named[0]
    free = [column for column in used if column.number not in found.values()]
    missing = [role for role in wanted if role not in found]
    if len(free) > len(missing):
        free = [c for c in free if not (c.is_counter or ID_NAME.fullmatch(fold(c.name)))]
    if len(free) > len(missing):
        free = [column for column in free if fold(column.name) in NAMES]
    if missing and len(free) != len(missing):
        raise ValueError(
            say(
                "It is not clear which columns hold the pairs: {columns}. Pass source= and "
                "target=, each a name or a number counted from 0. If a text was cut at a comma, "
                "put quotes around it, or tabs between the columns.",
                columns=", ".join(map(str, columns[:12])),
            )
        )
    found |= {role: column.number for role, column in zip(missing, free, strict=False)}
    if found["source"] == found["target"]:
        raise ValueError(say("source= and target= name the same column."))
    return found["source"], found["target"], 1 + max(*found.values(), *(c.number for c in used))


def _collect(table: Table, source: int, target: int, width: int) -> Pairs:
    pairs, dropped = [], defaultdict(list)
    for row in table.rows:
        pair = row.cell(source), row.cell(target)
        if table.delimiter and any(row.cells[width:]):
            dropped[TOO_WIDE].append(row.line)
        elif unreadable := [cell for cell in pair if isinstance(cell, Unreadable)]:
            dropped[unreadable[0]].append(row.line)
        elif row.cells == table.names:
            dropped["the header again"].append(row.line)
        elif all(pair):
            pairs.append(pair)
        elif row.filled:
            dropped["no target" if pair[0] else "no source"].append(row.line)
    if not pairs:
        raise ValueError(say("No row holds a pair ({reasons}).", reasons=table.reasons(dropped)))
    table.note_dropped(dropped, kept=len(pairs))
    return pairs
