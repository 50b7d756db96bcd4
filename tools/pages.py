"""What `refresh` writes from the chapters: their closing links, notebooks/zh/, and four tables."""

import re
from collections.abc import Iterator
from pathlib import Path

import tfm_helpers
from tfm_helpers.course import edition
from tfm_helpers.course.chapters import Chapter, all_chapters, tags_of, text_of, title_of
from tfm_helpers.support.tables import markdown_table

ROOT = Path(__file__).resolve().parents[1]
LINKS = "links"  # the id of a chapter's last cell
FINDING = re.compile(r"\*\*(.+?)\*\* (.+)")
HEADERS = {"en": ("Chapter", "You will", "Minutes"), "zh": ("章", "你将", "分钟")}
WORDS = {
    "en": {
        "built": "**In the package** you will find {files}. "
        "In a notebook, a cell such as `tfm.{name}??` shows the code.",
        "file": "{names} in {link}",
        "comma": ", ",
        "semicolon": "; ",
        "start": "Back to the start",
    },
    "zh": {
        "built": "**工具包中的实现**：{files}。"
        "在笔记本中运行 `tfm.{name}??` 这样的命令，即可查看源码。",
        "file": "{names} 见 {link}",
        "comma": "、",
        "semicolon": "；",
        "start": "回到开头",
    },
}


def generated() -> Iterator[tuple[Path, str]]:
    """Each file that has a generated part, and its whole text as it should be."""
    chapters = all_chapters()
    for chapter in chapters:
        yield from _with_links(chapter, chapters)
        yield edition.stored_file(chapter.path, "zh"), chinese_notebook(chapter.path)
    yield _with_part("README.md", chapter_table(chapters, "en"))
    yield _with_part("README.zh.md", chapter_table(chapters, "zh"))
    yield _with_part("docs/findings.md", findings(chapters))
    yield _with_part("docs/troubleshooting.md", tfm_helpers.troubleshooting_table())


def stale() -> Iterator[tuple[Path, str]]:
    for path, text in generated():
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            yield path, text


def write() -> None:
    for path, text in stale():  # One at a time, since a Chinese notebook needs its closing links.
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
        print(f"Wrote {path.relative_to(ROOT).as_posix()}")


def chinese_notebook(chapter: Path) -> str:
    """It is stored one folder further down than its links expect."""
    text = edition.notebook_text(edition.read_chapter(chapter, "zh"))
    return re.sub(r"\]\((?=\.\./|examples/)", "](../", text)


def chapter_table(chapters: list[Chapter], language: str) -> str:
    rows = []
    for chapter in chapters:
        opening = text_of(edition.read_chapter(chapter.path)["cells"][0])
        if not (minutes := re.search(r"\*\*Time:\*\* about (\d+) minutes", opening)):
            raise ValueError(f"{chapter.path.name} must open with '**Time:** about N minutes'.")
        target, summary = edition.stored_file(chapter.path, language), chapter.summary
        if language == "zh":
            passage = edition.read_prose(chapter.path).get(edition.SUMMARY)
            summary = passage.text if passage else summary
        link = f"[{_short_title(chapter, language)}]({target.relative_to(ROOT).as_posix()})"
        rows.append((link, summary, minutes[1]))
    return markdown_table(HEADERS[language], rows)


def findings(chapters: list[Chapter]) -> str:
    sections = []
    for chapter in chapters:
        cells = edition.read_chapter(chapter.path)["cells"]
        if rows := [_finding(text_of(cell)) for cell in cells if "finding" in tags_of(cell)]:
            sections.append(f"## [{title_of(cells)}](../notebooks/{chapter.path.name})")
            sections.append(markdown_table(("Finding", "Evidence"), rows))
    return "\n\n".join(sections)


def closing_links(chapter: Chapter, chapters: list[Chapter], language: str) -> str:
    """The files that hold what the chapter has built, and the chapters before and after it."""

    def link(other: Chapter, label: str) -> str:
        target = other.path.name if language == "en" else f"../{other.path.stem}/{edition.PROSE}"
        return f"[{label.format(_short_title(other, language))}]({target})"

    place = chapters.index(chapter)
    before = [link(chapters[place - 1], "← {}")] if place else []
    after = [link(other, "{} →") for other in chapters[place + 1 : place + 2]]
    onwards = " · ".join(before + (after or [link(chapters[0], WORDS[language]["start"])]))
    return f"{_built(chapter, language)}\n\n{onwards}" if chapter.builds else onwards


def _built(chapter: Chapter, language: str) -> str:
    words, root = WORDS[language], ".." if language == "en" else "../../.."
    by_file: dict[str, list[str]] = {}
    for name in chapter.builds:
        if name not in tfm_helpers.__all__:
            raise ValueError(f"{chapter.path.name} builds {name!r}, which tfm_helpers lacks.")
        file = getattr(tfm_helpers, name).__module__.replace(".", "/") + ".py"
        by_file.setdefault(file, []).append(f"`{name}`")
    files = [
        words["file"].format(names=words["comma"].join(names), link=f"[`{file}`]({root}/{file})")
        for file, names in by_file.items()
    ]
    return words["built"].format(files=words["semicolon"].join(files), name=chapter.builds[0])


def _with_links(chapter: Chapter, chapters: list[Chapter]) -> Iterator[tuple[Path, str]]:
    english, chinese = (closing_links(chapter, chapters, language) for language in ("en", "zh"))
    notebook = edition.read_chapter(chapter.path)
    cells = {cell["id"]: cell for cell in notebook["cells"]}
    marks = cells.pop(LINKS, {}).get("metadata", {"slideshow": {"slide_type": "slide"}})
    source = english.splitlines(keepends=True)
    last = {"cell_type": "markdown", "id": LINKS, "metadata": marks, "source": source}
    notebook["cells"] = [*(cell for cell in notebook["cells"] if cell["id"] != LINKS), last]
    yield chapter.path, edition.notebook_text(notebook)

    prose = edition.read_prose(chapter.path)
    prose.pop(LINKS, None)
    prose[LINKS] = edition.Passage(chinese, edition.fingerprint(english))
    yield edition.prose_file(chapter.path), edition.prose_text(prose)


def _with_part(name: str, part: str) -> tuple[Path, str]:
    """The page, with `part` between its two marks."""
    start, end = "<!-- `python run.py refresh` writes from here -->", "<!-- to here -->"
    before, _, rest = (ROOT / name).read_text(encoding="utf-8").partition(start)
    if end not in rest:
        raise ValueError(f"{name} must hold {start} and then {end}.")
    return ROOT / name, f"{before}{start}\n\n{part}\n\n{rest[rest.index(end) :]}"


def _short_title(chapter: Chapter, language: str) -> str:
    """The heading, up to any colon."""
    opening = edition.read_chapter(chapter.path)["cells"][0]
    if language == "zh" and (passage := edition.read_prose(chapter.path).get(opening["id"])):
        opening["source"] = passage.text
    return re.split("[:：]", title_of([opening]))[0].replace(" · ", " ", 1)


def _finding(cell: str) -> tuple[str, str]:
    """The finding and its evidence, in a cell tagged `finding`."""
    if not (found := FINDING.fullmatch(" ".join(cell.split()))):
        raise ValueError(f"Not a finding in the form of docs/adding-a-chapter.md:\n{cell}")
    return found[1], found[2]
