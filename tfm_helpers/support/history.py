"""What a training run keeps: its record, and a copy of its best weights."""

import math
from dataclasses import dataclass, field

from torch import Tensor, nn


@dataclass(repr=False)
class History:
    """The `step_` lists have one entry per optimiser step, and the other lists one per epoch."""

    step_loss: list[float] = field(default_factory=list)
    step_lr: list[float] = field(default_factory=list)
    step_grad_norm: list[float] = field(default_factory=list)  # before clipping
    train_loss: list[float] = field(default_factory=list)
    valid_loss: list[float] = field(default_factory=list)
    valid_score: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # since the start
    best_epoch: int | None = None  # counts from 1; None without validation
    stopped: str = "finished"  # or "patience", "interrupted", "non_finite"

    def add_step(self, loss: float, lr: float, grad_norm: float) -> None:
        self.step_loss.append(loss)
        self.step_lr.append(lr)
        self.step_grad_norm.append(grad_norm)

    def add_epoch(
        self, loss: float, valid_loss: float | None, score: float | None, seconds: float
    ) -> None:
        self.train_loss.append(loss)
        self.valid_loss += [] if valid_loss is None else [valid_loss]
        self.valid_score += [] if score is None else [score]
        self.seconds.append(seconds)

    def __repr__(self) -> str:
        return (
            f"History({len(self.train_loss)} epochs, {len(self.step_loss)} steps, "
            f"best_epoch={self.best_epoch}, stopped={self.stopped!r})"
        )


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
