"""Marking a whole download: every file ends up as a result, or with the reason why not."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ...progress_bars import progress
from .assignment import Assignment, built_in, from_course
from .marking import Result, mark_notebook
from .matching import is_lesson, language_of, recognise
from .material import SELECTION
from .notes import Note
from .returned import Returned, find_notebooks
from .running import Limits
from .students import handed_in, name_students


class Graded(NamedTuple):
    results: dict[str, list[Result]]  # for each assignment, one for each student
    left_out: list[tuple[str, Note]]  # paths


def grade_all(download: Path, out: Path, course: Path | None, limits: Limits, jobs: int) -> Graded:
    found, left_out = _recognise_all(download, out, course)
    paths = [file.path for files in found.values() for file, _ in files]
    with ThreadPoolExecutor(jobs) as pool:  # each thread only waits for its process
        futures = []
        for files in found.values():
            students = name_students([file.path for file, _ in files], paths)
            for file, assignment in files:
                student = students[file.path]
                futures.append(pool.submit(mark_notebook, student, file, assignment, limits))
        try:
            marked = [future.result() for future in progress(futures, "Grading")]
        finally:
            pool.shutdown(cancel_futures=True)

    versions: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in marked:
        versions[result.assignment.name, result.student].append(result)
    results = defaultdict(list)
    for name, student in sorted(versions, key=lambda key: (key[0], key[1].casefold())):
        *others, best = sorted(versions[name, student], key=_merit)
        if others:
            best.notes.append(Note("versions", str(len(others) + 1)))
        left_out += [(other.file.path, Note("other_version", best.file.path)) for other in others]
        results[name].append(best)
    return Graded(dict(results), sorted(left_out))


def _recognise_all(
    download: Path, out: Path, course: Path | None
) -> tuple[dict[str, list[tuple[Returned, Assignment]]], list[tuple[str, Note]]]:
    known = from_course(course) if course else [built_in(number, "en") for number in SELECTION]
    found, left_out = defaultdict(list), []
    for file in find_notebooks(download, skip=out):
        if file.cells and is_lesson(file.cells):
            left_out.append((file.path, Note("lesson")))
        elif assignment := recognise(file.cells, known):
            if course is None:
                assignment = built_in(assignment.name[-2:], language_of(file.cells))
            found[assignment.name].append((file, assignment))
        elif file.cells:
            left_out.append((file.path, Note("damaged" if file.problem else "no_assignment")))
        else:
            left_out.append((file.path, file.problem or Note("damaged")))
    return found, left_out


def _merit(result: Result) -> tuple[float, int, str, str]:
    """A download's file times are often those of the download, so they only break ties."""
    answered = sum(map(bool, result.written.values()))
    file = result.file
    return result.points, answered, handed_in(file.path, file.modified), file.path
