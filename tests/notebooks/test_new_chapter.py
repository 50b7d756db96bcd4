"""A chapter is one notebook and one folder: a made-up one is added to a copy of the project."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from tfm_helpers.course.chapters import Chapter, chapter_files, find_exercises, find_questions
from tfm_helpers.course.edition import read_chapter
from tfm_helpers.support import material

ROOT = Path(__file__).parents[2]
QUESTIONS = """## Questions

1. <a id="question-warm-up"></a>Is this homework?

<details><summary>Answer</summary>No.</details>

2. <a id="question-echo"></a>Why does an echo fade?

<details><summary>Answer</summary>Each wall keeps some of it.</details>"""
SOLUTION = "```python\ndef my_echo(x, share):\n    return torch.mul(x, share)\n```"
FIELDS = {
    "summary": "Hear an echo.",
    "builds": ["attention"],
    "homework": [{"id": "echo"}, {"id": "question-echo", "background": "Walls reflect."}],
}
# The examples of docs/adding-a-chapter.md, which are thereby run.
GUIDE = (ROOT / "docs" / "adding-a-chapter.md").read_text(encoding="utf-8")
EXERCISES, DIAGRAMS = (
    GUIDE.partition(heading)[2].partition("```python\n")[2].partition("```")[0]
    for heading in ("## Exercises", "## Diagrams")
)
MATERIAL = {
    "diagrams.py": DIAGRAMS,
    "exercises.py": EXERCISES,
    "exercises.zh.toml": '"An echo fades." = "回声会变弱。"',
    "diagrams.zh.toml": '"a shout" = "喊声"\n"an echo" = "回声"',
    "homework.zh.toml": '"Walls reflect." = "墙会反射声音。"',
    "prose.zh.md": "<!-- readme-summary -->\n听回声。\n<!-- opening -->\n# 90 · 回声：一次实验\n",
}
AS_A_USER = """
import sys
from tfm_helpers import check, course_progress, plots, set_language
from tfm_helpers.course.cli import main
from tools import pages, refresh

assert any(pages.stale())
sys.argv[1:] = ["90"]
refresh.main()
assert not any(pages.stale())
assert main(["start", "mine", "--no-launch"]) == 0
assert main(["assign", "homework", "90", "--lang", "zh"]) == 0
assert check("echo", lambda x, share: share * x)
assert "| 90 | 0 / 1 | `echo` |" in course_progress("mine")
set_language("zh")
assert "回声会变弱。" in check("echo", lambda x, share: x / share).message
assert [text.get_text() for text in plots.diagram("echo").texts] == ["喊声", "回声", ""]
"""


def made_up_cells():
    stub = "def my_echo(x, share):\n    raise NotImplementedError"
    return [
        new_markdown_cell("# 90 · Echoes: a trial\n\n**Time:** about 5 minutes.", id="opening"),
        new_code_cell(
            "import torch\nimport tfm_helpers as tfm\nfrom tfm_helpers import check, plots",
            id="set-up",
        ),
        new_markdown_cell("Listen.\n\n### Exercise 1 · An echo\n\nWrite it.", id="prompt"),
        new_code_cell(stub, id="stub", metadata={"tags": ["exercise"]}),
        new_code_cell('check("echo", my_echo)', id="check", metadata={"tags": ["check"]}),
        new_markdown_cell(SOLUTION, id="solution", metadata={"tags": ["solution"]}),
        new_markdown_cell(QUESTIONS, id="questions"),
    ]


@pytest.mark.slow
def test_a_chapter_takes_one_notebook_and_one_folder(tmp_path):
    pytest.importorskip("nbgrader")
    for name in ("tfm_helpers", "notebooks", "tools", "docs"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("README.md", "README.zh.md"):
        shutil.copy(ROOT / name, tmp_path)
    path = tmp_path / "notebooks" / "90_echoes.ipynb"
    nbformat.write(new_notebook(cells=made_up_cells(), metadata={"course": FIELDS}), path)
    Chapter.at(path).material.mkdir()
    for name, text in MATERIAL.items():
        (Chapter.at(path).material / name).write_text(text, encoding="utf-8")

    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", AS_A_USER]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")

    def read(name):
        return (tmp_path / name).read_text(encoding="utf-8")

    stored = nbformat.read(path, as_version=4)
    assert stored.metadata.course == FIELDS and "echo: not attempted" in str(stored.cells[4])
    assert "| [90 Echoes](notebooks/90_echoes.ipynb) | Hear an echo. | 5 |" in read("README.md")
    row = "| [90 回声](notebooks/zh/90_echoes.ipynb) | 听回声。 | 5 |"
    assert row in read("README.zh.md")
    before = path.with_name(chapter_files()[-1].name)
    for language, title in {"en": "Echoes", "zh": "回声"}.items():
        links = read_chapter(before, language)["cells"][-1]["source"]
        assert links[-1].endswith(f"[90 {title} →](90_echoes.ipynb)")
    assert "](../tfm_helpers/" in stored.cells[-1].source
    assert "`tfm.attention??`" in read("mine/90_echoes.ipynb")
    assert "](../" not in read("mine/90_echoes.ipynb")
    assignment = read("homework/source/assignment_90_zh/assignment_90_zh.ipynb")
    assert {"ch90-echo", "ch90-question-echo"} <= {c["id"] for c in json.loads(assignment)["cells"]}
    assert "墙会反射声音。" in assignment and "Is this homework?" not in assignment


def test_a_question_keeps_its_id_when_the_list_changes():
    heading, *parts = QUESTIONS.split("\n\n")
    swapped = "\n\n".join([heading, *parts[2:], *parts[:2]]).replace("2. <a", "1. <a")
    found = find_questions([new_markdown_cell(swapped)])
    assert found == find_questions(made_up_cells())
    assert found["question-echo"] == ("Why does an echo fade?", "Each wall keeps some of it.")


@pytest.mark.parametrize("missing", ["check", "solution"])
def test_an_exercise_that_lacks_a_cell_is_named(missing):
    with pytest.raises(ValueError, match="cell stub must be followed"):
        list(find_exercises([cell for cell in made_up_cells() if cell.id != missing]))


@pytest.mark.parametrize("fields", [{"sumary": ""}, {"homework": [{"name": "softmax"}]}])
def test_a_misspelt_field_is_refused_with_the_notebooks_name(tmp_path, fields):
    nbformat.write(new_notebook(metadata={"course": fields}), tmp_path / "90_echoes.ipynb")
    with pytest.raises(ValueError, match="90_echoes.ipynb.*'(sumary|name)'"):
        Chapter.at(tmp_path / "90_echoes.ipynb")


def test_two_chapters_cannot_draw_under_one_name(tmp_path, monkeypatch):
    from tfm_helpers import plots

    for name in ("90_echoes", "91_more"):
        (tmp_path / "material" / name).mkdir(parents=True)
        (tmp_path / "material" / name / "diagrams.py").write_bytes(MATERIAL["diagrams.py"].encode())
    monkeypatch.setattr(material, "course_folder", lambda: tmp_path)
    with pytest.raises(ValueError, match="91_more.*draw_echo"):
        plots.diagram("echo")
