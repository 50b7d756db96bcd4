"""The encoder layer, and a stack of them."""

from typing import Any, Self

from torch import Tensor, nn

from .cache import KeyValueCache
from .feed_forward import FeedForward
from .from_torch import copy_layer
from .multi_head import MultiHeadAttention, attend_and_record
from .stack import Stack


class EncoderLayer(nn.Module):
    """Self-attention, then a feed-forward network, each inside a residual connection.

    Pre-LN, the default:          x + sublayer(norm(x))
    Post-LN, `norm_first=False`:  norm(x + sublayer(x))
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
        activation: str = "relu",
    ):
        super().__init__()
        self.self_attention = MultiHeadAttention(d_model, nhead, dropout, rope=rope)
        self.feed_forward = FeedForward(d_model, dim_ff, dropout, activation=activation)
        self.norm1, self.norm2 = nn.LayerNorm(d_model), nn.LayerNorm(d_model)
        self.dropout = nn.Dropout(dropout)
        self.norm_first = norm_first

    def forward(
        self,
        x: Tensor,
        mask: Tensor | None = None,
        *,
        weights: list[Tensor] | None = None,
        cache: KeyValueCache | None = None,
    ) -> Tensor:
        """Keeps the shape (batch, length, d_model). Appends its attention weights to `weights`."""

        def attend(x: Tensor) -> Tensor:
            return attend_and_record(self.self_attention, x, x, mask, weights, cache)

        if self.norm_first:
            x = x + self.dropout(attend(self.norm1(x)))
            return x + self.dropout(self.feed_forward(self.norm2(x)))
        x = self.norm1(x + self.dropout(attend(x)))
        return self.norm2(x + self.dropout(self.feed_forward(x)))

    @classmethod
    def from_torch(cls, layer: nn.TransformerEncoderLayer) -> Self:
        """A copy of PyTorch's layer. The copy is batch first, and takes our kind of mask."""
        return copy_layer(cls, layer)


class Encoder(Stack):
    """`num_layers` encoder layers. With a causal mask it is the body of a language model."""

    layer_type = EncoderLayer

    def forward(
        self,
        x: Tensor,
        mask: Tensor | None = None,
        *,
        return_weights: bool = False,
        cache: KeyValueCache | None = None,
    ) -> Any:
        """With `return_weights`, also return one (batch, nhead, queries, keys) tensor per layer."""
        weights: list[Tensor] | None = [] if return_weights else None
        x = self.run_layers(x, mask, weights=weights, cache=cache)
        return (x, weights) if return_weights else x
