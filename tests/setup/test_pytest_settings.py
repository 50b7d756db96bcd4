"""The settings in conftest.py and pyproject.toml that turn a quiet problem into a failure."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TESTS = """
import subprocess, sys
import pytest

def test_skipped():
    pytest.skip("a file is missing")

@pytest.mark.gpu
def test_gpu():
    pytest.skip("needs CUDA")

@pytest.mark.may_skip_on(sys.platform)
def test_not_on_this_system():
    pytest.skip("it cannot run here")

@pytest.mark.may_skip_on("another")
def test_not_on_another_system():
    pytest.skip("it should run here")

@pytest.mark.parametrize("module", ["library", "tfm_helpers.careless"])
def test_here(module):
    __import__(module)

@pytest.mark.parametrize("module", ["library", "tfm_helpers.careless"])
def test_child(module):
    assert not subprocess.run([sys.executable, "-c", f"import {module}"], stderr=-1).stderr
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Run pytest with our settings on a project that has each problem."""
    root = tmp_path_factory.mktemp("project")
    for name in ("conftest.py", "pyproject.toml"):
        shutil.copy(ROOT / name, root)
    for name, text in {
        "library.py": "open(__file__).close()",
        "tfm_helpers/__init__.py": "",
        "tfm_helpers/careless.py": "open(__file__).close()",
        "tests/test_a.py": TESTS,
        "tests/test_b.py": "import pytest; pytest.importorskip('not_installed')",
    }.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    env = os.environ | {"PYTHONWARNDEFAULTENCODING": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env.pop("PYTHONWARNINGS", None)
    flags = ["--no-skips", "-rpfE", "--continue-on-collection-errors", "--tb=no"]
    command = [sys.executable, "-m", "pytest", *flags]
    return subprocess.run(command, cwd=root, env=env, capture_output=True).stdout.decode("latin-1")


def test_in_ci_a_test_may_skip_only_for_a_gpu_or_on_the_systems_that_it_names(outcomes):
    assert "--no-skips" in (ROOT / ".ci" / "run").read_text(encoding="utf-8")
    assert "FAILED tests/test_a.py::test_skipped" in outcomes
    assert "ERROR tests/test_b.py" in outcomes
    assert "FAILED tests/test_a.py::test_not_on_another_system" in outcomes
    assert "2 skipped" in outcomes and "test_gpu" not in outcomes


def test_a_chapter_whose_data_cannot_be_had_is_skipped_with_the_reason(tmp_path):
    pytest.importorskip("nbval")
    offline = "from tfm_helpers.applied.public_data import download\n"
    offline += "download._sources = lambda *_: iter(())\n"
    settings = (ROOT / "conftest.py").read_text(encoding="utf-8")
    (tmp_path / "conftest.py").write_text(settings + offline, encoding="utf-8")
    shutil.copy(ROOT / "notebooks" / "12_experiments.ipynb", tmp_path)
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-rs"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"Could not get ChnSentiCorp" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--core-chapters"], ["20_core"]),
        (["--core-chapters", "notebooks/zh/03_further.ipynb"], ["zh/03_further"]),
        ([], ["03_further", "20_core", "zh/20_core"]),
    ],
)
def test_the_metadata_says_which_chapters_are_core(tmp_path, arguments, expected):
    from nbformat import v4

    shutil.copy(ROOT / "conftest.py", tmp_path)
    (tmp_path / "pytest.ini").write_text("[pytest]\ntestpaths = notebooks", encoding="utf-8")
    (tmp_path / "notebooks/zh").mkdir(parents=True)
    for name, core in {"03_further": False, "20_core": True}.items():
        notebook = v4.new_notebook(
            cells=[v4.new_code_cell("1")], metadata={"course": {"core": core}}
        )
        for folder in ("notebooks", "notebooks/zh"):
            (tmp_path / folder / f"{name}.ipynb").write_bytes(json.dumps(notebook).encode())
    flags = ["--nbval", "--collect-only", "-q", *arguments]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *flags], cwd=tmp_path, capture_output=True
    )
    assert re.findall(r"notebooks/([\w/]+)\.ipynb::", done.stdout.decode("latin-1")) == expected


@pytest.mark.parametrize("test", ["test_here", "test_child"])
def test_a_missing_encoding_is_an_error_in_our_code_only(outcomes, test):
    assert f"FAILED tests/test_a.py::{test}[tfm_helpers.careless]" in outcomes
    assert f"PASSED tests/test_a.py::{test}[library]" in outcomes
