"""Tests that start kernels. nbval makes the plain run of each notebook."""

import copy
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def test_with_exercises_solved_and_cells_run_twice(chapter):
    from tools.refresh import execute

    solutions = {stub.id: solution for stub, _, solution in chapter.exercises()}
    notebook = copy.copy(chapter.notebook)
    notebook.cells, compared = [], []
    for cell in chapter.code:
        first, second = copy.deepcopy(cell), copy.deepcopy(cell)
        first.source = solutions.get(cell.id, cell.source)
        second.id = f"{cell.id}-again"
        once = cell in chapter.tagged("trains", "exercise")
        notebook.cells += [first] if once else [first, second]
        if not once and cell not in chapter.tagged("nbval-ignore-output"):
            compared.append((first, second))
    execute(notebook)

    def text(cell):
        return [out.get("text") or out.get("data", {}).get("text/plain") for out in cell.outputs]

    for first, second in compared:
        assert text(first) == text(second), first.id
        if "check" in first.metadata.get("tags", []):
            assert ": passed" in text(first)[-1], first.id


@pytest.mark.parametrize(
    ("file", "right", "broken", "notebook"),
    [
        ("attention.py", "query / math.sqrt(query.size(-1))", "query", "02_self_attention_qkv"),
        ("masks.py", ".tril(past)", ".tril(past + 1)", "06_masks"),
    ],
)
def test_a_broken_helper_fails_a_notebook(tmp_path, file, right, broken, notebook):
    shutil.copytree(ROOT / "tfm_helpers", tmp_path / "tfm_helpers")
    shutil.copy(ROOT / "notebooks" / f"{notebook}.ipynb", tmp_path)
    shutil.copy(ROOT / "conftest.py", tmp_path)
    helper = tmp_path / "tfm_helpers" / "layers" / file
    source = helper.read_text(encoding="utf-8")
    assert right in source
    helper.write_text(source.replace(right, broken), encoding="utf-8")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-x", "--nbval", "--nbval-current-env"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path), "PYTHONIOENCODING": "utf-8"},
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 1 and "AssertionError" in result.stdout, result.stdout
