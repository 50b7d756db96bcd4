"""A trained classifier together with all that it needs to read text, and to be saved."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from ..core.models import TransformerClassifier
from ..core.text import Vocabulary, pad
from ..support.devices import device_of, pick_device
from ..support.endings import check_finite
from ..support.history import History
from ..support.language import say
from ..support.modes import evaluating
from ..support.rows import check_rows, check_texts, share_right
from ..support.saving import damaged
from .fast_classifier import FastClassifier
from .save_and_load import load_model, save_model

PARTS = ("vocab", "labels", "max_len", "lowercase")
Model = TransformerClassifier | FastClassifier


class TextClassifier:
    """Texts in, labels out. Get one from `train_classifier` or `TextClassifier.load`.

    Or wrap a model that you trained yourself: `labels[i]` names its class i. Texts are put in
    lower case if `lowercase` is set, and cut to `max_len` characters, with a warning.
    """

    def __init__(
        self,
        model: Model,
        vocab: Vocabulary,
        labels: Sequence[str],
        max_len: int = 128,
        *,
        lowercase: bool = False,
        history: History | None = None,
    ):
        if not isinstance(model, Model):
            raise ValueError(
                "model must be a TransformerClassifier or a FastClassifier; "
                f"got a {type(model).__name__}."
            )
        sizes = model.config["vocab_size"], model.config["num_classes"]
        if sizes != (len(vocab), len(labels)):
            raise ValueError(
                f"The model has {sizes[0]} tokens and {sizes[1]} classes, but was given "
                f"{len(vocab)} tokens and {len(labels)} labels."
            )
        if not all(isinstance(label, str) for label in labels) or len(set(labels)) < len(labels):
            raise ValueError(f"The labels must be different strings; got {labels!r:.80}.")
        if not isinstance(max_len, int) or max_len < 1:
            raise ValueError(f"max_len must be a whole number of at least 1; got {max_len!r}.")
        if isinstance(model, FastClassifier) and max_len > model.config["max_len"]:
            raise ValueError(
                f"max_len={max_len} is more than the model's, {model.config['max_len']}."
            )
        self.model, self.vocab, self.labels, self.max_len = model, vocab, list(labels), max_len
        self.lowercase, self.history = lowercase, history

    def probabilities(self, texts: Iterable[str], *, batch_size: int = 128) -> Tensor:
        """(texts, classes) probabilities on the CPU, with the columns in the order of `labels`."""
        return self._probabilities(check_texts(texts), batch_size)

    def predict(self, texts: Iterable[str]) -> list[str]:
        """The likeliest label for each text."""
        return self._likeliest(self._probabilities(check_texts(texts)))

    def accuracy(self, rows: Iterable[tuple[str, str]]) -> float:
        """The share of (text, label) pairs that it gets right."""
        rows = check_rows(rows, "rows")
        return share_right(self._likeliest(self._probabilities([text for text, _ in rows])), rows)

    def _likeliest(self, probabilities: Tensor) -> list[str]:
        return [self.labels[i] for i in probabilities.argmax(dim=-1).tolist()]

    def _probabilities(self, texts: list[str], batch_size: int = 128) -> Tensor:
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1; got {batch_size}.")
        texts = [text.lower() if self.lowercase else text for text in texts]
        warn_if_cut(texts, self.max_len, stacklevel=4)
        encoded = [self.vocab.encode(text[: self.max_len]) for text in texts]
        by_length = sorted(range(len(encoded)), key=lambda row: len(encoded[row]))
        result = torch.empty(len(encoded), len(self.labels), dtype=torch.float32)
        with evaluating(self.model):
            for start in range(0, len(encoded), batch_size):
                rows = by_length[start : start + batch_size]
                ids = pad([encoded[row] for row in rows]).to(device_of(self.model))
                result[rows] = check_finite(self.model(ids)).float().softmax(dim=-1).cpu()
        return result

    def parts(self) -> dict[str, Any]:
        """All that is saved beside the model."""
        return {name: getattr(self, name) for name in PARTS}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write it to `folder`. A model already there is replaced only by a whole new one."""
        save_model(folder, self.model, **self.parts())

    @classmethod
    def load(
        cls, folder: str | os.PathLike[str], *, device: str | torch.device | None = None
    ) -> Self:
        """Read what `save` wrote, or the best epoch in a checkpoint of `train_classifier`."""
        model, parts = load_model(folder, device=pick_device(device))
        if not isinstance(model, Model) or set(parts) != set(PARTS):
            raise ValueError(
                f"'{folder}' holds a {type(model).__name__} with the parts {list(parts)}, and not "
                "a TextClassifier. Read it with load_model(folder)."
            )
        try:
            return cls(model, **parts)
        except (TypeError, ValueError) as error:
            reason = "its model, vocabulary and labels do not fit together"
            raise damaged(Path(folder), reason) from error

    def __repr__(self) -> str:
        return f"TextClassifier(labels={self.labels}, {len(self.vocab)} tokens)"


def warn_if_cut(texts: list[str], max_len: int, stacklevel: int) -> None:
    if cut := sum(len(text) > max_len for text in texts):
        message = say(
            "{cut} of {count} texts were cut to max_len={max_len} characters.",
            cut=cut,
            count=len(texts),
            max_len=max_len,
        )
        warnings.warn(message, stacklevel=stacklevel)
