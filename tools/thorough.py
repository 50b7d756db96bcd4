"""A pytest plugin, loaded by `python run.py test --all`, that makes nbval's one pass do more.

Each quick cell is run and compared twice, and each exercise is then solved in the same kernel, so
the rest of the lesson shows whether either does any harm.
"""

from collections.abc import Generator
from typing import Any

import nbformat
import pytest

from tfm_helpers.course.chapters import find_exercises


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: Any) -> Generator[None, None, None]:
    yield
    if item.path.suffix != ".ipynb":
        return
    tags = item.cell.metadata.get("tags", [])
    if "trains" not in tags:
        item.runtest()
    if "check" in tags:
        _solve(item)


def _solve(item: Any) -> None:
    cells, call, compare = item.parent.nb.cells, item.cell, item.options["check"]
    solution = next(found.solution for found in find_exercises(cells) if found.check is call)
    verdict = f"_feedback = {call.source}\nassert _feedback.passed, _feedback.message"
    item.cell, item.options["check"] = nbformat.v4.new_code_cell(f"{solution}\n{verdict}"), False
    try:
        item.runtest()
    finally:
        item.cell, item.options["check"] = call, compare
