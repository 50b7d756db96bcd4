"""From a download to sorted cells. No student's code runs here."""

import copy
import random

import pytest

pytest.importorskip("nbgrader")

from tfm_helpers.course.grading.assignment import (  # noqa: E402
    built_in,
    is_lesson,
    language_of,
    recognise,
    sort_out,
)
from tfm_helpers.course.grading.download import read_download, read_file  # noqa: E402
from tfm_helpers.course.grading.material import SELECTION  # noqa: E402

POOLING, BUG = "ch02-attention_pooling", "ch02-self_attention_bug"


def cells_of(work):
    return read_file("a.ipynb", work.bytes()).cells


def sorted_out(work):
    result = sort_out(cells_of(work), built_in("02", "en"))
    return result, [note.code for note in result.notes]


def test_every_file_is_found_or_explained_and_litter_is_not(notebook, zipped, tmp_path):
    good = notebook("02", "zh").bytes()
    inner = zipped({"作业.ipynb": good, "__MACOSX/._作业.ipynb": b"\0"})
    files = {
        "class.zip": zipped({"张喆.zip": inner, "李四\\a.ipynb": good, "王.rar": b"Rar!"}, "gbk"),
        "west.zip": zipped({"Müller.ipynb": good}, "cp437"),
        "broken.zip": inner[:50],
        "bom.ipynb.txt": b"\xef\xbb\xbf" + good,
        "notepad.json": good.decode().encode("utf-16"),
        "cut.ipynb": good[: len(good) * 2 // 3],
        "gbk.ipynb": good.decode().encode("gb18030"),
        "western.ipynb": '{"cells": [{"source": "café, thé ou bière ?"}]}'.encode("cp1252"),
        "empty.ipynb": b"",
        "empty.zip": zipped({}),
        "essay.docx": inner,
        ".ipynb_checkpoints/a-checkpoint.ipynb": good,
        "HW_ann_attempt_2026-03-01-10-22-33.txt": b"Name: Ann",
        "out/feedback.html": b"ours",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    found = {file.path: file for file in read_download(tmp_path, skip=tmp_path / "out")}
    assert {path: file.notes[0].code if file.notes else None for path, file in found.items()} == {
        "class.zip/张喆.zip/作业.ipynb": None,
        "class.zip/李四/a.ipynb": None,
        "class.zip/王.rar": "archive",
        "west.zip/Müller.ipynb": "name_encoding",
        "broken.zip": "archive",
        "bom.ipynb.txt": None,
        "notepad.json": None,
        "cut.ipynb": "cut_short",
        "gbk.ipynb": None,
        "western.ipynb": "encoding",
        "empty.ipynb": "damaged",
        "empty.zip": "damaged",
        "essay.docx": "not_a_notebook",
    }
    assert all(f.cells == read_file("", good).cells for f in found.values() if not f.notes)


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])  # from Windows, and from macOS
def test_chinese_names_in_a_zip_are_right_or_doubted(zipped, tmp_path, encoding):
    rng = random.Random(0)
    for size in [1] * 60 + [2, 5, 40] * 5:
        names = {
            rng.choice("王李张刘陈杨黄赵吴周郑谢") + rng.choice("伟芳娜敏静丽强磊军洋喆玥") + ".pdf"
            for _ in range(size)
        }
        (tmp_path / "a.zip").write_bytes(zipped(dict.fromkeys(sorted(names), b""), encoding))
        files = read_download(tmp_path / "a.zip", tmp_path / "out")
        assert len(files) == len(names)
        for file in files:
            doubted = file.notes[-1].code == "name_encoding"
            assert (file.path.removeprefix("a.zip/") in names) != doubted
            assert not doubted or (size, encoding) == (1, "gbk")


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_two_members_of_one_name_stay_two(zipped, tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped({"x/a.pdf": b"1", "x\\a.pdf": b"2"}))
    assert len({file.path for file in read_download(tmp_path, tmp_path / "out")}) == 2


def test_a_file_cut_anywhere_gives_the_cells_before_the_cut(notebook):
    data = notebook("02", "zh").solve().bytes()
    whole, counts = read_file("", data).cells, set()
    for end in random.Random(0).sample(range(len(data) - 1), 100):
        _, cells, notes, _ = read_file("", data[:end])
        assert notes and cells == whole[: len(cells)]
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
    assert is_lesson(read_file("", SELECTION[number].chapter.read_bytes()).cells)
    assert recognise(cells[:3], known) is None


