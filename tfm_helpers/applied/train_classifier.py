"""From (text, label) pairs to a trained TextClassifier, by one of two recipes."""

import math
import os
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import torch

from ..core.text import TextDataset, Vocabulary, make_batches
from ..core.training import classification_accuracy, fit
from ..support.checkpoints import Checkpoint, was_begun_without
from ..support.devices import pick_device
from ..support.endings import interruption
from ..support.language import say
from ..support.modes import seeded
from ..support.rows import Rows, check_rows
from .fast_classifier import FastClassifier, adversarial_loss
from .few_rows import ADAM_EPS, FewRowsClassifier
from .ngrams import common_ngrams
from .save_and_load import written
from .text_classifier import TextClassifier, warn_if_cut

MIN_ROWS, FEW_ROWS, MAX_ROWS = 4, 4_000, 1_000_000
EPOCHS = 10


class Recipe(NamedTuple):
    kind: type[FastClassifier]
    min_counts: tuple[int, int]  # of a pair and of a triple
    min_batch: int
    min_steps: int
    token_dropout: float
    embedding_dropout: float
    loss: dict[str, Any]  # for `adversarial_loss`
    optimiser: dict[str, Any]  # for `fit`


def _leaning(sizes: torch.Tensor, smoothing: float) -> torch.Tensor:
    """The logits that give each class its share of the rows, after that much smoothing."""
    return ((1 - smoothing) * sizes / sizes.sum() + smoothing / len(sizes)).log()


def _for_many_rows(sizes: torch.Tensor) -> Recipe:
    """Chapter 12's. `sizes` counts the rows of each class."""
    # Dropout weakens the evidence in training, so a model learns to lean on the common classes more
    # than whole texts call for. Half of that leaning is supplied as an offset, and gone afterwards.
    return Recipe(
        FastClassifier,
        min_counts=(2, 3),
        min_batch=16,
        min_steps=300,
        token_dropout=0.5,
        embedding_dropout=0.3,
        loss={"size": 0.35, "offset": _leaning(sizes, 0.1) / 2},
        optimiser={"weight_decay": 0.3},
    )


def _for_few_rows(sizes: torch.Tensor) -> Recipe:
    """A pair seen once is a clue too. Weight decay holds the model back; more rows need less."""
    decay = 7 * min(1, 1000 / sizes.sum().item())
    # With more classes, a new text's weak clues lose more to the leaning towards the common ones.
    # So the offset grows from nothing for two classes to half of that leaning for very many.
    offset = (0.5 - 1 / len(sizes)) * _leaning(sizes, 0.3)
    return Recipe(
        FewRowsClassifier,
        min_counts=(1, 2),
        min_batch=32,
        min_steps=150,
        token_dropout=0.3,
        embedding_dropout=0.0,
        loss={"size": 0.0, "offset": offset},
        optimiser={"weight_decay": decay, "eps": ADAM_EPS, "clip": None},
    )


