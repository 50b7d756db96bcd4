import io
import sys

import pytest

from tfm_helpers.course import cli


@pytest.fixture(autouse=True)
def opened(tmp_path, monkeypatch):
    """A course of one chapter, and a list of the calls that would have opened JupyterLab."""
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "00.ipynb").write_bytes(b"first")
    calls = []
    monkeypatch.setattr(cli, "course_folder", lambda: tmp_path / "source")
    monkeypatch.setattr(cli, "open_lab", lambda folder, flags: calls.append((str(folder), flags)))
    monkeypatch.chdir(tmp_path)
    return calls


@pytest.mark.parametrize("flags", [[], ["--no-browser", "--port", "8890", "--ServerApp.ip=::1"]])
def test_start_copies_and_opens_with_further_flags(tmp_path, opened, flags):
    assert cli.main(["start", "mine", *flags]) == 0
    assert (tmp_path / "mine" / "00.ipynb").read_bytes() == b"first"
    assert opened == [("mine", flags)]


@pytest.mark.parametrize("arguments", [["mine", "--no-launch"], ["--no-launch", "mine"]])
def test_no_launch_only_copies(tmp_path, opened, capsys, arguments):
    assert cli.main(["start", *arguments]) == 0
    assert (tmp_path / "mine" / "00.ipynb").is_file() and not opened
    assert str((tmp_path / "mine").resolve()) in capsys.readouterr().out


def test_work_is_kept_and_the_learner_is_told_how_to_get_the_new_version(tmp_path, capsys):
    cli.main(["start", "mine"])
    (tmp_path / "mine" / "00.ipynb").write_bytes(b"my answers")
    (tmp_path / "source" / "00.ipynb").write_bytes(b"second")
    assert cli.main(["start", "mine"]) == 0
    assert (tmp_path / "mine" / "00.ipynb").read_bytes() == b"my answers"
    assert "Yours were kept:\n  00.ipynb\nTo get the course's version" in capsys.readouterr().out


def test_a_file_is_not_a_folder(tmp_path, opened, capsys):
    (tmp_path / "notes").write_bytes(b"mine")
    assert cli.main(["start", "notes"]) == 1
    assert "is a file" in capsys.readouterr().err
    assert (tmp_path / "notes").read_bytes() == b"mine" and not opened


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required"),
        (["start"], "FOLDER"),
        (["start", "--port", "8890", "mine"], "put FOLDER first"),
        (["start", "mine", "--no-launch", "--port=8890"], "takes no JupyterLab flags"),
    ],
)
def test_a_bad_command_line_copies_nothing(tmp_path, capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments)
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


def test_a_chinese_folder_works_on_a_console_without_chinese(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    assert cli.main(["start", "课程"]) == 0
    assert (tmp_path / "课程" / "00.ipynb").is_file()
