"""Finding the header row by the names in it."""

import re
import unicodedata
from collections.abc import Sequence

from ...support.language import say
from .table import Column, Row, shape

VAGUE = "target topic tag type cat rating 类型 類型 主题 主題 评分 評分"  # often not the label
# For each role: its own name, the usual names, and names that might also mean something else.
NAMES = {
    "text": (
        "text texts 文本",
        "content title review sentence headline 内容 內容 标题 標題 评论 評論 正文 句子",
        "comment comments reviews body message tweet query question description utterance "
        "document feedback sms 文字 评价 評價 问题 問題 描述 留言 短信 新闻 新聞",
    ),
    "label": (
        "label labels 标签 標籤 標簽",
        "class category 类别 類別 分类 分類",
        f"sentiment intent polarity emotion gold 情感 意图 意圖 标注 標註 {VAGUE}",
    ),
}
ID_NAME = re.compile(r"(.*[ _])?id|idx|index|no\.?|#|unnamed: 0|序号|序號|编号|編號")
OWN, USUAL, POSSIBLE = 3, 2, 1
RANKS = {
    role: {name: OWN - tier for tier, names in enumerate(tiers) for name in names.split()}
    for role, tiers in NAMES.items()
}
MAX_TITLE_ROWS = 50


def fold(name: str) -> str:
    """The same string for names that differ only in case, width or the spaces around them."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def rank(name: str, role: str) -> int:
    """How surely a column's name means the text or the label: from OWN down to 0."""
    name = fold(name[:50]).strip("#*:'\" ")
    if name in RANKS[role]:
        return RANKS[role][name]
    if name.isascii():  # such as review_text
        words = re.split(r"[\s_.\-]+", name)
        ending = words[-1] if len(words) <= 3 else ""
    else:  # such as 新闻标题
        ending = name[-2:] if len(name) <= 6 else ""
    return POSSIBLE if RANKS[role].get(ending, 0) >= USUAL else 0


def is_vague(name: str, role: str) -> bool:
    """Whether a name may well mean something else, as "type" and "product_category" do."""
    name = fold(name)
    by_its_ending = rank(name, role) > 0 and name.strip("#*:'\" ") not in RANKS[role]
    return by_its_ending or name in VAGUE.split() or name in ("title", "标题", "標題")


def find_header(rows: Sequence[Row], wanted: dict[str, Column], strict: bool = False) -> int | None:
    """The place in `rows` of the row that names the columns. With `strict`, doubt is an error."""
    start = [row for row in rows[:1000] if row.filled]
    top = start[:MAX_TITLE_ROWS]
    if not top:
        return None
    given = {fold(name) for name in wanted.values() if isinstance(name, str)}
    several = 2 * sum(row.filled > 1 for row in top) >= len(top)
    first = next(row for row in top if row.filled > 1 or not several)  # a title fills one cell
    for row in top if given else []:
        if row.line >= first.line and given <= {fold(cell) for cell in row.cells}:
            return rows.index(row)
    ranked = [(row, [_best_rank(row, role, start) for role in RANKS]) for row in top]
    both = [(row, r) for row, r in ranked if min(r) and (row is first or max(r) >= USUAL)]
    if both:
        return rows.index(max(both, key=lambda pair: sum(pair[1]))[0])
    # Here one known name must do, though a block such as "Title,Survey" may stand above the header.
    leading = (first, top[0]) if len(wanted) == 1 else (first,)
    known = [(row, r) for row, r in ranked if max(r) and all(map(is_name, row.cells))]
    upper = [row for row, r in known if row in leading and max(r) >= USUAL][-1:]
    lower = [row for n, row in enumerate(top[:10]) if row.line > first.line and _heads(top, n)]
    for row in upper + lower:
        if _names_ids(row, top) or any(rank(cell, "text") == OWN for cell in row.cells):
            return rows.index(row)
    if lower and wanted["text"] is None:
        if strict:
            raise ValueError(
                say(
                    "Line {line}, {cells}, may be the header, or a row of data. If it is the "
                    "header, pass text= with the name of the column of texts. If not, pass the "
                    "name in the real header, or the column's number, counted from 0.",
                    line=lower[-1].line,
                    cells=lower[-1].cells[:6],
                )
            )
        return rows.index(lower[-1])
    return rows.index(upper[0]) if upper else None


def _heads(rows: list[Row], place: int) -> bool:
    """Whether a row is of names, with only notes such as "Author,Ann" above it and texts below."""
    row, below = rows[place], rows[place + 1 :]
    if not all(map(is_name, row.cells)) or any(map(shape, row.cells)):
        return False
    others = rows[:place] + below
    if any(cell and cell == r.cell(c) for r in others for c, cell in enumerate(row.cells)):
        return False
    if _names_ids(row, rows):
        return not any(shape(above.cell(0)) for above in rows[:place])
    known = any(fold(cell) in RANKS["text"] for cell in row.cells)
    keys = [above.cell(0) for above in rows[:place]]
    notes = all(
        is_name(key) and not shape(key) and key not in (r.cell(0) for r in below) for key in keys
    )
    prose = 2 * sum(all(map(is_name, other.cells)) for other in below) < len(below)
    return prose and (known or (notes and row.filled > 1))


def _names_ids(row: Row, rows: list[Row]) -> bool:
    """Whether a cell is called "id" or the like, and has ids under it."""
    below = [other for other in rows if other.line > row.line]
    return any(
        ID_NAME.fullmatch(fold(cell))
        and 2 * sum(bool(shape(r.cell(c))) for r in below) > len(below)
        for c, cell in enumerate(row.cells)
    )


def _best_rank(row: Row, role: str, rows: list[Row]) -> int:
    """A name that turns up again in its column is a class called "review", and does not count."""
    return max(
        (
            rank(cell, role)
            for column, cell in enumerate(row.cells)
            if rank(cell, role)
            and not any(
                other.cell(column) == cell and other.cells != row.cells for other in rows[1:]
            )
        ),
        default=0,
    )


def is_name(cell: str) -> bool:
    """Whether a cell is short and plain enough to be the name of a column."""
    chinese = len(re.findall(r"[\u3400-\u9fff]", cell[:50]))
    plain = re.fullmatch(r"[\w .:#*/%()（）'\-]{0,40}", cell) and not cell.endswith(".")
    return bool(plain) and chinese <= 8 and len(cell.split()) <= 3
