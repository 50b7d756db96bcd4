"""What the loop is told about a task that turns one sequence into another.

A batch is (source, target). Each target row is <bos>, the tokens, <eos>, and then padding.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from ..data.vocabulary import PAD_ID


def teacher_forcing_loss(
    model: nn.Module, batch: tuple[Tensor, Tensor], *, label_smoothing: float = 0.0
) -> Tensor:
    """The mean cross-entropy of each real target token, given the true tokens before it.

    `label_smoothing` is the share of each label that is spread evenly over the vocabulary.
    """
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing is a share between 0 and 1; got {label_smoothing}.")
    source, target = batch
    inputs, labels = _shift(target)
    logits = model(source, inputs)
    total = F.cross_entropy(
        logits.flatten(0, 1),
        labels.flatten(),
        ignore_index=PAD_ID,
        reduction="sum",
        label_smoothing=label_smoothing,
    )
    return total / (labels != PAD_ID).sum().clamp(min=1)  # nothing to predict gives 0, not 0/0


def count_target_tokens(batch: tuple[Tensor, Tensor]) -> int:
    """How many tokens that loss averages over. Pass it to `fit` and `evaluate` as `count`."""
    _, labels = _shift(batch[1])
    return int((labels != PAD_ID).sum())


def _shift(target: Tensor) -> tuple[Tensor, Tensor]:
    if target.dim() != 2 or target.size(1) < 2:
        raise ValueError(
            "target must be (batch, length), with <bos> and at least one token to predict; "
            f"got the shape {tuple(target.shape)}."
        )
    return target[:, :-1], target[:, 1:]
