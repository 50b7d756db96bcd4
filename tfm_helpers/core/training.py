"""The one training loop (chapter 08). It knows no task: it is given a function for the loss.

    for each epoch:
        for each batch:   loss → gradients → clip → AdamW, at the rate that the schedule gives
        score the validation batches, and keep a copy of the best weights

In support/, step_log.py keeps the record, endings.py handles Stop and errors, and checkpoints.py
resumes a run.
"""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..support.checkpoints import Checkpoint
from ..support.devices import compiled, device_of, pick_device, to_device
from ..support.endings import check_number, ending_well
from ..support.history import Best, History
from ..support.language import say
from ..support.modes import evaluating
from ..support.progress_bars import progress_bar
from ..support.same_run import Batches, Run, Settings, Steps
from ..support.step_log import StepLog
from .text import PAD_ID
from .transformer import Decoder, Encoder

Batch = Any  # whatever the loss takes: tensors, alone or in a tuple, list or dict
Objective = Callable[[nn.Module, Batch], Tensor]
Count = Callable[[Batch], int]

PRECISIONS = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


def warmup_cosine(step: int, total_steps: int, warmup_steps: int) -> float:
    """The share of the peak learning rate at `step`, which counts from 1.

    It rises in a straight line to 1 at `warmup_steps`, then falls along half a cosine to 0 at
    `total_steps`.
    """
    _check_steps(step, total_steps, warmup_steps)
    if step <= warmup_steps:
        return step / warmup_steps if warmup_steps else 1.0
    if step >= total_steps:
        return 0.0
    return (1 + math.cos(math.pi * (step - warmup_steps) / (total_steps - warmup_steps))) / 2


