"""The `grade` command: the sheet, the pages, and grading again."""

import json
import re

import pytest

openpyxl = pytest.importorskip("openpyxl")

from tfm_helpers.course.exercises import all_exercises  # noqa: E402

UNSCALED = """def my_attention_pooling(x, query):
    return ((x @ query).softmax(-1)[..., None] * x).sum(1)  # <b>mine</b>"""
SCRIPT = "<script>alert(1)</script>"


@pytest.fixture
def quickly(monkeypatch):
    """No process starts: an exercise passes if its answer is the source's, with its markers."""
    from tfm_helpers.course.grading import marking

    def run_steps(steps, language, limits):
        outcomes = {step.name: {} for step in steps if not step.is_test}
        for before, step in zip(steps, steps[1:], strict=False):
            if step.is_test and not step.retries:
                outcomes[step.name] = {"status": "passed" if "SOLUTION" in before.code else "wrong"}
        return outcomes

    monkeypatch.setattr(marking, "run_steps", run_steps)


def table(out, name="assignment_02"):
    """By student, what a reader sees who does not compute formulas."""
    sheet = openpyxl.load_workbook(out / "grades.xlsx", data_only=True)[name]
    return {row[0]: row[1:] for row in sheet.iter_rows(min_row=2, values_only=True)}


def read(path):
    return path.read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_class_from_download_to_feedback(notebook, command, tmp_path, capsys):
    returned, out = tmp_path / "returned", tmp_path / "returned-graded"
    ann = notebook().solve().answer("attention_pooling", UNSCALED).write("question-1", SCRIPT)
    ann["question-1"]["attachments"] = {"a.png": {"image/png": "AAAA"}}
    ann.save(returned / "ann.ipynb")
    notebook("02", "zh").answer("attention_pooling", UNSCALED).save(returned / "张三_ch06.ipynb")
    notebook("06").solve().save(returned / "ann_hw2.ipynb")
    (returned / "bob.ipynb").write_bytes(b"{")
    before = {file: file.read_bytes() for file in returned.iterdir()}

    assert command("grade", returned, "--jobs", "1") == 0
    assert {file: file.read_bytes() for file in returned.iterdir()} == before
    totals = {student: (*row[:2], row[6]) for student, row in table(out).items()}
    assert totals == {"ann": (0, 3, 3), "张三": (0, 0, 0)}
    assert table(out, "assignment_06")["ann"][6] == 6
    assert list(table(out, "Not graded")) == ["bob.ipynb"]

    code = re.search(r"2 x (\w+)", capsys.readouterr().out)[1]
    (advice,) = (m.advice for m in all_exercises()["attention_pooling"].mistakes if m.code == code)
    assert "scal" in code and advice[:20] in read(out / "summary.html")
    assert advice[:20] in read(out / "feedback/assignment_02/ann.html")
    chinese = read(out / "feedback/assignment_02/张三.html")
    assert "满分 12" in chinese and advice[:20] not in chinese and "ann" not in chinese
    answers = read(out / "written-answers.html")
    assert "&lt;script&gt;" in answers and 'src="data:image/png;base64,AAAA"' in answers
    for page in out.rglob("*.html"):
        assert not re.search(r"<script|<b>|https?:|<link", read(page))


@pytest.mark.slow
def test_the_teachers_edits_are_marked(notebook, command, tmp_path):
    command("assign", tmp_path, "2")
    source = tmp_path / "source/assignment_02/assignment_02.ipynb"
    edited = json.loads(source.read_bytes())
    first, second = (c for c in edited["cells"] if "assert_passes" in "".join(c["source"]))
    first["metadata"]["nbgrader"]["points"] = 7.5
    second["source"] = "assert my_self_attention.__doc__"
    source.write_text(json.dumps(edited), encoding="utf-8")
    work = notebook().solve().save(tmp_path / "ann.ipynb")
    command("grade", work, "--course", tmp_path)
    assert table(tmp_path / "ann-graded")["ann"][:2] == (7.5, 0)


def test_names_stay_text_and_totals_are_formulas(notebook, quickly, command, tmp_path):
    names = ["007", "=1+1", "1e5", "@ann"]
    for name in names:
        notebook().solve().save(tmp_path / "in" / f"{name}.ipynb")
    command("grade", tmp_path / "in")
    sheet = openpyxl.load_workbook(tmp_path / "in-graded/grades.xlsx").active
    assert [(c.value, c.data_type) for c in sheet["A"][1:]] == [(n, "s") for n in sorted(names)]
    assert [cell.value for cell in sheet[2][1:8]] == [3, 3, *[None] * 4, "=SUM(B2:G2)"]


