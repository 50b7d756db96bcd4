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
    "a friend's whole cell and file name, in one's own folder": [
        [("蒋五/蒋五.ipynb", "蒋五", "20230020")],
        [("沈六/蒋五.ipynb", "蒋五", "20230020")],
    ],
    "a friend's whole cell, with one surname": [
        [("Li Wei.ipynb", "Li Wei", "12")],
        [("Li Na.ipynb", "Li Wei", "12")],
    ],
    "a namesake's whole cell": [
        [("20230001_张伟.ipynb", "张伟", "20230001")],
        [("20230009_张伟.ipynb", "张伟", "20230001")],
    ],
    "versions under several names": [
        [(f"{n}.ipynb", "张伟", "20230001") for n in ("20230001_张伟", "张伟_第二版", "补交/作业")],
        [(f"{n}.ipynb", "Ann Lee", "12") for n in ("Ann Lee", "ann_v2", "late/lee")],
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


@pytest.mark.parametrize("inside", ["", "class.zip/"])
def test_what_comes_with_a_notebook_is_no_student(notebook, teacher, zipped, inside):
    own = {"作业.zip": zipped({"a.ipynb": notebook().sign("蒋五", "20")}), "说明.doc": b"1"}
    files = {"20230020-蒋五.zip": zipped(own), "补交/张三.ipynb": notebook().sign("张三", "21")}
    files |= {
        "补交/李四.pdf": b"2",
        "补交/王五.py": b"3",
        "赵六.jpg": b"4",
        "孙七.ipynb": notebook(),
    }
    totals = teacher.receive({"class.zip": zipped(files)} if inside else files).grade()
    assert {row.name for row in totals.values()} == {
        *("蒋五", "张三", "孙七", "补交/李四.pdf", "补交/王五.py", "赵六.jpg")
    }


def test_a_copy_is_told_from_the_original_until_the_teacher_says_whose_it_is(notebook, teacher):
    work = notebook().sign("Ann", "12")
    teacher.receive({"ann.ipynb": work, "bob.ipynb": work}).grade()
    assert [row.name for row in teacher.grade().values()] == ["Ann", "Ann (bob)"]
    teacher.type("bob.ipynb", name="Bob")
    assert [row.name for row in teacher.grade().values()] == ["Ann", "Bob"]
    teacher.type("bob.ipynb", name="Ann")
    assert [row.name for row in teacher.grade().values()] == ["Ann"]


def test_a_comment_beside_another_version_reaches_the_student(notebook, teacher):
    files = {
        "a.ipynb": notebook().sign("Ann", "12").solve(),
        "b.ipynb": notebook().sign("Ann", "12"),
    }
    teacher.receive(files).grade()
    teacher.type("b.ipynb", comment="See me.")
    assert list(teacher.grade()) == ["a.ipynb"] and "See me." in teacher.pages()["Ann 12"]


def test_late_work_in_its_own_download_costs_nobody_a_total_or_a_page(notebook, teacher):
    files = {"work.ipynb": notebook().sign("Ann", "12").solve(), MOODLE("Bob_2", "a"): notebook()}
    teacher.receive(files).grade()
    teacher.type(MOODLE("Bob_2", "a"), total=9)
    teacher.returned = teacher.returned.with_name("late")
    teacher.receive({"work.ipynb": notebook().sign("Eve", "13"), MOODLE("Bob_2", "b"): b"{"})
    totals = teacher.grade("--out", teacher.out)
    assert {row.name: row.points for row in totals.values()} == {"Ann": 6, "Bob": 9, "Eve": 0}
    assert sorted(teacher.pages()) == ["Ann 12", "Bob", "Eve 13"]
    assert "Points: 9 of 12." in teacher.pages()["Bob"]
