"""Change what must not matter, or what must, and see whether the logits move."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ..support.language import say
from ..support.modes import changed_weights
from .borrowing import Intercepted
from .calling import Batch
from .report import CannotRun, Outcome, sentences
from .subject import Subject, gap, rows_of

Experiment = Callable[..., float]  # takes grad=, and returns how far the logits moved


def eval_randomness(subject: Subject) -> Outcome:
    runs = 0
    for grad in (False, True):
        first = subject.read_real(subject.batch, grad=grad)
        # A model that skips a layer now and then needs many runs to give itself away.
        for seed in range(1, 25 if subject.drew_random_numbers else 2):
            change = gap(first, subject.read_real(subject.batch, grad=grad, seed=seed))
            if change > subject.repeatable(first):
                return True, say(
                    "In eval mode, two runs on the same ids differ by {change:.2g}.", change=change
                )
            runs += 1
    return False, say("In eval mode, {runs} repeated runs gave the same logits.", runs=runs)


def batch_leak(subject: Subject) -> Outcome:
    batch, tolerance = subject.probe, subject.tolerance()
    if len(batch["ids"]) < 2 or subject.caller.one_row:
        raise CannotRun(say("The model takes only one row at a time."))

    def replace_others(row: int, pad: bool, grad: bool) -> float:
        changed = {side: subject.others(batch, side) for side in batch}
        for side, ids in changed.items():
            changed[side] = subject.padded(ids) if pad else ids
            changed[side][row] = batch[side][row]
        return gap(subject.read(batch, grad=grad)[row], subject.read(changed, grad=grad)[row])

    def move_rows(grad: bool) -> float:
        moved = subject.read({side: ids.roll(1, 0) for side, ids in batch.items()}, grad=grad)
        return gap(subject.read(batch, grad=grad), moved.roll(-1, 0))

    change = _largest(partial(replace_others, *case) for case in [(0, True), (-1, False)])
    if change > tolerance:
        subject.rows_mix = True
        return _moved(say("Replacing the other rows"), change, tolerance)
    _need_source(subject)  # a row that moved would meet another row's source
    if (moved := _largest([move_rows])) > tolerance:
        return _moved(say("Giving a row another place in the batch"), moved, tolerance)
    return _moved(say("Replacing or reordering the other rows"), max(change, moved), tolerance)


def future_leak(subject: Subject, causal: bool) -> Outcome:
    if not causal:
        raise CannotRun(say("It is for models that predict the next token. Pass causal=True."))
    if len(subject.shape) == 2:
        raise CannotRun(
            say("The model gives one result for a row, so there are no earlier outputs.")
        )
    batch, tolerance = _rows(subject), subject.tolerance()
    length = _length(batch, "ids")

    def replace_from(start: int, grad: bool) -> float:
        ids = torch.cat([batch["ids"][:, :start], subject.others(batch, "ids")[:, start:]], dim=1)
        return gap(*(subject.read(b, grad=grad)[:, :start] for b in (batch, batch | {"ids": ids})))

    starts = sorted({1, 2, 3, length // 2, length - 1} & set(range(1, length)))
    change = _largest(partial(replace_from, start) for start in starts)
    if change > tolerance:
        return True, say(
            "Replacing later tokens moved an earlier logit by {change:.2g}; "
            "rounding explains {tolerance:.0e} at most.",
            change=change,
            tolerance=tolerance,
        )
    return _moved(say("Replacing later tokens"), change, tolerance)


# ---- Padding


def padding_leak(subject: Subject) -> Outcome:
    if subject.pad_id is None:
        raise CannotRun(say("No id is known to be padding. If one is, pass it as pad_id."))
    found, evidence = _on_each_side(subject, _padding_leak)
    if not found:
        _need_source(subject)
    return found, evidence


def _padding_leak(subject: Subject, side: str) -> Outcome:
    """Pad at the end at which the given batch is padded."""
    real = subject.real(subject.batch, side)
    real = real[real.any(dim=1)]
    leading = (real.cumsum(dim=1) == 0).sum(dim=1)
    left = bool(2 * leading.sum() > (~real).sum())
    found, evidence = _padded_at(subject, side, left)
    if found and left and leading.max() == 1:  # a row may just begin with that id by chance
        return min((found, evidence), _padded_at(subject, side, False), key=lambda o: o[0])
    if found and not left and side == "ids" and "future_leak" in subject.found:
        raise CannotRun(say("Mend future_leak first, because this padding lies in the future."))
    return found, evidence


def _padded_at(subject: Subject, side: str, left: bool) -> Outcome:
    tolerance = subject.tolerance()
    try:
        change = _amount_of_padding(subject, side, left)
    except CannotRun:  # a model of one fixed length
        if (noisy := _content_of_padding(subject, side, left)) is None:
            raise
        return _moved(say("Noise in the padding's embeddings"), noisy, tolerance)
    if change == torch.inf:
        return True, say(
            "The same tokens give finite logits with one amount of padding, NaN with another."
        )
    if left:
        action = say("Padding with id {pad_id} on the left", pad_id=subject.pad_id)
    else:
        action = say("Padding with id {pad_id} on the right", pad_id=subject.pad_id)
    found, evidence = _moved(action, change, tolerance)
    if found and left and _only_moves_positions(subject, side, tolerance):
        remark = say("But the padding is never read: it only shifts the positions.")
        return False, sentences(evidence, remark)
    return found, evidence


def _amount_of_padding(subject: Subject, side: str, left: bool) -> float:
    batch = _rows(subject)
    length, count = batch[side].size(1), max(1, len(batch[side]) - 1)

    def compare(keep: int, short: int, long: int, grad: bool) -> float:
        results = []
        for total in (short, long):
            full = batch[side].repeat(1, 2)[:, :total]
            padded = batch | {side: subject.padded(full, keep, left=left)}
            # One row fills the width, or a model that trims its batch would never see the padding.
            padded[side][count:] = full[count:]
            logits = subject.read(padded, grad=grad)[:count]
            results.append(subject.scored(logits, rows_of(padded, slice(count))))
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


def _content_of_padding(subject: Subject, side: str, left: bool) -> float | None:
    """How far noise in the padding's embeddings moves the logits. None if they cannot be found."""
    batch, reached = _rows(subject), list[bool]()
    batch[side] = ids = subject.padded(batch[side], left=left)

    def with_noise(func: Callable[..., Tensor], *args: Tensor, **kwargs: object) -> Tensor:
        result = func(*args, **kwargs)
        if func is F.embedding and any(args[0].equal(x.to(args[0])) for x in (ids, ids.T)):
            reached.append(True)
            padding = args[0].eq(subject.pad_id or 0)[..., None]
            return result + subject.noise(result) * result.std() * padding
        return result

    if subject.real(batch, side).all():
        return None
    with Intercepted(with_noise):
        noisy = subject.read_real(batch)
    return gap(subject.read_real(batch), noisy) if reached else None


