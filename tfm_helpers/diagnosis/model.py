"""`diagnose`: examine any model that maps ids to logits, by its behaviour alone."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeGuard

import torch
from torch import Tensor, nn

from ..support.language import say, speaking
from ..support.progress_bars import progress_bar
from . import leaks, learning, loss
from .borrowing import borrowed
from .calling import Batch, caller_for
from .non_finite import non_finite
from .report import CannotRun, Outcome, Report, run_checks
from .subject import Subject

Checks = dict[str, Callable[[], Outcome]]


def diagnose(
    model: nn.Module,
    ids: Tensor,
    targets: Tensor | None = None,
    *,
    source: Tensor | None = None,
    pad_id: int | Literal["auto"] | None = "auto",
    causal: bool | None = None,
) -> Report:
    """Look for faults in a model that returns (batch, classes) or (batch, length, classes).

    ids      One batch of real input, (batch, length). With `source`, the decoder's input.
    targets  Class numbers, already aligned with the logits; -100 is ignored.
    source   The encoder's input, for an encoder-decoder, which is called as model(source, ids).
    pad_id   The id of padding, or None if there is none. By default 0, or the model's own if it
             comes from transformers.
    causal   True if no output may depend on later ids. By default True with `source`, for our
             LanguageModel, the decoders of transformers and nanoGPT, and if the targets are
             the next tokens.

    The model's weights, gradients and mode, and the random state, are left as they were.
    """
    batch = {"ids": ids} if source is None else {"ids": ids, "source": source}
    _check_arguments(model, batch, pad_id)
    given = None if pad_id is None or pad_id == "auto" else int(pad_id)
    with borrowed(model) as model:
        caller = caller_for(model, source is not None)
        try:
            with speaking("en"):  # a failure here becomes an exception, and those are English
                subject = Subject(caller, batch, caller.pad_id if pad_id == "auto" else given)
        except CannotRun as reason:
            raise ValueError(
                f"{reason}\nmodel(ids) must return logits, or model(source, ids) if you pass "
                "source= for an encoder-decoder. Wrap any other model in a small nn.Module."
            ) from reason.__cause__
        if pad_id == "auto":
            subject.pad_id = caller.pad_id  # the first run can tell more about the model
        if causal is None:
            causal = caller.causal or (
                _is_integer(targets)
                and loss.asks_for_next_token(subject, targets.to(subject.device))
            )
        if targets is not None:
            targets = None if caller.headless else _checked_targets(subject, targets, causal)
        checks = _checks(subject, targets, causal)
        return run_checks(
            say("Model"), {code: partial(_run, subject, checks, code) for code in checks}
        )


def _checks(subject: Subject, targets: Tensor | None, causal: bool) -> Checks:
    """The order matters: each check allows for what those before it have found."""
    checks: Checks = {
        "non_finite": partial(non_finite, subject, targets),
        "unshifted_targets": partial(loss.unshifted_targets, subject, targets),
        "bad_initialisation": partial(loss.bad_initialisation, subject, targets, causal),
        "dead_parameters": partial(learning.dead_parameters, subject),
        "eval_randomness": partial(leaks.eval_randomness, subject),
        "output_is_probabilities": partial(loss.output_is_probabilities, subject),
        "batch_leak": partial(leaks.batch_leak, subject),
        "future_leak": partial(leaks.future_leak, subject, causal),
        "padding_leak": partial(leaks.padding_leak, subject),
        "source_ignored": partial(leaks.source_ignored, subject),
        "cannot_overfit": partial(learning.cannot_overfit, subject, targets),
        "order_blind": partial(leaks.order_blind, subject),
    }
    if not causal or len(subject.shape) == 2:
        del checks["unshifted_targets"]
    if "source" not in subject.batch and not subject.hides_source:
        del checks["source_ignored"]
    return checks


def _run(subject: Subject, checks: Checks, code: str) -> Outcome:
    """One check, under a bar that counts its forward passes."""
    with progress_bar(None, f"{list(checks).index(code) + 1}/{len(checks)} {code}") as bar:
        subject.after_run = bar.update
        found, evidence = checks[code]()
    if found:
        subject.found.add(code)
    return found, evidence


def _check_arguments(model: nn.Module, batch: Batch, pad_id: object) -> None:
    if not isinstance(model, nn.Module):
        raise ValueError(
            f"model must be an nn.Module that maps ids to logits; got a {type(model).__name__}. "
            "If it holds such a module, pass that."
        )
    if any(parameter.is_meta for parameter in model.parameters()):
        raise ValueError("The model is on the meta device, so it has no weights to examine.")
    for name, ids in batch.items():
        if not _is_integer(ids) or ids.dim() != 2 or not ids.numel():
            raise ValueError(
                f"{name} must be a tensor of integers, (batch, length), and not empty; got "
                f"{_kind(ids)}. For a single sequence, use {name}[None]."
            )
        if len(ids) != len(batch["ids"]):
            raise ValueError(f"source has {len(ids)} rows, but ids has {len(batch['ids'])}.")
    if not hasattr(pad_id, "__index__") and pad_id not in (None, "auto"):
        raise ValueError(f"pad_id must be the id of padding, or None; got {pad_id!r}.")


def _checked_targets(subject: Subject, targets: Tensor, causal: bool) -> Tensor:
    shape = subject.shape
    if not _is_integer(targets) or targets.shape != shape[:-1]:
        raise ValueError(
            f"For logits of shape {tuple(shape)}, targets must be a tensor of class numbers of "
            f"shape {tuple(shape[:-1])}; got {_kind(targets)}."
        )
    targets = targets.to(subject.device, torch.long, copy=True).contiguous()
    if targets.dim() == 2:
        targets[~subject.real(subject.batch)] = loss.IGNORE
        if causal:
            targets[targets == -1] = loss.IGNORE  # as nanoGPT writes it
    counted, classes = targets[targets != loss.IGNORE], max(2, shape[-1])
    if ((counted < 0) | (counted >= classes)).any():
        raise ValueError(
            f"The targets run from {counted.min()} to {counted.max()}, but the model scores the "
            f"classes 0 to {classes - 1}. Number them from 0, and use -100 for places to ignore."
        )
    return targets


def _is_integer(value: object) -> TypeGuard[Tensor]:
    integers = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
    return isinstance(value, Tensor) and value.dtype in integers


def _kind(value: object) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype} {tuple(value.shape)}"
    return f"a {type(value).__name__}"
