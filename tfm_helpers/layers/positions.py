"""Three ways to tell attention where a token stands: sinusoids, learned vectors and rotation."""

import torch
from torch import Tensor, nn


def sinusoids(length: int, d_model: int) -> Tensor:
    """The (length, d_model) table of positions. An odd width ends on a sine."""
    if length < 0 or d_model < 1:
        raise ValueError(f"length and d_model must be positive; got {length} and {d_model}.")
    # PE[p, 2i] = sin(p / 10000^(2i / d_model)),  PE[p, 2i + 1] = cos(the same angle)
    angles = _angles(torch.arange(length, dtype=torch.float64), d_model)
    table = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
    return table[:, :d_model].to(torch.get_default_dtype())


def rope(x: Tensor, start: int = 0) -> Tensor:
    """Rotary positions for x, (..., length, d_k), whose first row is at position `start`.

    Each pair of columns (2i, 2i + 1) is turned by the angle p / 10000^(2i / d_k).
    """
    if x.dim() < 2 or x.size(-1) % 2 or not x.is_floating_point():
        raise ValueError(
            "rope needs floating-point numbers of shape (..., length, d_k) with an even d_k; "
            f"got {x.dtype} {tuple(x.shape)}."
        )
    precise = torch.promote_types(x.dtype, torch.float32)  # bf16 cannot tell 256 from 257
    positions = torch.arange(start, start + x.size(-2), device=x.device, dtype=precise)
    angles = _angles(positions, x.size(-1))
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    a, b = x[..., 0::2], x[..., 1::2]
    return torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1).flatten(-2)


class PositionalEncoding(nn.Module):
    """Adds the sinusoids to (batch, length, d_model)."""

    table: Tensor

    def __init__(self, d_model: int, max_len: int = 5000):
        super().__init__()
        # A buffer moves with .to(device) but is not trained. The formula gives it back at any
        # time, so it is not saved either.
        self.register_buffer("table", sinusoids(max_len, d_model), persistent=False)

    def forward(self, x: Tensor, start: int = 0) -> Tensor:
        return _add_rows(x, self.table, start)


class LearnedPositions(nn.Module):
    """Adds one trained vector per position to (batch, length, d_model)."""

    def __init__(self, d_model: int, max_len: int = 512):
        super().__init__()
        self.table = nn.Parameter(torch.randn(max_len, d_model) * 0.5)

    def forward(self, x: Tensor, start: int = 0) -> Tensor:
        return _add_rows(x, self.table, start)


def _angles(positions: Tensor, width: int) -> Tensor:
    two_i = torch.arange(0, width, 2, device=positions.device, dtype=positions.dtype)
    return positions[:, None] / 10_000 ** (two_i / width)


def _add_rows(x: Tensor, table: Tensor, start: int) -> Tensor:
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
    return x + table[start:end].to(x.dtype)
