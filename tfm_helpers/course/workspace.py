"""Copy the course into a learner's folder, without ever replacing their work."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..support.atomic import write_atomically
from ..support.language import say
from ..support.material import MATERIAL
from .edition import chapter_bytes

RECORD = ".tfm-course.json"  # in the learner's folder: the hash of each file when it was copied
LANGUAGE = ":language"  # the one key of the record that is no file. English if it is absent.


@dataclass
class CopyReport:
    """What happened to which files, each named by its path within the course."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)  # the learner had not touched these
    outdated: list[str] = field(default_factory=list)  # both sides changed; the learner's was kept


def language_of(folder: Path) -> str:
    """The edition that was last copied there."""
    return "zh" if _read_record(folder).get(LANGUAGE) == "zh" else "en"


def copy_course(source: Path, folder: Path, language: str = "en") -> CopyReport:
    """Add missing files, and update those that are still byte for byte as they were copied."""
    report = CopyReport()
    if folder.resolve() == source.resolve() and language == "en":
        return report
    if folder.resolve().is_relative_to(source.resolve()):
        raise ValueError(
            say(
                "{folder} is inside the course's own notebooks. Choose another folder.",
                folder=folder,
            )
        )
    if folder.exists() and not folder.is_dir():
        raise ValueError(say("{folder} is a file. Name a folder, new or existing.", folder=folder))

    record = _read_record(folder)
    before = dict(record)
    if language != language_of(folder):
        record[LANGUAGE] = language
    for name in _course_files(source):
        file, target = source / name, folder / name
        content = chapter_bytes(file, language) if file.suffix == ".ipynb" else file.read_bytes()
        latest = _digest(content)
        learners = _digest(target.read_bytes()) if target.is_file() else "not a file"
        if not os.path.lexists(target):
            write_atomically(target, content)
            report.added.append(name)
        elif latest not in (learners, record.get(name)):
            if learners != record.get(name):
                report.outdated.append(name)
                continue
            write_atomically(target, content)
            report.updated.append(name)
        record[name] = latest
    if record != before:
        write_atomically(folder / RECORD, json.dumps(record, indent=1).encode("utf-8"))
    return report


def _course_files(source: Path) -> Iterator[str]:
    for file in sorted(source.rglob("*")):
        relative = file.relative_to(source)
        left_by_a_run = any(
            part.startswith(".") or part in ("__pycache__", "saved_models")
            for part in relative.parts
        )
        if file.is_file() and not left_by_a_run and relative.parts[0] not in (MATERIAL, "zh"):
            yield relative.as_posix()


def _read_record(folder: Path) -> dict[str, str]:
    """With no readable record, every file that differs from the course's counts as work."""
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
