"""The one training loop. It knows no task: it is given a function that computes the loss."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, Protocol

import torch
from torch import nn

from ..language import say
from ..layers.stack import Stack
from ..progress_bars import progress_bar
from .best import Best
from .checkpoints import Checkpoint, fingerprint
from .devices import pick_device
from .failures import OUT_OF_MEMORY, NonFiniteLossError, interruption, is_out_of_memory
from .history import History
from .objectives import Count, Objective, count_rows, evaluate
from .schedule import warmup_cosine
from .step import NotFinite, Stepper


class Batches(Protocol):
    """A list of batches, or a DataLoader."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...


def fit(
    model: nn.Module,
    loss_fn: Objective,
    train: Batches,
    valid: Batches | None = None,
    *,
    epochs: int = 10,
    lr: float = 1e-3,
    warmup_steps: int | None = None,
    schedule: Callable[[int, int, int], float] = warmup_cosine,
    weight_decay: float = 0.01,
    clip: float | None = 1.0,
    score_fn: Objective | None = None,
    patience: int | None = None,
    accumulate: int = 1,
    precision: str = "fp32",
    checkpoint_activations: bool = False,
    count: Count = count_rows,
    on_gradients: Callable[[nn.Module], object] | None = None,
    checkpoint: str | os.PathLike[str] | Checkpoint | None = None,
    device: str | torch.device | None = None,
    description: str = "training",
) -> History:
    """Train `model` in place with AdamW, and leave it on `device`, in eval mode, at its best epoch.

    loss_fn       (model, batch) -> the mean loss over the `count(batch)` rows or tokens.
    valid         Scored after each epoch. Without it, the last weights are kept.
    warmup_steps  A tenth of all steps unless given.
    schedule      (step, total_steps, warmup_steps) -> the share of `lr` to use.
    score_fn      (model, batch) -> a mean score. The best epoch has the highest score, and among
                  equal scores the lowest validation loss.
    patience      Stop after this many epochs in a row without a new best.
    accumulate    How many batches make one step.
    precision     "fp32", or mixed precision with "bf16" or "fp16".
    on_gradients  Called with the model after each backward pass, before clipping.
    checkpoint    A folder, saved to after each epoch. Run the same code again, building the model
                  and the batches anew, and it goes on from there to the same result.

    After Stop (Ctrl+C) or an error, the best weights are put back and the exception goes on. The
    KeyboardInterrupt has the `history` so far.
    """
    _check_settings(train, valid, epochs, lr, clip, score_fn, patience, accumulate)
    model.to(pick_device(device))
    stepper = Stepper(model, loss_fn, count, weight_decay, clip, precision)
    total_steps = epochs * math.ceil(len(train) / accumulate)
    warmup = max(1, total_steps // 10) if warmup_steps is None else warmup_steps
    history, best = History(), Best()
    if checkpoint is not None:
        checkpoint = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
        checkpoint.settings |= {
            "data": [fingerprint(train), valid and fingerprint(valid)],
            "model": {name: t.shape for name, t in model.state_dict().items()},
            "steps": [epochs, total_steps, warmup, accumulate, patience],
            "optimiser": [lr, weight_decay, clip, precision],
        }
        history, best = checkpoint.restore(stepper)
        _skip_epochs(train, len(history.train_loss))
    started = time.perf_counter() - max(history.seconds, default=0)
    try:
        with (
            progress_bar(total_steps, description) as bar,
            _recomputing(model, checkpoint_activations),
        ):
            bar.update(len(history.step_loss))
            for epoch in range(len(history.train_loss) + 1, epochs + 1):
                if history.stopped == "patience":
                    break
                model.train()
                loss_sum, seen = 0.0, 0
                for batches in _groups(train, accumulate):
                    bar.update()
                    if not (size := sum(map(count, batches))):
                        continue
                    step_lr = lr * schedule(len(history.step_loss) + 1, total_steps, warmup)
                    loss, norm = stepper.step(batches, step_lr, on_gradients)
                    history.step_loss.append(loss)
                    history.step_lr.append(step_lr)
                    history.step_grad_norm.append(norm)
                    loss_sum, seen = loss_sum + loss * size, seen + size
                    bar.set_postfix(epoch=epoch, loss=loss_sum / seen, refresh=False)
                if not seen:
                    raise ValueError(f"The training batches held nothing in epoch {epoch}.")
                if valid is not None:
                    valid_loss = evaluate(model, loss_fn, valid, count=count)
                    if not math.isfinite(valid_loss):
                        raise NotFinite(f"The validation loss became {valid_loss}")
                    score = (
                        0.0 if score_fn is None else evaluate(model, score_fn, valid, count=count)
                    )
                    best.offer(model, epoch, (score, -valid_loss))
                    history.valid_loss.append(valid_loss)
                    if score_fn is not None:
                        history.valid_score.append(score)
                history.train_loss.append(loss_sum / seen)
                history.seconds.append(time.perf_counter() - started)
                if patience is not None and epoch - best.epoch >= patience:
                    history.stopped = "patience"
                if checkpoint is not None:
                    checkpoint.save(stepper, history, best)
    except KeyboardInterrupt:
        history.stopped = "interrupted"
        if best.epoch:
            message = say(
                "Stopped after {steps} steps. The model holds the weights of its best epoch, "
                "{epoch}. Its training is not finished: run the cell again before you go on."
            )
        else:
            message = say(
                "Stopped after {steps} steps. The model holds its latest weights. "
                "Its training is not finished: run the cell again before you go on."
            )
        message = message.format(steps=len(history.step_loss), epoch=best.epoch)
        raise interruption(message, history=history) from None
    except NotFinite as error:
        history.stopped = "non_finite"
        raise NonFiniteLossError(str(error), len(history.step_loss) + 1, history) from None
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise torch.OutOfMemoryError(
            OUT_OF_MEMORY.format(step=len(history.step_loss) + 1)
        ) from error
    finally:
        if best.epoch:
            model.load_state_dict(best.weights)
            history.best_epoch = best.epoch
        model.zero_grad()
        model.eval()
    return history


def _skip_epochs(train: Batches, epochs: int) -> None:
    """Bring a loader that shuffles by a seed of its own to where it was."""
    with torch.random.fork_rng(devices=[]):
        for _ in range(epochs):
            for _ in train:
                pass


def _groups(batches: Iterable[Any], size: int) -> Iterator[list[Any]]:
    source = iter(batches)
    while group := list(islice(source, size)):
        yield group


@contextmanager
def _recomputing(model: nn.Module, wanted: bool) -> Iterator[None]:
    """Turn activation checkpointing on for the length of the run."""
    stacks = [module for module in model.modules() if wanted and isinstance(module, Stack)]
    if wanted and not stacks:
        raise ValueError(
            "checkpoint_activations needs a model that holds an Encoder or a Decoder. In a model "
            "of your own, call each layer through torch.utils.checkpoint.checkpoint instead."
        )
    before = [stack.checkpoint_activations for stack in stacks]
    try:
        for stack in stacks:
            stack.checkpoint_activations = True
        yield
    finally:
        for stack, setting in zip(stacks, before, strict=True):
            stack.checkpoint_activations = setting


def _check_settings(
    train: Batches,
    valid: Batches | None,
    epochs: int,
    lr: float,
    clip: float | None,
    score_fn: Objective | None,
    patience: int | None,
    accumulate: int,
) -> None:
    for name, batches in {"train": train, "valid": valid}.items():
        if batches is not None and not (hasattr(batches, "__len__") and len(batches)):
            raise ValueError(f"{name} must be a list or a DataLoader with at least one batch.")
    numbers = {
        "epochs": epochs,
        "lr": lr,
        "clip": clip,
        "patience": patience,
        "accumulate": accumulate,
    }
    for name, number in numbers.items():
        if number is not None and not number > 0:
            raise ValueError(f"{name} must be greater than 0; got {number}.")
    if valid is None and (patience is not None or score_fn is not None):
        raise ValueError(
            "patience and score_fn are measured on validation batches. Pass valid too."
        )
