"""Does every parameter get a gradient, and can the model learn one batch by heart?"""

import math
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import chain, zip_longest

import torch
from torch import Tensor, nn

from ..support.language import say
from ..support.modes import changed_weights
from .calling import Batch
from .loss import IGNORE, cross_entropy, need_targets
from .report import CannotRun, Outcome, listed, sentences
from .subject import Subject, rows_of

MAX_ROWS, MAX_TARGETS = 16, 64  # how much of the batch has to be learned
GOAL = 0.2  # times the loss of the best guess that ignores the input
MAX_STEPS, PATIENCE = 300, 50


def dead_parameters(subject: Subject) -> Outcome:
    """It also leaves the model awake for the checks that follow.

    A head or a gate that starts at zero hides all that lies behind it, but only until the first
    step. So zeros that get a gradient are given small random values, as training would do.
    """
    if not subject.trainable:
        raise CannotRun(say("No parameter is trainable."))
    batches = [subject.batch]
    with suppress(CannotRun):
        batches += [subject.probe, subject.padded_probe]
    connected, alive, woken = set[str](), set[str](), dict[nn.Parameter, Tensor]()
    idle = seed = 0
    while idle < 3 * len(batches) and len(alive) < len(subject.trainable):
        batch, seed, idle = batches[seed % len(batches)], seed + 1, idle + 1
        try:
            heads = subject.heads(batch, train=True, seed=seed)
        except CannotRun:
            heads = subject.heads(batch := subject.batch, seed=seed)
        loss = torch.stack([subject.any_loss(head, batch) for head in heads]).sum()
        for name, grad in subject.gradients(loss).items():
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
    telling = "non_finite" not in subject.found and any(
        min(ids.size(1) for ids in batch.values()) > 1 for batch in batches
    )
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
    targets = need_targets(subject, targets)
    if "non_finite" in subject.found:
        raise CannotRun(say("Training would meet NaN or infinity. Mend non_finite first."))
    batch, targets = _small_batch(subject, _without_conflicts(subject, targets))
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
        with changed_weights(subject.model, torch.clone):
            runs.append(losses := _train(subject, batch, targets, lr, GOAL * guess))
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
    if earlier := subject.found & {"bad_initialisation", "source_ignored"}:
        raise CannotRun(say("The loss stayed high. Mend {code} first.", code=min(earlier)))
    return True, say(
        "With the best of {count} learning rates, the loss got no lower than {loss:.2f} "
        "on {total} targets; ignoring the input gives {guess:.2f}.",
        count=len(rates),
        **result,
    )


def _train(subject: Subject, batch: Batch, targets: Tensor, lr: float, goal: float) -> list[float]:
    """Adam with no dropout, until the loss reaches the goal or stops falling."""
    subject.reset()
    # fp32 copies take the steps, because Adam's averages underflow in 16 bits.
    weights = {name: p.data.to(torch.float32, copy=True) for name, p in subject.trainable.items()}
    optimiser = torch.optim.Adam([{"params": list(weights.values())}])
    losses: list[float] = []
    for step in range(MAX_STEPS):
        logits = subject.run(batch, seed=step)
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
    real = {side: subject.real(subject.batch, side) for side in subject.batch}
    for row, tokens in enumerate(subject.batch["ids"].tolist()):
        source = subject.batch["source"][row][real["source"][row]].tolist() if len(real) > 1 else []
        seen = hash(tuple(source))  # of the real tokens so far
        for place in (counted := real["ids"][row].nonzero().flatten().tolist()):
            seen = hash((seen, tokens[place]))
            if targets.dim() == 2:
                places[seen].append(row * len(tokens) + place)
        if targets.dim() == 1 and counted:
            places[seen].append(row)
    given, kept = targets.flatten().tolist(), [IGNORE] * targets.numel()
    for group in places.values():
        if len({given[place] for place in group} - {IGNORE}) == 1:
            for place in group:
                kept[place] = given[place]
    return torch.tensor(kept).to(targets).view(targets.shape)


def _small_batch(subject: Subject, targets: Tensor) -> tuple[Batch, Tensor]:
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
        return subject.batch, chosen
    if targets.dim() == 2:  # spread evenly over the rows
        places = (chosen != IGNORE).nonzero()
        surplus = torch.randperm(len(places), generator=subject.generator, device="cpu")
        chosen[places[surplus[MAX_TARGETS:]].unbind(dim=1)] = IGNORE
    batch = rows_of(subject.batch, rows)
    used = int(subject.real(batch).any(dim=0).nonzero().max()) + 1
    for length in (used, batch["ids"].size(1)):
        if subject.accepts(cut := batch | {"ids": batch["ids"][:, :length]}):
            return cut, chosen[rows] if targets.dim() == 1 else chosen[rows, :length]
    return subject.batch, chosen
