"""CSV, TSV and TXT: finding the delimiter, and keeping a stray quote from swallowing rows."""

import csv
import re
from collections import Counter

from .header import find_header
from .table import Column, Row, Table, clean

DELIMITERS = "\t,;|"
SEP_LINE = re.compile(r'"?sep=(.)"?[\t,;]*', re.IGNORECASE)  # Excel's way to name the delimiter


def read_delimited(text: str, suffix: str, wanted: dict[str, Column]) -> Table:
    lines = text.split("\n")  # splitlines() would also break at U+2028 and others inside a text
    limit = csv.field_size_limit()
    csv.field_size_limit(max(limit, len(text) + 1))
    try:
        if named := SEP_LINE.fullmatch(lines[0]):
            return _parse(lines, named[1], start=1)
        if delimiter := _find_delimiter(lines, suffix, wanted):
            return _parse(lines, delimiter)
        return _one_column(lines, suffix)
    finally:
        csv.field_size_limit(limit)


def _find_delimiter(lines: list[str], suffix: str, wanted: dict[str, Column]) -> str | None:
    """The delimiter that gives a header, or else the most regular table. None for one column."""
    start = [line for line in lines[:5000] if line.strip()][:300]
    tables = {delimiter: _parse(start, delimiter) for delimiter in DELIMITERS}
    headed = {}
    for delimiter, table in tables.items():
        if (place := find_header(table.rows, wanted)) is not None:
            headed[delimiter] = table.rows[place]
    if headed:
        best = max(headed, key=lambda delimiter: len(headed[delimiter].cells))
        if len(headed[best].cells) > 1:
            return best
        if "label" not in wanted:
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


def _most_regular(tables: dict[str, Table]) -> str:
    """Prefer sound quoting, then rows of one width, then a column that repeats as labels do."""
    scores, widths = {}, {}
    for delimiter, table in tables.items():
        width, count = Counter(len(row.cells) for row in table.rows).most_common(1)[0]
        variety = (len({row.cell(column) for row in table.rows}) for column in range(width))
        fewest = min((n for n in variety if n > 1), default=1)
        scores[delimiter] = (not table.notes, count / len(table.rows), -fewest)
        widths[delimiter] = width
    best, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    only_by_variety = scores[best][:2] == scores[second][:2]
    if scores[best] == scores[second] or (only_by_variety and widths[best] < widths[second]):
        raise ValueError(
            f"Both {best!r} and {second!r} could be its delimiter. Add a header row, or a first "
            f"line that names the delimiter, such as sep={best}"
        )
    return best


def _one_column(lines: list[str], suffix: str) -> Table:
    if suffix != ".csv":
        return Table([Row(number, [clean(line)]) for number, line in enumerate(lines, 1)])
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
            f"A quote is not closed where it should be on {table.where(sorted(stray))}, and was "
            "kept as part of the text. Check for a stray quote, or a file that was cut short."
        )
    return table


def _record(lines: list[str], start: int, delimiter: str) -> tuple[list[str] | None, int]:
    """The cells of the row at `start` and its number of lines. None if its quotes are broken."""
    if '"' not in lines[start]:
        return lines[start].split(delimiter), 1
    following = (lines[number] + "\n" for number in range(start, len(lines)))
    unpadded = [re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', lines[start])]
    for source in (following, unpadded):
        reader = csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            return next(reader), reader.line_num
        except csv.Error:
            continue
    return None, 1


def _as_typed(number: int, line: str, delimiter: str) -> Row:
    return Row(number, [clean(cell) for cell in line.split(delimiter)], line)


def _free_swallowed_rows(table: Table) -> list[int]:
    """Two stray quotes make one valid cell of all the rows between them. Undo that.

    A real line break in a text differs in that its lines do not look like the other rows.
    """
    if not any("\n" in row.raw for row in table.rows):
        return []
    whole = [row for row in table.rows if len(row.cells) > 1]
    seen = {column: {row.cells[column] for row in whole} - {""} for column in (0, 1, -1)}
    # With tabs and no sign that the writer knew about quoting, the shape alone is enough.
    unquoted = table.delimiter == "\t" and not any('""' in row.raw for row in whole)
    rows, freed, doubtful = [], [], []
    for row in table.rows:
        lines = row.raw.split("\n")
        if len(lines) > 1 and len(row.cells) > 1:
            parts = [_as_typed(n, line, table.delimiter) for n, line in enumerate(lines, row.line)]
            filled = sum(part.filled > 0 for part in parts)
            wide = [part.cells for part in parts if len(part.cells) >= len(row.cells)]
            labelled = max(sum(cells[c] in seen[c] for cells in wide) for c in seen)
            sure = labelled > 1 and 2 * labelled > filled
            if sure or (unquoted and len(wide) == filled and row.raw.count('"') == 2):
                rows += parts
                freed.append(row.line)
                doubtful += [] if sure else [row.line]
                continue
        rows.append(row)
    table.rows = rows
    if doubtful:
        table.notes.append(
            f"The quote on {table.where(doubtful)} was taken for a stray one, and the lines up to "
            "the next quote for rows. If they are one text, save the file as .xlsx."
        )
    return freed


def _restore_quotations(table: Table) -> None:
    """Where few rows have quotes, a cell that needed none is a quotation, and keeps them."""
    quoted = [place for place, row in enumerate(table.rows) if '"' in row.raw]
    if 2 * len(quoted) < sum(row.filled > 0 for row in table.rows):
        for place in quoted:
            row = table.rows[place]
            if all(row.cells) and not re.search('[\t\n",]', "".join(row.cells)):
                table.rows[place] = _as_typed(row.line, row.raw, "\t")
