"""A copy of the best weights of a run so far."""

import math
from dataclasses import dataclass, field

from torch import Tensor, nn


@dataclass
class Best:
    epoch: int = 0  # 0 until an epoch has been scored
    rank: tuple[float, float] = (-math.inf, -math.inf)
    weights: dict[str, Tensor] = field(default_factory=dict)

    def offer(self, model: nn.Module, epoch: int, rank: tuple[float, float]) -> None:
        if rank > self.rank:
            # state_dict() alone would not do: its tensors go on changing as training goes on.
            weights = {name: t.to("cpu", copy=True) for name, t in model.state_dict().items()}
            self.weights, self.epoch, self.rank = weights, epoch, rank
