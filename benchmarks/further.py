"""Chapters 13 to 16 over seeds: each notebook is run as it stands, and its `scores` are read."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import torch

from tfm_helpers.course.chapters import tags_of

from .table import table, target

Scores = dict[str, float]
CHAPTERS = {"tagging": "13", "generation": "14", "translation": "15", "pretrained": "16"}
TARGETS: dict[str, dict[str, Callable[[Scores], bool]]] = {
    "13": {
        "Entity F1 at least 85": lambda s: s["entity F1, CRF"] >= 0.85,
        "Above the dictionary": lambda s: s["entity F1, CRF"] > s["entity F1, dictionary"],
        "Parts of speech above the most frequent tag": lambda s: (
            s["part-of-speech accuracy, tagger"] > s["part-of-speech accuracy, most frequent tag"]
        ),
    },
    "14": {
        "Perplexity below the bigram model's": lambda s: (
            s["test perplexity, Transformer"] < s["test perplexity, bigram"]
        ),
        "80% well-formed, by plain sampling": lambda s: s["well-formed, temperature 1"] >= 0.8,
        "80% well-formed, with top-p 0.9": lambda s: s["well-formed, top-p 0.9"] >= 0.8,
    },
    "15": {"BLEU at least 23": lambda s: s["BLEU, beam"] >= 23},
    "16": {
        "3 points above n-grams": lambda s: (
            s["lead of frozen features over n-grams, 1,000 labels (points)"] >= 3
        ),
        "Hidden states within 1e-4": lambda s: (
            s["largest difference from BERT's hidden states"] <= 1e-4
        ),
    },
}


def run(chapter: str, seeds: Sequence[int], full: bool, device: torch.device) -> list[str]:
    """The kernels take the device from TFM_DEVICE. A target is met if every seed meets it."""
    runs = [_scores(chapter, seed, full) for seed in seeds]
    rows = [
        (name, f"{fmean(run[name] for run in runs):.4g}", *(f"{run[name]:.4g}" for run in runs))
        for name in runs[0]
    ]
    verdicts = [f"- {target(aim, all(map(met, runs)))}" for aim, met in TARGETS[chapter].items()]
    return [*table(("Score", "Mean", *(f"Seed {seed}" for seed in seeds)), rows), "", *verdicts]


def fine_tuning(seeds: Sequence[int], full: bool, device: torch.device) -> list[str]:
    """Chapter 16 with fine-tuning at every count of labels, for which the notebook has no time."""
    every = "{f'{name}|{n}': x for name, by_count in percent.items() for n, x in by_count.items()}"
    runs = [_scores("16", seed, full, "TUNED_COUNTS = COUNTS", every) for seed in seeds]
    means: dict[str, dict[str, str]] = {}
    for key in (key for key in runs[0] if "|" in key):
        name, count = key.split("|")
        means.setdefault(name, {})[f"{count} labels"] = f"{fmean(run[key] for run in runs):.1f}"
    rows = [(name, *found.values()) for name, found in means.items()]
    return table(("Test accuracy (%)", *means["fine-tuning"]), rows)


def _scores(chapter: str, seed: int, full: bool, change: str = "", read: str = "scores") -> Scores:
    import nbformat

    from tools.refresh import chapters, execute

    notebook = nbformat.read(chapters([chapter])[0], as_version=4)
    # The guards hold the prose to the stored run's seed and size.
    notebook.cells = [c for c in notebook.cells if c.id == "scores" or "guard" not in tags_of(c)]
    (size,) = (cell for cell in notebook.cells if cell.id == "size")
    for default, chosen in (("FULL = False", f"FULL = {full}"), ("SEED = 0", f"SEED = {seed}")):
        if default not in size.source:
            raise ValueError(f"The cell `size` of chapter {chapter} must hold `{default}`.")
        size.source = size.source.replace(default, chosen, 1)
    size.source += f"\n{change}"
    probe = Path(__file__).with_name("peak.py").read_text(encoding="utf-8")
    report = (
        "import json, time\n"
        "used = {'processor seconds': time.process_time(), 'peak GB': peak_megabytes() / 1000}\n"
        f"print(json.dumps({read} | used, default=float))"
    )
    notebook.cells.append(nbformat.v4.new_code_cell(f"{probe}\n{report}"))
    started = time.perf_counter()
    execute(notebook)
    return json.loads(notebook.cells[-1].outputs[0].text) | {
        "seconds": time.perf_counter() - started
    }
