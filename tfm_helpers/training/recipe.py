"""From (text, label) pairs to a trained TextClassifier, with settings that suit short texts."""

import math
import os
import random
import warnings
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ..data.batching import TextDataset, make_batches
from ..data.rows import check_rows
from ..data.vocabulary import PAD_ID, UNK_ID, Vocabulary
from ..models.classifier import TransformerClassifier
from .devices import pick_device, seeded
from .loop import fit
from .objectives import classification_accuracy, classification_loss
from .text_classifier import TextClassifier

Rows = list[tuple[str, str]]


def train_classifier(
    train: Iterable[tuple[str, str]],
    valid: Iterable[tuple[str, str]] | None = None,
    *,
    seed: int = 0,
    epochs: int | None = None,
    lr: float = 1e-3,
    batch_size: int = 32,
    patience: int | None = None,
    max_len: int = 128,
    d_model: int = 128,
    nhead: int = 4,
    num_layers: int = 2,
    dim_ff: int = 256,
    dropout: float = 0.0,
    token_dropout: float = 0.2,
    checkpoint: str | os.PathLike[str] | None = None,
    device: str | torch.device | None = None,
) -> TextClassifier:
    """Train a character-level Transformer from scratch, and keep its best epoch on `valid`.

    Without `valid`, a tenth of each class is held out of `train`. Without `epochs`, it trains for
    8, or for more if the data is so small that 8 would be under 200 steps. `token_dropout` is the
    share of characters that are hidden in training, so that the model cannot lean on a few.
    """
    if not 0 <= token_dropout < 1:
        raise ValueError(f"token_dropout must be at least 0 and below 1; got {token_dropout}.")
    rows, target = check_rows(train, "train", min_classes=2), pick_device(device)
    rows, held_out = _hold_out(rows, seed) if valid is None else (rows, check_rows(valid, "valid"))
    labels = sorted({label for _, label in rows})
    vocab = Vocabulary.build(text for text, _ in rows)
    if len(vocab) == 2:
        raise ValueError(
            "There are too few rows to learn from: no character occurs twice in train."
        )
    train_set, valid_set = (TextDataset(part, vocab, labels, max_len) for part in (rows, held_out))
    if cut := sum(len(text) > max_len for text, _ in rows + held_out):
        warnings.warn(
            f"{cut} of {len(rows + held_out)} texts were cut to max_len={max_len} characters.",
            stacklevel=2,
        )
    batches = make_batches(train_set, batch_size, shuffle=True, sort_by_length=True, seed=seed)

    def loss_fn(model: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
        ids, classes = batch
        if model.training:
            hidden = torch.rand(ids.shape, device=ids.device) < token_dropout
            ids = ids.masked_fill(hidden & (ids != PAD_ID), UNK_ID)
        return classification_loss(model, (ids, classes))

    with seeded(seed, target):
        model = TransformerClassifier(
            len(vocab), d_model, nhead, num_layers, dim_ff, len(labels), dropout, max_len=max_len
        )
        history = fit(
            model,
            loss_fn,
            batches,
            make_batches(valid_set, batch_size, sort_by_length=True) if held_out else None,
            epochs=max(8, math.ceil(200 / len(batches))) if epochs is None else epochs,
            lr=lr,
            score_fn=classification_accuracy if held_out else None,
            patience=patience,
            checkpoint=checkpoint,
            device=target,
        )
    return TextClassifier(model, vocab, labels, max_len, history=history)


def _hold_out(rows: Rows, seed: int) -> tuple[Rows, Rows]:
    """Take a tenth of each class for validation. A class of under ten rows stays whole."""
    by_label: dict[str, Rows] = defaultdict(list)
    for row in random.Random(seed).sample(rows, len(rows)):
        by_label[row[1]].append(row)
    train = [row for group in by_label.values() for row in group[len(group) // 10 :]]
    return train, [row for group in by_label.values() for row in group[: len(group) // 10]]
