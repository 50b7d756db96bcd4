"""Who handed in what, and which of a student's versions counts.

Files are one student's only on certain evidence: the number and name in the notebook, or a
platform's id. Anything weaker is only pointed out.
"""

import math
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import permutations
from typing import NamedTuple

from .record import Item, Note, Submission

MOODLE = re.compile(r"(?P<id>(?P<name>.+?)_\d+)_assignsubmission_")
BLACKBOARD = re.compile(
    r"(?P<id>(?:assignment_\d\d(?:_zh)?|[^_]*)_(?P<name>.+?))_(?:attempt|尝试)_[\d-]{19}"
)
CANVAS = re.compile(r"(?P<name>[^\W\d_][^_]*)_(?:LATE_|late_)?(?P<id>\d+)_\d{5,}_.*\.")
FEW = 3  # what more files than this have in common is a sign of the class, and not of a student
# Words in a path that name nobody.
FILLER = {"assignment", "homework", "hw", "zh", "untitled", "draft", "final", "copy", "late", "new"}
FILLER |= {"old", "version", "resubmission", "作业", "副本", "最终版", "修改版", "补交"}

Typed = dict[str, object]  # what the teacher typed in a row, by the key of each column


class Account(NamedTuple):
    """A platform's id for the student. Even an uncertain one keeps different ids apart."""

    id: str
    name: str
    certain: bool = True


@dataclass
class Version:
    """A submission, with what the teacher typed in its row."""

    work: Submission
    typed: Typed
    account: Account | None = None

    @property
    def number(self) -> str:
        return plain(self.typed.get("number", self.work.number))

    @property
    def has_marks(self) -> bool:
        return any(key not in ("student", "number", "comment") for key in self.typed)

    @property
    def adjustment(self) -> float:
        return as_number(self.typed.get("adjustment")) or 0

    @property
    def set_total(self) -> float | None:
        return as_number(self.typed.get("total"))

    def mark(self, key: str) -> float | None:
        typed, automatic = as_number(self.typed.get(f"mark {key}")), self.work.marks.get(key)
        return automatic.points if typed is None and automatic else typed

    def waits_for(self, key: str) -> bool:
        return bool(self.work.written.get(key)) and self.mark(key) is None

    def waiting(self, items: list[Item]) -> list[Item]:
        return [item for item in items if self.waits_for(item.key)]

    def total(self, items: list[Item]) -> float:
        parts = sum(self.mark(item.key) or 0 for item in items) + self.adjustment
        return round(parts if self.set_total is None else self.set_total, 6)


@dataclass
class Student:
    name: str
    number: str
    versions: list[Version]  # the first one counts
    notes: list[Note] = field(default_factory=list)  # for the teacher alone

    @property
    def counted(self) -> Version:
        return self.versions[0]

    @property
    def comment(self) -> object:
        """It is for the student, so it may stand beside any version that is still there."""
        versions = [v for v in self.versions if v.work.present or v is self.counted]
        return next((v.typed["comment"] for v in versions if "comment" in v.typed), None)

    @property
    def shares_number(self) -> bool:
        return any(note.code == "same_number" for note in self.notes)


