"""The tagger: an encoder with one answer for each token, and perhaps a CRF on top (chapter 13)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..layers.crf import CRF, NO_TAG, check_tags
from ..layers.embedding import TokenEmbedding
from ..layers.encoder import Encoder
from ..layers.fast import cheap_dropout
from ..layers.masks import padding_mask
from ..layers.ngrams import NgramEmbedding


class Tagger(nn.Module):
    """(batch, length) ids -> (batch, length, num_tags) logits. Id 0 is padding, and 1 is <unk>.

    crf                `loss` and `decode` treat the logits as a CRF's emissions. Pad on the right.
    window             Before the encoder, a linear layer reads this many tokens around each. It is
                       odd, or 0 for no such layer.
    ngrams             From `common_ngrams`. A token that starts one gets its vector added.
    unk_rate           The share of tokens that training replaces by <unk>.
    embedding_dropout  The share of the numbers in the tokens' vectors that training zeroes.
    """

    def __init__(
        self,
        vocab_size: int,
        num_tags: int,
        d_model: int = 64,
        nhead: int = 4,
        num_layers: int = 1,
        dim_ff: int = 128,
        dropout: float = 0.0,
        *,
        crf: bool = False,
        window: int = 3,
        ngrams: Tensor | None = None,
        unk_rate: float = 0.0,
        embedding_dropout: float = 0.0,
        max_len: int = 5000,
    ):
        super().__init__()
        if vocab_size < 2 or num_tags < 1:
            raise ValueError(
                f"vocab_size must be at least 2, and num_tags 1; got {vocab_size} and {num_tags}."
            )
        if window < 0 or (window and window % 2 == 0):
            raise ValueError(f"window must be odd, so that it has a middle, or 0; got {window}.")
        for name, share in {"unk_rate": unk_rate, "embedding_dropout": embedding_dropout}.items():
            if not 0 <= share < 1:
                raise ValueError(f"{name} must be at least 0 and below 1; got {share}.")
        self.window, self.max_len = window, max_len
        self.unk_rate, self.embedding_dropout = unk_rate, embedding_dropout
        self.embedding = TokenEmbedding(vocab_size, d_model, positions="rope")
        self.ngrams = None if ngrams is None else NgramEmbedding(ngrams, d_model)
        if self.ngrams is not None:  # a rare n-gram should add nothing, and not noise
            nn.init.zeros_(self.ngrams.table.weight)
        self.neighbours = nn.Linear(window * d_model, d_model) if window else None
        self.encoder = Encoder(d_model, nhead, num_layers, dim_ff, dropout, rope=True)
        self.head = nn.Linear(d_model, num_tags)
        self.crf = CRF(num_tags) if crf else None

    def forward(self, ids: Tensor, *, return_weights: bool = False) -> Any:
        """With `return_weights`, also return each layer's (batch, nhead, length, length)."""
        mask = padding_mask(ids)
        if ids.size(1) > self.max_len:
            raise ValueError(
                f"The text has {ids.size(1)} tokens, but max_len is {self.max_len}. "
                "Cut it at its punctuation, and tag the pieces."
            )
        x = self._embed(ids)
        if not return_weights:
            return self.head(self.encoder(x, mask))
        x, weights = self.encoder(x, mask, return_weights=True)
        return self.head(x), weights

    def loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        """The loss of (ids, tags) for each real token. Give `fit` `Tagger.loss` as its loss_fn."""
        ids, tags = batch
        logits, keep = self(ids), ids != 0
        if self.crf is not None:
            total = self.crf(logits, tags, keep).sum()
        else:
            check_tags(tags, keep, logits.size(-1))
            labels = tags.masked_fill(~keep, NO_TAG).flatten()
            total = F.cross_entropy(logits.flatten(0, 1), labels, reduction="sum")
        return total / keep.sum().clamp(min=1)  # nothing to tag gives 0, not 0/0

    @torch.no_grad()
    def decode(self, ids: Tensor) -> Tensor:
        """The likeliest tags, (batch, length), with −100 at padding. Use it in eval mode."""
        logits, keep = self(ids), ids != 0
        if self.crf is not None:
            return self.crf.decode(logits, keep)
        return logits.argmax(dim=-1).masked_fill(~keep, NO_TAG)

    def _embed(self, ids: Tensor) -> Tensor:
        keep = ids != 0
        if self.training and self.unk_rate:
            ids = ids.masked_fill(
                keep & (torch.rand(ids.shape, device=ids.device) < self.unk_rate), 1
            )
        x = self.embedding(ids)
        if not ids.size(1):
            return x
        if self.ngrams is not None:
            x = x + self.ngrams(self.ngrams.find(ids)) * self.embedding.scale
        # Padding becomes zeros, which is also what the window finds beyond the ends of a text.
        x = cheap_dropout(x, self.embedding_dropout, self.training) * keep[:, :, None]
        if self.neighbours is None:
            return x
        padded = F.pad(x, (0, 0, self.window // 2, self.window // 2))
        shifted = [padded[:, start : start + ids.size(1)] for start in range(self.window)]
        return x + self.neighbours(torch.cat(shifted, dim=-1)).relu()
