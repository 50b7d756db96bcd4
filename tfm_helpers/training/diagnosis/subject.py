"""The model under examination: running it, making inputs for it, and knowing its rounding."""

import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook

from ...language import say
from ..devices import device_of, seeded
from .borrowing import tensors_of
from .interventions import NoDropout
from .report import CannotRun

BANNED = -1e4  # a logit this low rules its class out, whatever its exact value
FORGIVING = ("cpu",)  # on a GPU, an index out of range is no exception: it ruins the process


class Subject:
    def __init__(self, model: nn.Module, ids: Tensor, pad_id: int | None):
        self.model, self.pad_id, self.device = model, pad_id, device_of(model)
        self.ids = ids.to(self.device, copy=True)
        self.generator = torch.Generator().manual_seed(0)
        self.found: set[str] = set()  # the codes so far, since one fault can hide or mimic another
        self.rows_mix = False  # whether what the other rows hold reaches a row's result
        self.drew_random_numbers = False
        self.may_exceed = self.device.type in FORGIVING  # the given length and the largest id
        self.shape = self.run(self.ids).shape  # first, because a lazy layer has no weights till now
        self.trainable = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self.values = {t: t.data.clone() for t in tensors_of(model)}  # what `reset` goes back to

    # ---- Running

    def run(self, ids: Tensor, *, grad: bool = True, train: bool = False, seed: int = 0) -> Tensor:
        """The logits. torch.nn's layers take another path without gradients, hence `grad`."""
        random.seed(seed)
        quiet = NoDropout() if "eval_randomness" in self.found and not train else nullcontext()
        with seeded(seed, self.device), torch.set_grad_enabled(grad), quiet:
            before = self._random_state()
            try:
                self.model.train(train)
                output = self.model(ids.clone())
            except Exception as error:
                raise CannotRun(
                    say(
                        "On ids of shape {shape} the model raised {error}",
                        shape=tuple(ids.shape),
                        error=describe(error),
                    )
                ) from error
            self.drew_random_numbers = self._random_state() != before
        return _logits(output, ids)

    def read(self, ids: Tensor, **options: Any) -> Tensor:
        """The logits as plain numbers to compare."""
        return self.run(ids, **options).detach().cpu().double().clamp(min=BANNED)

    def accepts(self, ids: Tensor) -> bool:
        with suppress(CannotRun):
            self.run(ids)
            return True
        return False

    def gradients(self, loss: Tensor) -> dict[str, Tensor]:
        """The gradient of each trainable parameter that the loss is connected to."""
        try:
            if loss.requires_grad:
                with seeded(0, self.device):
                    loss.backward()
            grads = {name: p.grad for name, p in self.trainable.items()}
            return {name: grad.to_dense() for name, grad in grads.items() if grad is not None}
        except Exception as error:
            reason = say("The backward pass raised {error}", error=describe(error))
            raise CannotRun(reason) from error
        finally:
            for parameter in self.trainable.values():
                parameter.grad = None

    def any_loss(self, logits: Tensor, ids: Tensor) -> Tensor:
        """A loss that needs no targets, and has a slope even where the model is sure."""
        scored = self.scored(logits, ids).float()
        return (scored * self.noise(scored)).sum() / max(1, len(scored))

    def _random_state(self) -> tuple[Any, ...]:
        on_gpu = torch.cuda.get_rng_state(self.device) if self.device.type == "cuda" else None
        states = [state.tolist() for state in (torch.get_rng_state(), on_gpu) if state is not None]
        return random.getstate(), states

    # ---- Weights

    def reset(self) -> None:
        for tensor, value in self.values.items():
            tensor.data = value.clone()

    @contextmanager
    def changed(self, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Apply `change` to the values of every parameter, for the length of the block."""
        before = {p: p.data for p in self.model.parameters() if p.is_floating_point()}
        try:
            for parameter, value in before.items():
                parameter.data = change(value)
            yield
        finally:
            for parameter, value in before.items():
                parameter.data = value

    def widen(self) -> None:
        """Go on in fp32 if the model allows it: 16 bits round away what we are looking for."""
        narrow = self.values
        halves = (torch.float16, torch.bfloat16)
        self.values = {t: v.float() if v.dtype in halves else v for t, v in narrow.items()}
        self.reset()
        if any(v.dtype in halves for v in narrow.values()) and not self.accepts(self.ids):
            self.values = narrow
            self.reset()

    # ---- Inputs

    def real(self, ids: Tensor) -> Tensor:
        return torch.ones_like(ids, dtype=torch.bool) if self.pad_id is None else ids != self.pad_id

    def scored(self, logits: Tensor, ids: Tensor) -> Tensor:
        """(places, classes): the logits without those of padded places, which mean nothing."""
        return logits if logits.dim() == 2 else logits[self.real(ids).to(logits.device)]

    def noise(self, like: Tensor) -> Tensor:
        return torch.randn(like.shape, generator=self.generator, device="cpu").to(like)

    @cached_property
    def tokens(self) -> Tensor:
        """Ids that the model must know: those given and, if they are few, some smaller ones."""
        tokens = set(self.ids[self.real(self.ids)].tolist())
        if len(tokens) < 4:
            largest = max(int(self.ids.max()), 2 if self.may_exceed else 0)
            tokens |= set(range(min(8, largest + 1))) - {self.pad_id}
        if not tokens:
            raise CannotRun(say("The batch holds nothing but padding."))
        return torch.tensor(sorted(tokens)).to(self.ids)

    def draw(self, *shape: int) -> Tensor:
        places = torch.randint(len(self.tokens), shape, generator=self.generator, device="cpu")
        return self.tokens[places]

    def others(self, ids: Tensor) -> Tensor:
        """Another token at every place."""
        count = len(self.tokens)
        shift = torch.randint(1, max(2, count), ids.shape, generator=self.generator, device="cpu")
        return self.tokens[(torch.searchsorted(self.tokens, ids) + shift.to(ids)) % count]

    def padded(self, ids: Tensor, keep: int, *, left: bool = False) -> Tensor:
        """The first `keep` tokens of each row, with padding for the rest."""
        if self.pad_id is None:
            return ids.clone()
        parts = [ids[:, :keep], torch.full_like(ids[:, keep:], self.pad_id)]
        return torch.cat(parts[::-1] if left else parts, dim=1)

    @cached_property
    def probe(self) -> Tensor:
        """Rows of random tokens with no padding, in the handiest shape that the model takes."""
        rows, length = self.ids.shape
        roomy = max(length, 6) if self.may_exceed else length
        for shape in [(4, roomy), (4, length), (rows, length)]:
            if self.accepts(probe := self.draw(*shape)):
                return probe
        raise CannotRun(say("The model takes your batch, but not its tokens in a random order."))

    # ---- Rounding

    @cached_property
    def epsilon(self) -> float:
        """The rounding unit of the coarsest numbers that any module returns, fp32 at best."""
        units = [torch.finfo(torch.float32).eps]

        def note(module: nn.Module, inputs: Any, output: Any) -> None:
            if isinstance(output, Tensor) and output.is_floating_point():
                units.append(torch.finfo(output.dtype).eps)

        with register_module_forward_hook(note):
            self.run(self.ids)
        return max(units)

    def tolerance(self) -> float:
        """How far a logit must move before rounding cannot be to blame.

        That depends on the model, so it is measured, by moving each weight one rounding unit.
        """
        ids, epsilon = self.probe, self.epsilon
        if not self.read(ids).isfinite().any() and self.accepts(self.padded(ids, ids.size(1) // 2)):
            ids = self.padded(ids, ids.size(1) // 2)  # an inverted mask gives NaN without padding
        logits = self.scored(self.read(ids), ids)
        if gap(logits, self.scored(self.read(ids), ids)) > self.repeatable(logits):
            raise CannotRun(
                say("The output varies even with dropout off. Mend eval_randomness first.")
            )
        with self.changed(lambda value: value * (1 + epsilon * self.noise(value))):
            rounding = gap(logits, self.scored(self.read(ids), ids))
        margin = 100 if epsilon < 1e-6 else 3
        return margin * max(rounding, 2 * epsilon * size(logits))

    def repeatable(self, logits: Tensor) -> float:
        """How far two runs may differ on a GPU, which adds numbers up in no fixed order."""
        return min(100 * self.epsilon, 0.01) * size(logits)


def gap(first: Tensor, second: Tensor) -> float:
    """The largest difference among the places where both are finite."""
    differences = (first - second).abs()
    if not differences.isfinite().any():
        raise CannotRun(say("The outputs to be compared are NaN or infinite."))
    return differences[differences.isfinite()].max().item()


def size(logits: Tensor) -> float:
    usable = logits[logits.isfinite() & (logits > BANNED)]
    return usable.abs().max().item() if usable.numel() else 0.0


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()):.200}"


def _logits(output: Any, ids: Tensor) -> Tensor:
    if isinstance(output, Mapping):
        output = output.get("logits", output)
    elif hasattr(output, "logits"):
        output = output.logits
    elif isinstance(output, tuple | list) and output:
        output = output[0]
    if not isinstance(output, Tensor) or not output.is_floating_point():
        got = output.dtype if isinstance(output, Tensor) else type(output).__name__
        raise CannotRun(
            say("The model must return floating-point logits, but returned {got}.", got=got)
        )
    if output.dim() not in (2, 3) or output.shape[:-1] != ids.shape[: output.dim() - 1]:
        raise CannotRun(
            say(
                "For ids of shape {shape} the model returned {got}, which "
                "is neither (batch, classes) nor (batch, length, classes).",
                shape=tuple(ids.shape),
                got=tuple(output.shape),
            )
        )
    return output
