"""Measuring memory by counting the bytes of tensors as they are made and freed.

The operating system's figure for a process is too coarse for this, because freed memory is kept
for reuse. A count is the same on every run, and means the same on the CPU and on a GPU.
"""

import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode


def peak_memory(call: Callable[[], object]) -> int:
    """The most bytes that the tensors made during `call()` held at any one time.

    Tensors that existed before, such as a model's weights, are not counted, and nor is scratch
    space inside a single operation. On CUDA, `torch.cuda.max_memory_allocated` counts those too.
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
                weakref.finalize(block, self.sizes.pop, id(block))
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