def plain(text: object) -> str:
    """For comparing names and numbers: width, case, spaces and punctuation make no difference."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(text)).casefold())


def as_number(value: object) -> float | None:
    try:
        number = float(unicodedata.normalize("NFKC", str(value)))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


# ---- What a path says


def accounts(paths: Iterable[str]) -> dict[str, Account | None]:
    """Anybody may name a file as Canvas does. So its ids are certain only in a download that is
    Canvas's throughout: every file has that form, in lower case, and most start with a name of
    their own."""
    parts = {path: tuple(path.split("/")) for path in paths}
    inside = Counter(found[:n] for found in parts.values() for n in range(1, len(found) + 1))
    found = {path: _account(parts[path], inside) for path in parts}
    canvas = [account.name for account in found.values() if account and not account.certain]
    if len(canvas) == len(found) and 2 * len(set(canvas)) > len(found):
        return {path: a and a._replace(certain=a.name.islower()) for path, a in found.items()}
    return found


def _account(parts: tuple[str, ...], inside: Counter[tuple[str, ...]]) -> Account | None:
    for part in parts:  # from the outside, as what lies further in is the student's own
        if found := MOODLE.match(part) or BLACKBOARD.match(part):
            return Account(found["id"], found["name"])
    for n, part in enumerate(parts, start=1):  # a zip of several files may be a whole class
        if inside[parts[:n]] == 1 and (found := CANVAS.match(part)):
            return Account(f"{found['name']}_{found['id']}", found["name"], certain=False)
    return None


def label_files(works: list[Submission]) -> None:
    """Label each file with its path, less the folders and zip files that hold all of them."""
    folders = [work.path.split("/")[:-1] for work in works]
    shared = len(os.path.commonprefix(folders)) if len(works) > 1 else 0
    for work in works:
        parts = [re.sub(r"(?i)(\.(ipynb|txt|zip))+$", "", part) for part in work.path.split("/")]
        nobody = ("", work.assignment, f"{work.assignment}_zh")
        named = [part for part in parts[shared:] if part not in nobody]
        work.label = "/".join(named or [part for part in parts if part not in nobody][-1:] or parts)


# ---- From submissions to students


def find_students(
    works: list[Submission], typed: dict[str, Typed], items: list[Item]
) -> list[Student]:
    """The students of one assignment. `typed` goes by the code of a row."""
    # A row with nothing typed in it is passed over once its file was replaced, or was never read.
    present = [work for work in works if work.present]
    works = [
        w
        for w in works
        if w.present or w.row in typed or (w.marks and not any(p.replaces(w) for p in present))
    ]
    versions = [Version(work, dict(typed.get(work.row, {}))) for work in works]
    known = accounts(work.path for work in works) | accounts(work.path for work in present)
    for version in versions:
        version.account = known[version.work.path]
        if version.typed.get("number") == version.work.number:  # no correction, then
            del version.typed["number"]
    students = [_student(group, items) for group in _group(versions)]
    times = Counter((plain(student.name), plain(student.number)) for student in students)
    for student in students:  # a copy that bears a friend's name also gets its own file's
        work = student.counted.work
        is_twin = work.number and times[plain(student.name), plain(student.number)] > 1
        as_stated = student.name == work.name and "student" not in student.counted.typed
        if is_twin and as_stated and not names(work.label, work):
            student.name += f" ({work.label})"
    return sorted(students, key=lambda s: (s.name.casefold(), s.number, s.counted.work.path))


def _evidence(version: Version) -> list[Hashable]:
    """The name has to agree as well as the number, which a copy of a friend's file also has."""
    found: list[Hashable] = []
    if version.account and version.account.certain:
        found.append(version.account.id)
    if version.number:
        found.append((version.number, plain(version.work.name)))
        if "student" in version.typed:
            found.append((version.number, plain(version.typed["student"])))
        if "number" in version.typed and not version.work.name:
            found.append((version.number, plain(version.work.filled_in.get("student", ""))))
    return found


def _group(versions: list[Version]) -> list[list[Version]]:
    sharing: dict[Hashable, list[int]] = defaultdict(list)
    for index, version in enumerate(versions):
        for evidence in _evidence(version):
            sharing[evidence].append(index)
    groups: list[tuple[int, ...]] = [(index,) for index in range(len(versions))]  # of each one
    for evidence in sorted(sharing, key=lambda found: not isinstance(found, str)):  # ids first
        joined = tuple(sorted({other for index in sharing[evidence] for other in groups[index]}))
        if not _contradict([versions[index] for index in joined]):
            groups = [joined if index in joined else group for index, group in enumerate(groups)]
    return [[versions[index] for index in group] for group in dict.fromkeys(groups)]


def _contradict(versions: list[Version]) -> bool:
    numbers = {version.number for version in versions} - {""}
    ids = {v.account.id for v in versions if v.account and "number" not in v.typed}
    corrected = {plain(v.typed["student"]) for v in versions if "student" in v.typed}
    if len(numbers) > 1 or len(ids) > 1 or (len(corrected) > 1 and not ids):
        return True
    unconfirmed = [
        v.work
        for v in versions
        if "number" not in v.typed
        and plain(v.typed.get("student")) != plain(v.work.name)
        and not (v.account and v.account.certain)
    ]
    return _paths_disagree(unconfirmed)


def _paths_disagree(works: list[Submission]) -> bool:
    """Whether one path has the name or number that the files state, and another something else.

    A copy may keep a friend's file name, so the folders are also compared by themselves.
    """
    for texts in ([w.label for w in works], [w.label.rpartition("/")[0] for w in works]):
        pairs = list(zip(texts, works, strict=True))
        own = [text for text, work in pairs if names(text, work)]
        own = own or [t for t, work in pairs if any(w in plain(t) for w in _words(work.name))]
        usual = FILLER.union(*map(_words, own), *(_words(work.name) for work in works))
        if own and any(_words(text) - usual for text in texts if text not in own):
            return True
    # A namesake's copy: one path has the number, and another has a different one.
    digits = [set(re.findall(r"\d{3,}", work.label)) for work in works]
    numbers = {plain(work.number) for work in works} & set().union(*digits)
    return any(n not in found and len(n) in map(len, found) for n in numbers for found in digits)


def names(text: str, work: Submission) -> bool:
    """Whether a part of a path has the number, or the whole name, that the notebook states."""
    text, words, number = plain(text), _words(work.name), plain(work.number)
    return (len(number) > 2 and number in text) or (bool(words) and all(w in text for w in words))


