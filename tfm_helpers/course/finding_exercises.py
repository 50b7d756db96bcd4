"""Finding the exercises. Each chapter lists its own in notebooks/material/NN_name/exercises.py."""

import json
from functools import cache
from pathlib import Path

from ..support.material import course_folder, load, material_files
from .exercise import Exercise, Question


class BrokenChapterError(Exception):
    """A chapter's exercises, or the folded solutions behind them, cannot be loaded."""


def find_exercise(name: str) -> Exercise | Question | None:
    """Loads only the chapter whose notebook checks that name, if there is one."""
    call = json.dumps(f'check("{name}"')[1:-1].encode()  # as it stands in JSON
    for file in material_files("exercises.py"):
        notebook = course_folder() / f"{file.parent.name}.ipynb"
        if notebook.is_file() and call in notebook.read_bytes():
            for exercise in _exercises_in(file):
                if exercise.name == name:
                    return exercise
    return all_exercises().get(name)


@cache
def exercises_by_chapter() -> dict[str, list[Exercise | Question]]:
    """The keys are chapter numbers, such as "02"."""
    return {file.parent.name[:2]: _exercises_in(file) for file in material_files("exercises.py")}


@cache
def all_exercises() -> dict[str, Exercise | Question]:
    found: dict[str, Exercise | Question] = {}
    for exercises in exercises_by_chapter().values():
        for exercise in exercises:
            if found.setdefault(exercise.name, exercise) is not exercise:
                raise BrokenChapterError(f"Two exercises are named {exercise.name!r}.")
    return found


def _exercises_in(file: Path) -> list[Exercise | Question]:
    try:
        return load(file).EXERCISES
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise BrokenChapterError(f"{file} cannot be loaded. {cause}") from error
