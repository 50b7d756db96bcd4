"""Running one experiment over settings and seeds, and saying how sure the result is."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from ..support.endings import interruption
from ..support.language import say
from ..support.progress_bars import progress
from ..support.rows import refuse_table


def sweep(
    experiment: Callable[..., Any],
    grid: Mapping[str, Sequence[Any]],
    seeds: Iterable[int] = (0, 1, 2),
) -> dict[str, list[Any]]:
    """Call `experiment(**setting, seed=seed)` for every combination in `grid` and every seed.

    It returns each setting's results in the order of the seeds, as in {"lr=0.01, nhead=8": [...]},
    which `plots.bars` draws. After Stop, the KeyboardInterrupt has the finished `results`.
    """
    seeds = list(seeds)
    for name, values in {**grid, "seeds": seeds}.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise ValueError(f"{name} needs a list of one value or more; got {values!r:.60}.")
    if "seed" in grid:
        raise ValueError("Give the seeds as seeds=, and not in the grid.")
    settings = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    names = [", ".join(f"{key}={value}" for key, value in s.items()) for s in settings]
    if len(set(names)) < len(names):
        raise ValueError("Two values of one setting print alike. Give each value once.")
    results: dict[str, list[Any]] = {}
    try:
        for name, setting in progress(list(zip(names, settings, strict=True)), say("sweep")):
            results[name] = [experiment(**setting, seed=seed) for seed in seeds]
    except KeyboardInterrupt:
        message = say(
            "Stopped after {done} of {count} settings. To keep their results, run: "
            "import sys; results = sys.last_value.results",
            done=len(results),
            count=len(settings),
        )
        raise interruption(message, results=results) from None
    return results


def mean_interval(values: Iterable[float], confidence: float = 0.95) -> tuple[float, float]:
    """The mean, and the margin on each side of it of Student's t interval."""
    from scipy.stats import t

    refuse_table(values, "values")
    numbers = [float(value) for value in values]
    if len(numbers) < 2:
        raise ValueError(f"An interval needs two values or more; got {len(numbers)}.")
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95; got {confidence}.")
    if not all(map(math.isfinite, numbers)):
        raise ValueError(f"The values must be finite; got {numbers!r:.80}.")
    error = statistics.stdev(numbers) / math.sqrt(len(numbers))
    return statistics.fmean(numbers), float(t.ppf((1 + confidence) / 2, len(numbers) - 1)) * error
