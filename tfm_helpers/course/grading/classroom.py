"""Grading a download from start to end: every file gets a row, or a reason why it needs none."""

import re
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...support.language import current_language, say
from ...support.progress_bars import progress
from .assignment import (
    Assignment,
    as_handed_out,
    built_in,
    from_course,
    is_lesson,
    language_of,
    recognise,
)
from .download import ARCHIVES, Cell, Returned, read_download
from .first_format import take_up
from .marking import Limits, mark_notebook
from .material import SELECTION
from .record import Note, Record, Submission, load_record
from .reports import Results, write_reports
from .sheet import Sheet, give_rows
from .students import (
    FEW,
    Student,
    accounts,
    find_students,
    label_files,
    names,
    point_out_pairs,
    share_corrected_names,
)
from .xlsx import printable

SHEET, RECORD = "grades.xlsx", "record.json"
DOCUMENTS = (".pdf", ".doc", ".docx", ".html", ".py", *ARCHIVES)  # may be a whole answer
COPY = re.compile(r" ?\(\d+\)$")  # what a browser adds to the name of a second download
OTHER_FORMATS = (".ods", ".xls", ".xlsm", ".numbers", ".et")


class Download(NamedTuple):
    name: str
    notebooks: list[tuple[Returned, Assignment]]
    left_out: list[Returned]


def sort_download(download: Path, out: Path, course: Path | None) -> Download:
    known = from_course(course) if course else [built_in(number, "en") for number in SELECTION]
    recognised, left_out = [], []
    classes: dict[tuple[str, str], list[list[Cell]]] = defaultdict(list)  # by chapter and language
    for file in read_download(download, skip=out):
        if not file.cells:
            left_out.append(file)
        elif is_lesson(file.cells):
            left_out.append(file._replace(notes=(Note("lesson"),)))
        elif assignment := recognise(file.cells, known):
            kind = assignment.name[-2:], language_of(file.cells)
            classes[kind].append(file.cells)
            recognised.append((file, assignment, kind))
        else:
            problem = "damaged" if Note("cut_short") in file.notes else "no_assignment"
            left_out.append(file._replace(notes=(Note(problem),)))
    # Of a built-in assignment, a class has today's edition or an earlier release's.
    editions = {} if course else {kind: as_handed_out(*kind, classes[kind]) for kind in classes}
    notebooks = [(file, editions.get(kind, assignment)) for file, assignment, kind in recognised]
    return Download(download.name, notebooks, left_out)


def choose_folder(default: Path, found: Download) -> Path:
    """A second download belongs with the marks for the first, but its name alone proves nothing:
    some platforms give every download the same one."""
    if (default / SHEET).exists():
        return default
    files = {(file.digest, PurePosixPath(file.path).name) for file, _ in found.notebooks}
    sheets = sorted(default.parent.glob(f"*-graded/{SHEET}"))
    sharing = [sheet.parent for sheet in sheets if files & _files_graded_in(sheet.parent)]
    stems = {f: COPY.sub("", f.name.removesuffix("-graded")) for f in (s.parent for s in sheets)}
    stem = COPY.sub("", default.name.removesuffix("-graded"))
    namesakes = [folder for folder in stems if stems[folder] == stem]
    if len(both := [folder for folder in namesakes if folder in sharing]) == 1:
        print(
            say(
                "This is another download of the class in {folder}. Its sheet is carried on.",
                folder=both[0],
            )
        )
        return both[0]
    if namesakes:
        raise ValueError(
            say(
                "This may be a second download. To keep the marks that you typed, add --out "
                '"{earlier}". To start a new sheet, add --out "{default}".',
                earlier=(both or namesakes)[0],
                default=default,
            )
        )
    for folder in sharing:
        print(
            say(
                "This starts a new sheet. To carry on with these files' marks, add --out "
                '"{folder}".',
                folder=folder,
            )
        )
    return default


def _files_graded_in(folder: Path) -> set[tuple[str, str]]:
    try:
        works = load_record(folder / RECORD).submissions
    except (OSError, ValueError):
        return set()
    return {(work.digest, PurePosixPath(work.path).name) for work in works if work.attempted}


def open_results(out: Path) -> tuple[Sheet, Record, bool]:
    """Stops, with nothing changed, unless all that the teacher typed can be understood.

    The last value says whether a first-format sheet is being taken up.
    """
    sheet, record = Sheet(out / SHEET), load_record(out / RECORD)
    for other in (sheet.path.with_suffix(suffix) for suffix in OTHER_FORMATS):
        if other.exists() and (
            not sheet.data or other.stat().st_mtime > sheet.path.stat().st_mtime
        ):
            raise sheet.error(
                say(
                    "{name} is newer. Save it as {sheet}, or move it away.",
                    name=other.name,
                    sheet=SHEET,
                )
            )
    if record.submissions and not sheet.data:
        raise sheet.error(
            say(
                "It is missing. Put it back, or delete {record} to start afresh here.",
                record=RECORD,
            )
        )
    migrated = take_up(sheet, record)
    sheet.reconcile(record)
    for works in _by_assignment(record.submissions).values():
        sheet.typed(works)
    return sheet, record, migrated


