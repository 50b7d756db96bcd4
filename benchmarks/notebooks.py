"""The benchmarks that run notebooks. Nothing is written to them."""

import time
from pathlib import Path

import torch

from tfm_helpers.course.chapters import all_chapters

from .table import table, target


def budgets(device: torch.device) -> list[str]:
    """Each chapter in a fresh kernel, whose start is counted."""
    import nbformat

    from tools.refresh import execute

    probe = Path(__file__).with_name("peak.py").read_text(encoding="utf-8")
    lines, core_seconds = [], 0.0
    for chapter in all_chapters():
        notebook = nbformat.read(chapter.path, as_version=4)
        notebook.cells.append(nbformat.v4.new_code_cell(f"{probe}\nprint(peak_megabytes())"))
        started = time.perf_counter()
        execute(notebook)
        seconds = time.perf_counter() - started
        gigabytes = float(notebook.cells[-1].outputs[0].text) / 1000
        limit = 120 if chapter.core else 300 if chapter.number == "18" else 240
        memory = 6 if chapter.number >= "16" else 3
        aim = target(f"{limit} s and {memory} GB", seconds <= limit and gigabytes <= memory)
        lines.append((chapter.path.stem, f"{seconds:.0f} s", f"{gigabytes:.1f} GB", aim))
        core_seconds += seconds * chapter.core
    total = ("The core", f"{core_seconds:.0f} s", "", target("840 s", core_seconds <= 840))
    return table(("Chapter", "Time", "Peak memory", "Budget"), [*lines, total])


def full_size(device: torch.device) -> list[str]:
    """Chapter 12 with FULL = True, and the tables that it shows."""
    import nbformat

    from tools.refresh import chapters, execute

    notebook = nbformat.read(chapters(["12"])[0], as_version=4)
    (size,) = (cell for cell in notebook.cells if cell.source.startswith("FULL = False"))
    size.source = size.source.replace("False", "True", 1)
    execute(notebook)
    shown = (out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", []))
    return [f"{data['text/markdown']}\n" for data in shown if "text/markdown" in data]
