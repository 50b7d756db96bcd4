"""`diagnose`: examine any model that maps ids to logits, by its behaviour alone."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from ...language import say, speaking
from . import leaks, learning, outputs
from .borrowing import borrowed
from .non_finite import non_finite
from .report import CannotRun, Outcome, Report, run_checks
from .subject import Subject


def diagnose(
    model: nn.Module,
    ids: Tensor,
    targets: Tensor | None = None,
    *,
    pad_id: int | None = 0,
    causal: bool = False,
) -> Report:
    """Look for nine faults in a model that returns (batch, classes) or (batch, length, classes).

    ids      One batch of real input, (batch, length).
    targets  Class numbers, already aligned with the logits; -100 is ignored. With them, it also
             tries to overfit the batch.
    pad_id   The id of padding, or None if there is no such id.
    causal   True if no output may depend on later tokens.

    The model's weights, gradients and mode, and the random state, are left as they were.
    """
    _check_arguments(model, ids, pad_id)
    with borrowed(model) as model:
        try:
            with speaking("en"):  # a failure here becomes an exception, and those are English
                subject = Subject(model, ids, None if pad_id is None else int(pad_id))
        except CannotRun as reason:
            raise ValueError(
                f"{reason}\nmodel(ids) must return logits. If it needs more arguments, or returns "
                "something else, wrap it in a small nn.Module."
            ) from reason.__cause__
        if targets is not None:
            targets = _checked_targets(subject, targets)

        def finite_then_widen() -> Outcome:
            outcome = non_finite(subject, targets)
            subject.widen()
            return outcome

        def overfit_then_undo() -> Outcome:
            with subject.changed(torch.clone):
                return learning.cannot_overfit(subject, targets)

        # The order matters: each check allows for what those before it have found.
        checks: dict[str, Callable[[], Outcome]] = {
            "non_finite": finite_then_widen,
            "dead_parameters": partial(learning.dead_parameters, subject),
            "eval_randomness": partial(outputs.eval_randomness, subject),
            "output_is_probabilities": partial(outputs.output_is_probabilities, subject),
            "batch_leak": partial(leaks.batch_leak, subject),
            "future_leak": partial(leaks.future_leak, subject, causal),
            "padding_leak": partial(leaks.padding_leak, subject),
            "cannot_overfit": overfit_then_undo,
            "order_blind": partial(leaks.order_blind, subject),
        }
        noted = {code: partial(_noting, subject, code, check) for code, check in checks.items()}
        return run_checks(say("Model"), noted)


def _noting(subject: Subject, code: str, check: Callable[[], Outcome]) -> Outcome:
    found, evidence = check()
    if found:
        subject.found.add(code)
    return found, evidence


def _check_arguments(model: nn.Module, ids: Tensor, pad_id: int | None) -> None:
    if not isinstance(model, nn.Module):
        raise ValueError(
            f"model must be an nn.Module that maps ids to logits; got a {type(model).__name__}. "
            "If it holds such a module, pass that."
        )
    if any(parameter.is_meta for parameter in model.parameters()):
        raise ValueError("The model is on the meta device, so it has no weights to examine.")
    if not _is_integer(ids) or ids.dim() != 2 or not ids.numel():
        raise ValueError(
            f"ids must be a tensor of integers, (batch, length), and not empty; got {_kind(ids)}. "
            "For a single sequence, use ids[None]."
        )
    if pad_id is not None and not hasattr(pad_id, "__index__"):
        raise ValueError(f"pad_id must be the id of padding, or None; got {pad_id!r}.")


def _checked_targets(subject: Subject, targets: Tensor) -> Tensor:
    shape = subject.shape
    if not _is_integer(targets) or targets.shape != shape[:-1]:
        raise ValueError(
            f"For logits of shape {tuple(shape)}, targets must be a tensor of class numbers of "
            f"shape {tuple(shape[:-1])}; got {_kind(targets)}."
        )
    targets = targets.to(subject.device, torch.long, copy=True).contiguous()
    if targets.dim() == 2:
        targets[~subject.real(subject.ids)] = learning.IGNORE
    counted, classes = targets[targets != learning.IGNORE], max(2, shape[-1])
    if ((counted < 0) | (counted >= classes)).any():
        raise ValueError(
            f"The targets run from {counted.min()} to {counted.max()}, but the model scores the "
            f"classes 0 to {classes - 1}. Number them from 0, and use -100 for places to ignore."
        )
    return targets


def _is_integer(value: object) -> bool:
    integers = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
    return isinstance(value, Tensor) and value.dtype in integers


def _kind(value: object) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype} {tuple(value.shape)}"
    return f"a {type(value).__name__}"