def train_classifier(
    train: Iterable[tuple[str, str]],
    valid: Iterable[tuple[str, str]] | None = None,
    *,
    seed: int = 0,
    epochs: int | None = None,
    lr: float = 3e-3,
    batch_size: int | None = None,
    patience: int | None = None,
    max_len: int = 512,
    d_model: int = 64,
    nhead: int = 4,
    num_layers: int = 1,
    dim_ff: int = 128,
    token_dropout: float | None = None,
    adversarial: float | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    device: str | torch.device | None = None,
) -> TextClassifier:
    """Train a `FastClassifier` from scratch on the lower-cased characters of the texts.

    Under 4,000 rows it is a `FewRowsClassifier`. The recipes above hold the defaults of each.

    valid        The best epoch on these rows is kept. Without them, the last one is.
    epochs       10 unless given, or more if that would be too few steps.
    batch_size   Unless given, it grows with the square root of the rows, up to 256.
    max_len      Longer texts are cut to this many characters, with a warning.
    adversarial  The `size` of `adversarial_loss`.
    checkpoint   A folder, saved to after each epoch. The same call goes on from there.

    After Stop (Ctrl+C), the KeyboardInterrupt has the best `classifier` so far.
    """
    rows, target = _enough_rows(train), pick_device(device)
    labels = sorted({label for _, label in rows})
    held_out = [] if valid is None else _known_labels(check_rows(valid, "valid"), labels)
    rows, held_out = ([(text.lower(), label) for text, label in part] for part in (rows, held_out))
    vocab = Vocabulary.build((text[:max_len] for text, _ in rows), min_freq=1)
    train_set, valid_set = (TextDataset(part, vocab, labels, max_len) for part in (rows, held_out))
    if len(vocab) == 2:
        raise ValueError("Every text of train is empty, so there is nothing to learn from.")
    warn_if_cut([text for text, _ in rows + held_out], max_len, stacklevel=3)
    # A run from a checkpoint of format 1 goes on as it began: just as in chapter 12, at any size.
    cautious = checkpoint is None or not was_begun_without(checkpoint, "cautious")
    sizes = torch.tensor([number for _, number in train_set.items]).bincount().float().to(target)
    recipe = _for_few_rows(sizes) if cautious and len(rows) < FEW_ROWS else _for_many_rows(sizes)
    loss = recipe.loss if adversarial is None else recipe.loss | {"size": adversarial}
    if batch_size is None:
        batch_size = min(256, max(recipe.min_batch, round(0.7 * math.sqrt(len(rows)))))
    batches = make_batches(train_set, batch_size, shuffle=True, sort_by_length=True, seed=seed)
    if epochs is None:
        epochs = max(EPOCHS, math.ceil(recipe.min_steps / len(batches)))

    with seeded(seed, target):
        model = recipe.kind(
            len(vocab),
            d_model,
            nhead,
            num_layers,
            dim_ff,
            len(labels),
            ngrams=common_ngrams((ids for ids, _ in train_set.items), min_counts=recipe.min_counts),
            token_dropout=recipe.token_dropout if token_dropout is None else token_dropout,
            embedding_dropout=recipe.embedding_dropout,
            max_len=max_len,
        )
        run = {
            "seed": seed,
            "config": model.config,
            "adversarial": loss["size"],
            "cautious": cautious,
        }
        classifier = TextClassifier(model, vocab, labels, max_len, lowercase=True)
        parts = written(classifier.parts())
        try:
            classifier.history = fit(
                model,
                partial(adversarial_loss, cautious=cautious, **loss),
                batches,
                make_batches(valid_set, batch_size, sort_by_length=True) if held_out else None,
                epochs=epochs,
                lr=lr,
                score_fn=classification_accuracy if held_out else None,
                patience=patience,
                checkpoint=None if checkpoint is None else Checkpoint(checkpoint, parts, **run),
                device=target,
                **recipe.optimiser,
            )
        except KeyboardInterrupt as stop:
            classifier.history = getattr(stop, "history", None)
            message = say(
                "Stopped. Run the cell again to finish the training. Or, to keep the best "
                "classifier so far, run this next: "
                "import sys; classifier = sys.last_value.classifier"
            )
            raise interruption(message, classifier=classifier) from None
    return classifier


def _enough_rows(train: Iterable[tuple[str, str]]) -> Rows:
    rows = check_rows(train, "train", min_classes=2, max_rows=MAX_ROWS)
    sizes = Counter(label for _, label in rows)
    if len(rows) < MIN_ROWS:
        raise ValueError(
            f"{len(rows)} rows are too few to learn from. It takes {MIN_ROWS} at the very least, "
            "and about 50 of each class for a useful model."
        )
    if max(sizes.values()) == 1:
        raise ValueError(
            f"Each of the {len(rows)} rows has a label of its own, so every class has too few "
            "rows. Are the text and the label swapped? A row is (text, label)."
        )
    return rows


def _known_labels(valid: Rows, labels: list[str]) -> Rows:
    """No epoch can get a row right whose label it never saw, so such rows cannot choose one."""
    unknown = {label for _, label in valid} - set(labels)
    kept = [(text, label) for text, label in valid if label not in unknown]
    if not kept:
        raise ValueError(
            f"valid has none of the labels of train: it has {sorted(unknown)!r:.80}, "
            f"and train has {labels!r:.80}."
        )
    if unknown:
        warnings.warn(
            say(
                "{left} of the {count} rows of valid were left out, because train lacks their "
                "labels: {labels!r:.200}.",
                left=len(valid) - len(kept),
                count=len(valid),
                labels=sorted(unknown),
            ),
            stacklevel=3,
        )
    return kept
