"""Which exercises a learner has passed. The record is kept in their copy of the course."""

import os
from contextlib import suppress
from pathlib import Path

from .workspace import RECORD

PASSED = ".tfm-passed.txt"  # one name a line. Only ever appended to, as several kernels may write.


def recording() -> bool:
    return os.environ.get("TFM_RECORD") != "0"


def note_pass(name: str) -> None:
    """Outside a copy of the course, or in a read-only one, nothing is noted."""
    with suppress(OSError):
        folder = copy_around(Path.cwd())
        if folder and recording() and name not in passed(folder):
            with (folder / PASSED).open("a", encoding="utf-8") as file:
                file.write(f"\n{name}\n")  # on a line of its own, even after a write was cut short


def copy_around(place: Path) -> Path | None:
    return next((folder for folder in (place, *place.parents) if (folder / RECORD).is_file()), None)


def passed(folder: Path) -> set[str]:
    file = folder / PASSED
    return set(file.read_text("utf-8-sig", errors="replace").split()) if file.exists() else set()
