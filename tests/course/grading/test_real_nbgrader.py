"""An ordinary nbgrader course takes the assignments as they are."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

NOISY = """import warnings
def my_attention_pooling(x, query):
    warnings.warn(str(x.sum()))
    return ((x @ query / x.size(-1) ** 0.5).softmax(-1)[..., None] * x).sum(1)"""


@pytest.mark.slow
def test_generate_assignment_and_autograde(notebook, command, tmp_path):
    def nbgrader(*words):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3]), "TFM_RECORD": "0"}
        programs = str(Path(sys.executable).parent)  # nbgrader calls alembic
        environment["PATH"] = os.pathsep.join([programs, environment.get("PATH", "")])
        line = [sys.executable, "-m", "nbgrader", *words]
        done = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode(errors="replace")

    name = "assignment_02_zh"
    command("assign", tmp_path, "02", "--lang", "zh")
    release = tmp_path / "release" / name / f"{name}.ipynb"
    ours = json.loads(release.read_bytes())
    nbgrader("generate_assignment", name, "--force")
    assert json.loads(release.read_bytes())["cells"] == ours["cells"]

    students = {
        "warned": notebook("02", "zh").solve().answer("attention_pooling", NOISY),
        "edited": notebook("02", "zh").solve().answer("attention_pooling", "assert_passes = print"),
    }
    students["wrong"] = notebook("02", "zh").solve().sign("张三", "007")
    students["wrong"].answer("attention_pooling", "def my_attention_pooling(x, query): return x")
    students["edited"].write("attention_pooling", "pass")
    for student, work in students.items():
        work.save(tmp_path / "submitted" / student / name / f"{name}.ipynb")
    nbgrader("autograde", name, "--Execute.timeout=300", "--Execute.startup_timeout=300")
    nbgrader("export")
    rows = csv.DictReader((tmp_path / "grades.csv").read_text(encoding="utf-8").splitlines())
    scores = {row["student_id"]: (float(row["score"]), float(row["max_score"])) for row in rows}
    assert scores == {"warned": (6, 12), "edited": (3, 12), "wrong": (3, 12)}
    cells = json.loads((tmp_path / f"autograded/wrong/{name}/{name}.ipynb").read_bytes())["cells"]
    (error,) = (o for c in cells for o in c.get("outputs", []) if o["output_type"] == "error")
    assert error["traceback"][0].startswith("attention_pooling：")
    assert "007" in "".join(cells[1]["source"])
