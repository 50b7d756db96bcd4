"""The exercises. Each chapter has a module here that lists its own in `EXERCISES`.

These files hold the solutions.
"""

import importlib
import pkgutil
from functools import cache

from ..exercise import Exercise, Question


@cache
def exercises_by_chapter() -> dict[str, list[Exercise | Question]]:
    """The keys are chapter numbers, such as "02"."""
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return {name[2:4]: importlib.import_module(f"{__name__}.{name}").EXERCISES for name in names}


@cache
def all_exercises() -> dict[str, Exercise | Question]:
    found: dict[str, Exercise | Question] = {}
    for exercises in exercises_by_chapter().values():
        for exercise in exercises:
            if found.setdefault(exercise.name, exercise) is not exercise:
                raise ValueError(f"Two exercises are named {exercise.name!r}.")
    return found
