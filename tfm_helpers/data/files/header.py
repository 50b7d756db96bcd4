"""Finding the header row by the names in it."""

import re
import unicodedata
from collections.abc import Sequence

from .table import Column, Row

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
        "target sentiment intent topic tag type cat rating polarity emotion "
        "类型 類型 情感 意图 意圖 主题 主題 标注 標註 评分 評分",
    ),
}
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


def find_header(rows: Sequence[Row], wanted: dict[str, Column]) -> int | None:
    """The place in `rows` of the row that names the columns, if there is one."""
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
    for row in (first, top[0]) if len(wanted) == 1 else (first,):  # here one known name will do
        known = max(_best_rank(row, role, start) for role in RANKS) >= USUAL
        if known and all(map(is_name, row.cells)):
            return rows.index(row)
    return None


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
