"""The Chinese edition: an English notebook's code, with the prose of the chapter's prose.zh.md.

`refresh` runs that notebook and stores it in notebooks/zh/, from where it gets its outputs.

In a prose file, `<!-- cell-id fingerprint -->` starts the text of one cell. The fingerprint is that
of the English which was translated. `<!-- code -->` stands for the cell's next Python block.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from . import chinese_code
from .chapters import PYTHON_BLOCK, material_folder, text_of

Notebook = dict[str, Any]

HEADER = re.compile(r"^<!-- (?!code -->)([\w-]+)(?: ([0-9a-f]{8}))? -->\n", re.MULTILINE)
PROSE = "prose.zh.md"
SUMMARY = "readme-summary"  # the one passage that is no cell: it translates the metadata's summary
CODE_MARK = "<!-- code -->"
PACKAGE_LINK = re.compile(rb"\[(`[^`]+`)\]\(\.\./tfm_helpers/[^)]*\)")


class Passage(NamedTuple):
    text: str
    fingerprint: str | None


def fingerprint(english: str) -> str:
    return hashlib.sha256(english.encode("utf-8")).hexdigest()[:8]


def prose_file(chapter: Path) -> Path:
    return material_folder(chapter) / PROSE


def read_prose(chapter: Path) -> dict[str, Passage]:
    """The Chinese passages of a chapter, by cell id."""
    file = prose_file(chapter)
    _, *parts = HEADER.split(file.read_text(encoding="utf-8") if file.exists() else "")
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return {cell: Passage(text.strip(), stamp) for cell, stamp, text in triples}


def prose_text(passages: dict[str, Passage]) -> str:
    """What `read_prose` reads."""
    return "\n".join(
        f"<!-- {' '.join(filter(None, [cell, stamp]))} -->\n{text}\n"
        for cell, (text, stamp) in passages.items()
    )


def stored_file(chapter: Path, language: str) -> Path:
    return chapter if language == "en" else chapter.parent / language / chapter.name


def read_chapter(path: Path, language: str = "en") -> Notebook:
    """A chapter's JSON in that language. A text that has no translation stays in English."""
    notebook = json.loads(path.read_bytes())
    if language == "en":
        return notebook
    prose, table = read_prose(path), chinese_code.read_table(path)
    stored = stored_file(path, language)
    cells = json.loads(stored.read_bytes())["cells"] if stored.exists() else []
    outputs = {_what_runs(cell): cell["outputs"] for cell in cells if "outputs" in cell}
    for cell in notebook["cells"]:
        source, texts = text_of(cell), chinese_code.for_cell(table, cell["id"])
        if cell["cell_type"] == "code":
            source = chinese_code.translate(source, texts)
        elif cell["id"] in prose:
            source = _for_the_notebook(prose[cell["id"]].text, source, texts)
        if cell["id"] == "set-up":
            source += f'\ntfm.set_language("{language}")'
        cell["source"] = source.splitlines(keepends=True)
        if "outputs" in cell:
            cell["outputs"] = outputs.get(_what_runs(cell), [])
    return notebook


def chapter_bytes(path: Path, language: str) -> bytes:
    """The notebook for a learner's folder, where a link into the package would lead nowhere."""
    if language == "en":
        content = path.read_bytes()
    else:
        content = notebook_text(read_chapter(path, language)).encode()
    return PACKAGE_LINK.sub(rb"\1", content)


def notebook_text(notebook: Notebook) -> str:
    """The JSON as Jupyter writes it."""
    return json.dumps(notebook, ensure_ascii=False, indent=1, sort_keys=True) + "\n"


def notebook_links(chinese: str) -> str:
    """A prose file's links start from its own folder, and lead to other prose files."""
    chinese = re.sub(rf"\]\(\.\./(\d\d_\w+)/{PROSE}", r"](\1.ipynb", chinese)
    return chinese.replace("](../../", "](")


def _for_the_notebook(chinese: str, english: str, texts: chinese_code.Table) -> str:
    chinese = notebook_links(chinese)
    for block in PYTHON_BLOCK.findall(english):
        chinese = chinese.replace(CODE_MARK, chinese_code.translate(block, texts), 1)
    return chinese


def _what_runs(cell: dict[str, Any]) -> tuple[str, str]:
    """A stored output belongs to a cell for as long as this stays the same."""
    return cell["id"], chinese_code.without_comments(text_of(cell))
