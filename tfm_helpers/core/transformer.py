"""The encoder and the decoder (chapters 05 and 07).

    encoder layer:  self-attention, then a feed-forward network
    decoder layer:  self-attention, cross-attention to the encoder's output, then the same network
    FFN(x) = max(0, x W₁ + b₁) W₂ + b₂

Each of these sublayers stands inside a residual connection, with a LayerNorm in one of two places:

    Pre-LN, the default:          x + sublayer(norm(x))
    Post-LN, `norm_first=False`:  norm(x + sublayer(x))
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Self, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from .attention import KeyValueCache, MultiHeadAttention

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": F.relu, "gelu": F.gelu}
Weights = list[Tensor]  # one (batch, nhead, queries, keys) tensor for each layer


class FeedForward(nn.Module):
    """d_model -> dim_ff -> d_model, at each position alone.

    `dim_ff` is 4 · d_model unless given. `activation` is "relu", or "gelu" as in BERT (chapter 16).
    """

    def __init__(
        self,
        d_model: int,
        dim_ff: int | None = None,
        dropout: float = 0.0,
        *,
        activation: str = "relu",
    ):
        super().__init__()
        _check_activation(activation)
        dim_ff = 4 * d_model if dim_ff is None else dim_ff
        self.up = nn.Linear(d_model, dim_ff)
        self.activation = activation
        self.dropout = nn.Dropout(dropout)
        self.down = nn.Linear(dim_ff, d_model)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(self.dropout(ACTIVATIONS[self.activation](self.up(x))))


class EncoderLayer(nn.Module):
    """The tokens exchange information, and then each works on it alone."""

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
        return_weights: bool = False,
        cache: KeyValueCache | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Keeps the shape (batch, length, d_model). With `return_weights`, gives (x, weights)."""
        h = self.norm1(x) if self.norm_first else x  # gives the queries, the keys and the values
        attended = self.self_attention(h, h, h, mask, return_weights=return_weights, cache=cache)
        if return_weights:
            attended, weights = attended
        if self.norm_first:  # Pre-LN: x + sublayer(norm(x))
            x = x + self.dropout(attended)
            x = x + self.dropout(self.feed_forward(self.norm2(x)))
        else:  # Post-LN: norm(x + sublayer(x))
            x = self.norm1(x + self.dropout(attended))
            x = self.norm2(x + self.dropout(self.feed_forward(x)))
        return (x, weights) if return_weights else x

    @classmethod
    def from_torch(cls, layer: nn.TransformerEncoderLayer) -> Self:
        """A copy of PyTorch's layer. The copy is batch first, and takes our kind of mask."""
        _check_kind(layer, nn.TransformerEncoderLayer, cls)
        return _copy_layer(cls, layer)


class Encoder(nn.Module):
    """`num_layers` encoder layers. Under a causal mask it is the body of a language model.

    With `checkpoint_activations` set, a layer's activations are recomputed in the backward pass
    instead of stored (chapter 10).
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        num_layers: int,
        dim_ff: int | None = None,
        dropout: float = 0.1,
        *,
        norm_first: bool = True,
        rope: bool = False,
        activation: str = "relu",
    ):
        super().__init__()
        _check_depth(num_layers)
        sizes = d_model, nhead, dim_ff, dropout
        self.layers = nn.ModuleList(
            EncoderLayer(*sizes, norm_first=norm_first, rope=rope, activation=activation)
            for _ in range(num_layers)
        )
        # Pre-LN never normalises the residual stream itself, so the stack ends with one norm.
        self.norm: nn.Module = nn.LayerNorm(d_model) if norm_first else nn.Identity()
        self.checkpoint_activations = False

    def forward(
        self,
        x: Tensor,
        mask: Tensor | None = None,
        *,
        return_weights: bool = False,
        cache: KeyValueCache | None = None,
    ) -> Tensor | tuple[Tensor, Weights]:
        """Keeps the shape (batch, length, d_model). With `return_weights`, gives (x, weights)."""
        weights = []
        for layer in self.layers:
            if return_weights:
                x, layer_weights = layer(x, mask, return_weights=True, cache=cache)
                weights.append(layer_weights)
            elif self.checkpoint_activations and cache is None:  # it would fill a cache twice
                x = checkpoint(layer, x, mask, use_reentrant=False)
            else:
                x = layer(x, mask, cache=cache)
        x = self.norm(x)
        return (x, weights) if return_weights else x

    @classmethod
    def from_torch(cls, stack: nn.TransformerEncoder) -> Self:
        """A copy of PyTorch's stack. The copy is batch first, and takes our kind of mask."""
        return _copy_stack(cls, [EncoderLayer.from_torch(layer) for layer in stack.layers], stack)


