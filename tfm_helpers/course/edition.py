"""The Chinese edition: an English notebook's code, with the prose of the chapter's prose.zh.md.

In a prose file, `<!-- cell-id fingerprint -->` starts the text of one cell. The fingerprint is that
of the English which was translated. `<!-- code -->` stands for the cell's next Python block.
"""

import base64
import hashlib
import io
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from ..support.language import say, speaking
from .chapters import PYTHON_BLOCK, material_folder, text_of

Notebook = dict[str, Any]

HEADER = re.compile(r"^<!-- (?!code -->)([\w-]+)(?: ([0-9a-f]{8}))? -->\n", re.MULTILINE)
PROSE = "prose.zh.md"
SUMMARY = "readme-summary"  # the one passage that is no cell: it translates the metadata's summary
CODE_MARK = "<!-- code -->"
# Cells whose stored output is the helpers' English. Running them gives the Chinese.
SPEAKS = re.compile(r"\b(check|diagnose\w*|troubleshooting_table|course_progress)\(")
STANDING_IN = "Ours, standing in:"  # what `my_pieces` prints while nothing is attempted
DIAGRAM = re.compile(r'plots\.diagram\("(\w+)"\)\nplt\.show\(\)')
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


def read_chapter(path: Path, language: str = "en") -> Notebook:
    """A chapter's JSON in that language. A cell that has no translation stays in English."""
    notebook = json.loads(path.read_text(encoding="utf-8"))
    with speaking(language):
        if language == "en":
            return notebook
        prose = read_prose(path)
        for cell in notebook["cells"]:
            source = text_of(cell)
            if cell["id"] == "set-up":
                source += f'\ntfm.set_language("{language}")'
            elif cell["cell_type"] == "code":
                _renew_outputs(cell, source)
            elif cell["id"] in prose:
                source = _for_the_notebook(prose[cell["id"]].text, source)
            cell["source"] = source.splitlines(keepends=True)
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


def _for_the_notebook(chinese: str, english: str) -> str:
    chinese = notebook_links(chinese)
    for block in PYTHON_BLOCK.findall(english):
        chinese = chinese.replace(CODE_MARK, block, 1)
    return chinese


def _renew_outputs(cell: dict[str, Any], source: str) -> None:
    """Draw diagrams again, so that they are there to be read before anything is run."""
    for output in (output for output in cell["outputs"] if "text" in output):
        output["text"] = [line.replace(STANDING_IN, say(STANDING_IN)) for line in output["text"]]
    if diagram := DIAGRAM.fullmatch(source):
        for output in cell["outputs"]:
            output["data"]["image/png"] = _draw(diagram[1])
    elif "plots.explore(" in source:  # only a line of text is stored in the widget's place
        for data in (output["data"] for output in cell["outputs"] if "data" in output):
            data["text/plain"] = [say("".join(data["text/plain"]))]
    elif SPEAKS.search(source) and any(map(_is_rich_text, cell["outputs"])):
        cell["outputs"], cell["execution_count"] = [], None


def _is_rich_text(output: dict[str, Any]) -> bool:
    return bool({"text/html", "text/markdown"} & output.get("data", {}).keys())


def _draw(name: str) -> str:
    import matplotlib.pyplot as plt

    from .. import plots

    png = io.BytesIO()
    with plt.rc_context():
        plots.use_theme()
        plots.diagram(name)
        plt.savefig(png, format="png", bbox_inches="tight", metadata={"Software": None})
        plt.close()
    return base64.b64encode(png.getvalue()).decode("ascii")
