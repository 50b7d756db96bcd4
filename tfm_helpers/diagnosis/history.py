"""`diagnose_history`: put a name to the shape of a loss curve."""

import math
from collections.abc import Iterable
from itertools import pairwise
from statistics import fmean, quantiles

from ..support.history import History
from ..support.language import say
from ..support.rows import refuse_table
from .report import CannotRun, Outcome, Report, run_checks, sentences

MIN_POINTS = 5


def diagnose_history(history: History | Iterable[float]) -> Report:
    """Say whether a run diverged, oscillated, stayed flat or overfitted.

    Pass what `fit` returned, or your own loop's list of losses. For validation losses too, pass
    History(train_loss=..., valid_loss=...). The losses are taken to be cross-entropies.
    """
    if not isinstance(history, History):
        history = History(step_loss=_numbers(history))
    train, valid = _numbers(history.train_loss), _numbers(history.valid_loss)
    losses = _numbers(history.step_loss) or train
    if not losses and history.stopped != "non_finite":
        raise ValueError("The history holds no training loss. Pass what fit returned.")
    broke = history.stopped == "non_finite" or not all(map(math.isfinite, losses + train + valid))

    def shape_check(code: str) -> Outcome:
        """A curve has one shape, so the first of the three that fits is the only one reported."""
        if broke and code == "diverging":
            count = next((i for i, x in enumerate(losses) if not math.isfinite(x)), len(losses))
            return True, say(
                "The run met NaN or infinity after {count} finite losses.", count=count
            )
        if broke:
            raise CannotRun(say("The run met NaN or infinity."))
        if len(losses) < MIN_POINTS:
            raise CannotRun(say("It needs {count} training losses or more.", count=MIN_POINTS))
        outcomes = {
            "diverging": _diverging(losses),
            "oscillating": _oscillating(losses, train),
            "flat": _flat(losses),
        }
        first = next((name for name, (found, _) in outcomes.items() if found), code)
        if outcomes[code][0] and first != code:
            raise CannotRun(say("The loss is {code}. Mend that first.", code=first))
        return outcomes[code]

    return run_checks(
        say("Training"),
        {
            "diverging": lambda: shape_check("diverging"),
            "oscillating": lambda: shape_check("oscillating"),
            "flat": lambda: shape_check("flat"),
            "overfitting": lambda: _overfitting(losses, train, valid, broke),
        },
    )


def _diverging(losses: list[float]) -> Outcome:
    tenths, scale = _tenths(losses), max(losses[0], 0.5)
    best, end = min(tenths), min(tenths[-2:])  # the better of two, as one bad stretch is a swing
    climbed = end > max(1.5 * best, best + 0.25 * scale)
    # A schedule that ends at a rate of 0 brings even a wild run back down, but only to chance.
    exploded = max(tenths) > 2 * scale and end > 0.8 * scale
    return climbed or exploded, say(
        "The loss began at {start:.3g}, reached {top:.3g} at its highest and ended at {end:.3g}.",
        start=losses[0],
        top=max(losses),
        end=tenths[-1],
    )


def _oscillating(losses: list[float], epochs: list[float]) -> Outcome:
    late, scale = losses[len(losses) // 2 :], max(losses[0], 0.5)
    low, *_, high = quantiles(late, n=10, method="inclusive")
    turns = sum((b - a) * (c - b) < 0 for a, b, c in zip(late, late[1:], late[2:], strict=False))
    swings = high - low > 0.5 * scale and fmean(late) > 0.6 * scale and turns >= 2
    setbacks = sum(after - before > 0.1 * scale for before, after in pairwise(epochs))
    evidence = say(
        "In the second half, most losses lie between {low:.3g} and {high:.3g}.", low=low, high=high
    )
    if setbacks >= 2:
        rises = say("An epoch's mean loss rose sharply {count} times.", count=setbacks)
        evidence = sentences(evidence, rises)
    return swings or setbacks >= 2, evidence


def _flat(losses: list[float]) -> Outcome:
    tenths = _tenths(losses)
    # A high rate throws the loss up at once, and coming down from there is not learning.
    start, end = min(tenths[0], max(losses[0], tenths[-1])), tenths[-1]
    evidence = say("The loss went from {start:.3g} to {end:.3g}.", start=losses[0], end=end)
    return end > max(0.9 * start, 0.1), evidence


def _overfitting(
    losses: list[float], train: list[float], valid: list[float], broke: bool
) -> Outcome:
    if broke:
        raise CannotRun(say("The run met NaN or infinity."))
    if len(valid) < 3 or len(valid) != len(train):
        raise CannotRun(
            say("It needs a training and a validation loss for each of 3 epochs or more.")
        )
    best = valid.index(min(valid))
    parted = valid[-1] > 1.1 * valid[best] + 0.02 and train[-1] < 0.9 * train[best]
    apart = train[-1] < 0.25 * valid[-1] and valid[-1] - train[-1] > 0.3 * losses[0]
    return (parted or apart) and train[-1] < valid[-1], say(
        "The validation loss was lowest in epoch {best}, at {lowest:.3g}. In the last, "
        "epoch {last}, it was {valid:.3g} and the training loss was {train:.3g}.",
        best=best + 1,
        lowest=valid[best],
        last=len(valid),
        valid=valid[-1],
        train=train[-1],
    )


def _tenths(losses: list[float]) -> list[float]:
    """The mean of each tenth of the run, which evens out the luck of single batches."""
    count = min(10, len(losses))
    cuts = [len(losses) * part // count for part in range(count + 1)]
    return [fmean(losses[start:end]) for start, end in pairwise(cuts)]


def _numbers(values: Iterable[float]) -> list[float]:
    refuse_table(values, "history")
    try:
        if isinstance(values, str | bytes):
            raise TypeError
        return [float(value.item() if hasattr(value, "item") else value) for value in values]
    except (TypeError, ValueError, RuntimeError):
        raise ValueError(
            f"history must be a History or a list of losses; got {values!r:.60}."
        ) from None
