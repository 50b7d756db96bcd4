"""Tests that start kernels. nbval makes the plain run of each notebook."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tfm_helpers as tfm

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def nbval(folder, *flags, path=ROOT):
    shutil.copy(ROOT / "conftest.py", folder)
    return subprocess.run(
        [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "--color=no", *flags],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(path), "PYTHONIOENCODING": "utf-8"},
        capture_output=True,
        encoding="utf-8",
    )


def test_the_thorough_pass_finds_a_cell_that_must_not_run_twice_and_a_wrong_solution(tmp_path):
    from nbformat import v4, write

    cells = [
        v4.new_code_cell("from tfm_helpers import check\nseen = []"),
        v4.new_code_cell("seen.append(1)\nassert len(seen) == 1"),
        v4.new_code_cell("seen.append(1)\nassert len(seen) == 3", metadata={"tags": ["trains"]}),
        v4.new_code_cell("my_split = None", metadata={"tags": ["exercise"]}),
        v4.new_code_cell('check("split_heads", my_split)', metadata={"tags": ["check"]}),
        v4.new_markdown_cell("```python\nmy_split = max\n```", metadata={"tags": ["solution"]}),
    ]
    write(v4.new_notebook(cells=cells), tmp_path / "lesson.ipynb")
    output = nbval(tmp_path, "-p", "tools.thorough").stdout
    assert re.findall(r"^FAILED lesson.ipynb::Cell (\d)", output, re.MULTILINE) == ["1", "4"]


@pytest.mark.parametrize(
    ("name", "right", "broken", "notebook"),
    [
        ("attention", "query / math.sqrt(query.size(-1))", "query", "02_self_attention_qkv"),
        ("subsequent_mask", ".tril(past)", ".tril(past + 1)", "06_masks"),
    ],
)
def test_a_broken_helper_fails_a_notebook(tmp_path, name, right, broken, notebook):
    for folder in ("tfm_helpers", "notebooks"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "notebooks" / f"{notebook}.ipynb", tmp_path)
    helper = tmp_path / Path(inspect.getmodule(getattr(tfm, name)).__file__).relative_to(ROOT)
    source = helper.read_text(encoding="utf-8")
    assert right in source
    helper.write_text(source.replace(right, broken), encoding="utf-8")
    result = nbval(tmp_path, "-x", f"{notebook}.ipynb", path=tmp_path)
    assert result.returncode == 1 and "AssertionError" in result.stdout, result.stdout


def test_refresh_stores_a_run_whose_guard_fails_unless_it_guards_a_timing(tmp_path, monkeypatch):
    from nbformat import v4, write

    from tools.refresh import refresh

    monkeypatch.delenv("TFM_STORING", raising=False)
    path = tmp_path / "lesson.ipynb"
    guard = v4.new_code_cell('import os\nassert not os.environ.get("TFM_STORING"), "too slow"')
    guard.metadata.tags = ["guard", "timing"]
    write(v4.new_notebook(cells=[guard]), path)
    before = path.read_bytes()
    with pytest.raises(SystemExit, match="too slow"):
        refresh(path)
    assert path.read_bytes() == before

    guard.metadata.tags = ["guard"]
    write(v4.new_notebook(cells=[guard]), path)
    (failure,) = refresh(path)
    assert "too slow" in failure and b"AssertionError" in path.read_bytes()
