"""CSV, TSV and TXT: finding the delimiter, and keeping a stray quote from swallowing rows."""

import csv
import re
from collections import Counter, defaultdict
from typing import Literal

from ...support.language import say
from .header import find_header
from .table import Column, Row, Table, clean, shape

DELIMITERS = "\t,;|"
SEP_LINE = re.compile(r'"?sep=(.)"?[\t,;]*', re.IGNORECASE)  # Excel's way to name the delimiter
OTHER_DELIMITER = re.compile(r"(?<=.)(?:[_!|#$@:;~^*=+<>&%]{2,}|\x01|\x1f)(?=.)")
FASTTEXT = re.compile(r"^__label__[^\s,;|]+ |^[^\t,;|]*[^\s,;|] __label__\S+$")
STAND_IN = "\ud800"  # for the delimiter, since csv takes one character. No decoded text has it.


def read_delimited(text: str, suffix: str, wanted: dict[str, Column], given: str | None) -> Table:
    lines = text.split("\n")  # splitlines() would also break at U+2028 and others inside a text
    limit = csv.field_size_limit()
    csv.field_size_limit(max(limit, len(text) + 1))
    try:
        named = SEP_LINE.fullmatch(lines[0])
        delimiter = given or (named[1] if named else _find_delimiter(lines, suffix, wanted))
        table = _parse(lines, delimiter, bool(named)) if delimiter else _one_column(lines, suffix)
    finally:
        csv.field_size_limit(limit)
    if table.doubtful:
        raise ValueError(
            say(
                "Two quotes make one text of lines {lines}, which look like separate rows. If "
                "they are, delete the two quotes. If they are one text, save the file as .xlsx.",
                lines=table.doubtful,
            )
        )
    return table


def _find_delimiter(lines: list[str], suffix: str, wanted: dict[str, Column]) -> str | None:
    """The delimiter that gives a header, or else the most regular table. None for one column."""
    start = [line for line in lines[:5000] if line.strip()][:300]
    if start and FASTTEXT.search(start[0]):
        raise ValueError(
            say(
                "It is in fastText's format, with __label__ before each label. If each line "
                'starts with one label, read it with delimiter=" ", text=1. Otherwise save it as '
                ".csv."
            )
        )
    tables = {delimiter: _parse(start, delimiter) for delimiter in DELIMITERS}
    headed = {}
    for delimiter, table in tables.items():
        if (place := find_header(table.rows, wanted)) is not None:
            headed[delimiter] = table.rows[place]
    if headed:
        best = max(headed, key=lambda delimiter: len(headed[delimiter].cells))
        if len(headed[best].cells) > 1:
            return best
    _refuse_other_delimiter(start)
    if headed and "label" not in wanted:
        return None
    if "label" not in wanted and suffix != ".csv" and wanted["text"] in (None, 0):
        tables = {"\t": tables["\t"]}  # the commas in a list of sentences are not delimiters
    divided = {
        delimiter: sum(row.filled > 1 for row in table.rows) / max(1, len(table.rows))
        for delimiter, table in tables.items()
    }
    needed = max(0.8 * max(divided.values()), 0.3 if "label" in wanted else 0.8)
    left = [delimiter for delimiter in tables if divided[delimiter] >= needed]
    if len(left) < 2 or left[0] == "\t":
        return left[0] if left else None
    return _most_regular({delimiter: tables[delimiter] for delimiter in left})


def _refuse_other_delimiter(lines: list[str]) -> None:
    """A run of signs such as _!_ in nearly every line divides it better than a comma would."""
    found = (set(OTHER_DELIMITER.findall(line)) for line in lines if "\t" not in line)
    for signs, count in Counter(signs for each in found for signs in each).most_common(1):
        if count > max(1, 0.8 * len(lines)) and not re.fullmatch(r"!+|;+|_+|\|+", signs):
            raise ValueError(
                say(
                    "Nearly every line holds {signs!r}. If that divides the columns, pass "
                    'delimiter={signs!r}. If not, name the right one, or "\\t" for a single '
                    "column.",
                    signs=signs,
                )
            )


