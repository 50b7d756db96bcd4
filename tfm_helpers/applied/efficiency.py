"""Measuring time and memory, and pruning (chapter 10). quantisation.py has int8."""

import copy
import statistics
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from ..core.transformer import FeedForward
from ..support.language import say
from ..support.progress_bars import progress

Model = TypeVar("Model", bound=nn.Module)


def median_seconds(calls: Mapping[str, Callable[[], object]], repeats: int = 7) -> dict[str, float]:
    """The median time of each named function, which is called without arguments.

    A first round is not counted, because a first call allocates memory and chooses kernels.
    The functions then take turns, so that a busy spell slows all of them and not just one.
    """
    if repeats < 1:
        raise ValueError(f"repeats must be at least 1; got {repeats}.")
    if not isinstance(calls, Mapping) or not all(map(callable, calls.values())):
        raise ValueError(
            "calls must map names to functions, not to their results, "
            'as in {"fp32": lambda: model(ids)}.'
        )
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in progress(range(1 + repeats), say("timing")):
        for name, call in calls.items():
            started = _clock()
            call()
            times[name].append(_clock() - started)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def _clock() -> float:
    # A call only queues work on a GPU, so wait until the work is done.
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    elif torch.backends.mps.is_available():
        torch.mps.synchronize()
    return time.perf_counter()


def peak_memory(call: Callable[[], object]) -> int:
    """The most bytes that the tensors made during `call()` held at any one time.

    Tensors that existed before, such as a model's weights, are not counted, and nor is scratch
    space inside a single operation. On CUDA, `torch.cuda.max_memory_allocated` counts those too.
    The operating system's figure would be too coarse, because freed memory is kept for reuse.
    """
    if not callable(call):
        raise ValueError(
            f"peak_memory needs a function to call, not a {type(call).__name__}. "
            "Write peak_memory(lambda: model(ids))."
        )
    with _Ledger() as ledger:
        call()
    return ledger.peak


class _Ledger(TorchDispatchMode):
    """PyTorch shows this every operation that it runs, in the backward pass too."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: dict[int, int] = {}  # the id of each live block of memory -> its bytes
        self.watchers: list[weakref.ref[object]] = []
        self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # A view or an in-place result lives in the block of an input, and costs nothing more.
        # torch.tensor(...) is the exception: it fills a new block first, and shows it afterwards.
        fresh = func is torch.ops.aten.lift_fresh.default
        inputs = [] if fresh else [block for block, _ in _blocks([*args, *kwargs.values()])]
        result = func(*args, **kwargs)
        for block, size in _blocks(result):
            if id(block) in self.sizes:
                self.sizes[id(block)] = size  # it may have been resized
            elif not any(block is old for old in inputs):
                self.sizes[id(block)] = size
                # A callback written in Python would swallow a press of Stop.
                self.watchers.append(weakref.ref(block, partial(self.sizes.pop, id(block))))
        self.peak = max(self.peak, sum(self.sizes.values()))
        return result


def _blocks(value: Any) -> Iterator[tuple[object, int]]:
    """The blocks of memory behind the tensors in `value`, each with its size in bytes."""
    if isinstance(value, tuple | list):
        for part in value:
            yield from _blocks(part)
    elif isinstance(value, Tensor):
        if value.layout == torch.strided:
            yield value.untyped_storage(), value.untyped_storage().nbytes()
        elif value.is_mkldnn:  # packed for oneDNN, which hides its storage
            yield value, value.numel() * value.element_size()
        elif value.is_sparse:
            yield from _blocks([value._indices(), value._values()])


def prune_units(model: Model, share: float) -> Model:
    """A copy of `model` without the weakest `share` of the units in each `FeedForward`.

    A unit's strength is the norm of its weights in, times the norm of its weights out. At least
    one unit stays. The copy is an ordinary model with a smaller `dim_ff`, and can be trained on.
    """
    if not 0 <= share < 1:
        raise ValueError(f"share is the part to remove, from 0 up to but not 1; got {share}.")
    if not isinstance(model, nn.Module):
        raise ValueError(f"prune_units needs an nn.Module, not a {type(model).__name__}.")
    pruned = copy.deepcopy(model)
    networks = [module for module in pruned.modules() if isinstance(module, FeedForward)]
    if not networks:
        raise ValueError("The model holds no FeedForward module, so it has no units to remove.")
    for network in networks:
        if not isinstance(network.up, nn.Linear):
            raise ValueError("The model is quantised. Prune it first, and quantise it afterwards.")
        _shrink(network, max(1, round(network.up.out_features * (1 - share))))
    config = getattr(pruned, "config", None)
    if isinstance(config, dict) and "dim_ff" in config:  # so that it can be saved and built again
        config["dim_ff"] = networks[0].up.out_features
    return pruned


@torch.no_grad()
def _shrink(network: FeedForward, units: int) -> None:
    up, down = network.up, network.down
    strength = up.weight.norm(dim=1) * down.weight.norm(dim=0)
    kept = strength.topk(units).indices.sort().values
    # A unit is a row of `up`, its bias, and the column of `down` that reads it.
    up.weight = nn.Parameter(up.weight[kept], up.weight.requires_grad)
    up.bias = nn.Parameter(up.bias[kept], up.bias.requires_grad)
    down.weight = nn.Parameter(down.weight[:, kept].contiguous(), down.weight.requires_grad)
    up.out_features = down.in_features = units
