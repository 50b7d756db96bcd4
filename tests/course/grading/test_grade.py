"""The `grade` command, and the pages that it writes."""

import json
import re

import openpyxl
import pytest

from tfm_helpers.course.finding_exercises import all_exercises

UNSCALED = """def my_attention_pooling(x, query):
    return ((x @ query).softmax(-1)[..., None] * x).sum(1)  # <b>mine</b>"""
SCRIPT = "<script>alert(1)</script>"


def table(out, name="assignment_02"):
    sheet = openpyxl.load_workbook(out / "totals.xlsx")[name]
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
    totals = {student: row[1] for student, row in table(out).items()}
    assert totals == {"ann": 3, "bob": 0, "张三_ch06": 0}
    assert table(out, "assignment_06")["ann_hw2"][1] == 6

    code = re.search(r"2 x (\w+)", capsys.readouterr().out)[1]
    (advice,) = (m.advice for m in all_exercises()["attention_pooling"].mistakes if m.code == code)
    assert "scal" in code and advice[:20] in read(out / "summary.html")
    assert advice[:20] in read(out / "feedback/assignment_02/ann.html")
    chinese = read(out / "feedback/assignment_02/张三_ch06.html")
    assert "满分 12" in chinese and advice[:20] not in chinese and "ann." not in chinese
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
    assert table(tmp_path / "ann-graded")["ann"][3:5] == (7.5, 0)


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


def test_names_stay_text(notebook, teacher):
    names = ["007", "=1+1", "1e5", "@ann", "<img src=x>", "../../up", "a\x07b"]
    teacher.receive(
        {f"{n}.ipynb": notebook().sign(name, f"0{n + 1}") for n, name in enumerate(names)}
    )
    teacher.grade()
    for file, top in (("grades.xlsx", 3), ("totals.xlsx", 2)):
        rows = list(openpyxl.load_workbook(teacher.out / file).active.iter_rows(top, max_col=2))
        assert {cell.data_type for row in rows for cell in row} == {"s"}
        assert {name.value: number.value for name, number in rows} == {
            name.replace("\x07", "\ufffd"): f"0{n + 1}" for n, name in enumerate(names)
        }
    assert len(teacher.pages()) == len(names)
    assert "<img" not in "".join(teacher.pages().values()) + teacher.read("written-answers.html")


def test_a_corrected_name_is_used_everywhere_and_old_pages_go(notebook, teacher):
    first = notebook().sign("Anm", "12").write("question-1", "No.")
    teacher.receive({"a.ipynb": first, "b.ipynb": notebook("06").sign("Anm", "12")})
    teacher.receive({"bob.ipynb": notebook()}).grade()
    (teacher.out / "feedback/assignment_02/mine.html").write_text("my own", encoding="utf-8")
    teacher.type("a.ipynb", name="Ann Lee", first=2)
    (teacher.returned / "bob.ipynb").unlink()
    assert teacher.grade()["a.ipynb"].name == "Ann Lee"
    assert teacher.totals("assignment_06")["b.ipynb"].name == "Ann Lee"
    assert sorted(teacher.pages()) == ["Ann Lee 12", "mine"]
    assert "Points: 2 of 12." in teacher.pages()["Ann Lee 12"]
    for page in teacher.out.rglob("*.html"):
        assert "Anm" not in page.name + re.sub("has the name “Anm”", "", read(page))


def test_another_assignments_pages_stay_and_follow_their_marks(notebook, teacher):
    teacher.receive({"ann.ipynb": notebook().solve().write("question-1", "No.")}).grade()
    teacher.type("ann.ipynb", first=1.5)
    (teacher.returned / "ann.ipynb").unlink()
    assert teacher.receive({"x.ipynb": notebook("06")}).grade()["ann.ipynb"].points == 7.5
    assert "Points: 7.5 of 12." in teacher.pages()["ann"]


def test_a_second_download_never_starts_a_blank_sheet_unasked(notebook, teacher, zipped, capsys):
    folder, files = teacher.out.parent, {"ann.ipynb": notebook().write("question-1", "No.")}
    (folder / "returned.zip").write_bytes(zipped(files))
    (folder / "returned (1).zip").write_bytes(zipped(files | {"bob.ipynb": notebook().solve()}))
    (folder / "returned(2).zip").write_bytes(zipped({"eve.ipynb": notebook()}))
    (folder / "monday.zip").write_bytes(zipped(files))
    teacher.command("grade", folder / "returned.zip")
    teacher.type("returned.zip/ann.ipynb", first=2)
    teacher.command("grade", folder / "returned (1).zip")
    assert [row.points for row in teacher.totals().values()] == [2, 6]
    with pytest.raises(ValueError, match="second download.*returned-graded"):
        teacher.command("grade", folder / "returned(2).zip")
    assert [path.name for path in folder.glob("*-graded")] == ["returned-graded"]
    teacher.command("grade", folder / "returned(2).zip", "--out", teacher.out)
    assert [row.points for row in teacher.totals().values()] == [2, 6, 0]
    capsys.readouterr()
    teacher.command("grade", folder / "monday.zip")
    assert f'--out "{teacher.out}"' in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("共用的**英文**句子 <i>", "共用的<b>英文</b>句子 &lt;i&gt;"),
        ("`a**b**c $x$` x**2 + y**2", "<code>a**b**c $x$</code> x**2 + y**2"),
        ("It costs $5 or $10, in US $ x.", "It costs $5 or $10, in US $ x."),
        ("$x^$ <u>", "$x^$ &lt;u&gt;"),
    ],
)
def test_text_stays_text(notebook, text, shown):
    from tfm_helpers.course.grading.reports import prose

    assert prose(text) == shown


@pytest.mark.parametrize(
    "form", ["${}$", "$$\n{}\n$$", r"\({}\)", r"\[{}\]", r"\begin{{align}}a &= {}\end{{align}}"]
)
def test_formulas_are_drawn_and_can_smuggle_nothing(notebook, form):
    from lxml.html import fromstring

    from tfm_helpers.course.grading.reports import prose

    shown = prose(form.format(r"\frac{1}{\sqrt{d_k}}"))
    assert fromstring(shown).xpath("//mfrac//msqrt") and "$" not in shown
    for attack in [
        r"\text{<script>alert(1)</script>}",
        r"\text{&lt;img src=x&gt; &#x3C;img&#x3E;}",
        r"\href{javascript:alert(1)}{x}",
        r"\style{position:fixed}{x} \color{red\" onclick=\"x}",
    ]:
        for element in fromstring(f"<p>{prose(form.format(attack))}</p>").iterdescendants():
            assert element.tag == "span" or element.tag.startswith("m")
            assert not {"href", "style", "onclick", "src"} & set(element.attrib)


def test_the_console_speaks_the_language_of_the_sheets(teacher, notebook, capsys):
    files = {f"{name}.ipynb": notebook("02", "zh").sign(name, name) for name in "甲乙"}
    teacher.receive({"a.ipynb": notebook(), **files, "b.pdf": b"%PDF"}).grade()
    said = capsys.readouterr().out.replace(str(teacher.out), "")
    assert "未评分：b.pdf" in said and "学生 4 人" in said and not re.search("[a-z] [a-z]", said)
    with teacher.editing() as tab:
        tab.delete_rows(1)
    with pytest.raises(ValueError, match="无法使用.*隐藏的第一行"):
        teacher.grade()
    with pytest.raises(ValueError, match="cannot be used.*hidden first row"):
        teacher.grade("--lang", "en")
