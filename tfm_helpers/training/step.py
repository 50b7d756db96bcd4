"""One optimiser step: forward, backward, clip, update."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from .devices import device_of, to_device
from .objectives import Count, Objective

PRECISIONS = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


class Stepper:
    """Holds what lasts from step to step: AdamW's averages and, for fp16, the loss scale."""

    def __init__(
        self,
        model: nn.Module,
        loss_fn: Objective,
        count: Count,
        weight_decay: float,
        clip: float | None,
        precision: str,
    ):
        if precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {list(PRECISIONS)}; got {precision!r}.")
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        if not self.parameters:
            raise ValueError("The model has nothing to train: no parameter requires a gradient.")
        self.model, self.loss_fn, self.count, self.clip = model, loss_fn, count, clip
        self.device, self.dtype = device_of(model), PRECISIONS[precision]
        # Weight decay is for matrices. Pulling biases and LayerNorm gains to zero only hinders.
        groups = [
            {"params": [p for p in self.parameters if p.dim() > 1], "weight_decay": weight_decay},
            {"params": [p for p in self.parameters if p.dim() <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, fused=self.device.type in ("cpu", "cuda"))
        # Small gradients round to zero in fp16, so the loss is scaled up for the backward pass.
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=precision == "fp16")

    def step(
        self, batches: Sequence[Any], lr: float, inspect: Callable[[nn.Module], object] | None
    ) -> tuple[float, float]:
        """Take one step on the batches together. Returns the loss and the gradient's norm.

        Raises NotFinite, with the weights untouched, if either is not finite.
        """
        self.optimizer.zero_grad()
        sizes, loss = [self.count(batch) for batch in batches], 0.0
        for batch, size in zip(batches, sizes, strict=True):
            if not size:
                continue
            with torch.autocast(self.device.type, self.dtype, enabled=self.dtype is not None):
                # Weighting by size gives the gradient of one big batch, even if the parts differ.
                part = self.loss_fn(self.model, to_device(batch, self.device)) * size / sum(sizes)
            self.scaler.scale(part).backward()
            loss += part.item()
        if not math.isfinite(loss):
            raise NotFinite(f"The loss became {loss}")
        self.scaler.unscale_(self.optimizer)
        if inspect is not None:
            inspect(self.model)
        norm = float(nn.utils.clip_grad_norm_(self.parameters, self.clip or math.inf))
        # In fp16 an overflow is routine: the scaler skips that step and lowers its scale.
        if not math.isfinite(norm) and not (
            self.scaler.is_enabled() and self.scaler.get_scale() > 1e-3
        ):
            raise NotFinite(f"The gradient's norm became {norm}")
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss, norm


class NotFinite(Exception):
    """A step met NaN or infinity. The loop adds the step's number and the likely causes."""
