"""grades.xlsx: a mark stays with its work, and what the teacher typed stays as it is."""

import random
import shutil
import zipfile
from pathlib import Path

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font


@pytest.fixture
def marked(notebook, teacher):
    """Ann has 1.5, and Bob 0.5. The rows are 3 and 4."""
    teacher.receive({f"{n}.ipynb": notebook().write("question-1", n) for n in ("ann", "bob")})
    teacher.grade()
    teacher.type("ann.ipynb", first=1.5, comment="Well argued.")
    teacher.type("bob.ipynb", first=0.5)
    return teacher


def points(totals):
    return {path.removesuffix(".ipynb"): row.points for path, row in totals.items()}


def everything(path):
    """What each cell that has a value holds and looks like."""
    book, results = (openpyxl.load_workbook(path, data_only=only) for only in (False, True))
    return {
        (tab.title, cell.coordinate): (
            *(cell.value, results[tab.title][cell.coordinate].value),
            *(cell.comment and cell.comment.text, cell.font.i, cell.number_format),
        )
        for tab in book
        for row in tab.iter_rows()
        for cell in row
        if cell.value is not None
    }


def parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def shuffle(tab, first, rng):
    rows = [[cell.value for cell in row] for row in tab.iter_rows(first)]
    for number, values in enumerate(rng.sample(rows, len(rows)), start=first):
        for column, value in enumerate(values, start=1):
            tab.cell(number, column).value = value


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_a_mark_never_moves_to_other_work(notebook, teacher, seed):
    rng, names = random.Random(seed), [f"{f}{n}.ipynb" for f in ("", "late/") for n in "abcde"]
    held, marks = {}, {}  # which work each file holds, and the total that was typed for each work
    for _ in range(7):
        for path in rng.sample(names, 3):
            action, other = (
                rng.choice(["new", "new", "remove", "swap", "return"]),
                rng.choice(names),
            )
            if action == "swap":  # or a renaming, if only one of the two exists
                held |= {path: held.get(other), other: held.get(path)}
            elif action == "return":
                held[path] = next((work for work in marks if work not in held.values()), None)
            else:
                held[path] = rng.randrange(1, 10**6) if action == "new" else None
        held = {path: work for path, work in held.items() if work} or {"a.ipynb": 10**6}
        shutil.rmtree(teacher.returned, ignore_errors=True)
        teacher.receive({p: notebook().write("question-1", str(work)) for p, work in held.items()})
        totals = teacher.grade()
        assert {p: totals[p].points for p in held} == {p: marks.get(w, 0) for p, w in held.items()}
        codes = {
            r[-1]: r[-2]
            for r in openpyxl.load_workbook(teacher.out / "totals.xlsx").active.values
            if "not in the latest" not in (r[-3] or "")
        }
        with teacher.editing() as tab:
            for path, work in held.items():
                (row,) = (cell.row for cell in tab["C"] if cell.value == codes[path])
                tab[f"K{row}"] = marks[work] = work
            shuffle(tab, 3, rng)


@pytest.mark.parametrize("solved", [False, True])
def test_identical_notebooks_keep_their_own_rows(notebook, teacher, solved):
    work = notebook().solve() if solved else notebook()
    teacher.receive({"ann.ipynb": work, "bob.ipynb": work}).grade()
    teacher.type("ann.ipynb", total=1)
    teacher.type("bob.ipynb", total=2)
    (teacher.returned / "ann.ipynb").unlink()
    totals = teacher.receive({"abe.ipynb": work}).grade()
    assert points(totals) == {"abe": 6 * solved, "ann.ipynb (gone)": 1, "bob": 2}


def test_an_untouched_notebook_under_another_name_is_somebody_elses(notebook, teacher):
    teacher.receive({"ann.ipynb": notebook()}).grade()
    teacher.type("ann.ipynb", total=1)
    (teacher.returned / "ann.ipynb").rename(teacher.returned / "bob.ipynb")
    assert points(teacher.grade()) == {"ann.ipynb (gone)": 1, "bob": 0}


def test_replaced_work_starts_unmarked_and_the_old_marks_are_pointed_out(notebook, teacher):
    teacher.receive({"a.ipynb": notebook().sign("Ann", "12").write("question-1", "No.")}).grade()
    teacher.type("a.ipynb", first=2)
    teacher.receive({"a.ipynb": notebook().sign("Ann", "12").write("question-1", "Yes.")})
    (row,) = teacher.grade().values()
    assert (row.points, row.waiting) == (0, 1) and "has been replaced" in row.notes


def test_the_file_is_not_touched_unless_a_row_is_missing(marked):
    before = marked.sheet.read_bytes()
    assert points(marked.grade("--lang", "zh")) == {"ann": 1.5, "bob": 0.5}
    assert marked.sheet.read_bytes() == before and "Well argued." in marked.pages()["ann"]


