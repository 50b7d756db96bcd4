import pytest

import tfm_helpers as tfm
from tfm_helpers.course.cli import main
from tfm_helpers.course.record import PASSED
from tfm_helpers.course.workspace import RECORD


@pytest.fixture
def copy(tmp_path, monkeypatch):
    (tmp_path / RECORD).write_text("{}", encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def chapter_03(folder="."):
    return next(row for row in tfm.course_progress(folder).splitlines() if row.startswith("| 03"))


def test_only_a_pass_is_noted_and_it_stays(copy):
    tfm.check("split_heads", lambda x, nhead: x)
    assert "| 0 / " in chapter_03() and "split_heads" in chapter_03()
    for answer in (tfm.split_heads, tfm.split_heads, None):
        tfm.check("split_heads", answer)
    assert "| 1 / " in chapter_03() and "split_heads" not in chapter_03()
    assert (copy / PASSED).read_text(encoding="utf-8").split() == ["split_heads"]


def test_a_notebook_in_a_subfolder_counts(copy, monkeypatch):
    (copy / "week 1").mkdir()
    monkeypatch.chdir(copy / "week 1")
    tfm.check("split_heads", tfm.split_heads)
    assert "| 1 / " in chapter_03(copy)


def test_a_damaged_record_keeps_what_can_be_read(copy):
    (copy / PASSED).write_bytes(b"\xef\xbb\xbfhead_focus\r\n\xff\x00unknown\r\nsplit_he")
    tfm.check("split_heads", tfm.split_heads)
    assert "| 2 / " in chapter_03()


def test_a_record_that_cannot_be_written_costs_no_pass(copy):
    (copy / PASSED).mkdir()
    assert tfm.check("split_heads", tfm.split_heads).passed


def test_nothing_is_written_outside_a_copy_or_when_switched_off(copy, monkeypatch):
    monkeypatch.setenv("TFM_RECORD", "0")
    tfm.check("split_heads", tfm.split_heads)
    monkeypatch.delenv("TFM_RECORD")
    (copy / RECORD).unlink()
    tfm.check("split_heads", tfm.split_heads)
    assert list(copy.iterdir()) == []
    with pytest.raises(FileNotFoundError, match="tfm-course start"):
        tfm.course_progress()


def test_the_command_prints_columns_without_markdown(copy, capsys):
    tfm.check("split_heads", tfm.split_heads)
    assert main(["progress", str(copy), "--lang", "zh"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].split() == ["章", "已通过", "尚未完成"]
    row = next(line for line in lines if line.startswith("03"))
    assert "  1 / " in row and "head_focus、" in row and not {"`", "|"} & set(row)


def test_an_exercise_that_has_left_the_course_counts_for_whoever_passed_it(copy):
    def chapter_02():
        row = next(row for row in tfm.course_progress().splitlines() if row.startswith("| 02"))
        return [int(count) for count in row.split(" | ")[1].split(" / ")]

    _, total = chapter_02()
    assert tfm.check("unmasked_attention", tfm.attention)
    assert chapter_02() == [1, total + 1]