def test_the_language_is_recognised_without_the_set_up(notebook):
    for language in ("en", "zh"):
        work = notebook("02", language).write("question-1", "不会。").write("set-up", "").strip()
        assert language_of(cells_of(work)) == language


def test_a_copy_of_the_stub_does_not_replace_the_answer(notebook):
    work = notebook()
    stub = copy.deepcopy(work["attention_pooling-answer"])
    work.solve().cells.append(stub)
    result, notes = sorted_out(work)
    assert result.answer_cell[POOLING] == 5 and len(work.cells) not in result.code and not notes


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
    assert result.code[5].strip() == work.solution("attention_pooling") and notes == ["retyped"]
    assert "No." not in result.code.values() and result.written["ch02-question-1"][0].text == "No."


def test_written_answers_are_found_without_metadata(notebook):
    work = notebook().write("question-1", "YOUR ANSWER HERE\nNo.")
    work.add("question-1", "It is a mixture.", "markdown").add("question-3", "Thus.", "raw")
    written = sorted_out(work.strip())[0].written
    texts = [[cell.text for cell in cells] for cells in written.values()]
    assert texts == [["No.", "It is a mixture."], [], ["Thus."]]


@pytest.mark.parametrize(
    ("text", "stated"),
    [
        ("**Name:** Ann Lee\n\n**Student number:** 007", ("Ann Lee", "007")),
        ("**Name:** YOUR NAME HERE Ann\n\n**Student number:** YOUR NUMBER HERE", ("Ann", "")),
        ("**Name:**\nAnn\n**Student number:**\n\n`s123`\nThanks!", ("Ann", "s123")),
        ("**姓名**：张三\u3000**学号**：２０２３０００１", ("张三", "20230001")),
        ("姓名：\n学号：20230001", ("", "20230001")),
        ("Name: Ann\nStudent number: n/a", ("Ann", "")),
        ("Name: Ann\nStudent number: 000000", ("Ann", "")),
        ("Name: Ann", ("Ann", "")),
        ("**姓名**：20230011\n\n**学号**：孙七", ("孙七", "20230011")),
        ("**姓名**：郑一 20230015\n\n**学号**：YOUR NUMBER HERE", ("郑一", "20230015")),
        ("**姓名**：YOUR NAME HERE\n\n**学号**：20230015郑一", ("郑一", "20230015")),
        ("Name: Ann Lee (s1234)\nStudent number:", ("Ann Lee", "s1234")),
        ("Name: 20230011\nStudent number:", ("", "20230011")),
        ("Name: Ann 2\nStudent number:", ("Ann 2", "")),
        ("Name:\nStudent number: CS/21/045", ("", "CS/21/045")),
        ("姓名：吴十 学号：２０２３００１４ 班级：计科2301", ("吴十", "20230014")),
        ("姓名：吴十学号：20230014", ("吴十", "20230014")),
        (
            "Fill in your name and student number.\n**Name** Ann\n**Student number** 12",
            ("Ann", "12"),
        ),
    ],
)
def test_the_name_and_number_are_read_as_students_type_them(notebook, text, stated):
    result, _ = sorted_out(notebook().write("student", text))
    assert (result.name, result.number) == stated


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_form_is_found_without_metadata_and_two_forms_state_nothing(notebook, language):
    def stated(work):
        result = sort_out(cells_of(work), built_in("02", language))
        return result.name, result.number, result.attempted

    assert stated(notebook("02", language)) == ("", "", False)
    assert stated(notebook("02", language).sign("Ann", "12").strip()) == ("Ann", "12", True)
    second = "Name: Bob\nStudent number: 13"
    work = notebook("02", language).sign("Ann", "12").add("student", second, "markdown")
    assert stated(work)[:2] == ("", "")


def test_a_question_that_was_reworded_after_it_was_handed_out_is_no_answer(notebook):
    assignment = copy.deepcopy(built_in("02", "en"))
    for key in ("ch02-question-1-prompt", POOLING):
        assignment.released[key] += " Reworded."
    result = sort_out(cells_of(notebook()), assignment)
    assert not any(result.written.values()) and not result.notes
