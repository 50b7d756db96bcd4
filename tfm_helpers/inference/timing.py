"""Comparing the speed of functions on a machine that is also doing other things."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch

from ..progress_bars import progress


def median_seconds(calls: Mapping[str, Callable[[], object]], repeats: int = 7) -> dict[str, float]:
    """The median time of each named function, which is called without arguments.

    A first round is not counted, because a first call allocates memory and chooses kernels.
    The functions then take turns, so that a busy spell slows all of them and not just one.
    """
    if repeats < 1:
        raise ValueError(f"repeats must be at least 1; got {repeats}.")
    if not isinstance(calls, Mapping) or not all(map(callable, calls.values())):
        raise ValueError(
            "calls must map names to functions, not to their results, "
            'as in {"fp32": lambda: model(ids)}.'
        )
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in progress(range(1 + repeats), "timing"):
        for name, call in calls.items():
            started = _clock()
            call()
            times[name].append(_clock() - started)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def _clock() -> float:
    # A call only queues work on a GPU, so wait until the work is done.
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    elif torch.backends.mps.is_available():
        torch.mps.synchronize()
    return time.perf_counter()
