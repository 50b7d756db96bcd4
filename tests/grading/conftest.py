import argparse
import copy
import json
from functools import cache

import pytest

from tfm_helpers.course.grading.commands import add_commands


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
    from tfm_helpers.course.grading.release import release_notebook
    from tfm_helpers.course.grading.source import source_notebook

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
