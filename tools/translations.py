"""List the cells whose Chinese is missing or out of date: python run.py translations [02 ...]"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

from tfm_helpers.course import edition
from tfm_helpers.course.chapters import QUESTION_ID, Chapter, text_of

from .refresh import chapters


def english_prose(chapter: Path) -> dict[str, str]:
    cells = edition.read_chapter(chapter)["cells"]
    prose = {cell["id"]: text_of(cell) for cell in cells if cell["cell_type"] == "markdown"}
    return {edition.SUMMARY: Chapter.at(chapter).summary} | prose


def problems(chapter: Path) -> Iterator[tuple[str, str]]:
    """(cell id, what is wrong with its translation)."""
    english, chinese = english_prose(chapter), edition.read_prose(chapter)
    for cell in chinese.keys() - english.keys():
        yield cell, "the chapter has no such cell"
    for cell, source in english.items():
        if cell not in chinese:
            yield cell, "there is no translation"
        elif chinese[cell].fingerprint != edition.fingerprint(source):
            yield cell, "the English has changed"
        elif not re.search(r"[一-鿿]", chinese[cell].text):
            yield cell, "it holds no Chinese"
        elif outline(chinese[cell].text) != outline(source):
            yield cell, f"it has {outline(chinese[cell].text)}, not {outline(source)}"


def outline(text: str) -> dict[str, object]:
    """What a translation must keep."""
    text = edition.notebook_links(edition.PYTHON_BLOCK.sub(edition.CODE_MARK, text))
    links = re.findall(r"\]\(((?:http|\d\d_|examples/|\.\./)[^)]+)\)", text)
    return {
        "code blocks": text.count(edition.CODE_MARK),
        "folds": (text.count("<details>"), text.count("</details>")),
        "headings": re.findall(r"^#+(?= )", text, re.MULTILINE),
        "displayed formulas": text.count("$$") // 2,
        "links": sorted(links),
        "questions": QUESTION_ID.findall(text),
    }


def accept(chapter: Path) -> None:
    """Record that each passage translates today's English, and put them in the cells' order."""
    english, chinese = english_prose(chapter), edition.read_prose(chapter)
    if strays := sorted(chinese.keys() - english.keys()):
        raise SystemExit(f"{chapter.name} has no cells {strays}. Rename or delete those passages.")
    passages = {
        cell: edition.Passage(chinese[cell].text, edition.fingerprint(source))
        for cell, source in english.items()
        if cell in chinese
    }
    text = edition.prose_text(passages)
    edition.prose_file(chapter).write_text(text, encoding="utf-8", newline="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chapters", nargs="*", help="chapter numbers; all chapters if none")
    parser.add_argument("--accept", action="store_true", help="the Chinese is now up to date")
    options, count = parser.parse_args(), 0
    for chapter in chapters(options.chapters):
        if options.accept:
            accept(chapter)
        for cell, problem in problems(chapter):
            print(f"<!-- {cell} --> of {chapter.stem}: {problem}")
            print(english_prose(chapter).get(cell, ""), end="\n\n")
            count += 1
    raise SystemExit(f"{count} cells need work." if count else None)


if __name__ == "__main__":
    main()
