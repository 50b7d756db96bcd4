"""The model that `train_classifier` trains when there are too few rows for chapter 12's.

In a few hundred texts, most clues occur once or twice. A linear model adds up such weak clues,
while a free Transformer can fit its texts with a few of them. So this one starts as a linear model,
and leaves that only as far as its gradients insist.
"""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from ..core.attention import masked_mean
from .fast_classifier import FastClassifier

# Adam gives a token seen once as large a step as one seen often. With an eps above most of the
# gradients, a step follows the gradient's size again, as in plain gradient descent.
ADAM_EPS = 7e-3


class FewRowsClassifier(FastClassifier):
    """A `FastClassifier`, with the same arguments, whose logits are nearly a sum over tokens."""

    token_scale = position_scale = 20.0  # the tables learn far faster than the layers
    norm_eps = 1.0  # LayerNorm leaves a small vector small, so a weak clue stays weak

    def __init__(self, *args: Any, **kwargs: Any):
        super().__init__(*args, **kwargs)
        del self.norm
        for table in (self.tokens, self.ngrams.table, self.positions):
            nn.init.zeros_(table.weight)
        # Each class has a fixed direction. A head that learned would favour what was learned first.
        self.head.requires_grad_(False)
        directions = F.normalize(nn.init.orthogonal_(self.head.weight), dim=1)
        self.head.weight.copy_(0.6 * self.head.out_features**0.25 * directions)
        self.head.bias.zero_()

    def pool(self, x: Tensor, keep: Tensor) -> Tensor:
        """A sum over √length, and not a mean: a longer text holds more evidence."""
        pooled = masked_mean(x, keep) * keep.sum(dim=1, keepdim=True).sqrt().to(x.dtype)
        # A new text has fewer known clues than a training text, so among many classes the model
        # would be much less sure than it is right. This factor changes no answer.
        return pooled if self.training else pooled * (2 - 2 / max(2, self.head.out_features))
