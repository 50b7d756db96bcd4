"""A decoder-only model, which predicts the next token at every position."""

from typing import Any

from torch import Tensor, nn

from ..layers.cache import KeyValueCache
from ..layers.embedding import TokenEmbedding
from ..layers.encoder import Encoder
from ..layers.masks import padding_mask, subsequent_mask


class LanguageModel(nn.Module):
    """(batch, length) ids -> (batch, length, vocab_size) logits. Id 0 is padding.

    With no source to attend to, a decoder layer is just an encoder layer under a causal mask.
    With `tie_embeddings`, one matrix both embeds the input and scores the output (chapter 14).
    """

    def __init__(
        self,
        vocab_size: int,
        d_model: int = 256,
        nhead: int = 8,
        num_layers: int = 4,
        dim_ff: int = 1024,
        dropout: float = 0.1,
        *,
        norm_first: bool = True,
        positions: str = "sinusoidal",
        max_len: int = 5000,
        embedding_std: float = 0.1,
        tie_embeddings: bool = False,
    ):
        super().__init__()
        self.embedding = TokenEmbedding(
            vocab_size, d_model, dropout, positions=positions, max_len=max_len, std=embedding_std
        )
        self.stack = Encoder(
            d_model,
            nhead,
            num_layers,
            dim_ff,
            dropout,
            norm_first=norm_first,
            rope=positions == "rope",
        )
        self.head = nn.Linear(d_model, vocab_size)
        if tie_embeddings:
            self.head.weight = self.embedding.tokens.weight

    def forward(
        self, ids: Tensor, *, cache: KeyValueCache | None = None, return_weights: bool = False
    ) -> Any:
        """With a `cache`, ids holds only the tokens that follow those already read."""
        past = 0 if cache is None else cache.length
        x = self.embedding(ids, start=past)
        all_ids = ids if cache is None else cache.extend_ids(ids)
        mask = padding_mask(all_ids) & subsequent_mask(ids.size(1), past=past, device=ids.device)
        if not return_weights:
            return self.head(self.stack(x, mask, cache=cache))
        x, weights = self.stack(x, mask, cache=cache, return_weights=True)
        return self.head(x), weights
