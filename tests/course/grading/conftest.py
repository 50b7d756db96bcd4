import argparse
import copy
import io
import json
import shutil
import subprocess
import zipfile
from collections import namedtuple
from contextlib import contextmanager
from functools import cache

import openpyxl
import pytest

from tfm_helpers.course.grading.commands import add_commands

Total = namedtuple("Total", "name number points waiting notes")


class Notebook:
    """A released assignment in a student's hands. Keys are given without their "chNN-"."""

    def __init__(self, number="02", language="en"):
        self.source, release = _versions(number, language)
        self.json, self.prefix = copy.deepcopy(release), f"ch{number}-"
        self.cells = self.json["cells"]

    def __getitem__(self, key):
        return next(cell for cell in self.cells if cell.get("id") == self.prefix + key)

    def solution(self, name):
        key = f"{self.prefix}{name}-answer"
        return next(cell["source"] for cell in self.source["cells"] if cell["id"] == key)

    def solve(self):
        for ours, theirs in zip(self.source["cells"], self.cells, strict=True):
            if ours["id"].endswith("-answer"):
                theirs["source"] = ours["source"]
        return self

    def answer(self, name, code):
        self[f"{name}-answer"]["source"] = code
        return self

    def write(self, key, text):
        self[key]["source"] = text
        return self

    def sign(self, name, number):
        form = self["student"]["source"].replace("YOUR NAME HERE", name)
        return self.write("student", form.replace("YOUR NUMBER HERE", number))

    def add(self, after, text, kind="code"):
        cell = {"cell_type": kind, "id": f"own-{len(self.cells)}", "metadata": {}, "source": text}
        cell |= {"outputs": [], "execution_count": None} if kind == "code" else {}
        self.cells.insert(self.cells.index(self[after]) + 1, cell)
        return self

    def strip(self):
        for cell in self.cells:
            cell["metadata"] = {}
            del cell["id"]
        return self

    def bytes(self):
        return json.dumps(self.json, ensure_ascii=False, indent=1).encode("utf-8")

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.bytes())
        return path


@cache
def _versions(number, language):
    from tfm_helpers.course.grading.assigning import release_notebook, source_notebook

    source = source_notebook(number, language)
    return json.loads(json.dumps([source, release_notebook(source)]))


@pytest.fixture(scope="session")
def notebook():
    pytest.importorskip("nbgrader")
    return Notebook


@pytest.fixture(scope="session")
def command():
    def run(*words):
        parser = argparse.ArgumentParser()
        add_commands(parser.add_subparsers())
        options = parser.parse_args([str(word) for word in words])
        return options.run(options)

    return run


class Teacher:
    """Has a folder of returned files, and the folder of results beside it."""

    def __init__(self, folder, command):
        self.returned, self.out = folder / "returned", folder / "returned-graded"
        self.sheet, self.command = self.out / "grades.xlsx", command

    def receive(self, files):
        for name, work in files.items():
            (self.returned / name).parent.mkdir(parents=True, exist_ok=True)
            (self.returned / name).write_bytes(work if isinstance(work, bytes) else work.bytes())
        return self

    def grade(self, *options):
        assert self.command("grade", self.returned, *options) == 0
        return self.totals()

    def totals(self, assignment="assignment_02"):
        """By the file that counts."""
        rows = list(openpyxl.load_workbook(self.out / "totals.xlsx")[assignment].values)[1:]
        gone = ["not in the latest" in (row[-3] or "") for row in rows]
        files = [row[-1] + " (gone)" * is_gone for row, is_gone in zip(rows, gone, strict=True)]
        return {f: Total(*row[:4], row[-3] or "") for f, row in zip(files, rows, strict=True)}

    @contextmanager
    def editing(self):
        book = openpyxl.load_workbook(self.sheet)
        yield book.worksheets[0]
        book.save(self.sheet)

    def type(self, file, **entries):
        """Into the last row of that file, in a sheet whose columns have not been moved."""
        columns = {"name": "A", "number": "B", "first": "D", "comment": "H", "total": "K"}
        with self.editing() as tab:
            row = max(cell.row for cell in tab["L"] if cell.value == file)
            for key, value in entries.items():
                tab[f"{columns[key]}{row}"] = value

    def pages(self):
        files = self.out.glob("feedback/assignment_02/*")
        return {file.stem: file.read_text(encoding="utf-8") for file in files}

    def read(self, name):
        return (self.out / name).read_text(encoding="utf-8")

    def files(self):
        return {file: file.read_bytes() for file in self.out.rglob("*.*")}


@pytest.fixture
def teacher(notebook, command, tmp_path, monkeypatch):
    """No process starts: an exercise passes if its answer is the source's, with its markers."""
    from tfm_helpers.course.grading import marking

    def run_steps(steps, language, limits):
        outcomes = {step.name: {} for step in steps if not step.is_test}
        for before, step in zip(steps, steps[1:], strict=False):
            if step.is_test and not step.retries:
                outcomes[step.name] = {"status": "passed" if "SOLUTION" in before.code else "wrong"}
        return outcomes

    monkeypatch.setattr(marking, "run_steps", run_steps)
    return Teacher(tmp_path, command)


@pytest.fixture(scope="session")
def zipped():
    def pack(files, encoding="utf-8"):
        class Member(zipfile.ZipInfo):
            def _encodeFilenameFlags(self):  # as tools do that do not mark their encoding
                return self.filename.encode(encoding), self.flag_bits

        out = io.BytesIO()
        with zipfile.ZipFile(out, "w") as archive:
            for name, work in files.items():
                archive.writestr(Member(name), work if isinstance(work, bytes) else work.bytes())
        return out.getvalue()

    return pack


@pytest.fixture(scope="session")
def libreoffice(tmp_path_factory):
    """Opens a workbook in LibreOffice, and saves it in its place."""
    if not (program := shutil.which("soffice")):
        pytest.skip("LibreOffice is not installed")
    folder = tmp_path_factory.mktemp("libreoffice")

    def save(path):
        line = [program, f"-env:UserInstallation={folder.as_uri()}/profile", "--headless"]
        line += ["--convert-to", "xlsx", "--outdir", folder, path]
        subprocess.run(line, check=True, capture_output=True, timeout=300)
        shutil.move(folder / path.name, path)

    return save
