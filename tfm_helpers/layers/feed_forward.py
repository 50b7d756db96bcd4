"""The feed-forward network, which works on each position alone."""

from torch import Tensor, nn


class FeedForward(nn.Module):
    """d_model -> dim_ff -> d_model. Without a `dim_ff`, it is four times as wide inside."""

    def __init__(self, d_model: int, dim_ff: int | None = None, dropout: float = 0.0):
        super().__init__()
        dim_ff = 4 * d_model if dim_ff is None else dim_ff
        self.up = nn.Linear(d_model, dim_ff)
        self.dropout = nn.Dropout(dropout)
        self.down = nn.Linear(dim_ff, d_model)

    def forward(self, x: Tensor) -> Tensor:
        # FFN(x) = max(0, x W₁ + b₁) W₂ + b₂
        return self.down(self.dropout(self.up(x).relu()))
