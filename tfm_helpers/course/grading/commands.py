"""`tfm-course assign` and `tfm-course grade`. nbgrader is loaded only when one of them runs."""

import argparse
import importlib.util
import os
import re
from pathlib import Path

from ...support.language import LANGUAGES
from .material import SELECTION

SHOWN = 15  # of the lines of one kind; the summary has them all
TO_LOOK_AT = {"same_number", "similar", "unmarked_version", "replaced"}
TO_LOOK_AT |= {"not_a_number", "no_result", "odd_mark"}


def add_commands(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    assign = subparsers.add_parser(
        "assign",
        help="write assignments for a class",
        description="Write assignments in nbgrader's layout: FOLDER/release to hand out, and "
        "FOLDER/source with the answers. A file that you changed is kept.",
    )
    assign.add_argument("folder", metavar="FOLDER", help="a new folder, or an nbgrader course")
    assign.add_argument(
        "chapters", metavar="CHAPTER", nargs="*", help="such as 02 06 or 2-5; all if none"
    )
    assign.add_argument("--lang", choices=LANGUAGES, default="en", help="the students' language")
    assign.set_defaults(run=run_assign)

    grade = subparsers.add_parser(
        "grade",
        help="mark returned assignments",
        description="Write a grade sheet, feedback for each student and a class summary. "
        "This runs the students' code with your rights. It is no sandbox.",
    )
    add = grade.add_argument
    add("returned", metavar="RETURNED", help="a folder or a zip file of notebooks, or one notebook")
    add("--out", metavar="FOLDER", help="for the results (default: RETURNED-graded, beside it)")
    add("--course", metavar="FOLDER", help="the folder of `assign`, if you edited its source/")
    add("--lang", choices=LANGUAGES, help="of the sheet and summary (default: most students')")
    add("--timeout", type=float, default=10, metavar="SECONDS", help="for a cell (default: 10)")
    add("--memory", type=float, default=2, metavar="GB", help="for a cell (default: 2)")
    add("--jobs", type=int, metavar="N", help="notebooks at a time (default: the cores, up to 4)")
    grade.set_defaults(run=run_grade)


def run_assign(options: argparse.Namespace) -> int:
    numbers, folder = _chapters(options.chapters), Path(options.folder).expanduser()
    if re.fullmatch(r"\d\d?([-,]\d\d?)*", options.folder) and not folder.is_dir():
        raise ValueError(
            f"{options.folder} looks like a chapter. Name a folder first, as in `assign homework "
            f"{options.folder}`. For a folder of that name, write ./{options.folder}"
        )
    _need_nbgrader()
    from .assigning import write_assignments

    states = write_assignments(folder, numbers, options.lang)
    words = {"written": "Wrote", "unchanged": "Up to date:", "kept": "Kept your version of"}
    for name, state in states.items():
        print(words[state], name)
    print(f"Hand out the notebooks in {folder / 'release'}. Those in source/ hold the answers.")
    if "kept" in states.values():
        print(f'To mark by your versions, grade with --course "{folder}".')
    return 0


def run_grade(options: argparse.Namespace) -> int:
    download = Path(options.returned).expanduser().resolve()
    if not download.exists():
        raise FileNotFoundError(f"There is no {download}. Name the folder or zip that you fetched.")
    beside = download.parent / f"{download.name if download.is_dir() else download.stem}-graded"
    out = Path(options.out).expanduser().resolve() if options.out else beside
    if out == download or out.is_file():
        raise ValueError(
            "--out must be a folder of its own, not a file or the folder of submissions."
        )
    jobs = min(4, os.cpu_count() or 1) if options.jobs is None else options.jobs
    if not (options.timeout > 0 and options.memory > 0 and jobs > 0):
        raise ValueError("--timeout, --memory and --jobs must be above zero.")
    _need_nbgrader()
    from .classroom import choose_folder, grade, sort_download
    from .marking import Limits
    from .reports import common_mistakes

    course = Path(options.course).expanduser() if options.course else None
    found = sort_download(download, out, course)
    _print_some([f"Not graded: {file.path}. {file.notes[0]}" for file in found.left_out])
    if not found.notebooks:
        raise ValueError(f"There is no assignment to grade in {download}.")
    out = out if options.out else choose_folder(out, found)
    results = grade(found, out, Limits(options.timeout, options.memory), jobs, options.lang)

    for name in sorted({assignment.name for _, assignment in found.notebooks}):
        students, items = results.students[name], results.items[name]
        works = [student.counted.work for student in students]
        mean = sum(mark.points for work in works for mark in work.marks.values()) / len(works)
        most = sum(item.points for item in items if item.test is not None)
        waiting = sum(len(student.counted.waiting(items)) for student in students)
        print(f"{name}. Students: {len(students)}. Written answers to mark: {waiting}.", end=" ")
        print(f"The exercises average {mean:.1f} of {most:g} points.")
        for common in common_mistakes(students, items)[:3]:
            print(f"  {len(common.students)} x {common.code} ({common.exercise})")
        if any(note.code == "differs" for work in works for note in work.notes):
            print("  Some differ from the assignment. If you edited it, grade with --course.")
        if gone := sum(not work.present for work in works):
            print(f"  Not in this download, and kept from an earlier run: {gone}.")
        notes = [(s.name, note) for s in students for note in s.notes if note.code in TO_LOOK_AT]
        _print_some([f"  {student}: {note}" for student, note in notes])
    _print_some([str(note) for note in results.held])
    print(f"The results are in {out}")
    print("Read written-answers.html, type your marks into grades.xlsx, and grade again.")
    print("Then see totals.xlsx, summary.html and feedback/.")
    return 0


def _print_some(lines: list[str]) -> None:
    for line in lines[:SHOWN]:
        print(line)
    if len(lines) > SHOWN:
        print(f"… and {len(lines) - SHOWN} more, which summary.html lists.")


def _chapters(words: list[str]) -> list[str]:
    numbers = []
    for word in " ".join(words).replace(",", " ").split():
        found = re.fullmatch(r"(\d\d?)(?:-(\d\d?)|_\w+(?:\.ipynb)?)?", Path(word).name)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else ()
        named = [f"{number:02}" for number in span]
        if not named or not set(named) <= set(SELECTION):
            raise ValueError(
                f"There is no chapter {word!r}. Choose from {min(SELECTION)} to {max(SELECTION)}."
            )
        numbers += named
    return sorted(set(numbers or SELECTION))


def _need_nbgrader() -> None:
    if not all(map(importlib.util.find_spec, ("nbgrader", "latex2mathml"))):
        raise ValueError(
            "Assignments need nbgrader and latex2mathml. In the course's folder, run "
            '`python run.py install teaching` or `pip install ".[teaching]"`.'
        )
