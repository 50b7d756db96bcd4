"""Run a model, and keep the queries, keys, values and mask of each attention inside it.

Our layers and Hugging Face's all end in `F.scaled_dot_product_attention`. Listening there gives
the vectors as they were used, after RoPE, and the layers need not know about it.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .reading import Layer, check_length


def capture(function: Callable[..., Any], *inputs: Any) -> tuple[Any, list[Layer]]:
    """The function's result, and one Layer for each attention that it computed, in order."""
    with undisturbed(), _Listener() as listener:
        result = function(*inputs)
    return result, listener.layers


@contextmanager
def undisturbed() -> Iterator[None]:
    """Whichever modules run in the block do so in eval mode. Modes and random state come back."""
    modes: dict[nn.Module, bool] = {}
    thread = threading.get_ident()

    def to_eval(module: nn.Module, _: Any) -> None:
        if threading.get_ident() == thread:  # the hook is on every module of every thread
            modes.setdefault(module, module.training)
            module.training = False

    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    hook = nn.modules.module.register_module_forward_pre_hook(to_eval)
    try:
        with torch.no_grad(), torch.random.fork_rng(gpus):
            yield
    finally:
        hook.remove()
        for module, training in modes.items():
            module.training = training


class _Listener(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.layers: list[Layer] = []
        self.output: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is F.scaled_dot_product_attention:
            with torch.autocast("cpu", enabled=False):
                self.layers.append(_layer(*args, **(kwargs or {})))
            self.output = result
        elif func is Tensor.masked_fill and args[0] is self.output and len(args) > 1:
            # `fused_attention` unmasks a query that may attend to nothing, and zeroes it here.
            layer, empty = self.layers[-1], args[1][0].cpu()
            if layer.mask is not None and empty.size(-1) == 1:
                layer.weights, layer.mask = layer.weights * ~empty, layer.mask & ~empty
        return result


def _layer(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Layer:
    """Takes the arguments of `F.scaled_dot_product_attention`."""
    if query.dim() > 2 and len(query) != 1:
        raise ValueError(f"The explorer shows one sentence, but the batch has {len(query)}.")
    queries, keys = query.size(-2), key.size(-2)
    check_length(max(queries, keys))
    q, k, v = (
        x.to("cpu", torch.float32, copy=True).reshape(-1, *x.shape[-2:])
        for x in (query, key, value)
    )
    k, v = (x.repeat_interleave(len(q) // len(x), dim=0) for x in (k, v))  # heads may share them
    mask, bias = None if attn_mask is None else attn_mask.cpu().clone(), torch.zeros(())
    if mask is not None and mask.is_floating_point():  # it is added to the scores
        added = mask.float()
        mask = added > -1e4
        bias = added.masked_fill(~mask, 0)
    if is_causal:
        mask = torch.ones(queries, keys, dtype=torch.bool).tril()
    usual_scale = q.size(-1) ** -0.5
    if not bias.any() and (scale is None or math.isclose(scale, usual_scale, rel_tol=1e-6)):
        return Layer.from_vectors(q, k, v, mask)
    # Another formula than the one that the steps explain, so only its weights are kept.
    scores = q @ k.mT * (usual_scale if scale is None else scale) + bias
    scores = scores if mask is None else scores.masked_fill(~mask, -math.inf)
    return Layer(scores.softmax(dim=-1).reshape(-1, queries, keys))
