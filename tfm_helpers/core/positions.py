"""From ids to vectors that know where they stand (chapter 04).

    x = embedding[id] · √d_model + position[p]

With the angle θ(p, i) = p / 10000^(2i / width), the position p is given in one of three ways:

    sinusoidal  position[p, 2i] = sin θ(p, i),  position[p, 2i + 1] = cos θ(p, i)
    learned     position[p] is trained like any other weight
    rope        nothing is added; attention turns each pair of a query's or key's numbers by θ(p, i)
"""

import math

import torch
from torch import Tensor, nn

POSITIONS = ("sinusoidal", "learned", "rope", "none")


class TokenEmbedding(nn.Module):
    """(batch, length) ids -> (batch, length, d_model): tokens(ids) · √d_model + positions.

    The rows of `tokens` start with the standard deviation `std`. "rope" adds nothing here,
    because it acts inside attention; like "none", it has no `max_len`.
    """

    def __init__(
        self,
        vocab_size: int,
        d_model: int,
        dropout: float = 0.0,
        *,
        positions: str = "sinusoidal",
        max_len: int = 5000,
        std: float = 0.02,
    ):
        super().__init__()
        _check_kind(positions)
        self.tokens = nn.Embedding(vocab_size, d_model)
        nn.init.normal_(self.tokens.weight, std=std)
        self.scale = math.sqrt(d_model)
        self.positions: nn.Module | None = None
        if positions == "sinusoidal":
            self.positions = PositionalEncoding(d_model, max_len)
        elif positions == "learned":
            self.positions = LearnedPositions(d_model, max_len)
        self.dropout = nn.Dropout(dropout)

    def forward(self, ids: Tensor, start: int = 0) -> Tensor:
        """`start` is the position of the first id, which is not 0 when a cache holds the rest."""
        x = look_up(self.tokens, ids) * self.scale  # self.tokens(ids), with clearer errors
        if self.positions is not None:
            x = self.positions(x, start)
        return self.dropout(x)


def sinusoids(length: int, d_model: int) -> Tensor:
    """The (length, d_model) table of positions. An odd width ends on a sine."""
    _check_table(length, d_model)
    # PE[p, 2i] = sin(p / 10000^(2i / d_model)),  PE[p, 2i + 1] = cos(the same angle)
    angles = _angles(torch.arange(length, dtype=torch.float64), d_model)
    table = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
    return table[:, :d_model].to(torch.get_default_dtype())


def _angles(positions: Tensor, width: int) -> Tensor:
    """θ(p, i), with a row for each position p and a column for each pair i."""
    two_i = torch.arange(0, width, 2, device=positions.device, dtype=positions.dtype)
    return positions[:, None] / 10_000 ** (two_i / width)


class PositionalEncoding(nn.Module):
    """Adds the sinusoids to (batch, length, d_model)."""

    table: Tensor

    def __init__(self, d_model: int, max_len: int = 5000):
        super().__init__()
        # A buffer moves with .to(device) but is not trained. The formula gives it back at any
        # time, so it is not saved either.
        self.register_buffer("table", sinusoids(max_len, d_model), persistent=False)

    def forward(self, x: Tensor, start: int = 0) -> Tensor:
        _check_fits(x, self.table, start)
        return x + self.table[start : start + x.size(1)].to(x.dtype)


class LearnedPositions(nn.Module):
    """Adds one trained vector per position to (batch, length, d_model)."""

    def __init__(self, d_model: int, max_len: int = 512):
        super().__init__()
        self.table = nn.Parameter(torch.randn(max_len, d_model) * 0.5)

    def forward(self, x: Tensor, start: int = 0) -> Tensor:
        _check_fits(x, self.table, start)
        return x + self.table[start : start + x.size(1)].to(x.dtype)


def rope(x: Tensor, start: int = 0) -> Tensor:
    """Rotary positions for x, (..., length, d_k), whose first row is at position `start`.

    Each pair of columns (2i, 2i + 1) is turned by the angle p / 10000^(2i / d_k). Llama pairs
    column i with i + d_k / 2 instead, so its weights give wrong answers here.
    """
    _check_pairs(x)
    precise = torch.promote_types(x.dtype, torch.float32)  # bf16 cannot tell 256 from 257
    positions = torch.arange(start, start + x.size(-2), device=x.device, dtype=precise)
    angles = _angles(positions, x.size(-1))
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    a, b = x[..., 0::2], x[..., 1::2]
    return torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1).flatten(-2)


# ---- Guards: they explain bad input, and hold no maths.


def look_up(table: nn.Embedding, ids: Tensor) -> Tensor:
    """table(ids), with errors that say what is wrong with the ids."""
    if ids.dim() != 2 or ids.dtype not in (torch.int32, torch.int64):
        raise ValueError(
            f"ids must be integers of shape (batch, length); got {ids.dtype} {tuple(ids.shape)}."
        )
    try:
        return table(ids)
    except IndexError:
        raise ValueError(
            f"The ids run from {ids.min()} to {ids.max()}, but the model knows 0 to "
            f"{table.num_embeddings - 1}. Build it with vocab_size=len(vocab)."
        ) from None


def _check_kind(positions: str) -> None:
    if positions not in POSITIONS:
        raise ValueError(f"positions must be one of {POSITIONS}; got {positions!r}.")


def _check_table(length: int, d_model: int) -> None:
    if length < 0 or d_model < 1:
        raise ValueError(f"length and d_model must be positive; got {length} and {d_model}.")


def _check_pairs(x: Tensor) -> None:
    if x.dim() < 2 or x.size(-1) % 2 or not x.is_floating_point():
        raise ValueError(
            "rope needs floating-point numbers of shape (..., length, d_k) with an even d_k; "
            f"got {x.dtype} {tuple(x.shape)}."
        )


def _check_fits(x: Tensor, table: Tensor, start: int) -> None:
    max_len, d_model = table.shape
    if x.dim() != 3 or x.size(-1) != d_model or not x.is_floating_point():
        raise ValueError(
            f"x must be floating-point numbers of shape (batch, length, {d_model}); "
            f"got {x.dtype} {tuple(x.shape)}."
        )
    if start < 0:
        raise ValueError(f"start is the position of the first token, 0 or more; got {start}.")
    end = start + x.size(1)
    if end > max_len:
        raise ValueError(
            f"The sequence has {end} tokens, but max_len is {max_len}. "
            "Cut it, or build the model with a larger max_len."
        )