class DecoderLayer(nn.Module):
    """The target looks back at itself, looks across at the source, and works on what it saw.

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
        activation: str = "relu",
    ):
        super().__init__()
        self.self_attention = MultiHeadAttention(d_model, nhead, dropout, rope=rope)
        # No RoPE here: a distance between a target position and a source position means nothing.
        self.cross_attention = MultiHeadAttention(d_model, nhead, dropout)
        self.feed_forward = FeedForward(d_model, dim_ff, dropout, activation=activation)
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
        return_weights: bool = False,
        cache: KeyValueCache | None = None,
    ) -> Tensor | tuple[Tensor, Tensor, Tensor]:
        """x is the target so far, and memory the encoder's output; each has its own mask.

        With `return_weights`, it gives (x, self-attention weights, cross-attention weights).
        With a `cache`, x holds only the new positions, and the memory is read on the first call.
        """
        options = {"return_weights": return_weights, "cache": cache}
        if cache is not None and self.cross_attention in cache.layers:
            memory = memory[:, :0]  # its keys and values are in the cache, and none is new

        # Queries, keys and values all come from the target.
        h = self.norm1(x) if self.norm_first else x
        attended = self.self_attention(h, h, h, mask, **options)
        if return_weights:
            attended, self_weights = attended
        x = x + self.dropout(attended)
        x = x if self.norm_first else self.norm1(x)

        # The queries come from the target, and the keys and values from the source.
        h = self.norm2(x) if self.norm_first else x
        attended = self.cross_attention(h, memory, memory, memory_mask, **options)
        if return_weights:
            attended, cross_weights = attended
        x = x + self.dropout(attended)
        x = x if self.norm_first else self.norm2(x)

        # Each position works alone.
        h = self.norm3(x) if self.norm_first else x
        x = x + self.dropout(self.feed_forward(h))
        x = x if self.norm_first else self.norm3(x)
        return (x, self_weights, cross_weights) if return_weights else x

    @classmethod
    def from_torch(cls, layer: nn.TransformerDecoderLayer) -> Self:
        """A copy of PyTorch's layer. The copy is batch first, and takes our kind of mask."""
        _check_kind(layer, nn.TransformerDecoderLayer, cls)
        ours = _copy_layer(cls, layer)
        ours.cross_attention = MultiHeadAttention.from_torch(layer.multihead_attn)
        ours.norm3 = deepcopy(layer.norm3)
        return ours.train(layer.training)