@pytest.mark.parametrize("office", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_all_that_the_teacher_typed_stays(notebook, marked, request, office):
    with marked.editing() as tab:
        tab.title, tab["D2"], tab["K4"] = "一班", "Q1", 11
        tab["E3"] = "=1/4" if office else 0.25
        tab["D3"].comment, tab["D3"].font = Comment("Ask her.", "me"), Font(italic=True)
        tab.insert_cols(4)
        tab["D2"], tab["D3"], tab["N2"], tab["N3"] = "Question 1", 9, "Twice", "=2*E3"
        tab.insert_rows(4)
        tab["A4"], tab["A7"], tab["E7"] = "Group B", "Mean", "=AVERAGE(E3:E5)"
        tab["A9"].font = Font(italic=True)
        mine = tab.parent.create_sheet("assignment_06")
        mine["A1"], mine["B1"], chart = "attendance", "=一班!E3", BarChart()
        chart.add_data(Reference(tab, 5, 3, 5, 5))
        mine.add_chart(chart)
    if office:
        request.getfixturevalue("libreoffice")(marked.sheet)
    before, typed = parts(marked.sheet), everything(marked.sheet)
    late = {"abe.ipynb": notebook(), "eve.ipynb": notebook().solve(), "x.ipynb": notebook("06")}
    marked.receive(late)
    for _ in range(2):
        assert points(marked.grade()) == {"abe": 0, "ann": 1.75, "bob": 11, "eve": 6}
    assert typed.items() < everything(marked.sheet).items()
    changed = {name for name, content in before.items() if parts(marked.sheet)[name] != content}
    assert {Path(name).name for name in changed} <= {
        *("sheet1.xml", "styles.xml", "workbook.xml", "workbook.xml.rels", "[Content_Types].xml")
    }
    assert parts(marked.out / "earlier/grades-1.xlsx") == before
    if office:
        request.getfixturevalue("libreoffice")(marked.sheet)
        assert points(marked.grade())["ann"] == 1.75
    book = openpyxl.load_workbook(marked.sheet)
    assert book.sheetnames == ["一班", "assignment_06", "assignment_06 (2)"]
    assert [cell.value for cell in book["一班"]["A"][7:9]] == ["abe", "eve"]
    assert book["assignment_06 (2)"].column_dimensions["D"].fill.fgColor.rgb.endswith("FFF7D6")


def test_a_row_of_the_teachers_own_counts_if_it_has_a_name_and_a_typed_mark(marked):
    with marked.editing() as tab:
        tab.append(["Dan", "14", None, 2, 1, None, None, "On paper.", 3])
        tab.append(["Mean", None, None, "=AVERAGE(D3:D5)"])
        tab.append(["Group B"])
    assert [row[:3] for row in marked.grade().values()] == [
        *[("ann", None, 1.5), ("bob", None, 0.5), ("Dan", "14", 6)]
    ]
    assert "On paper." in marked.pages()["Dan 14"]


def test_a_question_whose_column_is_gone_gets_a_new_tab(marked):
    with marked.editing() as tab:
        tab.delete_cols(5)
    marked.grade()
    with marked.editing() as tab:
        tab.parent.worksheets[1]["D4"] = 2
    assert points(marked.grade()) == {"ann": 1.5, "bob": 2.5}


def test_marks_survive_the_loss_of_the_record(marked):
    marked.type("bob.ipynb", name="Bob Ray")
    (marked.out / "record.json").unlink()
    (marked.returned / "ann.ipynb").rename(marked.returned / "zoe.ipynb")
    assert points(marked.grade()) == {"zoe": 1.5, "bob": 0.5}
    assert marked.grade()["bob.ipynb"].name == "Bob Ray"


def test_what_was_typed_into_the_totals_is_kept(marked):
    book = openpyxl.load_workbook(marked.out / "totals.xlsx")
    book.active["C2"] = "mine"
    book.save(marked.out / "totals.xlsx")
    marked.grade()
    assert openpyxl.load_workbook(marked.out / "earlier/totals-1.xlsx").active["C2"].value == "mine"


@pytest.mark.parametrize(
    ("typed", "counted", "note"),
    [(" ２ ", 2, ""), (20, 20, "from 0 to 2"), ("1,5", 0, "“1,5” is not"), ("=1+1", 0, "save it")],
)
def test_an_odd_mark_is_read_or_noted(marked, typed, counted, note):
    marked.type("bob.ipynb", first=typed)
    row = marked.grade()["bob.ipynb"]
    assert row.points == counted and note in row.notes and bool(note) == bool(row.notes)


def swap(tab, *pairs):
    for one, other in pairs:
        tab[one], tab[other] = tab[other].value, tab[one].value


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tab: tab.delete_rows(1), "hidden first row"),
        (lambda tab: tab.delete_cols(3), "column of codes"),
        (lambda tab: swap(tab, ("C3", "Z9")), "Row 3 .* lost its code"),
        (lambda tab: tab.move_range("D2:L4", cols=1), "not clear which column"),
        (lambda tab: tab.move_range("D2:D4", cols=10), "not clear which column"),
        (lambda tab: tab.append([None, None, tab["C3"].value, 2]), "row 3 .* row 5"),
        (lambda tab: swap(tab, ("A3", "A4"), ("D3", "D4")), "sort whole rows"),
    ],
)
def test_a_sheet_that_is_not_understood_stops_the_run(marked, damage, message):
    with marked.editing() as tab:
        damage(tab)
    before = marked.files()
    with pytest.raises(ValueError, match=message):
        marked.grade()
    assert marked.files() == before


