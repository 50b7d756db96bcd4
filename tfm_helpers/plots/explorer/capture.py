"""Run a model, and keep the queries, keys, values and mask of each attention inside it.

Our layers and Hugging Face's all end in `F.scaled_dot_product_attention`. Listening there gives
the vectors as they were used, after RoPE and with the cache's keys. A `MultiHeadAttention` may hand
that function another mask than it was given, so its mask is read from its own arguments.
Attention that is written out by hand is left to `by_hand`.
"""

import inspect
import math
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ...core.attention import MultiHeadAttention
from .by_hand import ByHand
from .reading import MASKED, Layer, check_batch, check_length, copied


def capture(function: Callable[..., Any], *inputs: Any) -> tuple[Any, list[Layer]]:
    """The function's result, and one Layer for each attention that it computed, in order.

    Whichever modules run do so in eval mode. Their modes and the random state come back.
    """
    layers: list[Layer] = []
    counts: dict[nn.Module, int] = {}  # how many layers there were when each module last began
    thread = threading.get_ident()

    def before(module: nn.Module, _: object) -> None:
        if threading.get_ident() != thread:  # this hook is on every module of every thread
            return
        if module not in counts:
            undo.callback(setattr, module, "training", module.training)
            if type(module).forward is MultiHeadAttention.forward:
                undo.enter_context(module.register_forward_hook(take_mask, with_kwargs=True))
            elif hasattr(module, "w_o"):
                undo.enter_context(module.register_forward_hook(join_heads))
        module.training, counts[module] = False, len(layers)

    def take_mask(module: nn.Module, args: tuple, kwargs: dict, _: object) -> None:
        if threading.get_ident() == thread and len(layers) > counts[module]:
            mask = inspect.signature(module.forward).bind(*args, **kwargs).arguments.get("mask")
            q, k, v = layers[-1].query, layers[-1].key, layers[-1].value
            if mask is not None and q is not None and k is not None and v is not None:
                with torch.autocast("cpu", enabled=False):  # This is heard too, and replaced.
                    layers[counts[module] :] = [Layer.from_vectors(q, k, v, mask.cpu().clone())]

    def join_heads(module: nn.Module, *_: object) -> None:
        """All that feeds one w_o is one layer, even if a loop computed it head by head."""
        if threading.get_ident() == thread and len(heads := layers[counts[module] :]) > 1:
            layers[counts[module] :] = [Layer.from_heads(heads)]

    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with ExitStack() as undo, torch.no_grad(), torch.random.fork_rng(gpus), _Listener(layers):
        undo.enter_context(nn.modules.module.register_module_forward_pre_hook(before))
        return function(*inputs), layers


class _Listener(TorchFunctionMode):
    def __init__(self, layers: list[Layer]):
        super().__init__()
        self.layers, self.by_hand = layers, ByHand()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        name = getattr(func, "__name__", "").strip("_")
        with torch.autocast("cpu", enabled=False):
            if func is F.scaled_dot_product_attention:
                self.layers.append(_layer(*args, **kwargs))
            elif layer := self.by_hand.hear(name, [*args, *kwargs.values()], result):
                self.layers.append(layer)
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
    if query.dim() > 2:
        check_batch(len(query))
    queries, keys = query.size(-2), key.size(-2)
    check_length(max(queries, keys))
    q, k, v = map(copied, (query, key, value))
    k, v = (x.repeat_interleave(len(q) // len(x), dim=0) for x in (k, v))  # heads may share them
    mask, bias = None if attn_mask is None else attn_mask.cpu().clone(), torch.zeros(())
    if mask is not None and mask.is_floating_point():  # it is added to the scores
        added = mask.float()
        mask = added > MASKED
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