class Decoder(nn.Module):
    """`num_layers` decoder layers, which all read the same encoder output."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        num_layers: int,
        dim_ff: int | None = None,
        dropout: float = 0.1,
        *,
        norm_first: bool = True,
        rope: bool = False,
        activation: str = "relu",
    ):
        super().__init__()
        _check_depth(num_layers)
        sizes = d_model, nhead, dim_ff, dropout
        self.layers = nn.ModuleList(
            DecoderLayer(*sizes, norm_first=norm_first, rope=rope, activation=activation)
            for _ in range(num_layers)
        )
        self.norm: nn.Module = nn.LayerNorm(d_model) if norm_first else nn.Identity()
        self.checkpoint_activations = False

    def forward(
        self,
        x: Tensor,
        memory: Tensor,
        mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        *,
        return_weights: bool = False,
        cache: KeyValueCache | None = None,
    ) -> Tensor | tuple[Tensor, Weights, Weights]:
        """With `return_weights`, it gives (x, self-attention weights, cross-attention weights)."""
        self_weights, cross_weights = [], []
        for layer in self.layers:
            if return_weights:
                x, own, cross = layer(
                    x, memory, mask, memory_mask, return_weights=True, cache=cache
                )
                self_weights.append(own)
                cross_weights.append(cross)
            elif self.checkpoint_activations and cache is None:
                x = checkpoint(layer, x, memory, mask, memory_mask, use_reentrant=False)
            else:
                x = layer(x, memory, mask, memory_mask, cache=cache)
        x = self.norm(x)
        return (x, self_weights, cross_weights) if return_weights else x

    @classmethod
    def from_torch(cls, stack: nn.TransformerDecoder) -> Self:
        """A copy of PyTorch's stack. The copy is batch first, and takes our kind of mask."""
        return _copy_stack(cls, [DecoderLayer.from_torch(layer) for layer in stack.layers], stack)


# ---- Copying from torch.nn, which is how ours and PyTorch's are shown to be equal

Layer = TypeVar("Layer", bound=EncoderLayer | DecoderLayer)
Stack = TypeVar("Stack", bound=Encoder | Decoder)
TorchLayer = nn.TransformerEncoderLayer | nn.TransformerDecoderLayer


def _copy_layer(kind: Callable[..., Layer], theirs: TorchLayer) -> Layer:
    sizes = theirs.self_attn.embed_dim, theirs.self_attn.num_heads, theirs.linear1.out_features
    activation = _activation_of(theirs)
    ours = kind(*sizes, theirs.dropout.p, norm_first=theirs.norm_first, activation=activation)
    ours.self_attention = MultiHeadAttention.from_torch(theirs.self_attn)
    ours.feed_forward.up, ours.feed_forward.down = deepcopy((theirs.linear1, theirs.linear2))
    ours.norm1, ours.norm2 = deepcopy((theirs.norm1, theirs.norm2))
    ours.train(theirs.training)
    return ours


def _copy_stack(
    kind: Callable[..., Stack],
    layers: list[Layer],
    theirs: nn.TransformerEncoder | nn.TransformerDecoder,
) -> Stack:
    ours = kind(layers[0].self_attention.d_model, layers[0].self_attention.nhead, 1)
    ours.layers = nn.ModuleList(layers)
    ours.norm = nn.Identity() if theirs.norm is None else deepcopy(theirs.norm)
    ours.train(theirs.training)
    return ours


# ---- Guards: they explain bad input, and hold no maths.


def _activation_of(layer: TorchLayer) -> str:
    """It may be a function or a module, so it is known by what it computes."""
    x = torch.linspace(-8, 8, 33).to(layer.linear1.weight.device)
    for name, ours in ACTIVATIONS.items():
        if torch.equal(layer.activation(x.clone()), ours(x)):
            return name
    raise ValueError(
        f"Our feed-forward network uses ReLU or exact GELU, and this layer has {layer.activation}. "
        "Build it with activation='relu' or 'gelu'."
    )


def _check_activation(activation: str) -> None:
    if activation not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {list(ACTIVATIONS)}; got {activation!r}.")


def _check_depth(num_layers: int) -> None:
    if num_layers < 1:
        raise ValueError(f"num_layers must be at least 1; got {num_layers}.")


def _check_kind(layer: nn.Module, wanted: type, ours: type) -> None:
    if not isinstance(layer, wanted):
        raise ValueError(f"A {type(layer).__name__} cannot be copied into a {ours.__name__}.")
