"""The decoder layer, and a stack of them."""

from typing import Any, Self

from torch import Tensor, nn

from .cache import KeyValueCache
from .feed_forward import FeedForward
from .from_torch import copy_layer
from .multi_head import MultiHeadAttention, attend_and_record
from .stack import Stack


class DecoderLayer(nn.Module):
    """Self-attention, cross-attention to the encoder's output, then a feed-forward network.

    It adds no causal mask of its own: pass one as `mask`.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_ff: int | None = None,
        dropout: float = 0.1,
        *,
        norm_first: bool = True,
        rope: bool = False,
    ):
        super().__init__()
        self.self_attention = MultiHeadAttention(d_model, nhead, dropout, rope=rope)
        # No RoPE here: a distance between a target position and a source position means nothing.
        self.cross_attention = MultiHeadAttention(d_model, nhead, dropout)
        self.feed_forward = FeedForward(d_model, dim_ff, dropout)
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(d_model) for _ in range(3))
        self.dropout = nn.Dropout(dropout)
        self.norm_first = norm_first

    def forward(
        self,
        x: Tensor,
        memory: Tensor,
        mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        *,
        weights: list[Tensor] | None = None,
        cache: KeyValueCache | None = None,
    ) -> Tensor:
        """x is the target so far, and memory the encoder's output; each has its own mask.

        Appends its self-attention weights, then its cross-attention weights, to `weights`.
        With a `cache`, x holds only the new positions, and the memory is read on the first call.
        """
        if cache is not None and self.cross_attention in cache.layers:
            memory = memory[:, :0]  # its keys and values are in the cache, and none is new

        def look_back(x: Tensor) -> Tensor:  # queries, keys and values from the target
            return attend_and_record(self.self_attention, x, x, mask, weights, cache)

        def look_across(x: Tensor) -> Tensor:  # queries from the target, the rest from the source
            return attend_and_record(self.cross_attention, x, memory, memory_mask, weights, cache)

        if self.norm_first:
            x = x + self.dropout(look_back(self.norm1(x)))
            x = x + self.dropout(look_across(self.norm2(x)))
            return x + self.dropout(self.feed_forward(self.norm3(x)))
        x = self.norm1(x + self.dropout(look_back(x)))
        x = self.norm2(x + self.dropout(look_across(x)))
        return self.norm3(x + self.dropout(self.feed_forward(x)))

    @classmethod
    def from_torch(cls, layer: nn.TransformerDecoderLayer) -> Self:
        """A copy of PyTorch's layer. The copy is batch first, and takes our kind of mask."""
        return copy_layer(cls, layer)


class Decoder(Stack):
    """`num_layers` decoder layers, which all read the same encoder output."""

    layer_type = DecoderLayer

    def forward(
        self,
        x: Tensor,
        memory: Tensor,
        mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        *,
        return_weights: bool = False,
        cache: KeyValueCache | None = None,
    ) -> Any:
        """With `return_weights`, return (x, self-attention, cross-attention), a list each."""
        weights: list[Tensor] | None = [] if return_weights else None
        x = self.run_layers(x, memory, mask, memory_mask, weights=weights, cache=cache)
        return x if weights is None else (x, weights[0::2], weights[1::2])
