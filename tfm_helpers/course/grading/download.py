"""Reading a download: folders and zip files, nested, and notebooks that need not be whole."""

import hashlib
import io
import json
import os
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import chardet
import nbformat
from nbgrader.utils import compute_checksum

from .record import Note

MAX_BYTES, MAX_NESTING = 200_000_000, 4
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "gb18030", "big5")
NAME_ENCODINGS = ("utf-8", "gb18030")  # macOS and Chinese Windows
ARCHIVES = (".zip", ".rar", ".7z", ".tar", ".gz", ".tgz")
CHINESE = re.compile(r"[\u4e00-\u9fff]")
GARBLED = re.compile(r"[\ud800-\uf8ff\ufffd]")  # escaped bytes, and characters for private use
CELL_START = re.compile(r'\{\s*"(?:attachments|cell_type|id|metadata|source)"')
LITTER = re.compile(
    r"(^|/)(__MACOSX|__pycache__|\.ipynb_checkpoints|\.git|\.venv|\.DS_Store|\._[^/]*"
    r"|Thumbs\.db|desktop\.ini)(/|$)"
    r"|_(attempt|尝试)_[\d-]{19}\.txt$"  # Blackboard's receipts
)


class Cell(NamedTuple):
    """Outputs are left out: nothing that a student's own run showed is believed."""

    kind: str
    text: str
    keys: tuple[str, ...] = ()  # its grade_id and its id, either of which an editor may drop
    points: float | None = None
    images: tuple[str, ...] = ()  # pasted pictures, as data: addresses
    untouched: bool = False  # by nbgrader's checksum, so even if our wording has changed since


class Returned(NamedTuple):
    """A file. If it has no cells, the first note says why."""

    path: str  # within the download, with / after each folder and zip file
    cells: list[Cell]
    notes: tuple[Note, ...] = ()
    digest: str = ""  # of what the student wrote, so that running and saving changes nothing


def digest_of(content: object) -> str:
    data = content if isinstance(content, bytes) else ascii(content).encode("ascii")
    return hashlib.sha256(data).hexdigest()[:12]


def read_download(download: Path, skip: Path) -> list[Returned]:
    """Nothing is unpacked or written. `skip` is the folder for the results."""
    root = download if download.is_dir() else download.parent
    files = sorted(download.rglob("*")) if download.is_dir() else [download]
    files = [
        f for f in files if not (f.is_dir() or (download in skip.parents and skip in f.parents))
    ]
    found: list[Returned] = []
    for file, (path, notes) in zip(files, _names_on_disk(files, root), strict=True):
        if file.is_file():
            found += _open(path, partial(_open_file, file), notes, 0)
        elif not LITTER.search(path):
            found.append(Returned(path, [], (Note("damaged"),), digest_of(b"")))
    seen: Counter[str] = Counter()
    for index, one in enumerate(found):  # a zip file can hold one name twice
        seen[one.path] += 1
        if seen[one.path] > 1:
            found[index] = one._replace(path=f"{one.path} [{seen[one.path]}]")
    return found


def _encoding(data: bytes, among: tuple[str, ...]) -> str | None:
    with warnings.catch_warnings(action="ignore"):  # it warns as well as returning None
        return chardet.detect(data, max_bytes=len(data) + 1, include_encodings=among)["encoding"]


def _names(names: list[str | bytes]) -> list[tuple[str, tuple[Note, ...]]]:
    """Names in bytes are decided on together, since one name is too short to go by."""
    together = b"\n".join(name for name in names if isinstance(name, bytes))
    encoding = _encoding(together, NAME_ENCODINGS)
    found: list[tuple[str, tuple[Note, ...]]] = []
    for name in names:
        text = name if isinstance(name, str) else name.decode(encoding or "cp437", "replace")
        sure = (
            isinstance(name, str)
            or text.isascii()
            or (CHINESE.search(text) and not GARBLED.search(text))
        )
        text = unicodedata.normalize("NFC", text).replace("\\", "/")
        found.append((text, () if sure else (Note("name_encoding"),)))
    return found


def _names_on_disk(files: list[Path], root: Path) -> list[tuple[str, tuple[Note, ...]]]:
    names = [file.relative_to(root).as_posix() for file in files]
    return _names([os.fsencode(name) if GARBLED.search(name) else name for name in names])


def _open_file(file: Path) -> IO[bytes]:
    return file.open("rb")


