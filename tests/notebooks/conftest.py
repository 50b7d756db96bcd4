import pytest

from tfm_helpers.course.chapters import chapter_files, find_exercises

NOTEBOOKS = chapter_files()


class Chapter:
    def __init__(self, path):
        self.path = path
        self.notebook = pytest.importorskip("nbformat").read(path, as_version=4)
        self.cells = self.notebook.cells
        self.code = [cell for cell in self.cells if cell.cell_type == "code"]
        self.prose = "\n".join(c.source for c in self.cells if c.cell_type == "markdown")
        self.outputs = [output for cell in self.code for output in cell.outputs]

    def tagged(self, *tags):
        return [cell for cell in self.cells if set(tags) & set(cell.metadata.get("tags", []))]

    def exercises(self):
        """(stub cell, check cell, the code of the folded solution) for each exercise."""
        return [(found.stub, found.check, found.solution) for found in find_exercises(self.cells)]


@pytest.fixture(params=NOTEBOOKS, ids=lambda path: path.stem)
def chapter(request):
    return Chapter(request.param)


@pytest.fixture
def chapters():
    return [Chapter(path) for path in NOTEBOOKS]
