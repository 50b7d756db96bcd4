"""The learning-rate schedule."""

import math


def warmup_cosine(step: int, total_steps: int, warmup_steps: int) -> float:
    """The share of the peak learning rate at `step`, which counts from 1.

    It rises in a straight line to 1 at `warmup_steps`, then falls along half a cosine to 0 at
    `total_steps`.
    """
    if step < 0 or warmup_steps < 0 or total_steps < 1:
        raise ValueError(
            "step and warmup_steps cannot be negative, and total_steps must be at least 1; "
            f"got step={step}, total_steps={total_steps}, warmup_steps={warmup_steps}."
        )
    if step <= warmup_steps:
        return step / warmup_steps if warmup_steps else 1.0
    if step >= total_steps:
        return 0.0
    return (1 + math.cos(math.pi * (step - warmup_steps) / (total_steps - warmup_steps))) / 2
