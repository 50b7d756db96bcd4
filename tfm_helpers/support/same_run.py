"""Telling whether a checkpoint belongs to the run that is about to start.

Functions, samplers and modules cannot be compared, so they are known by what they do: the batches
that one epoch yields, the rates that the schedule gives, and the loss and the gradients that the
saved weights get. A mark that only one of two runs has is not compared.
"""

import copy
import hashlib
import io
import pickle
import platform
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, IterableDataset

from .devices import device_of, to_device
from .modes import (
    changed_weights,
    evaluating,
    random_states,
    seeded,
    set_random_states,
    without_cudnn,
)

Measures = dict[str, list[float]]  # what follows " @" in a key says when two can be compared
LOSS, ROUNDING = "loss function or model", "rounding"


class Batches(Protocol):
    """A list of batches, or a DataLoader."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...


class Steps(NamedTuple):
    epochs: int
    total: int
    warmup: int
    accumulate: int
    patience: int | None


class Settings(NamedTuple):
    lr: float
    weight_decay: float
    clip: float | None
    precision: str
    eps: float


@dataclass
class Run:
    """What `fit` was given."""

    model: nn.Module
    loss: Callable[[Any], Tensor]
    score_fn: Callable[[nn.Module, Any], Tensor] | None
    count: Callable[[Any], int]
    train: Batches
    valid: Batches | None
    schedule: Callable[[int, int, int], float]
    steps: Steps
    settings: Settings
    samples: dict[str, list[Any]] = field(default_factory=dict)  # a few batches of each part

    def marks(self) -> dict[str, object]:
        """What must be exactly equal."""
        total, warmup = self.steps.total, self.steps.warmup
        rates = (self.schedule(step + 1, total, warmup) for step in range(total))
        parts = {"train": self.train, "valid": self.valid or []}
        with _fixed_randomness(self.model):
            return {
                "steps": self.steps,
                "optimiser": self.settings[:-1],
                "eps": self.settings.eps,  # apart, since a checkpoint of format 1 lacks it
                "model": {name: t.shape for name, t in self.model.state_dict().items()},
                "type of the weights": sorted({str(p.dtype) for p in self.model.parameters()}),
                "frozen weights": [not p.requires_grad for p in self.model.parameters()],
                "schedule": digest(f"{rate:.6g}" for rate in rates),
                "data": [
                    digest(_rows(twin(batches, with_data=True))) for batches in parts.values()
                ],
                "batches": [digest(self._one_epoch(*part)) for part in parts.items()],
            }

    def _one_epoch(self, name: str, batches: Batches) -> Iterator[object]:
        """Keeps three batches that lie far apart, and a few that bring a new class."""
        samples = self.samples[name] = []
        classes, spread = set[int](), 0
        for number, batch in enumerate(twin(batches, with_data=True)):
            size, due = int(self.count(batch)), number >= spread * len(batches) / 3
            if size and (due or (len(samples) < 6 and not _classes(batch) <= classes)):
                samples.append(batch)
                classes, spread = classes | _classes(batch), spread + due
            yield batch, size

    def measures(self) -> Measures:
        """What the model and the loss compute with the present weights. It changes nothing."""
        model, device = self.model, device_of(self.model)
        # Dropout draws other numbers from the same seed on another kind of machine.
        machine = f"{device.type} {platform.system()} {platform.machine()} {torch.__version__}"
        buffers = [buffer.clone() for buffer in model.buffers()]
        try:
            # A model that has learned everything has a loss of 0 and a score of 1, by any measure.
            # So the later measures are taken with each weight shrunk by a random share.
            with _fixed_randomness(model), evaluating(model):
                with changed_weights(model, torch.clone):  # max_norm writes to an embedding
                    found = {LOSS: self._gradients(self.samples["train"][:1])}
                if self.score_fn is not None:
                    batches = to_device(self.samples["valid"], device)
                    with changed_weights(model, partial(_shrunk, power=8)):  # scores are coarse
                        scores = [float(self.score_fn(model, batch)) for batch in batches]
                    found[f"score_fn @shrunk, {machine}"] = scores
                with changed_weights(model, _shrunk):
                    model.train()
                    found[f"{LOSS} @shrunk, {machine}"] = self._gradients(self.samples["train"])
        finally:
            for buffer, before in zip(model.buffers(), buffers, strict=False):
                buffer.data = before  # training moves BatchNorm's averages
            model.zero_grad()
        if device.type == "cpu":
            processor = [torch.backends.cpu.get_cpu_capability(), torch.get_num_threads()]
            found[f"{ROUNDING} @{digest([machine, platform.node(), *processor])}"] = []
        return found

    def differing(self, now: Measures, then: Measures) -> list[str]:
        """Another machine, or another number of threads, rounds otherwise: far more in 16 bits."""
        shared = [key for key in now if key in then]
        short = any(p.element_size() < 4 for p in self.model.parameters())
        slack = 0.05 if short or self.settings.precision != "fp32" else 1e-3
        if any(key.startswith(ROUNDING) for key in shared):
            slack = 1e-5

        def close(key: str) -> bool:
            a, b = torch.tensor(now[key]), torch.tensor(then[key])
            # A gradient that should be 0, such as that of the keys' bias, is all rounding.
            floor = slack / 100 * max([1, *a[a.isfinite()].abs().tolist()])
            return a.shape == b.shape and a.allclose(b, slack, floor, equal_nan=True)

        return [key.partition(" @")[0] for key in shared if not close(key)]

    def _gradients(self, batches: list[Any]) -> list[float]:
        self.model.zero_grad()
        losses = []
        for batch in batches:
            with torch.enable_grad(), without_cudnn():
                loss = self.loss(batch)
                if loss.requires_grad:
                    loss.backward()
            losses.append(loss.item())
        return losses + [_size(p.grad) for p in self.model.parameters()]


def starting_point(model: nn.Module) -> Measures:
    """Code that sets no seed starts from other weights each time, and is still the same run."""
    seed, state = torch.initial_seed(), torch.get_rng_state()
    if seed >= 2**32:  # PyTorch's own choice
        return {}
    found = {"seed": [float(digit) for digit in str(seed)]}
    if not torch.equal(state, torch.Generator().manual_seed(seed).get_state()):
        found[f"starting weights @{digest([state])}"] = [_size(p) for p in model.parameters()]
    return found


def twin(batches: Batches, *, with_data: bool = False) -> Batches:
    """A copy that can be looped over without moving the shuffling of the original on.

    `with_data`, the same holds for the generators and counters of its dataset and `collate_fn`.
    """
    if isinstance(batches, list | tuple):
        return batches
    shared: dict[int, object] = {}
    if isinstance(batches, DataLoader):
        shared = {id(part): part for part in (batches.dataset, batches.collate_fn)}
        shared = _stores(batches.dataset) if with_data else shared
        shared[id(batches._iterator)] = None  # its workers
    try:
        return copy.deepcopy(batches, shared)
    except Exception:  # It holds an open file, say. Each start then costs it one epoch's shuffle.
        return twin(batches) if with_data else batches


def _stores(data: object) -> dict[int, object]:
    """What a copy of a dataset can share with it: the rows, which may fill the memory."""
    if isinstance(data, Dataset):
        return {key: store for part in vars(data).values() for key, store in _stores(part).items()}
    if not isinstance(data, Sized):
        return {}
    return {id(data): data.copy() if isinstance(data, list) else data}  # it may shuffle a list


def digest(items: Iterable[object]) -> str:
    """A hash of any data, which is the same in another process. Nothing is ever unpickled."""
    total = hashlib.sha256()
    for item in items:
        pickler = _ByValue(content := io.BytesIO(), protocol=5)
        pickler.fast = True  # equal parts are written alike, whether or not they are one object
        pickler.dump(item)
        total.update(content.getbuffer())
    return total.hexdigest()


class _ByValue(pickle.Pickler):
    def persistent_id(self, part: Any) -> object:
        if callable(part):
            return getattr(part, "__qualname__", type(part).__qualname__)
        if isinstance(part, Tensor):
            flat = part.detach().to_dense().cpu().flatten().clone()
            return str(part.dtype), tuple(part.shape), flat.view(torch.uint8).numpy().tobytes()
        if hasattr(part, "tolist"):  # NumPy's arrays and numbers
            return [part.tolist()]
        return sorted(map(repr, part)) if isinstance(part, set | frozenset) else None


def data_mark_of_version_1(run: Run) -> list[str | None]:
    """The "data" that a checkpoint of format 1 holds, which is all that it knows of its batches."""

    def pieces(part: object) -> Iterator[str]:
        if isinstance(part, Tensor):
            yield repr(part.tolist())
        elif isinstance(part, Mapping):
            yield from pieces(list(part.values()))
        elif isinstance(part, tuple | list) and not all(isinstance(x, int) for x in part):
            yield from (piece for item in part for piece in pieces(item))
        elif isinstance(part, tuple | list | int | float | str):
            yield f"{part!a},"

    def mark(batches: Batches) -> str:
        data: Any = getattr(batches, "dataset", batches)
        rows = (data[i] for i in range(len(data) if hasattr(data, "__getitem__") else 0))
        return hashlib.sha256("".join(p for row in rows for p in pieces(row)).encode()).hexdigest()

    return [mark(run.train), None if run.valid is None else mark(run.valid)]


def _rows(batches: Batches) -> Iterable[object]:
    """All the data, of which a sampler may show only a part in each epoch."""
    data = batches.dataset if isinstance(batches, DataLoader) else None
    if isinstance(data, Sized) and not isinstance(data, IterableDataset):
        return (data[index] for index in range(len(data)))
    return batches if isinstance(batches, list | tuple) else []


def _shrunk(weights: Tensor, power: int = 1) -> Tensor:
    """Each weight keeps its sign, so 0 and −∞ stay as they are."""
    return weights * (0.01 + 0.99 * torch.rand_like(weights) ** power)


def _classes(batch: object) -> set[int]:
    """The whole numbers in the last part of a batch, where its targets usually are."""
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    last = batch[-1] if isinstance(batch, tuple | list) and batch else None
    if isinstance(last, Tensor) and last.dtype == torch.long:
        return set(last.to_dense().unique().tolist())
    return set()


def _size(tensor: Tensor | None) -> float:
    return 0.0 if tensor is None else tensor.detach().to_dense().float().norm().item()


@contextmanager
def _fixed_randomness(model: nn.Module) -> Iterator[None]:
    import numpy

    before = random_states(device := device_of(model))
    try:
        with seeded(0, device):
            random.seed(0)
            numpy.random.seed(0)
            yield
    finally:
        set_random_states(before, device)
