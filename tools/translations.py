"""List the Chinese that is missing or out of date: python run.py translations [02 ...]"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path

from tfm_helpers.course import chinese_code, edition
from tfm_helpers.course.chapters import PYTHON_BLOCK, QUESTION_ID, Chapter, tags_of, text_of

from .refresh import chapters

SHAPE = re.compile(
    r"\((?:[\w.*]+(?: [-+*/] \w+)?, ?)+[\w.*]*(?: [-+*/] \w+)?\)|^(?:noqa|fmt:|type:).*"
)
WORD, TWO_WORDS = (
    re.compile(r"(?<![\\\w])[A-Za-z][a-z]{2,}\b"),
    re.compile(r"[a-z]{2}[,:]? [A-Za-z]"),
)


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


def code_texts(chapter: Path) -> Iterator[tuple[str, str, bool]]:
    """(cell id, a comment or a string, whether it is surely meant for the reader)."""
    for cell in edition.read_chapter(chapter)["cells"]:
        source = text_of(cell)
        code = source if cell["cell_type"] == "code" else "\n".join(PYTHON_BLOCK.findall(source))
        for match in chinese_code.TEXT.finditer(code):
            if (text := match["comment"]) is not None:
                yield cell["id"], text, bool(WORD.search(SHAPE.sub("", text)))
                continue
            text = words = match["string"]
            if formatted := "f" in (match["prefix"] or ""):
                words = chinese_code.FIELD.sub("", text)
            label = formatted or code.endswith(("label=", "title="), 0, match.start())
            read = (WORD if label else TWO_WORDS).search(SHAPE.sub("", words))
            yield cell["id"], text, bool(read) and "guard" not in tags_of(cell)


def untranslated(chapter: Path, doubtful: bool = False) -> dict[str, str]:
    """The texts that code-zh.toml lacks, each with its cell. A lone word is `doubtful`."""
    table = chinese_code.read_table(chapter)
    return {
        text: cell
        for cell, text, sure in code_texts(chapter)
        if text not in chinese_code.for_cell(table, cell)
        and (sure or (doubtful and WORD.search(text) and " " not in text))
    }


def unused(chapter: Path) -> set[str]:
    table, used = chinese_code.read_table(chapter), {found[:2] for found in code_texts(chapter)}
    by_cell = table.pop(chinese_code.IN_CELL, {})
    strays = {text for cell in by_cell for text in by_cell[cell] if (cell, text) not in used}
    return strays | (table.keys() - {text for _, text in used})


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
    parser.add_argument("--words", action="store_true", help="also list the code's lone words")
    options, count = parser.parse_args(), 0
    for chapter in chapters(options.chapters):
        if options.accept:
            accept(chapter)
        for cell, problem in problems(chapter):
            print(f"<!-- {cell} --> of {chapter.stem}: {problem}")
            print(english_prose(chapter).get(cell, ""), end="\n\n")
            count += 1
        missing = untranslated(chapter, options.words)
        lines = [f"{json.dumps(text, ensure_ascii=False)} =  # {missing[text]}" for text in missing]
        lines += [f"# no longer used: {text!r}" for text in sorted(unused(chapter))]
        if lines:
            print(f"# {chapter.stem}/{chinese_code.FILE}", *lines, sep="\n")
            count += len(lines)
    raise SystemExit(f"{count} texts need work." if count else None)


if __name__ == "__main__":
    main()