def count_rows(batch: Batch) -> int:
    """The length of the first tensor in a batch."""
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    return count_rows(batch[0]) if isinstance(batch, tuple | list) else len(batch)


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
    eps: float = 1e-8,
    clip: float | None = 1.0,
    score_fn: Objective | None = None,
    patience: int | None = None,
    accumulate: int = 1,
    precision: str = "fp32",
    checkpoint_activations: bool = False,
    compile: bool = False,
    count: Count = count_rows,
    on_gradients: Callable[[nn.Module], object] | None = None,
    checkpoint: str | os.PathLike[str] | Checkpoint | None = None,
    device: str | torch.device | None = None,
    description: str | None = None,
) -> History:
    """Train `model` in place with AdamW, and leave it on `device`, in eval mode, at its best epoch.

    loss_fn       (model, batch) -> the mean loss over the `count(batch)` rows or tokens.
    valid         Scored after each epoch. Without it, the last weights are kept.
    warmup_steps  A tenth of all steps unless given.
    schedule      (step, total_steps, warmup_steps) -> the share of `lr` to use.
    eps           AdamW's. Gradients smaller than this get smaller steps.
    score_fn      (model, batch) -> a mean score. The best epoch has the highest score, and among
                  equal scores the lowest validation loss.
    patience      Stop after this many epochs in a row without a new best.
    accumulate    How many batches make one step.
    precision     "fp32", or mixed precision with "bf16" or "fp16".
    compile       Run `loss_fn` and its backward pass through `torch.compile`, on a GPU as CUDA
                  graphs unless batches are accumulated. The first step is slow.
    on_gradients  Called with the model after each backward pass, before clipping.
    checkpoint    A folder, saved to after each epoch. Run the same code again, and it goes on from
                  there to the same result. A folder of another run is refused.

    After Stop (Ctrl+C) or an error, the best weights are put back and the exception goes on. The
    KeyboardInterrupt has the `history` so far.
    """
    _check_settings(train, valid, epochs, lr, eps, clip, score_fn, patience, accumulate)
    model.to(pick_device(device))
    stepper = Stepper(model, loss_fn, count, weight_decay, eps, clip, precision)
    if compile:  # A CUDA graph would overwrite the gradients that were to be added to.
        graphs = stepper.device.type == "cuda" and accumulate == 1
        stepper.compiled = compiled(loss_fn, cuda_graphs=graphs)
    total_steps = epochs * math.ceil(len(train) / accumulate)
    warmup = max(1, total_steps // 10) if warmup_steps is None else warmup_steps
    history, best = History(), Best()
    if checkpoint is not None:  # Say which run this is, and go on from where it stopped.
        steps = Steps(epochs, total_steps, warmup, accumulate, patience)
        settings = Settings(lr, weight_decay, clip, precision, eps)
        run = Run(model, stepper.loss, score_fn, count, train, valid, schedule, steps, settings)
        checkpoint = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
        history, best = checkpoint.resume(run, stepper.optimizer, stepper.scaler)
        train, valid = run.train, run.valid
    started = time.perf_counter() - max(history.seconds, default=0)

    with (
        ending_well(model, history, best),
        _recomputing(model, checkpoint_activations),
        progress_bar(total_steps, say("training: ") if description is None else description) as bar,
    ):
        bar.update(len(history.step_loss))
        for epoch in range(len(history.train_loss) + 1, epochs + 1):
            if history.stopped == "patience":
                break
            model.train()
            with StepLog(history, bar, epoch) as log:  # fills the history, a few steps late
                for batches in _groups(train, accumulate):
                    if size := sum(map(count, batches)):
                        rate = lr * schedule(log.steps + 1, total_steps, warmup)
                        # zero_grad, the loss, backward, clipping and the update: see Stepper below
                        log.add(stepper.step(batches, rate, on_gradients), rate, size)
                    bar.update()
            _check_seen(log.seen, epoch)

            valid_loss = score = None
            if valid is not None:
                valid_loss = evaluate(model, loss_fn, valid, count=count)
                check_number(valid_loss, "validation loss")
                score = evaluate(model, score_fn, valid, count=count) if score_fn else None
                best.offer(model, epoch, (score or 0.0, -valid_loss))
            history.add_epoch(log.mean, valid_loss, score, time.perf_counter() - started)
            if patience is not None and epoch - best.epoch >= patience:
                history.stopped = "patience"
            if checkpoint is not None:
                checkpoint.save(history, best)
    return history


class Stepper:
    """Takes the steps, and holds what lasts between them: AdamW's averages and fp16's scale."""

    def __init__(
        self,
        model: nn.Module,
        loss_fn: Objective,
        count: Count,
        weight_decay: float,
        eps: float,
        clip: float | None,
        precision: str,
    ):
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        _check_stepper(self.parameters, precision)
        self.model, self.loss_fn, self.count, self.clip = model, loss_fn, count, clip
        self.device, self.dtype = device_of(model), PRECISIONS[precision]
        # Weight decay is for matrices. Pulling biases and LayerNorm gains to zero only hinders,
        # and so does decay of the −∞ that forbids a step in a CRF.
        decays = {p: p.dim() > 1 and not p.isinf().any() for p in self.parameters}
        groups = [
            {"params": [p for p in decays if decays[p]], "weight_decay": weight_decay},
            {"params": [p for p in decays if not decays[p]], "weight_decay": 0.0},
        ]
        self.fused = self.device.type in ("cpu", "cuda")  # one kernel updates all the weights
        self.optimizer = torch.optim.AdamW(groups, eps=eps, fused=self.fused)
        # Small gradients round to zero in fp16, so the loss is scaled up for the backward pass.
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=precision == "fp16")
        self.failed = torch.zeros((), dtype=torch.bool, device=self.device)
        self.compiled: Objective | None = None  # steps call it in place of loss_fn

    def loss(self, batch: Batch, loss_fn: Objective | None = None) -> Tensor:
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype is not None):
            return (loss_fn or self.loss_fn)(self.model, to_device(batch, self.device))

    def step(
        self,
        batches: Sequence[Batch],
        lr: float,
        on_gradients: Callable[[nn.Module], object] | None,
    ) -> Tensor:
        """Take one step on the batches together. Returns [failed, the gradient's norm, *losses].

        Reading a number would make Python wait for the device, so none is read. Once the loss or
        the norm has not been finite, `failed` stays set, and no step changes the weights.
        """
        self.optimizer.zero_grad()
        sizes, parts = [self.count(batch) for batch in batches], []
        for batch, size in zip(batches, sizes, strict=True):
            if size:
                # Weighting by size gives the gradient of one big batch, even if the parts differ.
                part = self.loss(batch, self.compiled) * size / sum(sizes)
                self.scaler.scale(part).backward()
                parts.append(part.detach().reshape(1))
        losses = torch.cat(parts)
        self.failed |= ~losses.isfinite().all()
        self.scaler.unscale_(self.optimizer)
        if on_gradients is not None and not self.failed:
            on_gradients(self.model)
        norm = nn.utils.clip_grad_norm_(self.parameters, self.clip or math.inf).to(self.device)
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self._update_unless(overflow=~norm.isfinite())
        return torch.cat([self.failed[None], norm[None], losses])

    def _update_unless(self, overflow: Tensor) -> None:
        if self.scaler.is_enabled():  # It is routine in fp16, until the scale can fall no further.
            self.failed |= overflow & (self.scaler.scale(overflow.float()) <= 1e-3)
        else:
            self.failed |= overflow
        skip = self.failed | overflow
        vars(self.optimizer)["found_inf"] = skip.float() if self.fused else None
        if self.fused or not skip:  # The fused kernel looks at `found_inf` by itself.
            self.optimizer.step()
        self.scaler.update()  # lowers the scale after an overflow


