"""Which files are one student's, and which version counts."""

import pytest

MOODLE = "{}_assignsubmission_file_/{}.ipynb".format
ATTEMPT = "Week 2_{}_attempt_2026-03-0{}-10-22-33_a.ipynb".format
CLASS = ["张三", "李四", "王五", "赵六", "孙七"]

# Each list is one student's files. With a name and a number, a file is signed.
CASES = {
    "a class before the number": [[f"计科_2301_2023000{n}_{s}.ipynb"] for n, s in enumerate(CLASS)],
    "the same in lower case": [[f"cs_2301_2023000{n}_hw.ipynb"] for n in range(5)],
    "two such classes": [[f"cs_230{n % 2}_2023000{n}_hw.ipynb"] for n in range(3)],
    "two such files among others": [
        ["cs_2301_20230001_ann.ipynb"],
        ["cs_2301_20230002_bob.ipynb"],
        ["eve.ipynb"],
    ],
    "a folder for late work": [["补交/张三.ipynb"], ["补交/李四.ipynb"], ["王五/作业.ipynb"]],
    "names alone": [["ann.ipynb"], ["ann (1).ipynb"], ["late/ann.ipynb"]],
    "Moodle": [
        [MOODLE("Li Wei_101", "a"), MOODLE("Li Wei_101", "b")],
        [MOODLE("Li Wei_102", "a"), MOODLE("Li Wei_102", "Li Wei_101_assignsubmission_file_")],
    ],
    "Canvas": [
        ["liwei_4411_9100233_assignment_02.ipynb", "liwei_LATE_4411_9100977_assignment_02-1.ipynb"],
        ["o'neilann_4412_9100234_my work.ipynb"],
    ],
    "Blackboard": [[ATTEMPT("j_smith", 1), ATTEMPT("j_smith", 2)], [ATTEMPT("a_smith", 1)]],
    "a number, however it is typed": [
        [("a.ipynb", "张三", "20230001"), ("补交/b.ipynb", "张 三", "２０２３ ０００１")],
        [("c.ipynb", "Ann Lee", "s12"), ("d.ipynb", "ann lee", "S12")],
    ],
    "namesakes": [[("a.ipynb", "Li Wei", "101")], [("b.ipynb", "Li Wei", "102")]],
    "leading zeros": [[("a.ipynb", "Li Wei", "007")], [("b.ipynb", "Li Wei", "7")]],
    "no number": [[("a.ipynb", "Li", "YOUR NUMBER HERE")], [("b.ipynb", "Li", "YOUR NUMBER HERE")]],
    "a friend's number": [[("a.ipynb", "Ann", "12")], [("b.ipynb", "Bob", "12")]],
    "a friend's whole cell, on Moodle": [
        [(MOODLE("Ann_1", "a"), "Ann", "12"), (MOODLE("Ann_1", "b"), "Ann L.", "12")],
        [(MOODLE("Bob_2", "a"), "Ann", "12")],
        [("mail.ipynb", "Ann", "12")],
    ],
    "a friend's whole cell, on Canvas": [
        [("张三_4411_9100233_a.ipynb", "张三", "12")],
        [("李四_4412_9100234_a.ipynb", "张三", "12")],
    ],
    "a friend's whole cell, in a file with one's own number": [
        [("20230001.ipynb", "Ann", "20230001")],
        [("20230002.ipynb", "Ann", "20230001")],
    ],
    "a friend's whole cell, in a file with one's own name": [
        [("张三.ipynb", "张三", "12"), ("补交/作业 (1).ipynb", "张三", "12")],
        [("李四.ipynb", "李四", "13")],
        [("王五/作业.ipynb", "李四", "13")],
    ],
    "a version by email": [[(MOODLE("Ann_1", "a"), "Ann", "12"), ("mail.ipynb", "Ann", "12")]],
    "two numbers under one id": [
        [(MOODLE("Ann_1", "a"), "Ann", "12")],
        [(MOODLE("Ann_1", "b"), "Bob", "13")],
    ],
}


