"""NaN and infinity on the given batch, and the module in which they first appear."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from torch.autograd.graph import Node
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from ..support.language import say
from .loss import IGNORE, cross_entropy
from .report import CannotRun, Outcome, sentences
from .subject import Subject


def non_finite(subject: Subject, targets: Tensor | None) -> Outcome:
    """It runs in the model's own precision, and leaves the model in fp32 for the other checks."""
    try:
        return _in_each_mode(subject, targets)
    finally:
        subject.widen()


def _in_each_mode(subject: Subject, targets: Tensor | None) -> Outcome:
    modes = {
        say("eval mode"): {"grad": True, "train": False},
        say("eval mode under no_grad"): {"grad": False, "train": False},
        say("training mode"): {"grad": True, "train": True},
    }
    failures = []
    for mode, options in modes.items():
        subject.reset()
        try:
            if evidence := _examine(subject, targets, mode, **options):
                return True, sentences(evidence, _circumstances(subject))
        except CannotRun as reason:  # BatchNorm cannot train on one row, for example
            failures.append(
                say("Not all could be tried in {mode}. {reason}", mode=mode, reason=reason)
            )
    if len(failures) > 1:  # so no gradient was seen
        raise CannotRun(failures[0])
    return False, sentences(say("The logits and gradients on this batch are finite."), *failures)


def _examine(subject: Subject, targets: Tensor | None, mode: str, grad: bool, train: bool) -> str:
    batch, tracer = subject.batch, _Tracer(subject.model)
    with tracer.watching():
        logits = subject.run(batch, grad=grad, train=train)
    scored = subject.scored(logits, batch)
    banned = scored.isneginf().all(dim=0)  # a class may be ruled out everywhere on purpose
    if len(scored) and (banned.all() or not scored[:, ~banned].isfinite().all()):
        fields = {"mode": mode, "where": tracer.forward_origin or tracer.name(subject.model)}
        if scored.isnan().any():
            return say("In {mode} the logits hold NaN, which first appears in {where}.", **fields)
        return say("In {mode} the logits hold infinity, which first appears in {where}.", **fields)
    if not grad:
        return ""
    if targets is None or (targets == IGNORE).all():
        loss = subject.any_loss(logits.masked_fill(banned, 0), batch)
    elif not (loss := cross_entropy(logits, targets)).isfinite():
        return say(
            "In {mode} the loss is {loss}: a target's logit is −∞.", mode=mode, loss=loss.item()
        )
    bad = [name for name, value in subject.gradients(loss).items() if not value.isfinite().all()]
    if not bad:
        return ""
    origin = tracer.backward_origin
    return sentences(
        say(
            "In {mode} the logits are finite, but the gradient of {name} is not.",
            mode=mode,
            name=bad[-1],
        ),
        say("It first appears in {where}.", where=origin) if origin else "",
    )


def _circumstances(subject: Subject) -> str:
    ruined = [name for name, p in subject.model.named_parameters() if not p.isfinite().all()]
    if ruined:
        return say("The weights {name} are not finite themselves.", name=ruined[0])
    side = "source" if "source" in subject.batch else "ids"
    empty = (~subject.real(subject.batch, side).any(dim=1)).nonzero().flatten().tolist()
    return say("Row {row} of the batch is all padding.", row=empty[0]) if empty else ""


class _Tracer:
    """Follows one pass, through hooks on all modules. A module's own hooks would make torch.nn's
    layers leave their fast path, which is sometimes the one that gives NaN."""

    def __init__(self, model: nn.Module):
        self.names = {module: name for name, module in model.named_modules()}
        self.stack: list[nn.Module] = []  # the modules that are running, outermost first
        self.claimed: set[Node] = set()
        self.forward_origin = self.backward_origin = ""

    def name(self, module: nn.Module) -> str:
        kind, name = type(module).__name__, self.names.get(module, say("an unregistered module"))
        if not name:
            return say("the model's own forward ({kind})", kind=kind)
        return say("{name} ({kind})", name=name, kind=kind)

    @contextmanager
    def watching(self) -> Iterator[None]:
        with (
            register_module_forward_pre_hook(self._enter),
            register_module_forward_hook(self._exit),
        ):
            yield
        self.claimed.clear()  # the steps hold our hooks, so holding the steps would be a cycle

    def _enter(self, module: nn.Module, inputs: object) -> None:
        if self.stack:
            self._inspect(inputs, self.stack[-1])  # made by the caller's code
        self.stack.append(module)

    def _exit(self, module: nn.Module, inputs: object, output: object) -> None:
        self.stack.pop()
        clean = self._inspect(output, module)
        if clean and any(_is_bad(tensor) for tensor in _tensors(inputs)):
            self.forward_origin = ""  # it did no harm, as −∞ before a softmax

    def _inspect(self, values: object, maker: nn.Module) -> bool:
        clean = True
        for tensor in _tensors(values):
            self._claim(tensor.grad_fn, maker)
            if _is_bad(tensor):
                clean = False
                self.forward_origin = self.forward_origin or self.name(maker)
        return clean

    def _claim(self, last: Node | None, maker: nn.Module) -> None:
        """The steps of the backward pass that no module has claimed yet belong to this one."""
        waiting = [last]
        while waiting:
            step = waiting.pop()
            if step is not None and step not in self.claimed and not hasattr(step, "variable"):
                self.claimed.add(step)
                where = say("{step}, in {module}", step=step.name(), module=self.name(maker))
                step.register_hook(partial(self._note, where))
                waiting += [earlier for earlier, _ in step.next_functions]

    def _note(self, where: str, made: object, received: object) -> None:
        if not self.backward_origin and any(not t.isfinite().all() for t in _tensors(made)):
            self.backward_origin = where


def _tensors(values: object) -> Iterator[Tensor]:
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
