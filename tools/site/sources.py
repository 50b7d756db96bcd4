"""One edition as the Markdown that Sphinx reads. Its pages lie as they do in the repository."""

import base64
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfm_helpers.course import edition
from tfm_helpers.course.chapters import Chapter, all_chapters, tags_of, text_of
from tfm_helpers.plots.explorer import stored, widget
from tfm_helpers.support.language import speaking

from ..pages import ROOT
from . import colab

HERE = Path(__file__).parent
README = {"en": "README.md", "zh": "README.zh.md"}
WORDS = {
    "en": {
        "chapters": "Chapters",
        "manual": "Manual",
        "download": "Download the notebook",
        "colab": "Open in Colab",
        "figure": "The figure that the code above draws",
        "examples": "These are stored examples. To type your own, run the notebook.",
        "noSteps": "Only the weights of this layer are stored. For its steps, run the notebook.",
    },
    "zh": {
        "chapters": "各章",
        "manual": "手册（英文）",
        "download": "下载笔记本",
        "colab": "在 Colab 中打开",
        "figure": "上面的代码画出的图",
        "examples": "这里只有预先保存的例句。要输入自己的句子，请运行笔记本。",
        "noSteps": "这一层只保存了权重。要查看计算步骤，请运行笔记本。",
    },
}
# Code and formulas are matched too, so that `f[i](x)` is not taken for a link.
LINK = re.compile(
    r"(?s:```.*?```)|`[^`]*`|\$[^$\n]*\$"
    r"|(?<!!)\[(?P<label>[^][]+)\]\((?!\w+:)(?P<path>[^)#]+)(?P<anchor>#[^)]*)?\)"
)


def write_sources(sources: Path, site: Path, language: str, repository: str) -> None:
    """Pages and pictures go to `sources`; what Sphinx need not see goes straight to `site`."""
    words, chapters = WORDS[language], all_chapters()
    manual = [*sorted((ROOT / "docs").glob("*.md")), ROOT / "CHANGELOG.md"]
    names = {path: path.relative_to(ROOT).as_posix() for path in manual}
    names |= {ROOT / name: "index.md" for name in README.values()}
    for chapter in chapters:
        zh = edition.stored_file(chapter.path, "zh")
        for path in (chapter.path, zh, edition.prose_file(chapter.path)):
            names[path] = f"notebooks/{chapter.path.stem}.md"

    def write(path: Path, *parts: str) -> None:
        _put(sources / names[path], "\n\n".join(parts).encode())

    def linked(text: str, path: Path) -> str:
        return LINK.sub(lambda link: _for_the_site(link, path, names, repository), text)

    shutil.copytree(ROOT / "docs" / "images", sources / "docs" / "images")
    _put(sources / "locales/zh_CN/LC_MESSAGES/sphinx.po", (HERE / "zh.po").read_bytes())
    for path in manual:
        write(path, linked(path.read_text(encoding="utf-8"), path))

    for chapter in chapters:
        notebook = edition.chapter_bytes(chapter.path, language)
        _put(site / "notebooks" / chapter.path.name, notebook)
        buttons = {words["download"]: chapter.path.name}
        if repository:
            copy = colab.notebook(chapter, language, repository)
            _put(site / "colab" / chapter.path.name, edition.notebook_text(copy).encode())
            buttons[words["colab"]] = colab.address(chapter.path.name, language, repository)
        parts = [f"---\nbuttons: {json.dumps(json.dumps(buttons))}\n---"]
        for cell in edition.read_chapter(chapter.path, language)["cells"]:
            if cell["cell_type"] == "markdown":
                parts.append(linked(text_of(cell), chapter.path))
            elif "guard" not in tags_of(cell):
                parts.append(_fenced("ipython3", text_of(cell)))
                parts += _outputs(cell, chapter, sources, site, language)
        write(chapter.path, *parts)

    home = ROOT / README[language]
    english, text = (path.read_text(encoding="utf-8") for path in (ROOT / README["en"], home))
    manual.sort(key=lambda path: english.rfind(f"({names[path]})"))  # as in its last table
    text = re.sub(r"^\[\w+\]\(README[.\w]+\)$", "", text, flags=re.MULTILINE)  # the old switch
    menus = {words["chapters"]: [chapter.path for chapter in chapters], words["manual"]: manual}
    trees = [
        _fenced("{toctree}", f":hidden:\n:caption: {title}\n" + "\n".join(names[p] for p in paths))
        for title, paths in menus.items()
    ]
    write(home, linked(text, home), *trees)

    script = widget.script().replace("export default", "const widget =").replace("\nexport ", "\n")
    script += (HERE / "stored_explorer.js").read_text(encoding="utf-8")
    _put(site / "_static" / "explorer.js", f"{{\n{script}}}\n".encode())


def _for_the_site(link: re.Match[str], page: Path, names: dict[Path, str], repository: str) -> str:
    """A link leads to a page of the site, or else to GitHub, or else is only its label."""
    if not link["path"]:
        return link[0]
    target, anchor = (page.parent / link["path"]).resolve(), link["anchor"] or ""
    if target in names:
        anchor = "" if names[target] == "index.md" else anchor  # its headings differ by language
        return f"[{link['label']}](/{names[target]}{anchor})"
    if not target.exists():
        raise ValueError(f"{page.name} links to {link['path']}, which does not exist.")
    file = f"https://github.com/{repository}/blob/HEAD/{target.relative_to(ROOT).as_posix()}"
    return f"[{link['label']}]({file}{anchor})" if repository else link["label"]


def _outputs(
    cell: dict[str, Any], chapter: Chapter, sources: Path, site: Path, language: str
) -> Iterator[str]:
    for place, output in enumerate(cell["outputs"]):
        name = f"{chapter.number}-{cell['id']}-{place}"
        data = {kind: "".join(lines) for kind, lines in output.get("data", {}).items()}
        if packed := output.get("metadata", {}).get(stored.KEY):
            _put(site / "notebooks" / f"{name}.js", _explorer(packed, language).encode())
            yield f'<script src="../_static/explorer.js"></script><script src="{name}.js"></script>'
        elif "image/png" in data:
            _put(sources / "notebooks" / f"{name}.png", base64.b64decode(data["image/png"]))
            yield _fenced(
                f"{{image}} {name}.png", f":alt: {WORDS[language]['figure']}\n:class: plot"
            )
        elif "text/html" in data:
            yield _fenced("{raw} html", f'<div class="output">{data["text/html"]}</div>')
        elif "text/markdown" in data:
            yield data["text/markdown"]
        elif output["output_type"] == "error":
            raise ValueError(f"{chapter.path.name} ({language}) has an error in cell {cell['id']}.")
        else:
            yield _fenced("text", data.get("text/plain") or "".join(output["text"]))


def _explorer(packed: str, language: str) -> str:
    explorer, words = stored.unpack(packed), WORDS[language]
    with speaking(language):
        texts = explorer["setup"]["texts"] = widget.texts()
    if "query" in explorer["scenes"][0]["tensors"]:
        texts["onlyWeights"] = words["noSteps"]
    texts["stored"] = words["examples"]
    return f"showExplorer({json.dumps(explorer, separators=(',', ':'))});\n"


def _fenced(kind: str, text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{kind}\n{text.rstrip()}\n{fence}"


def _put(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
