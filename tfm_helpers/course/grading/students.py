"""Whose file is this? Only its path can say.

In doubt, files are kept apart: a student with two rows is easier to notice than one with none.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

PLATFORMS = {
    "Moodle": re.compile(r"(?P<name>.+?)_(?P<number>\d+)_assignsubmission_"),
    "Blackboard": re.compile(
        r"(?:assignment_\d\d(?:_zh)?|[^_]*)_(?P<name>.+)_(?:attempt|尝试)_(?P<time>[\d-]{19})"
    ),
    "Canvas": re.compile(r"(?P<name>[^\W\d_][^_]*)_(?:LATE_|late_)?(?P<number>\d+)_\d{5,}_."),
}
EXTENSION = re.compile(r"(?i)(\.(ipynb|txt|json|zip))+$")
NAMES_NOBODY = re.compile(
    r"""(?ix)
    (?<![a-z]) (assignment|homework|hw|chapter|ch) (s|[ _-]?\d\d?(?!\d))? (_zh)? (?![a-z])
    | (?<![a-z]) (final|draft|copy\d?|untitled\d?|v\d\d?|submitted|submissions?) (?![a-z\d])
    | 第[\d一二三四五六七八九十]+[章次] | 作业(\d\d?(?!\d))? | 副本 | 最终版 | 修改版 | 附件
    | [(（]\d\d?[)）]
    """
)
MOST_VERSIONS = 3  # more files than this under one name are a class, not a student

Parts = tuple[str, ...]


def name_students(paths: list[str], download: Iterable[str] = ()) -> dict[str, str]:
    """A student for each of one assignment's files. Versions of one work get the same student.

    `download` has the paths for all assignments.
    """
    names = {path: name for path in paths if (name := _from_platform(path))}
    parts = {path: _telling_parts(path) for path in paths if path not in names}
    compared = set(parts.values())
    if len(compared) == 1:  # One path cannot show which of its folders hold the whole class.
        compared |= {_telling_parts(path) for path in download if not _from_platform(path)}
    shortened = _shorten(compared)
    guesses = {path: "/".join(filter(None, shortened[found])) for path, found in parts.items()}
    files = Counter(guesses.values())
    for path, guess in guesses.items():
        names[path] = guess if guess and files[guess] <= MOST_VERSIONS else path
    return names


def handed_in(path: str, modified: str) -> str:
    """Sorts versions by time. Blackboard's names have a better one than the file does."""
    found = PLATFORMS["Blackboard"].match(path.rpartition("/")[2])
    return found["time"] if found else modified


def _from_platform(path: str) -> str | None:
    for pattern in PLATFORMS.values():
        for part in path.split("/"):
            found = pattern.match(part)
            if found and not NAMES_NOBODY.fullmatch(found["name"]):
                number = found.groupdict().get("number")  # two students may share a name
                return f"{found['name']} ({number})" if number else found["name"]
    return None


def _telling_parts(path: str) -> Parts:
    """The folders whose names say something, and the file's name, which may be left empty."""
    parts = (NAMES_NOBODY.sub("", EXTENSION.sub("", part)) for part in path.split("/"))
    *folders, file = (part.strip(" _-.+") for part in parts)
    return *dict.fromkeys(filter(None, folders)), "" if file in folders else file


def _shorten(paths: set[Parts]) -> dict[Parts, Parts]:
    """Drop a folder that holds everybody, and what lies inside a folder that holds one student."""
    folders: dict[str, set[Parts]] = defaultdict(set)
    for path in paths:
        folders[path[0]].add(path[1:])
    several = [inside for inside in folders.values() if len(inside) > 1]
    one_each = len(folders) > 1 and 2 * len(several) <= len(folders)
    flat = sum(inside == {()} for inside in folders.values())
    names: dict[Parts, Parts] = {}
    for folder, inside in folders.items():
        # Among loose files, a folder such as late/ may hold several students.
        if one_each and len(inside) <= MOST_VERSIONS and (not flat or inside == {()}):
            names |= {(folder, *rest): (folder,) for rest in inside}
            continue
        prefix = () if len(folders) == 1 and len(inside) > 1 and () not in inside else (folder,)
        names |= {(folder,): (folder,)} if () in inside else {}
        names |= {(folder, *rest): prefix + name for rest, name in _shorten(inside - {()}).items()}
    return names
