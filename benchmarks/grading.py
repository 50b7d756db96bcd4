"""How long `tfm-course grade` takes for a class of thirty, some of whose code misbehaves."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from .table import table, target

HEAD = "def my_attention_pooling(x, query):\n    "
# Students, their answer to the first exercise (None for the solution), and what it should earn.
ANSWERS = [
    (18, None, 3),
    (5, f"{HEAD}return ((x @ query).softmax(-1)[..., None] * x).sum(1)", 0),
    (2, f"{HEAD}return (", 0),
    (3, f"{HEAD}while True: pass", 0),
    (1, f"{HEAD}import os; os._exit(1)", 0),
    (1, f"{HEAD}return input()", 0),
]


def write_class(folder: Path) -> dict[str, int]:
    """Chapter 02's assignment as thirty students might return it, and their right totals."""
    import nbformat

    from tfm_helpers.course.grading.assigning import source_notebook

    notebook, totals = source_notebook("02", "en"), {}
    (cell,) = (cell for cell in notebook.cells if cell.id.endswith("attention_pooling-answer"))
    solution = cell.source
    answers = [(code, points) for count, code, points in ANSWERS for _ in range(count)]
    for number, (code, points) in enumerate(answers):
        cell.source, totals[f"student_{number}"] = code or solution, points + 3
        (folder / f"student_{number}.ipynb").write_text(nbformat.writes(notebook), encoding="utf-8")
    return totals


def run(device: torch.device) -> list[str]:
    """Grading always uses the CPU, with one notebook at a time for each of the threads."""
    try:
        import nbgrader  # noqa: F401
    except ImportError:
        raise FileNotFoundError("Run `python run.py install teaching` first.") from None
    import openpyxl

    jobs = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as returned, tempfile.TemporaryDirectory() as out:
        expected = write_class(Path(returned))
        command = [sys.executable, "-m", "tfm_helpers.course.cli", "grade", returned, "--out", out]
        started, before = time.perf_counter(), sum(os.times()[2:4])
        subprocess.run([*command, "--jobs", str(jobs)], check=True, stdout=subprocess.DEVNULL)
        seconds, processor = time.perf_counter() - started, sum(os.times()[2:4]) - before
        sheet = openpyxl.load_workbook(Path(out, "totals.xlsx")).active
        rows = sheet.iter_rows(min_row=2, values_only=True)
        right = sum(expected[row[0]] == row[2] for row in rows)
    row = (str(len(expected)), str(jobs), str(right), f"{seconds:.0f} s", f"{processor:.0f} s")
    header = ("Submissions", "At a time", "Marked rightly", "Time", "Processor time", "Target")
    return table(header, [(*row, target("300 s", seconds < 300))])
