"""From a download to named students and sorted cells. No student's code runs here."""

import copy
import io
import random
import zipfile

import pytest

pytest.importorskip("nbgrader")

from tfm_helpers.course.grading.assignment import built_in  # noqa: E402
from tfm_helpers.course.grading.matching import (  # noqa: E402
    is_lesson,
    language_of,
    recognise,
    sort_out,
)
from tfm_helpers.course.grading.material import SELECTION, chapter_file  # noqa: E402
from tfm_helpers.course.grading.notebook_file import read_cells  # noqa: E402
from tfm_helpers.course.grading.returned import find_notebooks  # noqa: E402
from tfm_helpers.course.grading.students import name_students  # noqa: E402

POOLING, BUG = "ch02-attention_pooling", "ch02-self_attention_bug"
LAYOUTS = {
    "Moodle": {
        "Li Wei_101_assignsubmission_file_/hw.ipynb": "Li Wei (101)",
        "Li Wei_101_assignsubmission_file_/again.ipynb": "Li Wei (101)",
        "all.zip/Li Wei_102_assignsubmission_file_hw.ipynb": "Li Wei (102)",
    },
    "Canvas": {
        "liwei_4411_9100233_assignment_02.ipynb": "liwei (4411)",
        "liwei_LATE_4411_9100977_assignment_02-1.ipynb": "liwei (4411)",
        "o'neilann_4412_9100234_my work.ipynb": "o'neilann (4412)",
    },
    "Blackboard": {
        "Week 2_j_smith_attempt_2026-03-01-10-22-33_a.ipynb": "j_smith",
        "Week 2_j_smith_attempt_2026-03-02-08-00-00_b.ipynb": "j_smith",
        "assignment_02_007_attempt_2026-03-01-10-22-33_a.ipynb": "007",
    },
    "a zip for each student": {
        "一班-第2章.zip/20230001-张三.zip/注意力.ipynb": "20230001-张三",
        "一班-第2章.zip/20230002-李四.zip/作业/assignment_02_zh.ipynb": "20230002-李四",
    },
    "a folder for each student": {
        "submitted/ann/assignment_02/assignment_02.ipynb": "ann",
        "submitted/bob/first.ipynb": "bob",
        "submitted/bob/second try.ipynb": "bob",
    },
    "flat": {
        "张三_作业2.ipynb": "张三",
        "张三_作业2 - 副本.ipynb": "张三",
        "assignment_02_007.ipynb.txt": "007",
        "student_1.ipynb": "student_1",
        "student_2.ipynb": "student_2",
        "Chen (1).ipynb": "Chen",
        "late/ann.ipynb": "late/ann",
        "late/bob.ipynb": "late/bob",
    },
    "a folder for each class": {
        "A/ann.ipynb": "A/ann",
        "A/bob.ipynb": "A/bob",
        "B/ann.ipynb": "B/ann",
        "B/eve.ipynb": "B/eve",
    },
    "no names": {name: name for name in ("assignment_02.ipynb", "assignment_02 (1).ipynb")},
    "no names, in a folder": {f"mail/hw ({n}).ipynb": f"mail/hw ({n}).ipynb" for n in range(4)},
}


def zipped(files, encoding="utf-8"):
    class Member(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):  # as tools do that do not mark their encoding
            return self.filename.encode(encoding), self.flag_bits

    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in files.items():
            archive.writestr(Member(name), content)
    return out.getvalue()


def cells_of(work):
    return read_cells(work.bytes())[0]


def sorted_out(work):
    result = sort_out(cells_of(work), built_in("02", "en"))
    return result, [note.code for note in result.notes]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_students_are_named(layout):
    assert name_students(list(LAYOUTS[layout])) == LAYOUTS[layout]


def test_the_only_student_to_return_a_chapter_is_named_as_in_the_others():
    lone, own = "一班.zip/张伟_第13章作业.ipynb", "一班.zip/王芳/assignment_15_zh.ipynb"
    download = [lone, own, "一班.zip/张伟_作业03.ipynb", "一班.zip/李娜_作业03.ipynb"]
    assert name_students([lone], download) == {lone: "张伟"}
    assert name_students([own], download) == {own: "王芳"}
    one_student = ["ann.zip/assignment_02.ipynb", "ann.zip/assignment_03.ipynb"]
    assert name_students(one_student[:1], one_student) == {one_student[0]: "ann"}


