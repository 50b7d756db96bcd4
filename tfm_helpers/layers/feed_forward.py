"""The feed-forward network, which works on each position alone."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor, nn

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": F.relu, "gelu": F.gelu}


class FeedForward(nn.Module):
    """d_model -> dim_ff -> d_model. Without a `dim_ff`, it is four times as wide inside.

    `activation` is "relu", or "gelu" as in BERT (chapter 16).
    """

    activation = "relu"  # for a module that was pickled without one

    def __init__(
        self,
        d_model: int,
        dim_ff: int | None = None,
        dropout: float = 0.0,
        *,
        activation: str = "relu",
    ):
        super().__init__()
        if activation not in ACTIVATIONS:
            raise ValueError(f"activation must be one of {list(ACTIVATIONS)}; got {activation!r}.")
        dim_ff = 4 * d_model if dim_ff is None else dim_ff
        self.up = nn.Linear(d_model, dim_ff)
        self.activation = activation
        self.dropout = nn.Dropout(dropout)
        self.down = nn.Linear(dim_ff, d_model)

    def forward(self, x: Tensor) -> Tensor:
        # With ReLU, FFN(x) = max(0, x W₁ + b₁) W₂ + b₂
        return self.down(self.dropout(ACTIVATIONS[self.activation](self.up(x))))