def grade(found: Download, out: Path, limits: Limits, jobs: int) -> Results:
    """Mark the notebooks, and write the sheets and the summary in the current language."""
    open_results(out)  # if that fails, better now than after the marking
    with ThreadPoolExecutor(jobs) as pool:  # each thread only waits for its process
        futures = [pool.submit(mark_notebook, *pair, limits) for pair in found.notebooks]
        try:
            marked = [future.result() for future in progress(futures, say("Grading"))]
        finally:
            pool.shutdown(cancel_futures=True)
    sheet, record, migrated = open_results(out)  # the teacher may have gone on marking meanwhile
    if migrated:
        print(
            say(
                "The automatic marks, totals and notes in {sheet} stay as they are from now on.",
                sheet=SHEET,
            )
        )

    for _, assignment in found.notebooks:
        versions = record.items.setdefault(assignment.name, {})
        versions.pop("", None)  # what could be told from a first-format sheet
        versions[assignment.language] = assignment.items
    works = _by_assignment(record.submissions)
    for name, new in _by_assignment(marked + _unread(found.left_out, marked)).items():
        label_files(new)
        for work in new:
            work.download = found.name
        works[name] = new + (gone := give_rows(new, works[name]))
        for work in gone:
            work.present = False
    record.submissions = [work for some in works.values() for work in some]
    record.items = {name: items for name, items in record.items.items() if name in works}

    results = Results({}, {}, [(file.path, file.notes[0]) for file in found.left_out], [])
    for name in sorted(record.items):
        typed, items = sheet.typed(works[name]), record.items_of(name, current_language())
        held = [w for w in works[name] if any(note.code == "moved" for note in w.notes)]
        results.held += [w.notes[0]._replace(where=w.path) for w in held if w.row in typed]
        own = sheet.own_rows(name)
        counted = [w for w in works[name] if w not in held] + [work for work, _ in own]
        students = find_students(counted, typed | {work.row: row for work, row in own}, items)
        point_out_pairs(students)
        results.students[name], results.items[name] = students, items
    share_corrected_names(results.students)
    for students in results.students.values():
        _fill_in(students)
    if content := sheet.add_rows(record):
        sheet.save(content)
    record.save(out / RECORD)
    write_reports(results, record, out)
    record.save(out / RECORD)
    return results


def _by_assignment(works: list[Submission]) -> dict[str, list[Submission]]:
    found = defaultdict(list)
    for work in works:
        found[work.assignment].append(work)
    return found


def _unread(files: list[Returned], marked: list[Submission]) -> list[Submission]:
    """A submission for each file that may be all that a student handed in.

    It goes with the assignment that its path names, or else with the commonest.
    """
    owners = accounts([work.path for work in marked] + [file.path for file in files])
    served = {account for work in marked if (account := owners[work.path]) and account.certain}
    assignments = [name for name, _ in Counter(w.assignment for w in marked).most_common()]
    works = []
    for file in files:
        path, owner = PurePosixPath(file.path), owners[file.path]
        is_extra = owner in served if owner else _is_beside_its_notebook(path, marked)
        if not is_extra or path.suffix.lower() == ".ipynb":
            name = next((name for name in assignments if name in file.path), assignments[0])
            works.append(Submission(name, file.path, file.digest, notes=list(file.notes)))
    return works


def _is_beside_its_notebook(path: PurePosixPath, marked: list[Submission]) -> bool:
    """A document must be in a folder that names the notebook's author. For a picture or a data
    file, any folder will do but one that holds the class."""
    for folder in path.parents[:-1]:
        inside = [work for work in marked if work.path.startswith(f"{folder}/")]
        if inside and all(names(folder.name, work) for work in inside):
            return True
        is_small = 0 < len(inside) <= FEW and len(inside) < len(marked)
        if is_small and path.suffix.lower() not in DOCUMENTS:
            return True
    return False


def _fill_in(students: list[Student]) -> None:
    """Settle what a new row starts with. Whatever differs from that later is the teacher's."""
    for student in students:
        for version in (v for v in student.versions if v.work.present and not v.work.filled_in):
            work = version.work
            # A row can be older than the record, and a name in it has to stay a correction.
            name = work.name or work.label if "student" in version.typed else student.name
            texts = {"student": name, "number": work.number, "file": work.path}
            work.filled_in = {key: printable(text).strip() for key, text in texts.items()}
