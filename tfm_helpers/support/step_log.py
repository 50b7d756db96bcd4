"""Writing the steps of an epoch into the history, without waiting for the device at each."""

from typing import Self

import torch
from torch import Tensor
from tqdm import tqdm

from .endings import check_number
from .history import History
from .language import say

READ_EVERY = 16


class StepLog:
    """Reads the steps' numbers in one go: after a run's first step, every few, and at the end.

    At a step that failed it raises NotFinite, and the history then holds the steps before it.
    """

    def __init__(self, history: History, bar: tqdm, epoch: int):
        self.history, self.bar, self.epoch = history, bar, epoch
        self.unread: list[tuple[Tensor, float, int]] = []
        self.total, self.seen = 0.0, 0

    @property
    def steps(self) -> int:
        """How many the whole run has taken."""
        return len(self.history.step_loss) + len(self.unread)

    @property
    def mean(self) -> float:
        return self.total / self.seen

    def add(self, numbers: Tensor, rate: float, size: int) -> None:
        """`numbers` is what `Stepper.step` returns."""
        self.unread.append((numbers, rate, size))
        if self.steps == 1 or len(self.unread) >= READ_EVERY:
            self._read()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._read()  # after Stop or an error too, of which a NaN may have been the cause

    def _read(self) -> None:
        if not self.unread:
            return
        values = iter(torch.cat([numbers for numbers, _, _ in self.unread]).tolist())
        steps, self.unread = self.unread, []
        for numbers, rate, size in steps:
            failed, norm, *losses = (next(values) for _ in range(len(numbers)))
            loss = sum(losses)
            if failed:
                check_number(loss, "loss")
                check_number(norm, "gradient's norm")
            self.history.add_step(loss, rate, norm)
            self.total, self.seen = self.total + loss * size, self.seen + size
        self.bar.set_postfix({say("epoch"): self.epoch, say("loss"): self.mean}, refresh=False)