def _most_regular(tables: dict[str, Table]) -> str:
    """Prefer sound quoting, then rows of one width, then a sign that is not followed by a space."""

    def score(delimiter: str) -> tuple[bool, float, bool]:
        rows = tables[delimiter].rows
        regular = max(Counter(len(row.cells) for row in rows).values()) / len(rows)
        in_prose = all(f"{delimiter} " in row.raw for row in rows)
        return not tables[delimiter].notes, regular, not in_prose

    best, second = sorted(tables, key=score, reverse=True)[:2]
    if score(best) == score(second):
        raise ValueError(
            say(
                "Both {best!r} and {second!r} could be its delimiter. Name the right one, as in "
                "delimiter={second!r}.",
                best=best,
                second=second,
            )
        )
    return best


def _one_column(lines: list[str], suffix: str) -> Table:
    if suffix != ".csv":
        return Table([Row(n, [clean(line)]) for n, line in enumerate(lines, 1)], plain=True)
    table = _parse(lines, ",")
    rows = [Row(r.line, [clean(r.raw)] if any(r.cells[1:]) else r.cells[:1]) for r in table.rows]
    return Table(rows, notes=table.notes)


def _parse(lines: list[str], delimiter: str, start: int = 0) -> Table:
    rows, stray = [], []
    while start < len(lines):
        cells, used = _record(lines, start, delimiter)
        if cells is None:
            stray.append(start + 1)
            rows.append(_as_typed(start + 1, lines[start], delimiter))
        else:
            raw = "\n".join(lines[start : start + used])
            rows.append(Row(start + 1, [clean(cell) for cell in cells], raw))
        start += used
    table = Table(rows, delimiter=delimiter)
    stray += _free_swallowed_rows(table)
    if delimiter == "\t":  # tab-separated files are often written with no quoting at all
        _restore_quotations(table)
    elif stray:
        table.notes.append(
            say(
                "A quote is not closed where it should be on {where}, and was kept as part of the "
                "text. Check for a stray quote, or a file that was cut short.",
                where=table.where(sorted(stray)),
            )
        )
    return table


def _record(lines: list[str], start: int, delimiter: str) -> tuple[list[str] | None, int]:
    """The cells of the row at `start` and its number of lines. None if its quotes are broken."""
    if '"' not in lines[start]:
        return lines[start].split(delimiter), 1
    following = (lines[n].replace(delimiter, STAND_IN) + "\n" for n in range(start, len(lines)))
    unpadded = [re.sub(f'" +(?={STAND_IN}|$)', '"', lines[start].replace(delimiter, STAND_IN))]
    for source in (following, unpadded):
        reader = csv.reader(source, delimiter=STAND_IN, strict=True, skipinitialspace=True)
        try:
            return [cell.replace(STAND_IN, delimiter) for cell in next(reader)], reader.line_num
        except csv.Error:
            continue
    return None, 1


def _as_typed(number: int, line: str, delimiter: str) -> Row:
    return Row(number, [clean(cell) for cell in line.split(delimiter)], line)


