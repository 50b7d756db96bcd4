"""A `LlamaLayer` for one token of one text on a CPU: the same maths as in llama.py, but sooner.

Such a step does little but fetch each weight from memory once. That empties the CPU's caches, so
every operation in between is slow to start, and this file uses as few of them as it can.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.attention import KeyValueCache
from .quantisation import Int8Linear

LARGE = 100_000  # A matrix with fewer weights is done before a second thread has started.


def is_one_token(x: Tensor) -> bool:
    if torch.compiler.is_compiling() or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return False
    return x.shape[:2] == (1, 1) and x.is_cpu and x.dtype == torch.float32


def is_plain(module: nn.Module, kind: type) -> bool:
    """A subclass, or a module with a hook, must be called in the usual way."""
    return type(module) is kind and not (module._forward_hooks or module._forward_pre_hooks)


@torch.inference_mode()
def through_layers(layers: Any, x: Tensor, rotation: Tensor, cache: KeyValueCache) -> Tensor:
    """x is (1, 1, d_model). At one position RoPE is one matrix, `rotation`, (d_k, d_k)."""
    heads = 1, -1, 1, len(rotation)
    for layer in layers:
        h = _norm(layer.norm1, x)
        q = layer.q_norm(project(layer.w_q, h).view(heads)) @ rotation
        k = layer.k_norm(project(layer.w_k, h).view(heads)) @ rotation
        k, v = cache.extend(layer, k, project(layer.w_v, h).view(heads))
        attended = F.scaled_dot_product_attention(q, k, v, enable_gqa=True)
        x = x + project(layer.w_o, attended.view(1, 1, -1))
        h = _norm(layer.norm2, x)
        x = x + project(layer.down, F.silu(project(layer.gate, h)) * project(layer.up, h))
    return x


def project(linear: Any, x: Tensor) -> Tensor:
    """linear(x), for x of shape (1, 1, width)."""
    if is_plain(linear, nn.Linear) and linear.bias is None:
        weight = linear.weight
        rows, width = weight.shape
        parts = math.gcd(rows, torch.get_num_threads())
        if parts == 1 or rows * width < LARGE:
            return F.linear(x, weight)
        # On some CPUs, PyTorch gives a matrix times a vector to one thread. A batch it shares out.
        blocks = weight.view(parts, -1, width).mT
        return torch.bmm(x.expand(parts, 1, width), blocks).view(1, 1, rows)
    if is_plain(linear, Int8Linear) and linear.bias is None and linear.in_features % 32 == 0:
        # Here the bytes that are fetched count, and not the arithmetic, so x can stay in floats.
        scale = linear.scale.view(-1).bfloat16()
        return torch._weight_int8pack_mm(x[0].bfloat16(), linear.integers, scale).float()[None]
    return linear(x)


def _norm(norm: Any, x: Tensor) -> Tensor:
    if not is_plain(norm, nn.RMSNorm) or norm.eps is None:
        return norm(x)
    # x / √(mean(x²) + eps), with all that is under the root in one product
    root = torch.baddbmm(x.new_full((), norm.eps), x, x.mT, alpha=1 / x.size(-1)).sqrt_()
    return torch.div(x, root).mul_(norm.weight)
