"""Multi-head attention: project, split into heads, attend, join, project."""

from typing import Any, Self

from torch import Tensor, nn

from .attention import attention, fused_attention
from .cache import KeyValueCache
from .positions import rope


def split_heads(x: Tensor, nhead: int) -> Tensor:
    """(batch, length, d_model) -> (batch, nhead, length, d_k)"""
    return x.unflatten(-1, (nhead, _head_width(x.size(-1), nhead))).transpose(-3, -2)


def join_heads(x: Tensor) -> Tensor:
    """(batch, nhead, length, d_k) -> (batch, length, d_model)"""
    return x.transpose(-3, -2).flatten(-2)


class MultiHeadAttention(nn.Module):
    """`nhead` attentions side by side, each `d_model // nhead` wide.

    With `rope=True`, queries and keys are rotated by their positions (chapter 04).
    """

    def __init__(self, d_model: int, nhead: int, dropout: float = 0.0, *, rope: bool = False):
        super().__init__()
        d_k = _head_width(d_model, nhead)
        if rope and d_k % 2:
            raise ValueError(
                f"RoPE turns pairs of numbers, so d_model / nhead = {d_k} must be even."
            )
        if not 0 <= dropout <= 1:
            raise ValueError(f"dropout is a probability between 0 and 1; got {dropout}.")
        self.d_model, self.nhead, self.dropout, self.rope = d_model, nhead, dropout, rope
        self.w_q = nn.Linear(d_model, d_model)
        self.w_k = nn.Linear(d_model, d_model)
        self.w_v = nn.Linear(d_model, d_model)
        self.w_o = nn.Linear(d_model, d_model)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        mask: Tensor | None = None,
        *,
        return_weights: bool = False,
        cache: KeyValueCache | None = None,
    ) -> Any:
        """Return (batch, queries, d_model). The mask broadcasts to (batch, queries, keys).

        With `return_weights`, return (output, weights), with weights (batch, nhead, queries, keys).
        """
        for x in (query, key, value):
            if x.dim() != 3 or x.size(-1) != self.d_model:
                raise ValueError(
                    f"query, key and value must each be (batch, length, {self.d_model}); "
                    f"got {tuple(x.shape)}."
                )
        # head_i = attention(query W_q^i, key W_k^i, value W_v^i)
        q = split_heads(self.w_q(query), self.nhead)
        k = split_heads(self.w_k(key), self.nhead)
        v = split_heads(self.w_v(value), self.nhead)
        if self.rope:
            start = cache.layers[self][0].size(2) if cache and self in cache.layers else 0
            q, k = rope(q, start), rope(k, start)
        if cache is not None:
            k, v = cache.extend(self, k, v)
        dropout = self.dropout if self.training else 0.0
        # output = join(head_1, …, head_h) W_o
        if return_weights:
            heads, weights = attention(q, k, v, mask, dropout=dropout)
            return self.w_o(join_heads(heads)), weights
        return self.w_o(join_heads(fused_attention(q, k, v, mask, dropout=dropout)))

    @classmethod
    def from_torch(cls, module: nn.MultiheadAttention) -> Self:
        """A copy of PyTorch's module. The copy is batch first, and takes our kind of mask."""
        if module.in_proj_weight is None or module.bias_k is not None or module.add_zero_attn:
            raise ValueError(
                "Only a plain nn.MultiheadAttention can be copied: "
                "leave out kdim, vdim, add_bias_kv and add_zero_attn."
            )
        ours = cls(module.embed_dim, module.num_heads, module.dropout).to(module.in_proj_weight)
        # PyTorch stacks W_q, W_k and W_v in one matrix.
        weights = [*module.in_proj_weight.chunk(3), module.out_proj.weight]
        if module.in_proj_bias is None:
            biases = [module.in_proj_weight.new_zeros(module.embed_dim)] * 4
        else:
            biases = [*module.in_proj_bias.chunk(3), module.out_proj.bias]
        linears = [ours.w_q, ours.w_k, ours.w_v, ours.w_o]
        for linear, weight, bias in zip(linears, weights, biases, strict=True):
            linear.load_state_dict({"weight": weight, "bias": bias})
        return ours.train(module.training)


def attend_and_record(
    module: nn.Module,
    x: Tensor,
    source: Tensor,
    mask: Tensor | None,
    record: list[Tensor] | None,
    cache: KeyValueCache | None = None,
) -> Tensor:
    """Let x attend to source. Given a list, take the readable path and append the weights to it."""
    if record is None:
        return module(x, source, source, mask, cache=cache)
    output, weights = module(x, source, source, mask, cache=cache, return_weights=True)
    record.append(weights)
    return output


def _head_width(d_model: int, nhead: int) -> int:
    if nhead < 1 or d_model < 1 or d_model % nhead:
        raise ValueError(
            f"d_model={d_model} cannot be shared equally among nhead={nhead} heads. "
            "Choose a positive nhead that divides d_model."
        )
    return d_model // nhead
