"""The text classifier: embed, encode, average the real positions, score the classes."""

from typing import Any

from torch import Tensor, nn

from ..layers.embedding import TokenEmbedding
from ..layers.encoder import Encoder
from ..layers.masks import masked_mean, padding_mask


class TransformerClassifier(nn.Module):
    """(batch, length) ids -> (batch, num_classes) logits. Id 0 is padding.

    `positions` is "sinusoidal", "learned", "rope" or "none". `norm_first=False` gives Post-LN.
    """

    def __init__(
        self,
        vocab_size: int,
        d_model: int = 256,
        nhead: int = 8,
        num_layers: int = 4,
        dim_ff: int = 1024,
        num_classes: int = 4,
        dropout: float = 0.1,
        *,
        norm_first: bool = True,
        positions: str = "sinusoidal",
        max_len: int = 5000,
        embedding_std: float = 0.02,
    ):
        super().__init__()
        self.config: dict[str, Any] = {  # what it takes to build this model again
            "vocab_size": vocab_size,
            "d_model": d_model,
            "nhead": nhead,
            "num_layers": num_layers,
            "dim_ff": dim_ff,
            "num_classes": num_classes,
            "dropout": dropout,
            "norm_first": norm_first,
            "positions": positions,
            "max_len": max_len,
        }
        self.embedding = TokenEmbedding(
            vocab_size, d_model, dropout, positions=positions, max_len=max_len, std=embedding_std
        )
        self.encoder = Encoder(
            d_model,
            nhead,
            num_layers,
            dim_ff,
            dropout,
            norm_first=norm_first,
            rope=positions == "rope",
        )
        self.head = nn.Linear(d_model, num_classes)

    def forward(self, ids: Tensor, *, return_weights: bool = False) -> Any:
        """With `return_weights`, also return each layer's (batch, nhead, length, length)."""
        x, mask = self.embedding(ids), padding_mask(ids)
        if not return_weights:
            return self.head(masked_mean(self.encoder(x, mask), ids != 0))
        x, weights = self.encoder(x, mask, return_weights=True)
        return self.head(masked_mean(x, ids != 0)), weights
