"""Assignments that an earlier release handed out are marked as they were set."""

import re
import zipfile
from pathlib import Path

import pytest

pytest.importorskip("nbgrader")

import nbformat

from tfm_helpers.course import grading
from tfm_helpers.course.finding_exercises import all_exercises
from tfm_helpers.course.grading.assigning import read_source, release_notebook, source_notebook
from tfm_helpers.course.grading.classroom import sort_download

RELEASE = zipfile.Path(Path(grading.__file__).with_name("handed_out") / "ad4b6c7.zip")


def checks_in(source):
    return [cell.source for cell in source.cells if "assert_passes(" in cell.source]


def marked_by(folder, *notebooks):
    for place, notebook in enumerate(notebooks):
        nbformat.write(notebook, folder / f"student-{place}.ipynb")
    found = sort_download(folder, folder / "out", None).notebooks
    return [[item.test for item in assignment.exercises] for _, assignment in found]


@pytest.mark.parametrize("name", ["assignment_03", "assignment_08_zh", "assignment_15"])
def test_an_old_notebook_is_marked_by_its_own_exercises(tmp_path, name):
    old, new = read_source(RELEASE / f"{name}.ipynb"), source_notebook(name[11:13], "en")
    assert marked_by(tmp_path, release_notebook(old)) == [checks_in(old)] != [checks_in(new)]


def test_deleting_a_new_exercise_does_not_make_a_notebook_old(tmp_path):
    new = source_notebook("03", "en")
    whole, cut = release_notebook(new), release_notebook(new)
    cut.cells = [cell for cell in cut.cells if "multi_head_attention" not in cell.id]
    assert len(cut.cells) == len(whole.cells) - 3
    assert marked_by(tmp_path, whole, cut) == [checks_in(new)] * 2


@pytest.mark.parametrize("file", [f.name for f in RELEASE.iterdir() if "_zh" not in f.name])
def test_the_old_model_answers_still_pass(file):
    names = {}
    cells = [c for c in nbformat.reads((RELEASE / file).read_bytes(), 4).cells if "outputs" in c]
    for cell in cells:
        exec(cell.source, names)  # `assert_passes` raises
    checked = re.findall(r'assert_passes\("(\w+)"', "".join(cell.source for cell in cells))
    assert checked and set(checked) <= set(all_exercises())
