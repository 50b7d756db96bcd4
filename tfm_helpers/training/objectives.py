"""What the loop is told about a task: functions from a model and a batch to a number."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from ..modes import evaluating
from .devices import device_of, to_device

Objective = Callable[[nn.Module, Any], Tensor]
Count = Callable[[Any], int]


def classification_loss(model: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
    """The mean cross-entropy of a batch of (inputs, class numbers)."""
    inputs, classes = batch
    return F.cross_entropy(model(inputs), classes)


def classification_accuracy(model: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
    """The share of a batch of (inputs, class numbers) that the model gets right."""
    inputs, classes = batch
    return (model(inputs).argmax(dim=-1) == classes).float().mean()


def count_rows(batch: Any) -> int:
    """The length of the first tensor in a batch."""
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    return count_rows(batch[0]) if isinstance(batch, tuple | list) else len(batch)


def evaluate(
    model: nn.Module, objective: Objective, batches: Iterable[Any], *, count: Count = count_rows
) -> float:
    """The mean of `objective` over all batches, with no dropout and no gradients.

    Each batch weighs as much as `count(batch)`, so a short last batch does not count double.
    """
    total, seen, device = 0.0, 0, device_of(model)
    with evaluating(model):
        for batch in batches:
            if size := count(batch):
                total += size * float(objective(model, to_device(batch, device)))
                seen += size
    if not seen:
        raise ValueError("There is nothing to evaluate: the batches are empty.")
    return total / seen
