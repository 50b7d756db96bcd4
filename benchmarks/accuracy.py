"""Test accuracy beside the n-gram baseline. No setting was chosen on these test parts."""

import random
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import torch

import tfm_helpers as tfm
from tfm_helpers.support.rows import Rows

from .table import table, target

HEADER = ("Data", "Training rows", "Transformer", "Each run", "N-grams", "Longest run", "Targets")
# The settings for news_large, chosen on its dev file.
LARGE: dict[str, Any] = {
    "epochs": 12,
    "batch_size": 256,
    "lr": 1.2e-3,
    "adversarial": 0.45,
    "token_dropout": 0.25,
}
Train = Callable[..., tfm.TextClassifier]


def plain(device: torch.device) -> list[str]:
    """Chapter 08's model for real titles, at twice its width, on five splits."""
    splits = [tfm.split(tfm.load_news(), seed=seed) for seed in range(5)]
    line, ours, _, seconds = _compare("`news`, 4 classes", splits, partial(_plain, device=device))
    aims = target("at least 90%", ours >= 90), target("30 s", seconds <= 30)
    return table(HEADER, [(*line, "; ".join(aims))])


def large(device: torch.device) -> list[str]:
    recipe = partial(tfm.train_classifier, device=device, **LARGE)
    line, ours, theirs, seconds = _compare("`news_large`", [tfm.load_news_large()] * 3, recipe)
    aims = (
        target("above the baseline", ours > theirs),
        target("91.2%", ours >= 91.2),
        target("180 s", seconds <= 180),
    )
    return table(HEADER, [(*line, "; ".join(aims))])


def defaults(device: torch.device) -> list[str]:
    """`train_classifier(train)` with nothing set, so the validation part goes unused."""
    lines = []
    for name, rows in _sets().items():
        train, _, test = tfm.split(rows, (7, 1, 2))
        for part in (train, train[:2000]):
            recipe = partial(tfm.train_classifier, device=device)
            line, ours, theirs, _ = _compare(name, [(part, None, test)] * 3, recipe)
            lines.append((*line, target("at most 1 point under", ours >= theirs - 1)))
    return table(HEADER, lines)


def few_rows(device: torch.device) -> list[str]:
    """As `defaults`, but each run trains on rows of its own, since which they are matters."""
    lines, recipe = [], partial(tfm.train_classifier, device=device)
    for name, rows in _sets().items():
        train, _, test = tfm.split(rows, (7, 1, 2))
        for count in (300, 1000):
            splits = [(random.Random(seed).sample(train, count), None, test) for seed in range(3)]
            line, ours, theirs, _ = _compare(name, splits, recipe)
            lines.append((*line, target("at most 1 point under", ours >= theirs - 1)))
    return table(HEADER, lines)


def _sets() -> dict[str, Rows]:
    return {
        "`news`, 4 classes": tfm.load_news(4),
        "`news`, 10 classes": tfm.load_news(10),
        "`reviews`": tfm.load_reviews(),
    }


def _compare(
    name: str, splits: Sequence[Sequence[Any]], recipe: Train
) -> tuple[list[str], float, float, float]:
    """Run number i has the seed i. Returns the cells, both mean scores, and the longest time."""
    scores, baselines, seconds = [], [], []
    for seed, (train, valid, test) in enumerate(splits):
        started = time.perf_counter()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* texts were cut")
            classifier = recipe(train, valid, seed=seed)
            seconds.append(time.perf_counter() - started)
            scores.append(100 * classifier.accuracy(test))
        baselines.append(100 * tfm.NgramBaseline(train).accuracy(test))
    ours, theirs, each = fmean(scores), fmean(baselines), ", ".join(f"{s:.1f}" for s in scores)
    cells = [name, f"{len(train):,}", f"{ours:.2f}%", each, f"{theirs:.2f}%"]
    return [*cells, f"{max(seconds):.0f} s"], ours, theirs, max(seconds)


def _plain(train: Rows, valid: Rows, seed: int, device: torch.device) -> tfm.TextClassifier:
    vocab = tfm.Vocabulary.build(title for title, _ in train)
    labels = sorted({label for _, label in train})
    train_set, valid_set = (tfm.TextDataset(rows, vocab, labels) for rows in (train, valid))
    torch.manual_seed(seed)
    model = tfm.TransformerClassifier(len(vocab), d_model=128, nhead=4, num_layers=2, dim_ff=256)
    tfm.fit(
        model,
        tfm.classification_loss,
        tfm.make_batches(train_set, 32, shuffle=True, sort_by_length=True, seed=seed),
        tfm.make_batches(valid_set, 32),
        epochs=6,
        score_fn=tfm.classification_accuracy,
        patience=3,
        device=device,
    )
    return tfm.TextClassifier(model, vocab, labels)
