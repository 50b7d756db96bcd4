"""Finding the notebooks in a download: folders and zip files, nested, with litter among them."""

import io
import os
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from .notebook_file import Cell, read_cells
from .notes import Note

MAX_BYTES, MAX_NESTING = 200_000_000, 4
LITTER = re.compile(
    r"(^|/)(__MACOSX|__pycache__|\.ipynb_checkpoints|\.git|\.venv|\.DS_Store|\._[^/]*"
    r"|Thumbs\.db|desktop\.ini)(/|$)"
    r"|_(attempt|尝试)_[\d-]{19}\.txt$"  # Blackboard's receipts
)


class Returned(NamedTuple):
    """A file. If it has no cells, `problem` says why."""

    path: str  # within the download, with / after each folder and zip file
    cells: list[Cell]
    problem: Note | None = None
    modified: str = ""


def find_notebooks(download: Path, skip: Path) -> Iterator[Returned]:
    """Nothing is unpacked or written. `skip` is the folder for the results."""
    root = download if download.is_dir() else download.parent
    for file in sorted(download.rglob("*")) if download.is_dir() else [download]:
        path = _readable(os.fsencode(file.relative_to(root).as_posix()))
        is_ours = skip in file.parents and download in skip.parents
        if LITTER.search(path) or file.is_dir() or is_ours:
            continue
        if not file.is_file():
            yield Returned(path, [], Note("damaged"))
            continue
        modified = datetime.fromtimestamp(file.stat().st_mtime)
        yield from _open(path, partial(_open_file, file), f"{modified:%Y-%m-%d-%H-%M-%S}", 0)


def _open_file(file: Path) -> IO[bytes]:
    return file.open("rb")


def _open(
    path: str, opener: Callable[[], IO[bytes]], modified: str, depth: int
) -> Iterator[Returned]:
    is_zip = path.lower().endswith(".zip")
    try:
        with opener() as stream:
            if is_zip and depth == 0:  # a whole class's download may be of any size
                yield from _members(path, stream, depth)
            elif len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
                yield Returned(path, [], Note("too_large"))
            elif is_zip and depth < MAX_NESTING:
                yield from _members(path, io.BytesIO(data), depth)
            else:
                yield _notebook(path, data, modified)
    except Exception as error:  # each kind of compression, and a password, has errors of its own
        reason = getattr(error, "strerror", None) or type(error).__name__
        yield Returned(path, [], Note("archive") if is_zip else Note("unreadable", reason))


def _members(path: str, stream: IO[bytes], depth: int) -> Iterator[Returned]:
    with zipfile.ZipFile(stream) as archive:
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            name = member.orig_filename
            if not member.flag_bits & 0x800:  # not marked as UTF-8, so zipfile took it for cp437
                name = _readable(name.encode("cp437"))
            name = unicodedata.normalize("NFC", name).replace("\\", "/")
            if name.endswith("/") or LITTER.search(name):
                continue
            if member.flag_bits & 0x1:  # it has a password
                yield Returned(f"{path}/{name}", [], Note("archive"))
                continue
            modified = "{}-{:02}-{:02}-{:02}-{:02}-{:02}".format(*member.date_time)
            yield from _open(f"{path}/{name}", partial(archive.open, member), modified, depth + 1)


def _readable(name: bytes) -> str:
    """A name from macOS or Linux, from Chinese Windows, or else from Western Windows."""
    for encoding in ("utf-8", "gb18030") if re.search(rb"[\x81-\xfe]{2}", name) else ("utf-8",):
        with suppress(UnicodeDecodeError):
            return unicodedata.normalize("NFC", name.decode(encoding))
    return name.decode("cp437")


def _notebook(path: str, data: bytes, modified: str) -> Returned:
    cells, whole = read_cells(data)
    if cells:
        return Returned(path, cells, None if whole else Note("cut_short"), modified)
    if path.lower().endswith((".zip", ".rar", ".7z", ".tar", ".gz", ".tgz")):
        return Returned(path, [], Note("archive"))
    return Returned(
        path, [], Note("damaged" if path.lower().endswith(".ipynb") else "not_a_notebook")
    )
