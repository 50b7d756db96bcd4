"""What `assign` writes, for every chapter, and what it leaves alone."""

import json
import re
import subprocess
import sys

import pytest

import tfm_helpers as tfm
from tfm_helpers.course.cli import main
from tfm_helpers.course.finding_exercises import all_exercises
from tfm_helpers.course.grading.material import SELECTION
from tfm_helpers.support.language import speaking
from tfm_helpers.support.material import course_folder


def passed(cells):
    """Whether each test cell passes, when the notebook is run from the top."""
    names, outcomes = {}, []
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        is_test = cell["metadata"]["nbgrader"]["grade"]
        try:
            exec(cell["source"], names)
            outcomes += [True] if is_test else []
        except (AssertionError, NameError, NotImplementedError):
            outcomes += [False] if is_test else []
    return outcomes


def test_every_chapter_has_an_entry():
    assert sorted(file.name[:2] for file in course_folder().glob("*.ipynb")) == list(SELECTION)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_task_comes_with_what_the_lesson_had_said(notebook, language):
    prompt = notebook("02", language)["self_attention_bug-prompt"]["source"]
    assert {"en": "The lesson's self-attention is $", "zh": "正文中的自注意力是 $"}[
        language
    ] in prompt


@pytest.mark.parametrize("number", SELECTION)
def test_stubs_earn_nothing_and_solutions_everything(notebook, number):
    assignment, count = notebook(number), len(SELECTION[number].exercises)
    assert count >= 2 and SELECTION[number].questions
    assert passed(assignment.cells) == [False] * count
    assert passed(assignment.source["cells"]) == [True] * count


@pytest.mark.parametrize("language", ["en", pytest.param("zh", marks=pytest.mark.slow)])
@pytest.mark.parametrize("number", SELECTION)
def test_the_release_gives_nothing_away(notebook, number, language):
    from tfm_helpers.course.grading.assignment import built_in

    released = "\n".join(cell["source"] for cell in notebook(number, language).cells)
    assert not re.search(r"<details|SOLUTION|\]\(\d\d_|load_\w+\(", released)
    assignment = built_in(number, language)
    assert assignment.language == language
    assert len(assignment.questions) == len(SELECTION[number].questions)
    for item in assignment.items:
        assert item.prompt and len(item.model_answer) > 20 and item.model_answer not in released
        assert bool(re.search("[一-鿿]", item.title)) == (language == "zh")
    for item in assignment.exercises:
        last = assignment.released[item.answer_key].splitlines()[-2:]
        assert [line.strip() for line in last] == [
            "# YOUR CODE HERE",
            "raise NotImplementedError()",
        ]


def test_a_bug_to_find_is_shown_and_earns_nothing_as_it_stands(notebook):
    assignment = notebook().solve()
    planted = re.search(
        r"```python\n(.*)```", assignment["self_attention_bug-prompt"]["source"], re.S
    )
    assert passed(assignment.answer("self_attention_bug", planted[1]).cells) == [True, False]


def test_assert_passes_keeps_warnings_off_stderr(capsys):
    def noisy(scores):
        print("careful", file=sys.stderr)
        return all_exercises()["softmax"].solution(scores)

    with speaking("en"):
        tfm.assert_passes("softmax", noisy)
    out, err = capsys.readouterr()
    assert "careful" in out and "passed" in out and err == ""
    with pytest.raises(AssertionError, match="not yet"):
        tfm.assert_passes("softmax", lambda scores: scores)


def test_assigning_again_keeps_edits_and_the_release_follows_the_source(
    notebook, command, tmp_path
):
    source, release, other = (
        tmp_path / part / name / f"{name}.ipynb"
        for part, name in [("source", "assignment_02"), ("release", "assignment_02")]
        + [("release", "assignment_03")]
    )
    command("assign", tmp_path, "2-3")
    edited = source.read_bytes().replace(b"Mend it.", b"Mend it by Friday.")
    source.write_bytes(edited)
    other.write_bytes(b"the teacher's own")
    command("assign", tmp_path, "02_self_attention_qkv", "03")
    assert source.read_bytes() == edited and other.read_bytes() == b"the teacher's own"
    assert b"by Friday" in release.read_bytes() and b"SOLUTION" not in release.read_bytes()

    source.write_bytes(edited.replace(b"### END SOLUTION", b""))
    with pytest.raises(ValueError, match="nbgrader cannot use"):
        command("assign", tmp_path, "2")
    assert json.loads(release.read_bytes())["cells"]


@pytest.mark.parametrize("word", ["99", "masks", "5-2", "2-40"])
def test_an_unknown_chapter_writes_nothing(command, tmp_path, word):
    with pytest.raises(ValueError, match="There is no chapter"):
        command("assign", tmp_path, "2", word)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["assign", "grade"])
def test_without_nbgrader_the_commands_say_how_to_get_it(command, tmp_path, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "nbgrader", None)
    with pytest.raises(ValueError, match="run.py install teaching"):
        command(name, tmp_path)


@pytest.mark.slow
def test_the_parser_loads_no_nbgrader():
    code = "import sys, tfm_helpers.course.grading.commands; sys.exit('nbgrader' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=course_folder().parent).returncode == 0


def test_a_chapter_is_not_taken_for_the_folder(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="Name a folder first"):
        command("assign", "02", "06")
    assert not (tmp_path / "02").exists()


@pytest.mark.parametrize("language", ["en", "zh"])
def test_an_exercise_that_earns_points_is_not_called_optional(notebook, language):
    heading = notebook("15", language)["banned_tokens-prompt"]["source"].partition("\n")[0]
    assert re.search("[(（](medium|中等)", heading)


def test_a_wrong_answer_reads_as_advice_in_a_notebook(capsys):
    from IPython.core.interactiveshell import InteractiveShell

    shell, shown = InteractiveShell(), []
    shell._showtraceback = lambda kind, error, lines: shown.extend(lines)
    try:
        tfm.assert_passes("softmax", lambda scores: scores)
    except AssertionError:
        shell.showtraceback()
    assert "\n".join(shown) == tfm.check("softmax", lambda scores: scores).message


def test_the_console_speaks_the_language_of_the_assignments(notebook, tmp_path, capsys):
    assert main(["assign", str(tmp_path), "02", "--lang", "zh"]) == 0
    assert capsys.readouterr().out.startswith("已生成 source/assignment_02_zh/")
    assert main(["assign", str(tmp_path), "99", "--lang", "zh"]) == 1
    assert "没有 '99' 这一章" in capsys.readouterr().err