def evaluate(
    model: nn.Module, objective: Objective, batches: Iterable[Batch], *, count: Count = count_rows
) -> float:
    """The mean of `objective` over all batches, with no dropout and no gradients.

    Each batch weighs as much as `count(batch)`, so a short last batch does not count double.
    """
    total, seen, device, means = 0.0, 0, device_of(model), []
    with evaluating(model):
        for batch in batches:
            if size := count(batch):
                means.append((size, objective(model, to_device(batch, device))))
    for size, mean in means:  # Only now does Python wait for the device.
        total, seen = total + size * float(mean), seen + size
    if not seen:
        raise ValueError("There is nothing to evaluate: the batches are empty.")
    return total / seen


def _groups(batches: Iterable[Batch], size: int) -> Iterator[list[Batch]]:
    source = iter(batches)
    while group := list(islice(source, size)):
        yield group


@contextmanager
def _recomputing(model: nn.Module, wanted: bool) -> Iterator[None]:
    """Turn activation checkpointing on for the length of the run."""
    stacks = [m for m in model.modules() if wanted and isinstance(m, Encoder | Decoder)]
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


# ---- What the loop is told about a task: functions from a model and a batch to a number


def classification_loss(model: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
    """The mean cross-entropy of a batch of (inputs, class numbers)."""
    inputs, classes = batch
    return F.cross_entropy(model(inputs), classes)


def classification_accuracy(model: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
    """The share of a batch of (inputs, class numbers) that the model gets right."""
    inputs, classes = batch
    top, guesses = model(inputs).max(dim=-1)
    return ((guesses == classes) & ~top.isnan()).float().mean()  # NaN would pass for class 0


def teacher_forcing_loss(
    model: nn.Module, batch: tuple[Tensor, Tensor], *, label_smoothing: float = 0.0
) -> Tensor:
    """The mean cross-entropy of each real target token, given the true tokens before it.

    A batch is (source, target). Each target row is <bos>, the tokens, <eos>, and then padding.
    `label_smoothing` is the share of each label that is spread evenly over the vocabulary.
    """
    _check_smoothing(label_smoothing)
    source, target = batch
    inputs, labels = _shift(target)
    logits = model(source, inputs)
    total = F.cross_entropy(
        logits.flatten(0, 1),
        labels.flatten(),
        ignore_index=PAD_ID,
        reduction="sum",
        label_smoothing=label_smoothing,
    )
    return total / (labels != PAD_ID).sum().clamp(min=1)  # nothing to predict gives 0, not 0/0


def count_target_tokens(batch: tuple[Tensor, Tensor]) -> int:
    """How many tokens that loss averages over. Pass it to `fit` and `evaluate` as `count`."""
    _, labels = _shift(batch[1])
    return int((labels != PAD_ID).sum())


def _shift(target: Tensor) -> tuple[Tensor, Tensor]:
    """The decoder reads all but the last token, and must predict all but the first."""
    _check_target(target)
    return target[:, :-1], target[:, 1:]


# ---- Guards: they explain bad input, and hold no maths.


def _check_settings(
    train: Batches,
    valid: Batches | None,
    epochs: int,
    lr: float,
    eps: float,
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
        "eps": eps,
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


def _check_stepper(parameters: list[nn.Parameter], precision: str) -> None:
    if precision not in PRECISIONS:
        raise ValueError(f"precision must be one of {list(PRECISIONS)}; got {precision!r}.")
    if not parameters:
        raise ValueError("The model has nothing to train: no parameter requires a gradient.")


def _check_seen(seen: int, epoch: int) -> None:
    if not seen:
        raise ValueError(f"The training batches held nothing in epoch {epoch}.")


def _check_steps(step: int, total_steps: int, warmup_steps: int) -> None:
    if step < 0 or warmup_steps < 0 or total_steps < 1:
        raise ValueError(
            "step and warmup_steps cannot be negative, and total_steps must be at least 1; "
            f"got step={step}, total_steps={total_steps}, warmup_steps={warmup_steps}."
        )


def _check_smoothing(label_smoothing: float) -> None:
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing is a share between 0 and 1; got {label_smoothing}.")


def _check_target(target: Tensor) -> None:
    if target.dim() != 2 or target.size(1) < 2:
        raise ValueError(
            "target must be (batch, length), with <bos> and at least one token to predict; "
            f"got the shape {tuple(target.shape)}."
        )
