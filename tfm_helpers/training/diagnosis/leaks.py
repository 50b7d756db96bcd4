"""Change what must not matter, or what must, and see whether the logits move."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor

from ...language import say
from .interventions import NoisyPadding
from .report import CannotRun, Outcome, sentences
from .subject import Subject, gap

Experiment = Callable[..., float]  # takes grad=, and returns how far the logits moved


def batch_leak(subject: Subject) -> Outcome:
    ids, tolerance = subject.probe, subject.tolerance()
    if len(ids) < 2:
        raise CannotRun(say("The model takes only one row at a time."))

    def replace_others(row: int, keep: int, grad: bool) -> float:
        changed = subject.padded(subject.others(ids), keep)
        changed[row] = ids[row]
        return gap(subject.read(ids, grad=grad)[row], subject.read(changed, grad=grad)[row])

    def move_rows(grad: bool) -> float:
        moved = subject.read(ids.roll(1, 0), grad=grad).roll(-1, 0)
        return gap(subject.read(ids, grad=grad), moved)

    full, half = ids.size(1), (ids.size(1) + 1) // 2
    change = _largest(partial(replace_others, *case) for case in [(0, half), (-1, full)])
    if change > tolerance:
        subject.rows_mix = True
        return True, _moved(say("Replacing the other rows"), change, tolerance)
    if (moved := _largest([move_rows])) > tolerance:
        return True, _moved(say("Giving a row another place in the batch"), moved, tolerance)
    return False, _moved(
        say("Replacing or reordering the other rows"), max(change, moved), tolerance
    )


def future_leak(subject: Subject, causal: bool) -> Outcome:
    if not causal:
        raise CannotRun(say("It is for models that predict the next token. Pass causal=True."))
    ids, tolerance = _rows(subject), subject.tolerance()
    length = ids.size(1)
    if len(subject.shape) == 2:
        raise CannotRun(
            say("The model gives one result for a row, so there are no earlier outputs.")
        )
    if length < 2:
        raise CannotRun(say("It needs rows of two tokens or more."))

    def replace_from(start: int, grad: bool) -> float:
        changed = torch.cat([ids[:, :start], subject.others(ids)[:, start:]], dim=1)
        return gap(*(subject.read(rows, grad=grad)[:, :start] for rows in (ids, changed)))

    starts = sorted({1, 2, 3, length // 2, length - 1} & set(range(1, length)))
    change = _largest(partial(replace_from, start) for start in starts)
    if change > tolerance:
        return True, say(
            "Replacing later tokens moved an earlier logit by {change:.2g}; "
            "rounding explains {tolerance:.0e} at most.",
            change=change,
            tolerance=tolerance,
        )
    return False, _moved(say("Replacing later tokens"), change, tolerance)


def padding_leak(subject: Subject) -> Outcome:
    if subject.pad_id is None:
        raise CannotRun(say("pad_id is None, so there is no padding."))
    tolerance, real = subject.tolerance(), subject.real(subject.ids)
    left = bool((real[:, 1:] & ~real[:, :-1]).any())  # the side on which the given batch is padded
    try:
        change = _amount_of_padding(subject, left)
    except CannotRun:  # a model of one fixed length
        if (noisy := _content_of_padding(subject, left)) is None:
            raise
        return noisy > tolerance, _moved(say("Noise in the padding's embeddings"), noisy, tolerance)
    if change == torch.inf:
        return True, say(
            "The same tokens give finite logits with one amount of padding, NaN with another."
        )
    if left:
        action = say("Padding with id {pad_id} on the left", pad_id=subject.pad_id)
    else:
        action = say("Padding with id {pad_id} on the right", pad_id=subject.pad_id)
    evidence, remark = _moved(action, change, tolerance), ""
    if change > tolerance and left and _only_moves_positions(subject, tolerance):
        remark = say("But the padding is never read: it only shifts the positions.")
        return False, sentences(evidence, remark)
    if change > tolerance and not left and "future_leak" in subject.found:
        remark = say("Mend future_leak first, because this padding lies in the future.")
    return change > tolerance, sentences(evidence, remark)


def _amount_of_padding(subject: Subject, left: bool) -> float:
    ids = _rows(subject)
    length = ids.size(1)

    def compare(keep: int, short: int, long: int, grad: bool) -> float:
        results = []
        for total in (short, long):
            full = torch.cat([ids, ids], dim=1)[:, :total]
            rows = subject.padded(full, keep, left=left)
            # One row fills the width, or a model that trims its batch would never see the padding.
            count = max(1, len(rows) - 1)
            rows[count:] = full[count:]
            logits = subject.read(rows, grad=grad)[:count]
            results.append(subject.scored(logits, rows[:count]))
        finite = {bool(result.isfinite().all()) for result in results}
        return torch.inf if len(finite) > 1 and "non_finite" not in subject.found else gap(*results)

    half = (length + 1) // 2
    cases = [(half, half, length), (half, half + 1, length), (length - 1, length - 1, length)]
    cases = [case for case in cases if 0 < case[1] < case[2]]
    if subject.may_exceed:
        cases.append((length, length, length + half))
    if not cases:
        raise CannotRun(say("It needs rows of two tokens or more."))
    return _largest(partial(compare, *case) for case in cases)


def _content_of_padding(subject: Subject, left: bool) -> float | None:
    """None if the model's embedding look-up cannot be found."""
    probe = _rows(subject)
    ids = subject.padded(probe, (probe.size(1) + 1) // 2, left=left)
    if subject.pad_id is None or subject.real(ids).all():
        return None
    with NoisyPadding(ids, subject.pad_id) as mode:
        noisy = subject.scored(subject.read(ids), ids)
    return gap(subject.scored(subject.read(ids), ids), noisy) if mode.reached else None


def _only_moves_positions(subject: Subject, tolerance: float) -> bool:
    """Padding on the left changes the real tokens' positions, however well it is masked."""
    if (_content_of_padding(subject, left=True) or 0) > tolerance:
        return False
    if _amount_of_padding(subject, left=False) <= tolerance:
        return True
    # A model made for left padding reads the last place. Any other counts its padding.
    return (_content_of_padding(subject, left=False) or 0) > tolerance


def order_blind(subject: Subject) -> Outcome:
    ids = _rows(subject)
    length = ids.size(1)
    if length < 2:
        raise CannotRun(say("It needs rows of two tokens or more."))

    def shuffle(keep: int, grad: bool) -> float:
        # The ends stay: pooling the first or last token tells it from the rest without positions.
        start, end = (1, keep - 1) if keep >= 4 else (0, keep)
        cycle = start + torch.randperm(end - start, generator=subject.generator, device="cpu")
        order = torch.arange(length, device="cpu")
        order[cycle] = cycle.roll(1)
        rows = subject.padded(ids, keep)
        before, after = subject.read(rows, grad=grad), subject.read(rows[:, order], grad=grad)
        if before.dim() == 2:
            return gap(before, after)
        return min(gap(same[:, :keep], after[:, :keep]) for same in (before, before[:, order]))

    def measure() -> tuple[float, float]:
        keeps = {length, length - 1 if length > 4 else length}
        return _largest(partial(shuffle, keep) for keep in keeps), subject.tolerance()

    def shake(value: Tensor) -> Tensor:
        matrix = value.dim() > 1 and bool(value.any())
        return value + subject.noise(value) / value.size(-1) ** 0.5 if matrix else value

    change, tolerance = measure()
    evidence, remark = _moved(say("Shuffling the tokens"), change, tolerance), ""
    if change > tolerance:
        return False, evidence
    with subject.changed(shake):  # small first weights can hide a sense of order that is there
        shaken, shaken_tolerance = measure()
    if shaken > shaken_tolerance:
        return False, _moved(say("With noise on the weights, shuffling"), shaken, shaken_tolerance)
    if subject.rows_mix:
        raise CannotRun(say("The batch and the length may be swapped. Mend batch_leak first."))
    if subject.epsilon > 1e-6:
        raise CannotRun(
            say("The model computes in 16 bits, whose rounding can hide a sense of order.")
        )
    if gap(subject.read(ids), subject.read(subject.others(ids))) <= tolerance:
        if subject.found & {"dead_parameters", "cannot_overfit"}:
            raise CannotRun(
                say("The output does not depend on the tokens at all. Mend that first.")
            )
        remark = say("Even replacing every token changes nothing: the input is lost on the way.")
    elif len(subject.shape) == 3:
        remark = say("The outputs only moved with their tokens.")
    return True, sentences(evidence, remark)


def _rows(subject: Subject) -> Tensor:
    """If rows leak into each other, one row at a time keeps that out of the other checks."""
    return subject.probe[:1] if subject.rows_mix else subject.probe


def _largest(experiments: Iterable[Experiment]) -> float:
    """Run each with and without gradients. It is enough that one of them can run."""
    changes, reasons = [], []
    for experiment in experiments:
        for grad in (False, True):
            try:
                changes.append(experiment(grad=grad))
            except CannotRun as reason:
                reasons.append(reason)
    if not changes:
        raise reasons[0]
    return max(changes)


def _moved(action: str, change: float, tolerance: float) -> str:
    if change > tolerance:
        return say(
            "{action} moved a logit by {change:.2g}; rounding explains {tolerance:.0e} at most.",
            action=action,
            change=change,
            tolerance=tolerance,
        )
    return say("{action} moved no logit by more than rounding can.", action=action)