def _free_swallowed_rows(table: Table) -> list[int]:
    """Two stray quotes make one valid cell of all the rows between them. Undo that.

    A real line break in a text differs in that its lines do not look like the other rows.
    """
    spans = [
        row for row in table.rows if "\n" in row.raw and row.raw.replace('""', "").count('"') == 2
    ]
    if not spans:
        return []
    seen = defaultdict(set)
    for row in table.rows:
        for column, cell in enumerate(row.cells):
            seen[column].add(cell)
    kinds = {column: set(map(_kind, cells)) - {""} for column, cells in seen.items()}
    # Whatever wrote a row like this knew about quoting, and so is unlikely to leave strays.
    careful = any(
        table.delimiter in "".join(row.cells) or '""' in row.raw or row.raw.count('"') > 2
        for row in table.rows
        if '"' in row.raw and "\n" not in row.raw and row.raw != table.delimiter.join(row.cells)
    )
    freed, kept = {}, []
    for row in spans:
        lines = list(enumerate(row.raw.split("\n"), row.line))
        verdict = _look_like_rows(row, table.delimiter, seen, kinds, careful)
        if verdict == "surely" or (verdict == "probably" and table.delimiter == "\t"):
            freed[row.line] = [_as_typed(number, line, table.delimiter) for number, line in lines]
            if verdict != "surely":
                table.notes.append(
                    say(
                        "The quote on line {line} was taken for a stray one, and the lines up to "
                        "the next quote for rows. If they are one text, save the file as .xlsx.",
                        line=row.line,
                    )
                )
        elif verdict == "probably":
            table.doubtful = table.doubtful or say(
                "{first} to {last}", first=row.line, last=lines[-1][0]
            )
        elif verdict == "possibly":
            kept.append(row.line)
    if kept:
        table.notes.append(
            say(
                "A text in quotes runs on from {where} over several lines, and was read as one. "
                "If those lines are separate rows, delete the quotes.",
                where=table.where(kept),
            )
        )
    table.rows = [part for row in table.rows for part in freed.get(row.line, [row])]
    return list(freed)


def _look_like_rows(
    row: Row, delimiter: str, seen: dict[int, set[str]], kinds: dict[int, set[str]], careful: bool
) -> Literal["surely", "probably", "possibly", "no"]:
    """Whether the lines of a quoted cell are rows, judged by the values `seen` in each column."""
    # In prose a comma has a space after it. In a row it has one only if the file's style is so.
    spaced = f"{delimiter} " in re.sub(r'(?s)".*"', "", row.raw) or delimiter == "\t"
    divide = re.escape(delimiter) + ("" if spaced else "(?! )")
    lines = [re.split(divide, line) for line in row.raw.split("\n") if line.strip()]
    width, quoted = len(row.cells), row.raw.partition('"')[0].count(delimiter)
    known = alike = repeated = 0  # columns in which most of the lines would have such a value
    for column in set(range(width)) - {quoted}:
        inner, place = (lines[1:], column) if column < quoted else (lines[:-1], column - width)
        cells = [clean(cells[place]) for cells in inner if len(cells) >= width]
        known += 2 * sum(bool(cell) and cell in seen[column] for cell in cells) > len(inner)
        if 2 * sum(_kind(cell) in kinds[column] for cell in cells) > len(inner):
            alike += 1
            repeated += len(set(cells)) < len(cells)
    regular = all(len(cells) == width and all(cells) for cells in lines)
    if '""' in row.raw:  # doubled quotes are a sign that the cell was quoted on purpose
        return "possibly" if known else "no"
    if known or (not careful and (repeated or alike > 1)):
        return "surely"
    if careful:
        signs = bool(alike) + regular + (len(lines) > 2)
        return "possibly" if width > 1 and signs >= 2 else "no"
    if alike or (regular and width > 1 and (len(lines) > 2 or delimiter != ",")):
        return "probably"
    return "possibly" if regular or width == 1 else "no"


def _kind(cell: str) -> str:
    """What labels or ids of one column have in common. It is "" for anything like a sentence."""
    if re.fullmatch(r"[A-Za-z_/&+-]+([ .][A-Za-z&]+){0,2}", cell):
        return "words"
    return "characters" if re.fullmatch(r"[^\W\da-zA-Z]{1,5}", cell) else shape(cell)


def _restore_quotations(table: Table) -> None:
    """Where few rows have quotes, a cell that needed none is a quotation, and keeps them."""
    quoted = [place for place, row in enumerate(table.rows) if '"' in row.raw]
    if 2 * len(quoted) < sum(row.filled > 0 for row in table.rows):
        for place in quoted:
            row = table.rows[place]
            if all(row.cells) and not re.search('[\t\n",]', "".join(row.cells)):
                table.rows[place] = _as_typed(row.line, row.raw, "\t")
