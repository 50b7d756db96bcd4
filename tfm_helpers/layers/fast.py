"""An encoder layer that computes what `EncoderLayer` does, written for speed on a CPU."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .multi_head import join_heads, split_heads


def cheap_dropout(x: Tensor, p: float, training: bool) -> Tensor:
    """Dropout with p rounded to 256ths."""
    if not training or not p:
        return x
    keep, scale = _draw_mask(x, p)
    return x * keep.mul_(scale)


def _draw_mask(x: Tensor, p: float) -> tuple[Tensor, float]:
    """Ones and zeros in the shape of x, and the factor that makes up for the zeros.

    Random numbers are most of dropout's cost on a CPU, so each 64-bit draw decides for eight.
    """
    dropped = min(max(round(p * 256), 1), 255)
    draws = x.new_empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
    # 1 where the byte is at least `dropped`, else 0: quicker than a comparison, which gives bools.
    keep = draws.view(torch.uint8)[: x.numel()].clamp_(dropped - 1, dropped).sub_(dropped - 1)
    return keep.view(x.shape).to(x.dtype), 256 / (256 - dropped)


class FastLayer(nn.Module):
    """A Pre-LN encoder layer with one matrix for queries, keys and values, and cheap dropout."""

    def __init__(self, d_model: int, nhead: int, dim_ff: int, dropout: float, eps: float = 1e-5):
        super().__init__()
        split_heads(torch.empty(0, d_model), nhead)  # refuses an nhead that does not fit
        self.nhead, self.dropout = nhead, dropout
        self.w_qkv, self.w_o = nn.Linear(d_model, 3 * d_model), nn.Linear(d_model, d_model)
        self.up, self.down = nn.Linear(d_model, dim_ff), nn.Linear(dim_ff, d_model)
        self.norm1, self.norm2 = nn.LayerNorm(d_model, eps), nn.LayerNorm(d_model, eps)

    def forward(self, x: Tensor, bias: Tensor, weights: list[Tensor] | None = None) -> Tensor:
        """`bias`, (batch, 1, 1, keys), is added to the scores: 0 for a real key, −∞ for padding."""
        q, k, v = split_heads(self.w_qkv(self.norm1(x)), 3 * self.nhead).chunk(3, dim=1)
        if weights is None and not (self.training and self.dropout):
            heads = F.scaled_dot_product_attention(q, k, v, bias)
        else:  # with dropout, the CPU has no fused kernel to offer
            attended = torch.add(bias, q @ k.mT, alpha=1 / math.sqrt(q.size(-1))).softmax(dim=-1)
            if weights is not None:
                weights.append(attended)
            heads = self._drop(attended) @ v
        x = x + self._drop(self.w_o(join_heads(heads)))
        return x + self._drop(self._feed_forward(self.norm2(x))).view_as(x)

    def _feed_forward(self, x: Tensor) -> Tensor:
        """down(dropout(relu(up(x)))), with no copies of the wide tensor in the middle."""
        hidden = self.up(x.flatten(0, 1))
        if not (self.training and self.dropout):
            return self.down(hidden.relu_())
        keep, scale = _draw_mask(hidden, self.dropout)
        hidden.detach().mul_(keep)  # autograd need not know: ReLU passes no gradient at a zero
        return self.down.bias.add(F.linear(hidden.relu_(), self.down.weight), alpha=scale)

    def _drop(self, x: Tensor) -> Tensor:
        return cheap_dropout(x, self.dropout, self.training)