def test_every_file_is_found_or_explained_and_litter_is_not(notebook, tmp_path):
    good = notebook("02", "zh").bytes()
    inner = zipped({"作业.ipynb": good, "__MACOSX/._作业.ipynb": b"\0"})
    files = {
        "class.zip": zipped({"张喆.zip": inner, "李四\\a.ipynb": good, "王.rar": b"Rar!"}, "gbk"),
        "west.zip": zipped({"Müller.ipynb": good}, "cp437"),
        "broken.zip": inner[:50],
        "bom.ipynb.txt": b"\xef\xbb\xbf" + good,
        "notepad.json": good.decode().encode("utf-16"),
        "cut.ipynb": good[: len(good) * 2 // 3],
        "empty.ipynb": b"",
        "essay.docx": inner,
        ".ipynb_checkpoints/a-checkpoint.ipynb": good,
        "HW_ann_attempt_2026-03-01-10-22-33.txt": b"Name: Ann",
        "out/feedback.html": b"ours",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    found = {file.path: file for file in find_notebooks(tmp_path, skip=tmp_path / "out")}
    assert {path: file.problem and file.problem.code for path, file in found.items()} == {
        "class.zip/张喆.zip/作业.ipynb": None,
        "class.zip/李四/a.ipynb": None,
        "class.zip/王.rar": "archive",
        "west.zip/Müller.ipynb": None,
        "broken.zip": "archive",
        "bom.ipynb.txt": None,
        "notepad.json": None,
        "cut.ipynb": "cut_short",
        "empty.ipynb": "damaged",
        "essay.docx": "not_a_notebook",
    }
    assert all(f.cells == read_cells(good)[0] for f in found.values() if not f.problem)


def test_a_file_cut_anywhere_gives_the_cells_before_the_cut(notebook):
    data = notebook("02", "zh").solve().bytes()
    whole, counts = read_cells(data)[0], set()
    for end in random.Random(0).sample(range(len(data) - 1), 100):
        cells, is_whole = read_cells(data[:end])
        assert not is_whole and cells == whole[: len(cells)]
        counts.add(len(cells))
    assert len(counts) > 8


@pytest.mark.parametrize(
    "odd", [None, 7, "text", [], [1], {"nbgrader": 1}, {"a": {"image/png": 1}}]
)
def test_odd_values_in_a_cell_stop_nothing(notebook, odd):
    for field in ("cell_type", "id", "metadata", "source", "attachments"):
        work = notebook().solve()
        work["attention_pooling-answer"][field] = odd
        assert BUG in sorted_out(work)[0].answer_cell


@pytest.mark.parametrize("number", SELECTION)
def test_the_chapter_is_recognised_without_metadata_and_its_lesson_is_not(notebook, number):
    cells = cells_of(notebook(number).solve().strip())
    known = [built_in(other, "en") for other in SELECTION]
    assert recognise(cells, known).name == f"assignment_{number}" and not is_lesson(cells)
    assert is_lesson(read_cells(chapter_file(number).read_bytes())[0])
    assert recognise(cells[:2], known) is None


def test_the_language_is_recognised_without_the_set_up(notebook):
    for language in ("en", "zh"):
        work = notebook("02", language).write("question-1", "不会。").write("set-up", "").strip()
        assert language_of(cells_of(work)) == language


def test_a_copy_of_the_stub_does_not_replace_the_answer(notebook):
    work = notebook()
    stub = copy.deepcopy(work["attention_pooling-answer"])
    work.solve().cells.append(stub)
    result, notes = sorted_out(work)
    assert result.answer_cell[POOLING] == 4 and len(work.cells) not in result.code and not notes


def test_of_two_attempts_the_last_counts(notebook):
    work = notebook().solve().add("question-3", "def my_attention_pooling(x, query): return x")
    result, notes = sorted_out(work)
    assert result.answer_cell[POOLING] == len(work.cells) and notes == ["duplicated"]


def test_cells_of_the_wrong_type(notebook):
    work = notebook().solve().write("question-1", "No.")
    work.answer("attention_pooling", f"```python\n{work.solution('attention_pooling')}\n```")
    work["attention_pooling-answer"]["cell_type"] = "markdown"
    work["question-1"]["cell_type"] = work["self_attention_bug-prompt"]["cell_type"] = "code"
    result, notes = sorted_out(work)
    assert result.code[4].strip() == work.solution("attention_pooling") and notes == ["retyped"]
    assert "No." not in result.code.values() and result.written["ch02-question-1"][0].text == "No."


def test_written_answers_are_found_without_metadata(notebook):
    work = notebook().write("question-1", "YOUR ANSWER HERE\nNo.")
    work.add("question-1", "It is a mixture.", "markdown").add("question-3", "Thus.", "raw")
    written = sorted_out(work.strip())[0].written
    texts = [[cell.text for cell in cells] for cells in written.values()]
    assert texts == [["No.", "It is a mixture."], [], ["Thus."]]