def _only_moves_positions(subject: Subject, side: str, tolerance: float) -> bool:
    """Padding on the left changes the real tokens' positions, however well it is masked."""
    if (_content_of_padding(subject, side, left=True) or 0) > tolerance:
        return False
    if _amount_of_padding(subject, side, left=False) <= tolerance:
        return True
    # A model made for left padding reads the last place. Any other counts its padding.
    return (_content_of_padding(subject, side, left=False) or 0) > tolerance


# ---- What must matter


def source_ignored(subject: Subject) -> Outcome:
    _need_source(subject)
    batch = _rows(subject)

    def replace(pad: bool, grad: bool) -> float:
        sources = [batch["source"], subject.others(batch, "source")]
        sources = [subject.padded(ids) if pad else ids for ids in sources]
        return gap(*(subject.read(batch | {"source": ids}, grad=grad) for ids in sources))

    experiments = [partial(replace, pad) for pad in (False, True)]
    moved, evidence = _must_move(subject, say("Replacing every token of the source"), experiments)
    return not moved, evidence


def order_blind(subject: Subject) -> Outcome:
    return _on_each_side(subject, _order_blind)


def _order_blind(subject: Subject, side: str) -> Outcome:
    batch = _rows(subject)
    length, per_token = _length(batch, side), side == "ids" and len(subject.shape) == 3

    def shuffle(keep: int, grad: bool) -> float:
        # The ends stay: pooling the first or last token tells it from the rest without positions.
        start, end = (1, keep - 1) if keep >= 4 else (0, keep)
        cycle = start + torch.randperm(end - start, generator=subject.generator, device="cpu")
        order = torch.arange(length, device="cpu")
        order[cycle] = cycle.roll(1)
        rows = subject.padded(batch[side], keep)
        before, after = (subject.read(batch | {side: x}, grad=grad) for x in (rows, rows[:, order]))
        if not per_token:
            return gap(before, after)
        return min(gap(same[:, :keep], after[:, :keep]) for same in (before, before[:, order]))

    shuffles = [partial(shuffle, keep) for keep in {length, length - 1 if length > 4 else length}]
    moved, evidence = _must_move(subject, say("Shuffling the tokens"), shuffles)
    if moved:
        return False, evidence
    if subject.epsilon > 1e-6:
        raise CannotRun(
            say("The model computes in 16 bits, whose rounding can hide a sense of order.")
        )
    replaced = batch | {side: subject.others(batch, side)}
    if gap(subject.read(batch), subject.read(replaced)) > subject.tolerance():
        remark = say("The outputs only moved with their tokens.") if per_token else ""
    elif subject.found & {"dead_parameters", "cannot_overfit", "source_ignored"}:
        raise CannotRun(say("The output does not depend on the tokens at all. Mend that first."))
    else:
        remark = say("Even replacing every token changes nothing: the input is lost on the way.")
    return True, sentences(evidence, remark)


