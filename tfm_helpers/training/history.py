"""The record of a training run."""

from dataclasses import dataclass, field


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

    def __repr__(self) -> str:
        return (
            f"History({len(self.train_loss)} epochs, {len(self.step_loss)} steps, "
            f"best_epoch={self.best_epoch}, stopped={self.stopped!r})"
        )