def _student(versions: list[Version], items: list[Item]) -> Student:
    """The version that the teacher marked counts, or the best of those. Until one is marked,
    written answers decide before automatic marks. An unreadable file replaces nothing."""

    def rank(version: Version) -> tuple[bool, bool, bool, float, float]:
        work, total = version.work, version.total(items)
        first = total if version.has_marks else work.answered
        return bool(work.marks) or version.has_marks, work.present, version.has_marks, first, total

    versions = sorted(versions, key=rank, reverse=True)
    called = [version.typed.get("student") for version in versions]
    called += [v.account.name for v in versions if v.account and MOODLE.search(v.work.path)]
    called += [version.work.name for version in versions]
    called += [v.account.name for v in versions if v.account and v.account.certain]
    name = next(filter(None, called), versions[0].work.label)
    number = next(filter(None, (v.typed.get("number", v.work.number) for v in versions)), "")
    others = [version for version in versions[1:] if version.work.present or version.typed]
    student = Student(str(name), str(number), [versions[0], *others])
    for other in others:
        if not other.work.present:
            code = "replaced" if other.has_marks or "comment" in other.typed else None
        else:
            code = "unmarked_version" if other.waiting(items) else "version"
        points = f"{other.total(items):g}/{sum(item.points for item in items):g}"
        student.notes += [Note(code, f"{describe(other.work)} ({points})")] if code else []
    filed_as = student.counted.work.filled_in.get("student", student.name)
    is_stale = str(filed_as) not in (student.name, f"{student.name} ({student.counted.work.label})")
    if is_stale and len(versions) == 1 and "student" not in student.counted.typed:
        student.notes.append(Note("filed_as", str(filed_as)))
    student.notes += _remarks(student.counted, items)
    return student


def describe(work: Submission) -> str:
    return work.path if work.row == work.path else f"{work.path} [{work.row}]"


def _remarks(version: Version, items: list[Item]) -> list[Note]:
    notes = [] if version.work.present else [Note("gone")]
    columns = {f"mark {item.key}": item for item in items}
    for key, value in version.typed.items():
        item, number = columns.get(key), as_number(value)
        if number is None and (item or key in ("adjustment", "total")):
            code = "no_result" if str(value).startswith("=") else "not_a_number"
            notes.append(Note(code, str(value), item.title if item else ""))
        elif item and number is not None:
            if not 0 <= number <= item.points:  # pasting gets past the sheet's own validation
                notes.append(Note("odd_mark", f"{item.points:g}", item.title))
            if (automatic := version.work.marks.get(item.key)) and automatic.points != number:
                notes.append(Note("overridden", f"{automatic.points:g}", item.title))
    return notes


def share_corrected_names(classes: dict[str, list[Student]]) -> None:
    """A name that was corrected for one assignment holds for that student's others."""
    corrected: dict[Hashable, str] = {}
    everyone = [s for students in classes.values() for s in students if not s.shares_number]
    for student in everyone:
        for version in (v for v in student.versions if "student" in v.typed):
            corrected |= dict.fromkeys(_evidence(version), student.name)
    for student in everyone:
        if not any("student" in version.typed for version in student.versions):
            found = (corrected.get(evidence) for evidence in _evidence(student.counted))
            student.name = next(filter(None, found), student.name)


# ---- Likely pairs


def point_out_pairs(students: list[Student]) -> None:
    """Only notes come of this, so it may guess."""
    words = [_words(student.counted.work.label) for student in students]
    often = Counter(word for found in words for word in found)
    common = FILLER | {word for word, n in often.items() if n > max(FEW, len(students) / 2)}
    signs = [
        [found - common, _words(student.name) - common]
        + [{word} for word in found | {plain(student.number)} if word.isdigit() and len(word) > 5]
        for student, found in zip(students, words, strict=True)
    ]
    folders = [student.counted.work.label.rpartition("/")[0] for student in students]
    own_folders = all(folders) and 2 * len(set(folders)) > len(folders)
    pairs: list[dict[str, list[Student]]] = [defaultdict(list) for _ in students]
    for (i, one), (j, other) in permutations(enumerate(students), 2):
        a, b = one.counted, other.counted
        numbers = {plain(one.number).lstrip("0"), plain(other.number).lstrip("0")}
        ids = {v.account.id if v.account and v.account.name.islower() else "" for v in (a, b)}
        alike = any(
            sign and sign <= set().union(*signs[theirs])
            for ours, theirs in ((i, j), (j, i))
            for sign in signs[ours]
        )
        alike |= (own_folders and folders[i] == folders[j]) or (len(ids) == 1 and "" not in ids)
        if len(numbers) == 1 and "" not in numbers:
            pairs[i]["same_number"].append(other)
        elif a.work.attempted and a.work.digest == b.work.digest:
            pairs[i]["same_work"].append(other)
        elif (alike and "" in numbers) or plain(one.name) == plain(other.name):
            pairs[i]["similar"].append(other)
    for student, found in zip(students, pairs, strict=True):
        for code, others in found.items():
            if code != "similar" or len(others) <= FEW:
                student.notes += [Note(code, describe(o.counted.work)) for o in others[:FEW]]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{2,}|\d{3,}", unicodedata.normalize("NFKC", text).casefold()))