def _must_move(subject: Subject, action: str, experiments: list[partial[float]]) -> Outcome:
    """Small first weights can hide an effect that is there, so it is tried with larger ones too."""

    def shake(value: Tensor) -> Tensor:
        matrix = value.dim() > 1 and bool(value.any())
        return value + subject.noise(value) / value.size(-1) ** 0.5 if matrix else value

    moved, evidence = _moved(action, _largest(experiments), subject.tolerance())
    if not moved:
        with changed_weights(subject.model, shake):
            moved, shaken = _moved(action, _largest(experiments), subject.tolerance())
        if moved:
            evidence = sentences(shaken, say("That was with noise on the weights."))
        elif subject.rows_mix:
            raise CannotRun(say("The batch and the length may be swapped. Mend batch_leak first."))
    return moved, evidence


# ---- Shared


def _on_each_side(subject: Subject, check: Callable[[Subject, str], Outcome]) -> Outcome:
    """A fault on either side is a finding, and a pass needs both."""
    if "source" not in subject.batch:
        return check(subject, "ids")
    texts: dict[bool | None, list[str]] = {True: [], None: [], False: []}
    for side, name in [("source", say("In the source")), ("ids", say("In the decoder's input"))]:
        try:
            found, text = check(subject, side)
            texts[found].append(say("{name}: {text}", name=name, text=text))
        except CannotRun as reason:
            texts[None].append(say("{name}: {text}", name=name, text=reason))
    if texts[None] and not texts[True]:
        raise CannotRun(sentences(*texts[None]))
    return bool(texts[True]), sentences(*texts[True] or texts[False])


def _need_source(subject: Subject) -> None:
    if subject.hides_source:
        raise CannotRun(
            say(
                "The model seems to keep a source of its own, which cannot be varied. Pass the "
                "encoder-decoder itself: diagnose(model, ids, targets, source=source)."
            )
        )


def _rows(subject: Subject) -> Batch:
    """If rows leak into each other, one row at a time keeps that out of the other checks."""
    return rows_of(subject.probe, slice(1 if subject.rows_mix else None))


def _length(batch: Batch, side: str) -> int:
    if batch[side].size(1) < 2:
        raise CannotRun(say("It needs rows of two tokens or more."))
    return batch[side].size(1)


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


def _moved(action: str, change: float, tolerance: float) -> Outcome:
    if change > tolerance:
        return True, say(
            "{action} moved a logit by {change:.2g}; rounding explains {tolerance:.0e} at most.",
            action=action,
            change=change,
            tolerance=tolerance,
        )
    return False, say("{action} moved no logit by more than rounding can.", action=action)
