"""The model under examination: running it, making inputs for it, and knowing its rounding."""

import random
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook

from ..support.devices import device_of
from ..support.language import say
from ..support.modes import changed_weights, random_states, seeded
from .borrowing import Intercepted, tensors_of, without_dropout
from .calling import Batch, Caller, checked_logits
from .report import CannotRun

BANNED = -1e4  # a logit this low rules its class out, whatever its exact value
FORGIVING = ("cpu",)  # on a GPU, an index out of range is no exception: it ruins the process


class Subject:
    def __init__(self, caller: Caller, batch: Batch, pad_id: int | None):
        self.caller, self.model, self.pad_id = caller, caller.model, pad_id
        self.device = device_of(self.model)
        self.batch = {side: ids.to(self.device, copy=True) for side, ids in batch.items()}
        # In T5 the decoder's start token has the id of padding.
        self.starts_with_pad_id = "source" in batch and set(batch["ids"][:, 0].tolist()) == {pad_id}
        self.generator = torch.Generator().manual_seed(0)
        self.found: set[str] = set()  # the codes so far, since one fault can hide or mimic another
        self.rows_mix = False  # whether what the other rows hold reaches a row's result
        self.drew_random_numbers = False
        self.may_exceed = self.device.type in FORGIVING  # the given length and the largest id
        self.after_run: Callable[[], object] = lambda: None
        self.shape = self.run(self.batch).shape  # first: a lazy layer has no weights till now
        self.trainable = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        self.values = {t: t.data.clone() for t in tensors_of(self.model)}  # for `reset`

    # ---- Running

    def heads(
        self, batch: Batch, *, grad: bool = True, train: bool = False, seed: int = 0
    ) -> list[Tensor]:
        """The logits, then any other outputs. torch.nn's layers take another path without grad."""
        random.seed(seed)
        noisy = "eval_randomness" in self.found and not train
        quiet = Intercepted(without_dropout) if noisy else nullcontext()
        real = {side: self.real(batch, side) for side in batch}
        with seeded(seed, self.device), torch.set_grad_enabled(grad), quiet:
            before = self._random_state()
            try:
                self.model.train(train)
                logits, *others = self.caller({side: x.clone() for side, x in batch.items()}, real)
            except Exception as error:
                raise CannotRun(
                    say(
                        "On ids of shape {shape} the model raised {error}",
                        shape=tuple(batch["ids"].shape),
                        error=describe(error),
                    )
                ) from error
            self.drew_random_numbers = self._random_state() != before
        self.after_run()
        return [checked_logits(logits, batch["ids"]), *filter(torch.is_tensor, others)]

    def run(self, batch: Batch, *, grad: bool = True, train: bool = False, seed: int = 0) -> Tensor:
        return self.heads(batch, grad=grad, train=train, seed=seed)[0]

    def read(self, batch: Batch, *, grad: bool = True, seed: int = 0) -> Tensor:
        """The logits as plain numbers to compare."""
        return self.run(batch, grad=grad, seed=seed).detach().cpu().double().clamp(min=BANNED)

    def read_real(self, batch: Batch, *, grad: bool = True, seed: int = 0) -> Tensor:
        return self.scored(self.read(batch, grad=grad, seed=seed), batch)

    def scored(self, logits: Tensor, batch: Batch) -> Tensor:
        """(places, classes): the logits without those of padded places, which mean nothing."""
        return logits if logits.dim() < 3 else logits[self.real(batch).to(logits.device)]

    def accepts(self, batch: Batch) -> bool:
        with suppress(CannotRun):
            self.run(batch)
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

    def any_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """A loss that needs no targets, and has a slope even where the model is sure."""
        scored = self.scored(logits, batch).float()
        return (scored * self.noise(scored)).sum() / max(1, len(scored))

    def _random_state(self) -> object:
        return [state.tolist() for state in random_states(self.device).values()]

    @cached_property
    def hides_source(self) -> bool:
        """Whether this is a wrapper that keeps a source, or its encoding, to itself.

        Such a tensor is the same object in two runs, wherever the wrapper keeps it.
        """
        rows, seen = len(self.batch["ids"]), list[Tensor]()
        inner = {id(tensor) for part in self.model.children() for tensor in tensors_of(part)}

        def is_source(x: object) -> bool:
            if not isinstance(x, Tensor) or isinstance(x, nn.Parameter) or x.is_nested:
                return False
            if x.is_floating_point():
                return x.dim() == 3 and len(x) == rows > 1 and x.size(1) > 1 and id(x) not in inner
            if x.dim() != 2 or id(x) in inner or not x.numel():
                return False
            return bool(x.max() > 1) and bool((x.diff() != 1).any())  # no mask, and no positions

        def note(func: Callable[..., object], *args: object, **kwargs: object) -> object:
            seen.extend(x for x in args if isinstance(x, Tensor) and is_source(x))
            return func(*args, **kwargs)

        if "source" in self.batch:
            return False
        runs = []
        for _ in range(2):
            batch, start = {"ids": self.batch["ids"].clone()}, len(seen)
            with Intercepted(note):
                self.run(batch)
            runs.append({id(x) for x in seen[start:]})
        return bool(runs[0] & runs[1])

    # ---- Weights

    def reset(self) -> None:
        for tensor, value in self.values.items():
            tensor.data = value.clone()

    def widen(self) -> None:
        """Go on in fp32 if the model allows it: 16 bits round away what we are looking for."""
        narrow = self.values
        halves = (torch.float16, torch.bfloat16)
        self.values = {t: v.float() if v.dtype in halves else v for t, v in narrow.items()}
        self.reset()
        if any(v.dtype in halves for v in narrow.values()) and not self.accepts(self.batch):
            self.values = narrow
            self.reset()

    # ---- Inputs. A side is "ids" or "source".

    def real(self, batch: Batch, side: str = "ids") -> Tensor:
        ids = batch[side]
        real = torch.ones_like(ids, dtype=torch.bool) if self.pad_id is None else ids != self.pad_id
        if side == "ids" and self.starts_with_pad_id:
            real[:, 0] = True
        return real

    def noise(self, like: Tensor) -> Tensor:
        return torch.randn(like.shape, generator=self.generator, device="cpu").to(like)

    def tokens(self, side: str) -> Tensor:
        """Ids that the model must know: those given and, if they are few, some smaller ones."""
        ids, special = self.batch[side], {self.pad_id, self.caller.closing_id}
        tokens = set(ids.unique().tolist()) - special
        if len(tokens) < 4:
            largest = max(int(ids.max()), 2 if self.may_exceed else 0)
            tokens |= set(range(min(8, largest + 1))) - special
        if not tokens:
            raise CannotRun(say("The batch holds nothing but padding."))
        return torch.tensor(sorted(tokens)).to(ids)

    def draw(self, side: str, *shape: int) -> Tensor:
        tokens = self.tokens(side)
        return tokens[torch.randint(len(tokens), shape, generator=self.generator, device="cpu")]

    def others(self, batch: Batch, side: str) -> Tensor:
        """Another token at every place."""
        ids, tokens = batch[side], self.tokens(side)
        high = max(2, len(tokens))
        shift = torch.randint(1, high, ids.shape, generator=self.generator, device="cpu")
        return tokens[(torch.searchsorted(tokens, ids) + shift.to(ids)) % len(tokens)]

    def padded(self, ids: Tensor, keep: int | None = None, *, left: bool = False) -> Tensor:
        """The first `keep` tokens of each row, or just over half, with padding for the rest."""
        if self.pad_id is None:
            return ids.clone()
        keep = keep or (ids.size(1) + 1) // 2
        parts = [ids[:, :keep], torch.full_like(ids[:, keep:], self.pad_id)]
        return torch.cat(parts[::-1] if left else parts, dim=1)

    @cached_property
    def probe(self) -> Batch:
        """Rows of random tokens with no padding, in the handiest shape that the model takes."""
        for rows, least in [(4, 6 if self.may_exceed else 1), (4, 1), (len(self.batch["ids"]), 1)]:
            lengths = {side: max(least, ids.size(1)) for side, ids in self.batch.items()}
            probe = {side: self.draw(side, rows, length) for side, length in lengths.items()}
            if self.accepts(probe):
                return probe
        raise CannotRun(say("The model takes your batch, but not its tokens in a random order."))

    @property
    def padded_probe(self) -> Batch:
        return {side: self.padded(ids) for side, ids in self.probe.items()}

    # ---- Rounding

    @cached_property
    def epsilon(self) -> float:
        """The rounding unit of the coarsest numbers that any module returns, fp32 at best."""
        units = [torch.finfo(torch.float32).eps]

        def note(module: nn.Module, inputs: object, output: object) -> None:
            if isinstance(output, Tensor) and output.is_floating_point():
                units.append(torch.finfo(output.dtype).eps)

        with register_module_forward_hook(note):
            self.run(self.batch)
        return max(units)

    def tolerance(self) -> float:
        """How far a logit must move before rounding cannot be to blame.

        That depends on the model, so it is measured, by moving each weight one rounding unit.
        """
        batch, epsilon = self.probe, self.epsilon
        if not self.read(batch).isfinite().any() and self.accepts(self.padded_probe):
            batch = self.padded_probe  # an inverted mask gives NaN without padding
        logits = self.read_real(batch)
        if gap(logits, self.read_real(batch)) > self.repeatable(logits):
            raise CannotRun(
                say("The output varies even with dropout off. Mend eval_randomness first.")
            )
        with changed_weights(self.model, lambda value: value * (1 + epsilon * self.noise(value))):
            rounding = gap(logits, self.read_real(batch))
        margin = 100 if epsilon < 1e-6 else 3
        return margin * max(rounding, 2 * epsilon * size(logits))

    def repeatable(self, logits: Tensor) -> float:
        """How far two runs may differ on a GPU, which adds numbers up in no fixed order."""
        return min(100 * self.epsilon, 0.01) * size(logits)


def rows_of(batch: Batch, rows: slice | list[int]) -> Batch:
    return {side: ids[rows] for side, ids in batch.items()}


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
