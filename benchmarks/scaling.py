"""How the time and the memory of `train_classifier` grow from 10,000 to 100,000 rows."""

import multiprocessing
import random
import time
from concurrent.futures import ProcessPoolExecutor

import torch

import tfm_helpers as tfm

from .peak import peak_megabytes
from .table import table, target

SIZES = (10_000, 100_000)
SLACK = 1.2  # how far above proportional still counts as linear


def run(device: torch.device) -> list[str]:
    figures = []
    for size in SIZES:  # a process remembers only its highest peak, so each size gets a new one
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            figures.append(pool.submit(_measure, size, device).result())
    (seconds, memory), (more_seconds, more_memory) = figures
    ratios, limit = (more_seconds / seconds, more_memory / memory), SLACK * SIZES[1] / SIZES[0]
    lines = [
        (f"{SIZES[0]:,}", f"{seconds:.0f} s", f"{memory:.0f} MB", target("60 s", seconds < 60)),
        (f"{SIZES[1]:,}", f"{more_seconds:.0f} s", f"{more_memory:.0f} MB", ""),
        ("Ratio", *(f"{ratio:.1f}×" for ratio in ratios), target("linear", max(ratios) <= limit)),
    ]
    return table(("Rows", "Time", "Memory added", "Target"), lines)


def _measure(size: int, device: torch.device) -> tuple[float, float]:
    """Each text joins the halves of two real titles of one class, so that none is a copy."""
    news, rng = tfm.load_news(10), random.Random(0)
    titles = {name: [title for title, label in news if label == name] for name in tfm.LABEL_GLOSS}
    rows = [
        (title[:10] + rng.choice(titles[label])[10:], label)
        for title, label in rng.choices(news, k=size)
    ]
    tfm.train_classifier(news[:50], epochs=1, device=device)  # loads what torch loads late
    before, started = peak_megabytes(), time.perf_counter()
    tfm.train_classifier(rows, device=device)
    return time.perf_counter() - started, max(1.0, peak_megabytes() - before)
