"""The input of every model: token ids become vectors that know their position."""

import math

import torch
from torch import Tensor, nn

from .positions import LearnedPositions, PositionalEncoding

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
        if positions not in POSITIONS:
            raise ValueError(f"positions must be one of {POSITIONS}; got {positions!r}.")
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
        x = look_up(self.tokens, ids) * self.scale
        if self.positions is not None:
            x = self.positions(x, start)
        return self.dropout(x)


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