def test_the_best_of_two_versions_counts(notebook, quickly, command, tmp_path):
    notebook().solve().save(tmp_path / "in/ann.ipynb")
    notebook().save(tmp_path / "in/ann (1).ipynb")
    command("grade", tmp_path / "in", "--out", tmp_path / "in/out")
    (row,) = table(tmp_path / "in/out").values()
    assert row[6] == 6 and "2 versions" in row[8]
    assert list(table(tmp_path / "in/out", "Not graded")) == ["ann (1).ipynb"]


def test_grading_again_keeps_all_that_the_teacher_typed(notebook, quickly, command, tmp_path):
    returned, out = tmp_path / "in", tmp_path / "in-graded"
    for name in ("ann", "bob", "eve"):
        notebook().write("question-1", "No.").save(returned / f"{name}.ipynb")
    command("grade", returned)
    book = openpyxl.load_workbook(out / "grades.xlsx")
    sheet = book.active
    sheet["A2"], sheet["B2"], sheet["D2"], sheet["G2"] = "Ann Lee", 1, 2, -0.5
    sheet["I2"], sheet["D3"], sheet["D4"] = "Well argued.", 0, 1.5
    sheet["L1"], sheet["L3"], sheet["M1"], sheet["M3"] = "Group", "B", "Twice", "=2*H3"
    sheet.move_range("A2:M2", rows=3)  # sorted
    book.create_sheet("Mine")["A1"] = "attendance"
    book.save(out / "grades.xlsx")
    typed = (out / "grades.xlsx").read_bytes()

    notebook().solve().write("question-1", "Yes.").save(returned / "bob (1).ipynb")
    notebook().save(returned / "abe.ipynb")
    (returned / "eve.ipynb").unlink()
    for language in ("zh", "en"):
        command("grade", returned, "--lang", language)
        rows = table(out)
        assert list(rows) == ["abe", "Ann Lee", "bob", "eve"]
        assert rows["Ann Lee"][:8] == (1, 0, 2, None, None, -0.5, 2.5, "Well argued.")
        assert rows["bob"][:3] == (3, 3, 0) and rows["bob"][10] == "B"
        assert rows["eve"][2] == rows["eve"][6] == 1.5
        assert ("有了改动" in rows["bob"][8]) == (language == "zh")
    book = openpyxl.load_workbook(out / "grades.xlsx")
    assert book.active["M4"].value == "=2*H4" and book["Mine"]["A1"].value == "attendance"
    assert (out / "earlier/grades-1.xlsx").read_bytes() == typed
    feedback = read(out / "feedback/assignment_02/ann.html")
    assert "Points: 2.5 of 12." in feedback and "Well argued." in feedback


def test_a_mark_that_is_text_or_too_high_is_kept_and_noted(notebook, quickly, command, tmp_path):
    returned, out = notebook().save(tmp_path / "in/ann.ipynb").parent, tmp_path / "in-graded"
    command("grade", returned)
    book = openpyxl.load_workbook(out / "grades.xlsx")
    book.active["D2"], book.active["E2"], book.active["F2"] = "2", 20, 2
    book.save(out / "grades.xlsx")
    command("grade", returned)
    row = table(out)["ann"]
    assert row[2:5] == ("2", 20, 2) and row[8].count("not a number from 0 to 2") == 2


def test_bad_arguments_say_what_to_do_and_change_nothing(notebook, command, tmp_path):
    returned = notebook().save(tmp_path / "in/ann.ipynb").parent
    (tmp_path / "out").mkdir()
    (tmp_path / "out/grades.xlsx").write_bytes(b"the teacher's own")
    for words, message in [
        ([tmp_path / "nowhere"], "There is no"),
        ([returned, "--out", returned], "folder of its own"),
        ([returned, "--out", tmp_path / "out"], "not a grade sheet"),
        ([returned, "--timeout", "0"], "above zero"),
        ([returned, "--course", returned], "that `assign` wrote"),
        ([tmp_path / "out"], "no assignment to grade"),
    ]:
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            command("grade", *words)
    assert [file.name for file in sorted(tmp_path.rglob("*.*"))] == ["ann.ipynb", "grades.xlsx"]
    assert (tmp_path / "out/grades.xlsx").read_bytes() == b"the teacher's own"
