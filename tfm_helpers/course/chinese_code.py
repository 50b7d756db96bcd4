"""The Chinese edition's code: the English code, with its comments and strings translated.

A chapter's code-zh.toml maps each text, as it is written between the quotes or after "# ", to its
Chinese. `true` keeps a text, and "" drops a comment. A table `[in-cell.ID]` holds for one cell.
"""

import re
import tomllib
from pathlib import Path
from typing import Any

from .chapters import material_folder

Table = dict[str, Any]

FILE = "code-zh.toml"
IN_CELL = "in-cell"
TEXT = re.compile(
    r"(?P<gap>\n?[ ]*)# ?(?P<comment>.*)"
    r"""|(?P<prefix>\b[rfb]{1,2})?(?P<quote>"{3}|'{3}|"|')"""
    r"(?P<string>(?:\\.|[\s\S])*?)(?P=quote)"
)
FIELD = re.compile(r"\{[^{}]*(?:\{[^{}]*\}[^{}]*)*\}")  # of an f-string


def read_table(chapter: Path) -> Table:
    file = material_folder(chapter) / FILE
    try:
        return tomllib.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{file} cannot be read: {error}") from error


def for_cell(table: Table, cell_id: str) -> Table:
    return table | table.get(IN_CELL, {}).get(cell_id, {})


def translate(code: str, table: Table) -> str:
    def chinese(english: str) -> str:
        found = table.get(english)
        return found if isinstance(found, str) else english

    def swap(match: re.Match[str]) -> str:
        if (comment := match["comment"]) is not None:
            if chinese(comment) == comment:
                return match[0]
            return chinese(comment) and f"{match['gap']}# {chinese(comment)}"
        prefix, text = match["prefix"] or "", chinese(match["string"])
        if "f" in prefix:  # a key inside the braces must follow its dict
            text = FIELD.sub(lambda field: translate(field[0], table), text)
        return f"{prefix}{match['quote']}{text}{match['quote']}"

    return TEXT.sub(swap, code).lstrip("\n")


def without_comments(code: str) -> str:
    return TEXT.sub(lambda match: match[0] if match["quote"] else "", code).strip()
