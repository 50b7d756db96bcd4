"""`tfm-course assign` and `tfm-course grade`. nbgrader is loaded only when one of them runs."""

import argparse
import importlib.util
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

from ...language import LANGUAGES, speaking
from .material import SELECTION

SHOWN = 15  # of the files that were not graded; the summary has them all


def add_commands(subparsers: Any) -> None:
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
    from .release import write_assignments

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
    from . import reports
    from .classroom import grade_all
    from .earlier import open_book
    from .running import Limits
    from .sheet import write_sheet

    open_book(out / "grades.xlsx")  # if that fails, better now than after the marking
    course = Path(options.course).expanduser() if options.course else None
    graded = grade_all(download, out, course, Limits(options.timeout, options.memory), jobs)
    for path, note in graded.left_out[:SHOWN]:
        print(f"Not graded: {path}. {note}")
    if len(graded.left_out) > SHOWN:
        print(f"Not graded: {len(graded.left_out) - SHOWN} more files.")
    if not graded.results:
        raise ValueError(f"There is no assignment to grade in {download}.")

    languages = Counter(r.assignment.language for rs in graded.results.values() for r in rs)
    with speaking(options.lang or languages.most_common(1)[0][0]):
        rows = write_sheet(graded, out / "grades.xlsx")
        reports.write_feedback(graded, rows, out / "feedback")
        reports.write_answers(graded, out / "written-answers.html")
        reports.write_summary(graded, out / "summary.html")
    for name, results in graded.results.items():
        mean = sum(result.points for result in results) / len(results)
        most = sum(item.points for item in results[0].assignment.exercises)
        noted = sum(bool(result.notes) for result in results)
        print(f"{name}: {len(results)} graded, {noted} with notes.", end=" ")
        print(f"The exercises average {mean:.1f} of {most:g} points.")
        for common in reports.common_mistakes(results)[:3]:
            print(f"  {common.frequency} x {common.code} ({common.exercise})")
        if any(note.code == "differs" for result in results for note in result.notes):
            print("  Some differ from the assignment. If you edited it, grade with --course.")
    print(f"Open grades.xlsx, summary.html, written-answers.html and feedback/ in {out}")
    return 0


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
    if importlib.util.find_spec("nbgrader") is None:
        raise ValueError(
            "Assignments need nbgrader. In the course's folder, run "
            '`python run.py install teaching` or `pip install ".[teaching]"`.'
        )
