"""A pytest plugin, loaded by `python run.py test --all`, that makes nbval's one pass do more.

Each quick cell is run and compared twice, and each exercise is then solved in the same kernel, so
the rest of the lesson shows whether either does any harm.
"""

import re
from collections.abc import Generator
from typing import Any

import nbformat
import pytest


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
    later = cells[cells.index(call) :]
    folded = next(cell for cell in later if "solution" in cell.metadata.get("tags", []))
    solution = re.findall(r"```python\n(.*?)```", folded.source, re.DOTALL)[-1]
    verdict = f"_feedback = {call.source}\nassert _feedback.passed, _feedback.message"
    item.cell, item.options["check"] = nbformat.v4.new_code_cell(f"{solution}\n{verdict}"), False
    try:
        item.runtest()
    finally:
        item.cell, item.options["check"] = call, compare
