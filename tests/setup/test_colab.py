"""A Colab notebook of the site, run from its install cell on, among Colab's package versions."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

from tfm_helpers.course import edition
from tfm_helpers.course.chapters import all_chapters, find_exercises
from tfm_helpers.course.lab import WIDGET_VIEW
from tools.site import colab

ROOT = Path(__file__).parents[2]
# From pip-freeze.gpu.txt in github.com/googlecolab/backend-info, of February 2026.
KEPT = ["ipykernel==6.17.1", "ipython==7.34.0", "jupyter_client==7.4.9", "tornado==6.5.1"]
KEPT += ["traitlets==5.7.1", "ipywidgets==7.7.1", "anywidget==0.9.21", "matplotlib==3.10.0"]
KEPT += ["numpy==2.0.2"] if sys.version_info < (3, 13) else []  # It has no later wheels.
REPLACED = ["wcwidth==0.6.0", "chardet==5.2.0"]
VERSIONS = """import chardet, ipykernel, wcwidth
print(ipykernel.__version__, wcwidth.__version__, chardet.__version__)"""


@pytest.mark.slow
@pytest.mark.may_skip_on("darwin", "win32")
@pytest.mark.skipif(sys.platform != "linux", reason="Colab runs Linux")
def test_it_installs_without_replacing_the_kernel_and_a_chapter_runs(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    python = str(tmp_path / "env" / "bin" / "python")
    (packages,) = tmp_path.glob("env/lib/python*/site-packages")
    # For all else, PyTorch and pip included, our versions stand in.
    (packages / "ours.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    env = {**os.environ, "TFM_DEVICE": "cpu", "PIP_NO_COMPILE": "0"}  # 0 turns compiling off
    env.pop("PYTHONWARNDEFAULTENCODING", None)

    def pip(*arguments):
        command = [python, "-m", "pip", *arguments]
        return subprocess.check_output(command, env=env, encoding="utf-8").split()

    pip("install", "-q", *KEPT, *REPLACED)
    before = set(pip("freeze", "--exclude", "tfm-helpers"))

    (chapter,) = (chapter for chapter in all_chapters() if chapter.number == "06")
    text = edition.notebook_text(colab.notebook(chapter, "en", "someone/course"))
    notebook = nbformat.reads(text.replace("git+https://github.com/someone/course", str(ROOT)), 4)
    nbformat.validate(notebook)
    assert not re.search("torch|jupyter|ipykernel", notebook.cells[1].source.partition("\n")[2])
    exercises = list(find_exercises(notebook.cells))
    for exercise in exercises:
        exercise.stub.source = exercise.solution
    notebook.cells.insert(0, nbformat.v4.new_code_cell(VERSIONS))  # Colab has imported these
    notebook.cells.append(nbformat.v4.new_code_cell(VERSIONS))
    notebook.cells.append(nbformat.v4.new_code_cell('tfm.my_pieces("my_apply_mask");'))
    manager = AsyncKernelManager()
    manager.kernel_spec.argv[0] = python
    client = NotebookClient(notebook, manager, timeout=1200, coalesce_streams=True)
    client.execute(cwd=tmp_path, env=env, cleanup_kc=True)

    assert before - set(pip("freeze", "--exclude", "tfm-helpers")) == set(
        REPLACED
    ) and before >= set(KEPT)
    assert exercises and all("passed" in str(exercise.check.outputs) for exercise in exercises)
    (explorer,) = (cell for cell in notebook.cells if cell.id == "explorer")
    assert WIDGET_VIEW in explorer.outputs[0].data
    first, last, pieces = (notebook.cells[i].outputs[0].text.split() for i in (0, -2, -1))
    assert first == ["6.17.1", "0.6.0", "5.2.0"] and set(first) & set(last) == {"6.17.1"}
    assert "yours:" in pieces
