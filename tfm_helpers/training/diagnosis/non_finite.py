"""NaN and infinity on the given batch, and the module in which they first appear."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from .learning import IGNORE, cross_entropy
from .report import CannotRun, Outcome
from .subject import Subject

MODES = {
    "eval mode": {"grad": True, "train": False},
    "eval mode under no_grad": {"grad": False, "train": False},
    "training mode": {"grad": True, "train": True},
}


def non_finite(subject: Subject, targets: Tensor | None) -> Outcome:
    notes = []
    for mode, options in MODES.items():
        subject.reset()
        try:
            if evidence := _examine(subject, targets, mode, **options):
                return True, evidence + _circumstances(subject)
        except CannotRun as reason:  # BatchNorm cannot train on one row, for example
            notes.append(f" Not all could be tried in {mode}. {reason}")
    return False, "The logits and gradients on this batch are finite." + "".join(notes[-1:])


def _examine(subject: Subject, targets: Tensor | None, mode: str, grad: bool, train: bool) -> str:
    ids, tracer = subject.ids, _Tracer(subject.model)
    with tracer.watching():
        logits = subject.run(ids, grad=grad, train=train)
    scored = subject.scored(logits, ids)
    banned = scored.isneginf().all(dim=0)  # a class may be ruled out everywhere on purpose
    if len(scored) and (banned.all() or not scored[:, ~banned].isfinite().all()):
        what = "NaN" if scored.isnan().any() else "infinity"
        where = tracer.forward_origin or tracer.name(subject.model)
        return f"In {mode} the logits hold {what}, which first appears in {where}."
    if not grad:
        return ""
    if targets is None or (targets == IGNORE).all():
        loss = subject.any_loss(logits.masked_fill(banned, 0), ids)
    elif not (loss := cross_entropy(logits, targets)).isfinite():
        return f"In {mode} the loss is {loss.item()}: a target's logit is −∞."
    bad = [name for name, value in subject.gradients(loss).items() if not value.isfinite().all()]
    if not bad:
        return ""
    where = f" It first appears in {tracer.backward_origin}." if tracer.backward_origin else ""
    return f"In {mode} the logits are finite, but the gradient of {bad[-1]} is not.{where}"


def _circumstances(subject: Subject) -> str:
    ruined = [name for name, p in subject.model.named_parameters() if not p.isfinite().all()]
    if ruined:
        return f" The weights {ruined[0]} are not finite themselves."
    empty = (~subject.real(subject.ids).any(dim=1)).nonzero().flatten().tolist()
    return f" Row {empty[0]} of the batch is all padding." if empty else ""


class _Tracer:
    """Follows one pass, through hooks on all modules. A module's own hooks would make torch.nn's
    layers leave their fast path, which is sometimes the one that gives NaN."""

    def __init__(self, model: nn.Module):
        self.names = {module: name for name, module in model.named_modules()}
        self.stack: list[nn.Module] = []  # the modules that are running, outermost first
        self.claimed: set[Any] = set()
        self.forward_origin = self.backward_origin = ""

    def name(self, module: nn.Module) -> str:
        kind, name = type(module).__name__, self.names.get(module, "an unregistered module")
        return f"{name} ({kind})" if name else f"the model's own forward ({kind})"

    @contextmanager
    def watching(self) -> Iterator[None]:
        with (
            register_module_forward_pre_hook(self._enter),
            register_module_forward_hook(self._exit),
        ):
            yield
        self.claimed.clear()  # the steps hold our hooks, so holding the steps would be a cycle

    def _enter(self, module: nn.Module, inputs: Any) -> None:
        if self.stack:
            self._inspect(inputs, self.stack[-1])  # made by the caller's code
        self.stack.append(module)

    def _exit(self, module: nn.Module, inputs: Any, output: Any) -> None:
        self.stack.pop()
        clean = self._inspect(output, module)
        if clean and any(_is_bad(tensor) for tensor in _tensors(inputs)):
            self.forward_origin = ""  # it did no harm, as −∞ before a softmax

    def _inspect(self, values: Any, maker: nn.Module) -> bool:
        clean = True
        for tensor in _tensors(values):
            self._claim(tensor.grad_fn, maker)
            if _is_bad(tensor):
                clean = False
                self.forward_origin = self.forward_origin or self.name(maker)
        return clean

    def _claim(self, last: Any, maker: nn.Module) -> None:
        """The steps of the backward pass that no module has claimed yet belong to this one."""
        waiting = [last]
        while waiting:
            step = waiting.pop()
            if step is not None and step not in self.claimed and not hasattr(step, "variable"):
                self.claimed.add(step)
                step.register_hook(partial(self._note, f"{step.name()}, in {self.name(maker)}"))
                waiting += [earlier for earlier, _ in step.next_functions]

    def _note(self, where: str, made: Any, received: Any) -> None:
        if not self.backward_origin and any(not t.isfinite().all() for t in _tensors(made)):
            self.backward_origin = where


def _tensors(values: Any) -> Iterator[Tensor]:
    if isinstance(values, tuple | list):
        for value in values:
            yield from _tensors(value)
    elif isinstance(values, Tensor) and values.is_floating_point():
        if values.is_nested:
            yield from values.unbind()
        elif values.layout == torch.strided:
            yield values


def _is_bad(tensor: Tensor) -> bool:
    """Not finite, and not an additive mask, which is made of 0 and −∞."""
    return not tensor.isfinite().all() and not ((tensor == 0) | tensor.isneginf()).all()
