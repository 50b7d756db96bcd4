"""The exercises. Each chapter has a module here that lists its own in `EXERCISES`.

These files hold the solutions.
"""

import importlib
import pkgutil
from functools import cache

from ..exercise import Exercise, Question


@cache
def all_exercises() -> dict[str, Exercise | Question]:
    found: dict[str, Exercise | Question] = {}
    for module in pkgutil.iter_modules(__path__):
        for exercise in importlib.import_module(f"{__name__}.{module.name}").EXERCISES:
            if found.setdefault(exercise.name, exercise) is not exercise:
                raise ValueError(f"Two exercises are named {exercise.name!r}.")
    return found
