"""JSON and JSON Lines, in the shapes that people and pandas write."""

import json
import re

from ...support.language import say
from .table import Row, Table, Unreadable, clean

MAX_KEYS = 1000
NEXT_VALUE = re.compile(r"[^\s,\ufeff]")
SHAPES = 'Write a list of objects, such as [{"text": "...", "label": "..."}].'


def read_json(text: str) -> Table:
    values = _values(text)
    if len(values) == 1 and not _is_record(values[0][1]):
        return _table(list(enumerate(_records(values[0][1]), 1)), "item")
    return _table(values, "line")


def _values(text: str) -> list[tuple[int, object]]:
    """Each top-level value with its line. Numbers stay as typed, and NaN counts as missing."""
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_object
    )
    values, line, start, end = [], 1, 0, 0
    while found := NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            begun = say(", in the value that starts on line {line}", line=line) * (
                1 < line < error.lineno
            )
            raise ValueError(
                say(
                    "It is not valid JSON at line {line}, column {column}{begun} ({reason}). "
                    "Repair it there, or export it again.",
                    line=error.lineno,
                    column=error.colno,
                    begun=begun,
                    reason=error.msg.removesuffix(" at"),
                )
            ) from None
        except RecursionError:
            raise ValueError(
                say("Its JSON is nested too deeply. {shapes}", shapes=say(SHAPES))
            ) from None
        values.append((line, value))
    return values


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    result = dict(pairs)
    if len(result) < len(pairs):  # json would keep the last value and say nothing
        result |= {
            key: Unreadable("a key that is given twice") for key, v in pairs if result[key] != v
        }
    return result


def _is_record(value: object) -> bool:
    return isinstance(value, dict) and not any(isinstance(v, list | dict) for v in value.values())


def _records(value: object) -> list[object]:
    """The rows of a whole JSON document."""
    if isinstance(value, list):
        return value
    if not isinstance(value, dict):
        raise ValueError(say("It holds a single JSON value. {shapes}", shapes=say(SHAPES)))
    parts = list(value.values())
    tables = [
        key
        for key, part in value.items()
        if isinstance(part, list) and part and all(isinstance(row, list | dict) for row in part)
    ]
    if len(tables) > 1:
        raise ValueError(
            say(
                "It holds several lists of rows: {tables}. Save each in its own file.",
                tables=tables,
            )
        )
    if tables:  # {"data": [...]}, with the names beside it if pandas wrote it
        rows, names = value[tables[0]], value.get("columns")
        named = isinstance(names, list) and all(
            isinstance(row, list) and len(row) == len(names) for row in rows
        )
        return (
            [dict(zip(map(str, value["columns"]), r, strict=True)) for r in rows] if named else rows
        )
    if all(isinstance(part, list) for part in parts):  # a list for each column
        if len({len(part) for part in parts}) > 1:
            lengths = {key: len(part) for key, part in value.items()}
            raise ValueError(
                say(
                    "Its columns differ in length: {lengths!r:.200}. {shapes}",
                    lengths=lengths,
                    shapes=say(SHAPES),
                )
            )
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    if all(isinstance(part, dict) for part in parts):
        inner = dict.fromkeys(key for part in parts for key in part)
        if all(key.isdigit() for key in inner):  # pandas: {column: {row number: value}}
            return [{name: part.get(key) for name, part in value.items()} for key in inner]
        return _records(parts[0]) if len(parts) == 1 and not _is_record(parts[0]) else parts
    return [value]


def _table(records: list[tuple[int, object]], unit: str) -> Table:
    if not any(isinstance(record, dict) for _, record in records):
        lists = ((n, r if isinstance(r, list) else [r]) for n, r in records)
        return Table([Row(number, [_cell(v) for v in values]) for number, values in lists], unit)
    for number, record in records:
        if record is not None and not isinstance(record, dict):
            where = Table([], unit).where([number])
            raise ValueError(
                say(
                    "Its {where} is not an object, as others are. {shapes}",
                    where=where,
                    shapes=say(SHAPES),
                )
            )
    objects = [(n, record if isinstance(record, dict) else {}) for n, record in records]
    keys = list(dict.fromkeys(key for _, record in objects for key in record))
    if len(keys) > MAX_KEYS:
        raise ValueError(
            say(
                "Its objects have {count:,} different keys. {shapes}",
                count=len(keys),
                shapes=say(SHAPES),
            )
        )
    rows = [Row(n, [_cell(record.get(key)) for key in keys]) for n, record in objects]
    return Table(rows, unit, names=[clean(key) for key in keys])


def _cell(value: object) -> str:
    if isinstance(value, list) and len(value) < 2 and not any(isinstance(v, list) for v in value):
        value = value[0] if value else None  # labelling tools write one label as ["sports"]
    if isinstance(value, list | dict):
        return Unreadable("a list or an object in place of one value")
    if isinstance(value, bool):
        return json.dumps(value)
    return value if isinstance(value, Unreadable) else clean(str(value or ""))
