"""An encoder layer that computes what `EncoderLayer` does, written for speed on a CPU."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .multi_head import join_heads, split_heads


def cheap_dropout(x: Tensor, p: float, training: bool) -> Tensor:
    """Dropout with p rounded to 256ths. Drawing random numbers is most of dropout's cost on a CPU,
    so each 64-bit draw decides for eight elements."""
    dropped = min(round(p * 256), 255)
    if not training or not dropped:
        return x
    if x.device.type != "cpu":
        return F.dropout(x, dropped / 256)
    draws = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
    # 1 where the byte is at least `dropped`, else 0: quicker than a comparison, which gives bools.
    keep = draws.view(torch.uint8)[: x.numel()].clamp_(dropped - 1, dropped).sub_(dropped - 1)
    return x * keep.view(x.shape).to(x.dtype).mul_(256 / (256 - dropped))


class FastLayer(nn.Module):
    """A Pre-LN encoder layer with one matrix for queries, keys and values, and cheap dropout."""

    def __init__(self, d_model: int, nhead: int, dim_ff: int, dropout: float):
        super().__init__()
        split_heads(torch.empty(0, d_model), nhead)  # refuses an nhead that does not fit
        self.nhead, self.dropout = nhead, dropout
        self.w_qkv, self.w_o = nn.Linear(d_model, 3 * d_model), nn.Linear(d_model, d_model)
        self.up, self.down = nn.Linear(d_model, dim_ff), nn.Linear(dim_ff, d_model)
        self.norm1, self.norm2 = nn.LayerNorm(d_model), nn.LayerNorm(d_model)

    def forward(self, x: Tensor, bias: Tensor, weights: list[Tensor] | None = None) -> Tensor:
        """`bias`, (batch, 1, 1, keys), is added to the scores: 0 for a real key, −∞ for padding."""
        q, k, v = (split_heads(part, self.nhead) for part in self.w_qkv(self.norm1(x)).chunk(3, -1))
        if weights is None and not (self.training and self.dropout):
            heads = F.scaled_dot_product_attention(q, k, v, bias)
        else:  # with dropout, the CPU has no fused kernel to offer
            attended = torch.add(bias, q @ k.mT, alpha=1 / math.sqrt(q.size(-1))).softmax(dim=-1)
            if weights is not None:
                weights.append(attended)
            heads = self._drop(attended) @ v
        x = x + self._drop(self.w_o(join_heads(heads)))
        return x + self._drop(self.down(self._drop(self.up(self.norm2(x)).relu())))

    def _drop(self, x: Tensor) -> Tensor:
        return cheap_dropout(x, self.dropout, self.training)
