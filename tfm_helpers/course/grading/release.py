"""The students' version of an assignment, made by nbgrader's own steps, and writing both."""

import copy
import hashlib
import json
import os
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbgrader.converters import GenerateAssignment
from nbgrader.nbgraderformat import MetadataValidator, ValidationError
from nbgrader.preprocessors import IncludeHeaderFooter, InstantiateTests, SaveCells

from ...atomic import write_atomically
from .source import assignment_name, source_notebook

RECORD = ".tfm-assignments.json"  # the hash of each file when it was written
NEED_A_COURSE = (IncludeHeaderFooter, InstantiateTests, SaveCells)  # its settings or its database


def release_notebook(source: NotebookNode) -> NotebookNode:
    """What `nbgrader generate_assignment` makes of `source`."""
    notebook = copy.deepcopy(source)
    for step in GenerateAssignment.preprocessors.default():
        if step not in NEED_A_COURSE:
            notebook, _ = step().preprocess(notebook, {})
    return notebook


def read_source(path: Path) -> NotebookNode:
    """A source notebook that the teacher may have edited."""
    try:
        notebook = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
        MetadataValidator().validate_nb(notebook)
        release_notebook(notebook)
    except (ValueError, RuntimeError, AttributeError, ValidationError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(
            f"nbgrader cannot use {path}: {reason:.200} Repair it, or move it and assign again."
        ) from error
    return notebook


def write_assignments(folder: Path, numbers: list[str], language: str) -> dict[str, str]:
    """Fill source/ and release/, and say of each file: "written", "unchanged" or "kept".

    The release is made from the source that is in the folder, so it follows the teacher's edits.
    """
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file. Name a folder, new or existing.")
    states = {}
    for number in numbers:
        name = assignment_name(number, language)
        source, release = (f"{part}/{name}/{name}.ipynb" for part in ("source", "release"))
        states[source] = _write(folder, source, source_notebook(number, language))
        states[release] = _write(folder, release, release_notebook(read_source(folder / source)))
    return states


def _write(folder: Path, name: str, notebook: NotebookNode) -> str:
    """A file is replaced only if it is still byte for byte as it was written here."""
    try:
        record = dict(json.loads((folder / RECORD).read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError):
        record = {}
    file, content = folder / name, f"{nbformat.writes(notebook)}\n".encode()
    if os.path.lexists(file):
        if (present := file.read_bytes()) == content:
            return "unchanged"
        if hashlib.sha256(present).hexdigest() != record.get(name):
            return "kept"
    write_atomically(file, content)
    record[name] = hashlib.sha256(content).hexdigest()
    write_atomically(folder / RECORD, json.dumps(record, indent=1).encode("utf-8"))
    return "written"
