"""Adversarial training on embeddings (Miyato, Dai and Goodfellow, 2017)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

SHORT = 10  # a text of fewer tokens moves less, or the move could turn it into another text


def adversarial_loss(
    model: Any,
    batch: tuple[Tensor, Tensor],
    *,
    size: float = 0.35,
    smoothing: float = 0.1,
    offset: Tensor | float = 0.0,
) -> Tensor:
    """The loss of a `FastClassifier` after each text's vectors are moved the way that hurts most.

    All together they move by `size` times the length of one typical vector (less in a short text).
    `smoothing` is label smoothing, and `offset` is added to the logits, so that the model need not
    learn it. In eval mode it is the plain cross-entropy.
    """
    ids, classes = batch
    if not hasattr(model, "classify"):
        raise ValueError(f"The model must be a FastClassifier; got a {type(model).__name__}.")
    if not size >= 0:
        raise ValueError(f"The size of the adversarial move cannot be negative; got {size}.")
    if not model.training:
        return F.cross_entropy(model(ids), classes)
    x, keep = model.embed(ids)
    if size:
        probe = x.detach().requires_grad_()
        with torch.enable_grad():
            logits = model.classify(probe, keep) + offset
            loss = F.cross_entropy(logits, classes, label_smoothing=smoothing, reduction="sum")
        (slope,) = torch.autograd.grad(loss, probe)
        direction = F.normalize(slope.flatten(1), dim=1).view_as(x)
        typical = x.detach().norm(dim=(1, 2)) / keep.sum(dim=1).clamp(min=SHORT).sqrt()
        x = x + size * typical[:, None, None] * direction
    return F.cross_entropy(model.classify(x, keep) + offset, classes, label_smoothing=smoothing)