def _open(
    path: str, opener: Callable[[], IO[bytes]], notes: tuple[Note, ...], depth: int
) -> Iterator[Returned]:
    if LITTER.search(path):
        return
    is_zip = path.lower().endswith(".zip")
    try:
        with opener() as stream:
            if is_zip and depth == 0:  # a whole class's download may be of any size
                yield from _members(path, stream, notes, depth)
            elif len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
                yield Returned(path, [], (Note("too_large"), *notes), digest_of(data))
            elif is_zip and depth < MAX_NESTING:
                yield from _members(path, io.BytesIO(data), notes, depth)
            else:
                file = read_file(path, data)
                yield file._replace(notes=file.notes + notes)
    except Exception as error:  # each kind of compression, and a password, has errors of its own
        reason = getattr(error, "strerror", None) or type(error).__name__
        problem = Note("archive") if is_zip or depth else Note("unreadable", reason)
        yield Returned(path, [], (problem, *notes), digest_of(b""))


def _members(
    path: str, stream: IO[bytes], notes: tuple[Note, ...], depth: int
) -> Iterator[Returned]:
    with zipfile.ZipFile(stream) as archive:
        members = sorted(archive.infolist(), key=lambda member: member.filename)
        # Without the flag for UTF-8, zipfile has read a name as cp437, which can be undone.
        names = _names(
            [
                member.orig_filename
                if member.flag_bits & 0x800
                else member.orig_filename.encode("cp437")
                for member in members
            ]
        )
        files = [pair for pair in zip(members, names, strict=True) if not pair[1][0].endswith("/")]
        if not files:
            yield Returned(path, [], (Note("damaged"), *notes), digest_of(b""))
        for member, (name, doubt) in files:
            opener = partial(archive.open, member)
            yield from _open(f"{path}/{name}", opener, notes or doubt, depth + 1)


def read_file(path: str, data: bytes) -> Returned:
    problem = "damaged" if path.lower().endswith(".ipynb") else "not_a_notebook"
    if path.lower().endswith(ARCHIVES):
        problem = "archive"
    # A Word file is a zip, which starts with PK. UTF-16 has zeros between the letters.
    elif not data.startswith(b"PK") and b'"cells"' in data.replace(b"\0", b""):
        if encoding := _encoding(data, ENCODINGS):
            cells, whole = _read_cells(data.decode(encoding, "replace"))
            if cells:
                digest = digest_of([(cell.kind, cell.text, cell.images) for cell in cells])
                return Returned(path, cells, () if whole else (Note("cut_short"),), digest)
        problem = "damaged" if encoding else "encoding"
    return Returned(path, [], (Note(problem),), digest_of(data))


def _read_cells(text: str) -> tuple[list[Cell], bool]:
    try:
        found, whole = list(nbformat.reader.reads(text).cells), True
    except Exception:  # nbformat raises whatever an odd value happens to cause
        found, whole = _salvage(text), False
    return [_cell(cell) for cell in found if isinstance(cell, dict) and "source" in cell], whole


def _salvage(text: str) -> list[object]:
    """Every cell that is still valid JSON on its own."""
    cells, reader = [], json.JSONDecoder(strict=False)
    position = text.find('"cells"')
    while start := CELL_START.search(text, position):
        try:
            cell, position = reader.raw_decode(text, start.start())
            cells.append(cell)
        except (ValueError, RecursionError):
            position = start.end()
    return cells


def _cell(cell: dict[str, object]) -> Cell:
    kind, text = _text(cell.get("cell_type")).strip().lower(), _text(cell["source"])
    marks = _table(_table(cell.get("metadata")).get("nbgrader"))
    keys = [key for key in (marks.get("grade_id"), cell.get("id")) if isinstance(key, str)]
    images = [
        f"data:{form};base64,{_text(content)}"
        for attachment in _table(cell.get("attachments")).values()
        for form, content in _table(attachment).items()
        if form in ("image/png", "image/jpeg")
    ]
    points = marks.get("points") if marks.get("grade") else None
    try:
        node = {"cell_type": kind, "source": text, "metadata": {"nbgrader": marks}}
        untouched = compute_checksum(nbformat.from_dict(node)) == marks["checksum"]
    except (KeyError, ValueError, TypeError):
        untouched = False
    worth = points if isinstance(points, int | float) else None
    return Cell(kind, text, tuple(keys), worth, tuple(images), untouched)


def _table(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    lines = value if isinstance(value, list) else [value]
    text = "".join(line for line in lines if isinstance(line, str))
    return text.encode("utf-8", "replace").decode("utf-8").replace("\r\n", "\n")
