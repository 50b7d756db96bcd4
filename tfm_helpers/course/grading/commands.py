"""`tfm-course assign` and `tfm-course grade`. nbgrader is loaded only when one of them runs."""

import argparse
import importlib.util
import os
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from ...support.language import LANGUAGES, current_language, say, speaking
from .material import SELECTION

if TYPE_CHECKING:
    from .reports import Results

SHOWN = 15  # of the lines of one kind; the summary has them all
TO_LOOK_AT = {"same_number", "similar", "unmarked_version", "replaced"}
TO_LOOK_AT |= {"not_a_number", "no_result", "odd_mark"}


def add_commands(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    assign = subparsers.add_parser(
        "assign",
        help=say("write assignments for a class"),
        description=say(
            "Write assignments in nbgrader's layout: FOLDER/release to hand out, and "
            "FOLDER/source with the answers. A file that you changed is kept."
        ),
    )
    assign.add_argument("folder", metavar="FOLDER", help=say("a new folder, or an nbgrader course"))
    assign.add_argument(
        "chapters", metavar="CHAPTER", nargs="*", help=say("such as 02 06 or 2-5; all if none")
    )
    assign.add_argument(
        "--lang", choices=LANGUAGES, default="en", help=say("the students' language")
    )
    assign.set_defaults(run=run_assign)

    grade = subparsers.add_parser(
        "grade",
        help=say("mark returned assignments"),
        description=say(
            "Write a grade sheet, feedback for each student and a class summary. This runs the "
            "students' code with your rights. It is no sandbox."
        ),
    )
    add = grade.add_argument
    add(
        "returned",
        metavar="RETURNED",
        help=say("a folder or a zip file of notebooks, or one notebook"),
    )
    add(
        "--out", metavar="FOLDER", help=say("for the results (default: RETURNED-graded, beside it)")
    )
    add("--course", metavar="FOLDER", help=say("the folder of `assign`, if you edited its source/"))
    add(
        "--lang",
        choices=LANGUAGES,
        help=say("of the sheets, the summary and these messages (default: most students')"),
    )
    add(
        "--timeout", type=float, default=10, metavar="SECONDS", help=say("for a cell (default: 10)")
    )
    add("--memory", type=float, default=2, metavar="GB", help=say("for a cell (default: 2)"))
    add(
        "--jobs",
        type=int,
        metavar="N",
        help=say("notebooks at a time (default: the cores, up to 4)"),
    )
    grade.set_defaults(run=run_grade)


def run_assign(options: argparse.Namespace) -> int:
    numbers, folder = _chapters(options.chapters), Path(options.folder).expanduser()
    if re.fullmatch(r"\d\d?([-,]\d\d?)*", options.folder) and not folder.is_dir():
        raise ValueError(
            say(
                "{word} looks like a chapter. Name a folder first, as in `assign homework "
                "{word}`. For a folder of that name, write ./{word}",
                word=options.folder,
            )
        )
    _need_nbgrader()
    from .assigning import write_assignments

    states = write_assignments(folder, numbers, options.lang)
    words = {"written": "Wrote", "unchanged": "Up to date:", "kept": "Kept your version of"}
    for name, state in states.items():
        print(say(words[state]), name)
    print(
        say(
            "Hand out the notebooks in {folder}. Those in source/ hold the answers.",
            folder=folder / "release",
        )
    )
    if "kept" in states.values():
        print(say('To mark by your versions, grade with --course "{folder}".', folder=folder))
    return 0


def run_grade(options: argparse.Namespace) -> int:
    download = Path(options.returned).expanduser().resolve()
    if not download.exists():
        raise FileNotFoundError(
            say(
                "There is no {download}. Name the folder or zip that you fetched.",
                download=download,
            )
        )
    beside = download.parent / f"{download.name if download.is_dir() else download.stem}-graded"
    out = Path(options.out).expanduser().resolve() if options.out else beside
    if out == download or out.is_file():
        raise ValueError(
            say("--out must be a folder of its own, not a file or the folder of submissions.")
        )
    jobs = min(4, os.cpu_count() or 1) if options.jobs is None else options.jobs
    if not (options.timeout > 0 and options.memory > 0 and jobs > 0):
        raise ValueError(say("--timeout, --memory and --jobs must be above zero."))
    _need_nbgrader()
    from .classroom import choose_folder, grade, sort_download
    from .marking import Limits

    course = Path(options.course).expanduser() if options.course else None
    found = sort_download(download, out, course)
    languages = Counter(assignment.language for _, assignment in found.notebooks)
    commonest = max(languages, key=languages.__getitem__, default=current_language())
    with speaking(options.lang or commonest):
        left_out = say("Not graded: {file}. {why}")
        _print_some([left_out.format(file=f.path, why=f.notes[0]) for f in found.left_out])
        if not found.notebooks:
            raise ValueError(
                say("There is no assignment to grade in {download}.", download=download)
            )
        out = out if options.out else choose_folder(out, found)
        results = grade(found, out, Limits(options.timeout, options.memory), jobs)
        _sum_up(results, {assignment.name for _, assignment in found.notebooks}, out)
    return 0


def _sum_up(results: "Results", names: set[str], out: Path) -> None:
    from .reports import common_mistakes

    for name in sorted(names):
        students, items = results.students[name], results.items[name]
        works = [student.counted.work for student in students]
        mean = sum(mark.points for work in works for mark in work.marks.values()) / len(works)
        most = sum(item.points for item in items if item.test is not None)
        waiting = sum(len(student.counted.waiting(items)) for student in students)
        print(
            say(
                "{name}. Students: {count}. Written answers to mark: {waiting}.",
                name=name,
                count=len(students),
                waiting=waiting,
            ),
            end=" ",
        )
        print(say("The exercises average {mean:.1f} of {most:g} points.", mean=mean, most=most))
        for common in common_mistakes(students, items)[:3]:
            print(f"  {len(common.students)} x {common.code} ({common.exercise})")
        if any(note.code == "differs" for work in works for note in work.notes):
            print(say("  Some differ from the assignment. If you edited it, grade with --course."))
        if gone := sum(not work.present for work in works):
            print(say("  Not in this download, and kept from an earlier run: {gone}.", gone=gone))
        notes = [(s.name, note) for s in students for note in s.notes if note.code in TO_LOOK_AT]
        _print_some(
            [say("  {student}: {note}", student=student, note=note) for student, note in notes]
        )
    _print_some([str(note) for note in results.held])
    print(say("The results are in {out}", out=out))
    print(say("Read written-answers.html, type your marks into grades.xlsx, and grade again."))
    print(say("Then see totals.xlsx, summary.html and feedback/."))


def _print_some(lines: list[str]) -> None:
    for line in lines[:SHOWN]:
        print(line)
    if len(lines) > SHOWN:
        print(say("… and {count} more, which summary.html lists.", count=len(lines) - SHOWN))


def _chapters(words: list[str]) -> list[str]:
    numbers = []
    for word in " ".join(words).replace(",", " ").split():
        found = re.fullmatch(r"(\d\d?)(?:-(\d\d?)|_\w+(?:\.ipynb)?)?", Path(word).name)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else ()
        named = [f"{number:02}" for number in span]
        if not named or not set(named) <= set(SELECTION):
            raise ValueError(
                say(
                    "There is no chapter {word!r}. Choose from {first} to {last}.",
                    word=word,
                    first=min(SELECTION),
                    last=max(SELECTION),
                )
            )
        numbers += named
    return sorted(set(numbers or SELECTION))


def _need_nbgrader() -> None:
    if not all(map(importlib.util.find_spec, ("nbgrader", "latex2mathml"))):
        raise ValueError(
            say(
                "Assignments need nbgrader and latex2mathml. In the course's folder, run `python "
                'run.py install teaching` or `pip install ".[teaching]"`.'
            )
        )
