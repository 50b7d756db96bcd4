"""The chapters again, as a learner who writes every piece would run them in their own copy.

nbval has run them with nothing attempted. Here each stub is replaced by its folded solution, and
a chapter runs as far as its last cell tagged `yours`, after which no piece is used.
"""

import os
import re

import pytest

from tfm_helpers.course.chapters import Chapter, all_pieces, chapter_files, find_exercises, tags_of
from tfm_helpers.course.keeping import FILE, IMPORTS, definitions
from tfm_helpers.course.solutions import solutions_text
from tfm_helpers.course.workspace import copy_course
from tfm_helpers.support.material import course_folder

pytestmark = pytest.mark.slow
USE_PIECES = [Chapter.at(path) for path in chapter_files() if b'"yours"' in path.read_bytes()]

# A gradient reaches the weights that the learner's attention computed only if it was trained.
COUNTING = """
    def count(gradient):
        with open("backward-passes", "ab") as file:
            file.write(b".")
    if weights.requires_grad and len(weights) == 32:  # the size of a training batch
        weights.register_hook(count)
    return """


def run_solved(path):
    """Returns all that the notebook printed."""
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(path, as_version=4)
    for exercise in find_exercises(notebook.cells):
        exercise.stub.source = exercise.solution
        exercise.check.source = (
            f"_said = {exercise.check.source}\nassert _said, _said\nprint(_said)"
        )
    last = max(place for place, cell in enumerate(notebook.cells) if "yours" in tags_of(cell))
    del notebook.cells[last + 1 :]
    env = {**os.environ, "TFM_DEVICE": "cpu", "TFM_PROGRESS": "0", "TFM_RECORD": "1"}
    env["PYTHONWARNINGS"] = "ignore::ResourceWarning"
    NotebookClient(notebook, timeout=1200).execute(cwd=path.parent, env=env)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.get("text", "") for output in outputs)
    assert not re.search("NOT saved|does not pass|没有保存|没有通过检查", printed)
    return printed


def test_the_first_part_ends_in_a_model_that_is_wholly_the_learners(tmp_path):
    copy_course(course_folder(), tmp_path)
    *earlier, last = (chapter for chapter in USE_PIECES if chapter.core)
    for chapter in earlier:
        assert "ours: " in run_solved(tmp_path / chapter.path.name)

    text = (tmp_path / FILE).read_text(encoding="utf-8")
    attention = definitions(text)["my_attention"]
    counting = attention.replace("\n    return ", COUNTING)
    (tmp_path / FILE).write_text(text.replace(attention, counting), encoding="utf-8")
    printed = run_solved(tmp_path / last.path.name)
    assert last.number == "08" and "All yours: my_attention" in printed
    assert "standing in" not in printed
    assert (tmp_path / "backward-passes").stat().st_size > 300


@pytest.mark.parametrize(
    "later",
    [
        pytest.param(chapter, id=chapter.path.stem, marks=pytest.mark.needs(*chapter.needs))
        for chapter in USE_PIECES
        if not chapter.core
    ],
)
def test_a_later_chapter_runs_on_the_learners_pieces(tmp_path, later):
    copy_course(course_folder(), tmp_path, "zh")  # which nbval leaves out
    earlier = [piece for piece in all_pieces().values() if piece.chapter < later.number]
    sources = [definitions(solutions_text(piece.notebook))[piece.name] for piece in earlier]
    text = "\n\n".join([IMPORTS, "from collections.abc import Callable", *sources])
    (tmp_path / FILE).write_text(text, encoding="utf-8")
    printed = run_solved(tmp_path / later.path.name)
    assert "全部是你写的：" in printed and "由参考实现代替" not in printed
