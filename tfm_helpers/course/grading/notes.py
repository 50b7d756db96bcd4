"""What went wrong with a file or a cell. It is put into words once for each reader's language."""

from typing import NamedTuple

from ...language import say


class Note(NamedTuple):
    code: str
    detail: str = ""
    where: str | int = ""  # an exercise's title, or the number of a cell

    def __str__(self) -> str:
        text = _wording(self.detail)[self.code]
        where = self.where
        if isinstance(where, int):
            where = say("Cell {number}", number=where)
        return say("{where}: {text}", where=where, text=text) if where else text


def _wording(detail: str) -> dict[str, str]:
    return {
        # Files that are not graded
        "not_a_notebook": say("It is not a notebook. Ask for the .ipynb file."),
        "damaged": say("It is empty or damaged. Ask for it again."),
        "unreadable": say("It could not be opened ({detail}).", detail=detail),
        "archive": say("This archive could not be opened. Unpack it and grade again."),
        "too_large": say("It is too large. Ask for it again with the outputs cleared."),
        "no_assignment": say("This notebook is none of the assignments."),
        "lesson": say("This is a chapter of the course, not its assignment."),
        "other_version": say(
            "Taken for another version of {detail}, which counts instead.", detail=detail
        ),
        # Notebooks
        "cut_short": say("The file is damaged. The cells that could be read were marked."),
        "versions": say(
            "There are {detail} versions. The one with the best marks counts.", detail=detail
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
        # The grade sheet
        "unanswered": say("No answer."),
        "rewritten": say("The answer has changed since you marked it."),
        "overridden": say("Your mark was kept. The automatic one is {detail}.", detail=detail),
        "odd_mark": say("Your mark is not a number from 0 to {detail}.", detail=detail),
        "earlier": say("From an earlier run. The file was not graded this time."),
    }
