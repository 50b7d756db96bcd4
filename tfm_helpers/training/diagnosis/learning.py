"""Does every parameter get a gradient, and can the model learn one batch by heart?"""

import math
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import chain, zip_longest

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...language import say
from ...progress_bars import progress
from .report import CannotRun, Outcome, listed, sentences
from .subject import Subject

IGNORE = -100  # the target that cross-entropy skips
MAX_ROWS, MAX_TARGETS = 16, 64  # how much of the batch has to be learned
GOAL = 0.2  # times the loss of the best guess that ignores the input
MAX_STEPS, PATIENCE = 300, 50


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Over the targets that count. A single logit is taken as that of class 1 against class 0."""
    logits, targets = logits[targets != IGNORE].float(), targets[targets != IGNORE]
    return F.cross_entropy(F.pad(logits, (1, 0)) if logits.size(-1) == 1 else logits, targets)


def dead_parameters(subject: Subject) -> Outcome:
    """It also leaves the model awake for the checks that follow.

    A head or a gate that starts at zero hides all that lies behind it, but only until the first
    step. So zeros that get a gradient are given small random values, as training would do.
    """
    if not subject.trainable:
        raise CannotRun(say("No parameter is trainable."))
    batches = [subject.ids]
    with suppress(CannotRun):
        batches += [subject.probe, subject.padded(subject.probe, subject.probe.size(1) // 2 + 1)]
    connected, alive, woken = set[str](), set[str](), dict[nn.Parameter, Tensor]()
    idle = seed = 0
    while idle < 3 * len(batches) and len(alive) < len(subject.trainable):
        ids, seed, idle = batches[seed % len(batches)], seed + 1, idle + 1
        try:
            logits = subject.run(ids, train=True, seed=seed)
        except CannotRun:
            logits = subject.run(ids := subject.ids, seed=seed)
        for name, grad in subject.gradients(subject.any_loss(logits, ids)).items():
            connected.add(name)
            if name not in alive and (grad != 0).any():
                alive.add(name)
                idle, parameter = 0, subject.trainable[name]
                if not parameter.any():
                    parameter.data = woken[parameter] = 0.1 * subject.noise(grad) * (grad != 0)
    subject.reset()  # training mode has moved BatchNorm's statistics
    for parameter, value in woken.items():
        parameter.data = value

    unreached = [name for name in subject.trainable if name not in connected]
    # NaN proves nothing about zeros, and nor does a single token, which attends only to itself.
    telling = "non_finite" not in subject.found and max(ids.size(1) for ids in batches) > 1
    silent = [name for name in subject.trainable if name in connected - alive and telling]
    # A softmax or a norm cancels a bias, such as the keys', while the weights beside it learn.
    working = {name.rpartition(".")[0] for name in alive}
    silent = [
        name
        for name in silent
        if subject.trainable[name].squeeze().dim() > 1 or name.rpartition(".")[0] not in working
    ]
    total = len(subject.trainable)
    hidden = _unregistered(subject)
    if not (dead := len(unreached) + len(silent) + hidden):
        return False, say("The loss reaches all {total} trainable tensors.", total=total)
    parts = [
        say(
            "{dead} of the {total} trainable tensors cannot learn.", dead=dead, total=total + hidden
        )
    ]
    if hidden:
        parts.append(
            say(
                "Used, but missing from model.parameters(): {count}. No optimiser will see them. "
                "Keep layers in an nn.ModuleList or nn.ModuleDict, not in a plain list or dict.",
                count=hidden,
            )
        )
    if unreached:
        parts.append(say("No gradient: {names}.", names=_first_few(unreached)))
    if silent:
        parts.append(say("A gradient of exactly 0: {names}.", names=_first_few(silent)))
    return True, sentences(*parts)


def _first_few(names: list[str]) -> str:
    shown, more = listed(names[:4]), len(names) - 4
    return say("{names} and {more} more", names=shown, more=more) if more > 0 else shown


def _unregistered(subject: Subject) -> int:
    """How many parameters have had a gradient, although the model does not list them."""
    listed = set(subject.model.parameters())
    others = [t for t in subject.values if isinstance(t, nn.Parameter) and t not in listed]
    return sum(parameter.grad is not None for parameter in others)


def cannot_overfit(subject: Subject, targets: Tensor | None) -> Outcome:
    if targets is None:
        raise CannotRun(say("It needs targets."))
    if "non_finite" in subject.found:
        raise CannotRun(say("Training would meet NaN or infinity. Mend non_finite first."))
    ids, targets = _small_batch(subject, _without_conflicts(subject, targets))
    counts = Counter(targets[targets != IGNORE].tolist())
    if len(counts) < 2:
        raise CannotRun(say("It needs two different inputs with different targets."))
    total = counts.total()
    guess = -sum(count / total * math.log(count / total) for count in counts.values())
    large = sum(p.numel() for p in subject.trainable.values()) > 1_000_000
    rates, runs = [1e-3, 1e-4] if large else [1e-2, 1e-3], []
    if any(not p.requires_grad for p in subject.model.parameters()):
        rates.append(0.1)  # a head on a frozen body has to grow large weights
    for lr in rates:
        runs.append(losses := _train(subject, ids, targets, lr, GOAL * guess))
        if losses[-1] <= GOAL * guess:
            return False, say(
                "On {total} targets the loss was {loss:.2g} after {steps} steps.",
                total=total,
                loss=losses[-1],
                steps=len(losses) - 1,
            )
    best = min(runs, key=min)
    result = {"loss": min(best), "total": total, "guess": guess}
    if not subject.trainable:
        return True, say(
            "No parameter is trainable. The loss is {loss:.2f} on {total} targets; "
            "ignoring the input gives {guess:.2f}.",
            **result,
        )
    if len(best) == MAX_STEPS and min(best) < min(0.98 * min(best[:-PATIENCE]), 0.75 * guess):
        raise CannotRun(
            say(
                "After {steps} steps the loss was still falling, at {loss:.2f} on {total} targets; "
                "ignoring the input gives {guess:.2f}.",
                steps=MAX_STEPS,
                **result,
            )
        )
    return True, say(
        "With the best of {count} learning rates, the loss got no lower than {loss:.2f} "
        "on {total} targets; ignoring the input gives {guess:.2f}.",
        count=len(rates),
        **result,
    )


def _train(subject: Subject, ids: Tensor, targets: Tensor, lr: float, goal: float) -> list[float]:
    """Adam with no dropout, until the loss reaches the goal or stops falling."""
    subject.reset()
    # fp32 copies take the steps, because Adam's averages underflow in 16 bits.
    weights = {name: p.data.to(torch.float32, copy=True) for name, p in subject.trainable.items()}
    optimiser = torch.optim.Adam([{"params": list(weights.values())}])
    losses: list[float] = []
    for step in progress(range(MAX_STEPS), say("overfitting one batch")):
        logits = subject.run(ids, seed=step)
        if "output_is_probabilities" in subject.found:  # reported already, so look past it
            logits = logits.float().clamp(min=1e-30).log()
        loss = cross_entropy(logits, targets)
        losses.append(loss.item() if loss.isfinite() else math.inf)
        stuck = step > PATIENCE and min(losses) > 0.995 * min(losses[:-PATIENCE])
        if stuck or not goal < losses[-1] < math.inf or not (grads := subject.gradients(loss)):
            break
        for name, weight in weights.items():
            weight.grad = grads[name].float() if name in grads else None
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimiser.param_groups[0]["lr"] = lr * min(1, (step + 1) / 10)
        optimiser.step()
        for name, weight in weights.items():
            subject.trainable[name].data.copy_(weight)
    return losses


def _without_conflicts(subject: Subject, targets: Tensor) -> Tensor:
    """Ignore the targets that no model could be asked to fit: equal inputs with different answers.

    For an output at each place, the input is the row up to there, as a causal model sees it.
    """
    places = defaultdict(list)
    for row, tokens in enumerate(subject.ids.tolist()):
        seen = 0  # a hash of the real tokens so far
        for place, token in enumerate(tokens):
            if token != subject.pad_id:
                seen = hash((seen, token))
                if targets.dim() == 2:
                    places[seen].append(row * len(tokens) + place)
        if targets.dim() == 1 and any(token != subject.pad_id for token in tokens):
            places[seen].append(row)
    given, kept = targets.flatten().tolist(), [IGNORE] * targets.numel()
    for group in places.values():
        if len({given[place] for place in group} - {IGNORE}) == 1:
            for place in group:
                kept[place] = given[place]
    return torch.tensor(kept).to(targets).view(targets.shape)


def _small_batch(subject: Subject, targets: Tensor) -> tuple[Tensor, Tensor]:
    """A few rows, taken from each class in turn, without the columns that are all padding."""
    by_class = defaultdict(list)
    for row, row_targets in enumerate(targets.view(len(targets), -1).tolist()):
        if counted := [target for target in row_targets if target != IGNORE]:
            by_class[counted[0]].append(row)
    in_turn = [row for row in chain(*zip_longest(*by_class.values())) if row is not None]
    rows = in_turn[: MAX_ROWS if targets.dim() == 1 else MAX_ROWS // 4]
    chosen = torch.full_like(targets, IGNORE)
    chosen[rows] = targets[rows]
    if not rows:
        return subject.ids, chosen
    if targets.dim() == 2:  # spread evenly over the rows
        places = (chosen != IGNORE).nonzero()
        surplus = torch.randperm(len(places), generator=subject.generator, device="cpu")
        chosen[places[surplus[MAX_TARGETS:]].unbind(dim=1)] = IGNORE
    used = int(subject.real(subject.ids[rows]).any(dim=0).nonzero().max()) + 1
    for length in (used, subject.ids.size(1)):
        if subject.accepts(ids := subject.ids[rows, :length]):
            return ids, chosen[rows] if targets.dim() == 1 else chosen[rows, :length]
    return subject.ids, chosen
