"""Which exercises a learner has passed. The record is kept in their copy of the course."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..support.language import say
from ..support.tables import aligned, markdown_table
from .finding_exercises import exercises_by_chapter
from .workspace import RECORD

PASSED = ".tfm-passed.txt"  # one name a line. Only ever appended to, as several kernels may write.


def note_pass(name: str) -> None:
    """Outside a copy of the course, or in a read-only one, nothing is noted."""
    with suppress(OSError):
        folder = _copy_around(Path.cwd())
        if folder and os.environ.get("TFM_RECORD") != "0" and name not in _passed(folder):
            with (folder / PASSED).open("a", encoding="utf-8") as file:
                file.write(f"\n{name}\n")  # on a line of its own, even after a write was cut short


def course_progress(folder: str | Path = ".") -> str:
    """A table of the exercises that have passed `check` in this copy of the course, by chapter."""
    copy = _copy_around(Path(folder).expanduser().resolve())
    if copy is None:
        raise FileNotFoundError(
            f"{Path(folder).resolve()} is not in a copy of the course. Progress is kept in the "
            "folder made by `python run.py` or `tfm-course start FOLDER`; name that folder."
        )
    header = (say("Chapter"), say("Passed"), say("Still to do"))
    return markdown_table(header, _rows(_passed(copy)))


def for_terminal(table: str) -> str:
    """The table of `course_progress` in aligned columns, without its Markdown."""
    header, _, *rows = (line[2:-2].replace("`", "").split(" | ") for line in table.splitlines())
    return aligned([header, *rows])


def _rows(passed: set[str]) -> Iterator[tuple[str, str, str]]:
    done = total = 0
    for chapter, exercises in exercises_by_chapter().items():
        left = [f"`{exercise.name}`" for exercise in exercises if exercise.name not in passed]
        count = len(exercises) - len(left)
        yield chapter, f"{count} / {len(exercises)}", say(", ").join(left)
        done, total = done + count, total + len(exercises)
    yield say("All"), f"{done} / {total}", ""


def _copy_around(place: Path) -> Path | None:
    return next((folder for folder in (place, *place.parents) if (folder / RECORD).is_file()), None)


def _passed(folder: Path) -> set[str]:
    file = folder / PASSED
    return set(file.read_text("utf-8-sig", errors="replace").split()) if file.exists() else set()
