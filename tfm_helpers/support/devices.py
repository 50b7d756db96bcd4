"""Where to compute, and how to get a batch there."""

import os
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from .language import say


def pick_device(device: str | torch.device | None = None) -> torch.device:
    """`device`, else TFM_DEVICE, else CUDA where it works, else the CPU. MPS must be asked for."""
    name = device or os.environ.get("TFM_DEVICE")
    name = name or ("cuda" if torch.cuda.is_available() and _cuda_works() else "cpu")
    advice = "Set device= or TFM_DEVICE to 'cpu', or to a 'cuda' or 'mps' that this machine has."
    try:
        chosen = torch.device(name)
    except RuntimeError:
        raise ValueError(f"{name!r} is not the name of a device. {advice}") from None
    if (chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count()) or (
        chosen.type == "mps" and not torch.backends.mps.is_available()
    ):
        raise ValueError(f"PyTorch finds no device '{chosen}' here. {advice}")
    return chosen


@cache
def _cuda_works() -> bool:
    """`is_available` is also true of a card for which this build of PyTorch has no code."""
    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        warnings.warn(
            say(
                "Using the CPU, since PyTorch {version} cannot compute on this GPU ({reason}). An "
                "old card needs an older CUDA build: see docs/installing.md. TFM_DEVICE=cpu turns "
                "this warning off.",
                version=torch.__version__,
                reason=reason,
            ),
            stacklevel=3,
        )
        return False
    return True


def steps_between_looks(device: torch.device) -> int:
    """How often to ask whether work is done. A CPU answers at once, but a GPU must catch up."""
    return 1 if device.type == "cpu" else 8


def compiled(function: Callable[..., Any], *, cuda_graphs: bool = False) -> Callable[..., Any]:
    """One `torch.compile` for all lengths, which draws the random numbers of the plain code."""
    options: Any = {"fallback_random": True, "triton.cudagraphs": cuda_graphs}
    fast = torch.compile(function, dynamic=True, options=options)

    def replay(*arguments: Any) -> Any:
        torch.compiler.cudagraph_mark_step_begin()  # the last call's results may be overwritten
        return fast(*arguments)

    return replay if cuda_graphs else fast


def device_of(model: nn.Module) -> torch.device:
    first = next(chain(model.parameters(), model.buffers()), None)
    return torch.device("cpu") if first is None else first.device


def to_device(batch: Any, device: torch.device) -> Any:
    """Move a tensor, or the tensors in a tuple, list or dict."""
    if isinstance(batch, Tensor):
        return batch.to(device, non_blocking=device.type == "cuda")  # Python need not wait
    if isinstance(batch, Mapping):
        return {name: to_device(part, device) for name, part in batch.items()}
    if isinstance(batch, tuple | list):
        parts = [to_device(part, device) for part in batch]
        return type(batch)(*parts) if hasattr(batch, "_fields") else type(batch)(parts)
    return batch
