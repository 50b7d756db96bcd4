"""What grading knows about each submission, and keeps from one run to the next in record.json."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...support.atomic import write_atomically
from ...support.language import say

VERSION = 1


class Note(NamedTuple):
    """Something to tell about a file or a cell. It is put into words in each reader's language."""

    code: str
    detail: str = ""
    where: str | int = ""  # a task's title, or the number of a cell

    def __str__(self) -> str:
        text, where = _wording(self.detail)[self.code], self.where
        if isinstance(where, int):
            where = say("Cell {number}", number=where)
        return say("{where}: {text}", where=where, text=text) if where else text


class Item(NamedTuple):
    """An exercise, which has a `test`, or a written question, which the teacher marks."""

    key: str  # nbgrader's grade_id
    title: str
    points: float
    prompt: str = ""
    model_answer: str = ""
    answer_key: str = ""  # the cell that the student fills in
    test: str | None = None


class Mark(NamedTuple):
    """The automatic mark for one exercise."""

    points: float
    status: str = ""  # as in Feedback
    message: str = ""
    mistake: str | None = None
    code: str = ""


class Passage(NamedTuple):
    """One cell of a written answer."""

    text: str
    images: tuple[str, ...] = ()


@dataclass
class Submission:
    """One returned file. Other content is another submission, whoever hands it in."""

    assignment: str
    path: str
    digest: str = ""  # of its cells; unknown for a row of a first-format sheet
    language: str = "en"
    name: str = ""  # as the notebook states them
    number: str = ""
    label: str = ""  # the part of the path that tells it from the others
    attempted: bool = False
    marks: dict[str, Mark] = field(default_factory=dict)  # for each exercise
    written: dict[str, list[Passage]] = field(default_factory=dict)  # for each question
    answer_digests: dict[str, str] = field(default_factory=dict)  # for each question
    notes: list[Note] = field(default_factory=list)
    download: str = ""  # the name of the one that it last came in
    present: bool = True  # in the latest download of its assignment
    row: str = ""  # the code by which its row in grades.xlsx is found
    filled_in: dict[str, str | float] = field(default_factory=dict)  # what we wrote in that row

    @property
    def answered(self) -> int:
        return sum(map(bool, self.written.values()))

    def replaces(self, old: "Submission") -> bool:
        """Whether it has taken the place of `old` in the same download."""
        same_place = self.path == old.path or self.label == old.label
        return (
            same_place and old.download in ("", self.download) and old.number in ("", self.number)
        )


@dataclass
class Record:
    submissions: list[Submission] = field(default_factory=list)
    items: dict[str, dict[str, list[Item]]] = field(default_factory=dict)  # by assignment, language
    pages: list[str] = field(default_factory=list)  # the feedback pages that were written last
    totals: str = ""  # the digest of totals.xlsx as it was written

    def items_of(self, assignment: str, language: str) -> list[Item]:
        """The tasks of all its versions: exercises first, and in `language` where possible."""
        versions = self.items[assignment]
        items: dict[str, Item] = {}
        for version in sorted(versions, key=lambda version: version != language):
            items |= {item.key: item for item in versions[version] if item.key not in items}
        return sorted(items.values(), key=lambda item: item.test is None)

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps({"version": VERSION, **asdict(self)}).encode("ascii"))


def load_record(path: Path) -> Record:
    if not path.exists():
        return Record()
    try:
        stored = json.loads(path.read_bytes())
        if stored.pop("version") != VERSION:
            raise ValueError
        record = Record(**stored)
        record.items = {
            name: {language: [Item(*item) for item in found] for language, found in kinds.items()}
            for name, kinds in stored["items"].items()
        }
        record.submissions = [Submission(**fields) for fields in stored["submissions"]]
        for work in record.submissions:
            work.notes = [Note(*note) for note in work.notes]
            work.marks = {key: Mark(*mark) for key, mark in work.marks.items()}
            work.written = {key: [Passage(*p) for p in ps] for key, ps in work.written.items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ValueError(
            say(
                "{path} is damaged, or comes from a later version of the course. Move it away and "
                "grade the whole download again. Your marks are in grades.xlsx, and are not "
                "affected.",
                path=path,
            )
        ) from None
    return record


def _wording(detail: str) -> dict[str, str]:
    return {
        # Files that are not graded
        "not_a_notebook": say("It is not a notebook. Ask for the .ipynb file."),
        "damaged": say("It is empty or damaged. Ask for it again."),
        "encoding": say("Its text encoding is not known. Save it as UTF-8, or ask for it again."),
        "unreadable": say("It could not be opened ({detail}).", detail=detail),
        "archive": say("This archive could not be opened. Unpack it and grade again."),
        "too_large": say("It is too large. Ask for it again with the outputs cleared."),
        "no_assignment": say("This notebook is none of the assignments."),
        "lesson": say("This is a chapter of the course, not its assignment."),
        # Notebooks
        "cut_short": say("The file is damaged. The cells that could be read were marked."),
        "name_encoding": say(
            "The encoding of this file's name is not recorded, so the name may be garbled."
        ),
        "differs": say(
            "Its points or tasks differ from the assignment's. If you edited the assignment, "
            "grade with --course."
        ),
        # Cells
        "missing": say("The answer was deleted, or its function was renamed."),
        "duplicated": say("There are several answers. The last one counts."),
        "retyped": say("The answer was not in a code cell. It was run as code."),
        "check_changed": say("The check cell was changed or deleted. The original was used."),
        "raised": say("The code stopped with {detail}", detail=detail),
        "input": say("The code waits for input(), and nobody types during marking."),
        "exit": say("The code calls exit()."),
        "timeout": say(
            "The code was stopped at the limit of {detail} seconds. Is there an endless loop?",
            detail=detail,
        ),
        "memory": say("The code was stopped for taking over {detail} GB of memory.", detail=detail),
        "crash": say("The code crashed Python."),
        "tampered": say("The notebook changes how answers are checked, so this earns nothing."),
        "borrowed": say("The answer calls the course's own solution, so it earns nothing."),
        # Students and their rows
        "version": say("Another version, which does not count: {detail}.", detail=detail),
        "unmarked_version": say(
            "Another version has written answers that you have not marked: {detail}.", detail=detail
        ),
        "replaced": say(
            "Your marks for {detail} are not counted, as that work has been replaced or removed.",
            detail=detail,
        ),
        "same_number": say(
            "{detail} gives the same student number. Is one a copy, or is it the same student?",
            detail=detail,
        ),
        "same_work": say("{detail} has exactly the same content.", detail=detail),
        "similar": say("{detail} may be the same student.", detail=detail),
        "gone": say("The file is not in the latest download. These marks are from an earlier run."),
        "own_row": say("You added this row to grades.xlsx. It belongs to no file."),
        "filed_as": say("Its row in grades.xlsx has the name “{detail}”.", detail=detail),
        "moved": say(
            "This row holds marks that were given for other work ({detail}), so it is not counted. "
            "Type them into the right student's new row, and delete this one.",
            detail=detail,
        ),
        "overridden": say("Your mark was kept. The automatic one is {detail}.", detail=detail),
        "odd_mark": say("Your mark is not a number from 0 to {detail}.", detail=detail),
        "no_result": say(
            "The formula {detail} has no result yet, and is not counted. Open grades.xlsx in a "
            "spreadsheet program and save it.",
            detail=detail,
        ),
        "not_a_number": say("“{detail}” is not a number, and is not counted.", detail=detail),
    }