def test_a_sheet_that_was_saved_under_another_name_stops_the_run(marked):
    marked.sheet.rename(marked.out / "grades.ods")
    with pytest.raises(ValueError, match="grades.ods is newer"):
        marked.grade()
    (marked.out / "grades.ods").rename(marked.out / "mine.xlsx")
    with pytest.raises(ValueError, match="It is missing"):
        marked.grade()


# ---- A class that was assigned and marked with the first release; see released/make.py

FIRST_FORMAT = {
    "ann": 5.5,
    "bob": 7,
    "eve.ipynb (gone)": 7,
    "计科_2301_20230001_张三": 8,
    "计科_2301_20230002_李四": 0,
    "软件_2302_20230003_王五": 0,
    "软件_2302_20230004_赵六": 6,  # without the 0.5 that was given to 王五
}


@pytest.fixture
def upgraded(teacher):
    shutil.unpack_archive(Path(__file__).with_name("released") / "class.zip", teacher.out.parent)
    return teacher


@pytest.mark.parametrize("office", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_first_format_sheet_opens_whole(upgraded, request, capsys, office):
    if office:
        request.getfixturevalue("libreoffice")(upgraded.sheet)
    typed = everything(upgraded.sheet)
    for _ in range(2):
        assert points(upgraded.grade()) == FIRST_FORMAT
        assert "other work (软件_2302_20230003_王五.ipynb)" in capsys.readouterr().out
    assert typed.items() < everything(upgraded.sheet).items()
    pages = upgraded.pages()
    assert len(pages) == 6 and "Well argued." in pages["Ann Lee"]
    assert "给王五" not in "".join(pages.values())
    with upgraded.editing() as tab:
        tab["D8"] = 0.5
        tab.delete_rows(5)
        shuffle(tab, 2, random.Random(0))
    assert points(upgraded.grade()) == FIRST_FORMAT | {"软件_2302_20230003_王五": 0.5}
    assert "other work" not in capsys.readouterr().out


def test_a_first_format_sheet_may_have_been_rearranged_and_its_files_changed(upgraded):
    with upgraded.editing() as tab:
        tab.title, tab["D1"], tab["K1"] = "一班", "Q1", "Where"
        tab.insert_cols(9)
        tab["I1"], tab["I2"] = "Group", 4
    (upgraded.returned / "ann.ipynb").rename(upgraded.returned / "Ann L.ipynb")
    one, other = sorted(upgraded.returned.glob("计科*"))
    contents = one.read_bytes(), other.read_bytes()
    other.write_bytes(contents[0]), one.write_bytes(contents[1])
    expected = FIRST_FORMAT | {"Ann L": 5.5, one.stem: 0, other.stem: 8}
    del expected["ann"]
    assert points(upgraded.grade()) == expected


def test_a_first_format_mark_for_a_file_that_was_handed_in_again_still_counts(upgraded):
    copy = sorted((upgraded.out / "earlier").iterdir())[-1]
    book = openpyxl.load_workbook(copy)
    book.active["D2"] = 2  # Ann had this mark already, for an answer that she then changed
    for _, file, key, value in book["tfm-course"].iter_rows(max_col=4):
        if (file.value, key.value) == ("ann.ipynb", "answer ch02-question-1"):
            value.value = "another"
    book.save(copy)
    assert points(upgraded.grade()) == FIRST_FORMAT


def test_a_first_format_column_that_cannot_be_told_stops_the_run(upgraded):
    with upgraded.editing() as tab:
        tab["D1"] = "Q1"
        tab.insert_cols(4)
    before = upgraded.files()
    with pytest.raises(ValueError, match="“Question 1 .* cannot be found"):
        upgraded.grade()
    assert upgraded.files() == before