@pytest.mark.parametrize("inside", ["", "cs_101_20261229_downloads.zip"])
@pytest.mark.parametrize("case", CASES)
def test_files_are_one_student_only_on_certain_evidence(notebook, teacher, zipped, case, inside):
    files, students = {}, []
    for student in CASES[case]:
        entries = [entry if isinstance(entry, tuple) else (entry,) for entry in student]
        for path, *signed in entries:
            work = notebook().write("question-1", f"Answer {len(files)}.")
            files[path] = work.sign(*signed) if signed else work
        students.append({f"{inside}/{path}".lstrip("/") for path, *_ in entries})
    totals = teacher.receive({inside: zipped(files, "gbk")} if inside else files).grade()
    assert [len(paths & totals.keys()) for paths in students] == [1] * len(totals)
    assert len(teacher.pages()) == len(students)
    assert all(f"Answer {n}." in teacher.read("written-answers.html") for n in range(len(files)))


def test_likely_pairs_are_pointed_out_and_no_others(notebook, teacher):
    names = ["ann_draft", "ann final (1)", "补交/张三", "张三", "补交/李四", "Li Wei", "Li Na"]
    files = {f"{name}.ipynb": notebook().write("question-1", name) for name in names}
    files |= {"a.ipynb": notebook().sign("Bob", "012"), "b.ipynb": notebook().sign("Eve", "12")}
    files |= {"c.ipynb": notebook().solve(), "d.ipynb": notebook().solve()}
    files |= {"e.ipynb": notebook(), "f.ipynb": notebook()}
    totals = teacher.receive(files).grade()
    assert {
        path[:-6]: row.notes.partition(".ipynb")[0] for path, row in totals.items() if row.notes
    } == {
        **{"ann_draft": "ann final (1)", "ann final (1)": "ann_draft"},
        **{"补交/张三": "张三", "张三": "补交/张三", "a": "b", "b": "a", "c": "d", "d": "c"},
    }


def test_the_teacher_joins_and_parts_students_in_the_sheet(notebook, teacher):
    files = {"ann.ipynb": notebook(), "ann (1).ipynb": notebook().solve()}
    files |= {"bob.ipynb": notebook().sign("Bob", "13"), "hw.ipynb": notebook().sign("Bob", "13")}
    assert len(teacher.receive(files).grade()) == 3
    teacher.type("ann.ipynb", number="12")
    teacher.type("ann (1).ipynb", name="ann", number="12")
    teacher.type("hw.ipynb", name="Eve", number="14")
    assert {path: row[:3] for path, row in teacher.grade().items()} == {
        "ann (1).ipynb": ("ann", "12", 6),
        "bob.ipynb": ("Bob", "13", 0),
        "hw.ipynb": ("Eve", "14", 0),
    }


def test_written_answers_come_first_and_then_the_version_that_was_marked(notebook, teacher):
    written = notebook().sign("Ann", "12").write("question-1", "Thus.")
    teacher.receive({"code.ipynb": notebook().sign("Ann", "12").solve(), "text.ipynb": written})
    row = teacher.grade()["text.ipynb"]
    assert (row.points, row.waiting) == (0, 1) and "code.ipynb" in row.notes
    teacher.type("text.ipynb", first=2)
    late = notebook().sign("Ann", "12").solve().write("question-1", "Better.")
    row = teacher.receive({"late.ipynb": late}).grade()["text.ipynb"]
    assert row.points == 2 and "have not marked: late.ipynb" in row.notes
    teacher.type("late.ipynb", first=0)
    assert {path: row.points for path, row in teacher.grade().items()} == {"late.ipynb": 6}


def test_a_student_with_a_broken_file_has_a_row_that_takes_marks(notebook, teacher):
    files = {"ann/a.ipynb": notebook(), "ann/figure.png": b"1", "ann/data/x.csv": b"2"}
    files |= {MOODLE("Di_7", "a"): notebook(), "Di_7_assignsubmission_file_/a.pdf": b"%PDF"}
    broken = {
        "bob.ipynb": b"",
        "cy.ipynb": b"",
        "eve.pdf": b"%PDF",
        "fay.zip": b"PK",
        "gus.jpg": b"3",
    }
    broken |= {"hal.ipynb": notebook().bytes()[:900], MOODLE("Ivy_8", "a"): b"{"}
    totals = teacher.receive(files | broken).grade()
    assert totals.keys() == {*broken, "ann/a.ipynb", MOODLE("Di_7", "a")}
    assert "not a notebook" in totals["eve.pdf"].notes and "x.csv" in teacher.read("summary.html")
    teacher.type("bob.ipynb", first=2)
    assert [teacher.grade()[file].points for file in ("bob.ipynb", "cy.ipynb")] == [2, 0]
