"""How far a learner has come: the exercises passed, and the pieces that are their own."""

from collections.abc import Iterator
from pathlib import Path

from ..support.language import say
from ..support.tables import aligned, markdown_table
from .chapters import all_chapters, all_pieces
from .finding_exercises import exercises_by_chapter
from .pieces import assemble
from .record import copy_around, passed

Row = tuple[str, str, str]


def course_progress(folder: str | Path = ".") -> str:
    """A table of the exercises passed in this copy of the course, and of your own pieces."""
    copy = copy_around(Path(folder).expanduser().resolve())
    if copy is None:
        raise FileNotFoundError(
            say(
                "{folder} is not in a copy of the course. Progress is kept in the folder made by "
                "`python run.py` or `tfm-course start FOLDER`; name that folder.",
                folder=Path(folder).resolve(),
            )
        )
    header = (say("Chapter"), say("Passed"), say("Still to do"))
    return markdown_table(header, [*_exercise_rows(passed(copy)), *_piece_rows(copy)])


def for_terminal(table: str) -> str:
    """The table of `course_progress` in aligned columns, without its Markdown."""
    header, _, *rows = (line[2:-2].replace("`", "").split(" | ") for line in table.splitlines())
    return aligned([header, *rows])


def _exercise_rows(done: set[str]) -> Iterator[Row]:
    everything = []
    for chapter, exercises in exercises_by_chapter().items():
        # One that has left the course still counts for whoever passed it.
        names = [e.name for e in exercises if e.name in done or not getattr(e, "retired", False)]
        everything += names
        yield _row(chapter, names, done)
    yield *_row(say("All"), everything, done)[:2], ""


def _piece_rows(copy: Path) -> Iterator[Row]:
    assembly, core = assemble(copy), {}
    core_chapters = {chapter.path for chapter in all_chapters() if chapter.core}
    for piece in all_pieces().values():
        assembly.choose(piece.name)
        core[piece.name] = piece.notebook in core_chapters
    yield _row(say("Your Transformer"), [name for name in core if core[name]], assembly.theirs)
    yield _row(say("Later pieces"), [name for name in core if not core[name]], assembly.theirs)


def _row(label: str, names: list[str], done: set[str]) -> Row:
    left = [f"`{name}`" for name in names if name not in done]
    return label, f"{len(names) - len(left)} / {len(names)}", say(", ").join(left)
