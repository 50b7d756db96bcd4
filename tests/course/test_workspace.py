import random
from pathlib import Path

import pytest

from tfm_helpers.course.workspace import RECORD, CopyReport, copy_course
from tfm_helpers.support.material import course_folder


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source" / "more").mkdir(parents=True)
    for name in ("00.ipynb", "01.ipynb", "more/00.ipynb"):
        (tmp_path / "source" / name).write_bytes(f"first {name}".encode())
    return tmp_path / "source"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "新的" / "my course"


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != RECORD)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def test_the_first_start_copies_the_course_and_the_second_writes_nothing(
    source, folder, monkeypatch
):
    assert copy_course(source, folder).added == ["00.ipynb", "01.ipynb", "more/00.ipynb"]
    assert contents(folder) == contents(source)
    monkeypatch.setattr(Path, "write_bytes", pytest.fail)
    assert copy_course(source, folder) == CopyReport()


def test_what_running_the_notebooks_left_behind_is_not_copied(source, folder):
    course = contents(source)
    for name in (".ipynb_checkpoints", "saved_models", "more/__pycache__"):
        (source / name).mkdir()
        (source / name / "file").write_bytes(b"")
    copy_course(source, folder)
    assert contents(folder) == course


def test_a_chapters_material_is_not_copied(source, folder):
    course = contents(source)
    (source / "material" / "00").mkdir(parents=True)
    (source / "material" / "00" / "mysteries.py").write_bytes(b"ANSWERS = {}")
    copy_course(source, folder)
    assert contents(folder) == course


def test_an_update_replaces_untouched_files_and_reports_the_others(source, folder):
    copy_course(source, folder)
    (folder / "00.ipynb").write_bytes(b"my answers")
    assert copy_course(source, folder) == CopyReport()
    for name in ("00.ipynb", "01.ipynb", "02.ipynb"):
        (source / name).write_bytes(b"second")
    assert copy_course(source, folder) == CopyReport(["02.ipynb"], ["01.ipynb"], ["00.ipynb"])
    assert contents(folder) == contents(source) | {"00.ipynb": b"my answers"}

    (folder / "00.ipynb").rename(folder / "mine.ipynb")
    assert copy_course(source, folder) == CopyReport(added=["00.ipynb"])
    assert contents(folder) == contents(source) | {"mine.ipynb": b"my answers"}


def test_no_sequence_of_edits_updates_and_damaged_records_loses_work(source, folder):
    rng, work = random.Random(0), {}
    copy_course(source, folder)
    for step in range(200):
        name = rng.choice(["00.ipynb", "01.ipynb", "more/00.ipynb", "02.ipynb"])
        event = rng.choice(["edit", "delete", "update", "update", "withdraw", "damage"])
        if event == "edit":
            work[name] = f"work {step}".encode()
            (folder / name).write_bytes(work[name])
        elif event == "delete":
            work.pop(name, None)
            (folder / name).unlink(missing_ok=True)
        elif event == "update":
            (source / name).write_bytes(f"course {step}".encode())
        elif event == "withdraw":
            (source / name).unlink(missing_ok=True)
        else:
            (folder / RECORD).write_bytes(rng.choice([b"", b"[]", b"\xff", b'{"00.ipynb": null}']))
        copy_course(source, folder)
        assert work.items() <= contents(folder).items()
        assert contents(source).keys() <= contents(folder).keys()


def test_a_folder_in_a_notebooks_place_is_kept(source, folder):
    (folder / "00.ipynb").mkdir(parents=True)
    assert copy_course(source, folder).outdated == ["00.ipynb"]
    assert (folder / "00.ipynb").is_dir()


def test_a_full_disk_leaves_no_half_notebook_and_the_next_start_finishes(
    source, folder, monkeypatch
):
    write = Path.write_bytes

    def write_half(path, content):
        write(path, content[:3])
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", write_half)
        copy_course(source, folder)
    assert not contents(folder)
    copy_course(source, folder)
    assert contents(folder) == contents(source)


def test_the_courses_own_folder_is_opened_as_it_is_and_never_copied_into(source):
    assert copy_course(source, source / "more" / "..") == CopyReport()
    assert not (source / RECORD).exists()
    with pytest.raises(ValueError, match="inside the course's own"):
        copy_course(source, source / "copy")


def test_the_notebooks_are_found_in_a_clone():
    assert (course_folder() / "02_self_attention_qkv.ipynb").is_file()
