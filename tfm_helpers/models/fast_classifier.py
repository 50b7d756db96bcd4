"""The classifier that `train_classifier` trains. Chapter 12 adds its tricks one at a time."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..layers.embedding import look_up
from ..layers.fast import FastLayer, cheap_dropout
from ..layers.masks import masked_mean
from ..layers.ngrams import NgramEmbedding, common_ngrams

SCALE = 3.0  # Adam moves each weight by about lr a step, so this lets embeddings learn 3× as fast
EPS = 3e-4  # with the usual 1e-5, LayerNorm would blow a tiny vector up to full size


class FastClassifier(nn.Module):
    """(batch, length) ids -> (batch, num_classes) logits, like `TransformerClassifier`.

    ngrams             From `common_ngrams`. A token that starts one gets its vector added.
    token_dropout      The share of each text's tokens that training leaves out, and so saves on.
    embedding_dropout  The share of the numbers in the remaining tokens' vectors that it zeroes.
    """

    def __init__(
        self,
        vocab_size: int,
        d_model: int = 64,
        nhead: int = 4,
        num_layers: int = 1,
        dim_ff: int = 128,
        num_classes: int = 4,
        dropout: float = 0.0,
        *,
        ngrams: Tensor | None = None,
        token_dropout: float = 0.0,
        embedding_dropout: float = 0.0,
        max_len: int = 512,
    ):
        super().__init__()
        self.config: dict[str, Any] = {  # with `ngrams`, what it takes to build this model again
            "vocab_size": vocab_size,
            "d_model": d_model,
            "nhead": nhead,
            "num_layers": num_layers,
            "dim_ff": dim_ff,
            "num_classes": num_classes,
            "dropout": dropout,
            "token_dropout": token_dropout,
            "embedding_dropout": embedding_dropout,
            "max_len": max_len,
        }
        for name, number in self.config.items():
            if "dropout" in name and not 0 <= number < 1:
                raise ValueError(f"{name} must be at least 0 and below 1; got {number}.")
            if "dropout" not in name and not (isinstance(number, int) and number > 0):
                raise ValueError(f"{name} must be a whole number of at least 1; got {number!r}.")
        self.tokens = nn.Embedding(vocab_size, d_model)
        self.ngrams = NgramEmbedding(common_ngrams([]) if ngrams is None else ngrams, d_model)
        self.positions = nn.Embedding(max_len, d_model)
        self.layers = nn.ModuleList(
            FastLayer(d_model, nhead, dim_ff, dropout, EPS) for _ in range(num_layers)
        )
        self.norm, self.head = nn.LayerNorm(d_model, EPS), nn.Linear(d_model, num_classes)
        # A rare token is hardly trained, so it should start as nearly nothing and not as noise.
        for table in (self.tokens, self.ngrams.table, self.positions):
            nn.init.normal_(table.weight, std=0.003)
        # The layers start by adding nothing, or they would drown out vectors as small as those.
        for name, parameter in self.layers.named_parameters():
            if ".w_o." in name or ".down." in name:
                nn.init.zeros_(parameter)

    def forward(self, ids: Tensor, *, return_weights: bool = False) -> Any:
        """With `return_weights`, also return each layer's (batch, nhead, length, length)."""
        weights: list[Tensor] | None = [] if return_weights else None
        logits = self.classify(*self.embed(ids), weights)
        return (logits, weights) if return_weights else logits

    def embed(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The vectors, (batch, length, d_model), and which of them are real tokens."""
        if ids.dim() != 2 or ids.size(1) > self.config["max_len"]:
            raise ValueError(
                f"ids must be (batch, length), with a length of at most max_len="
                f"{self.config['max_len']}; got {tuple(ids.shape)}."
            )
        ids = ids if ids.size(1) else F.pad(ids, (0, 1))
        keep = ids != 0
        places = (keep.cumsum(dim=1) - 1).clamp(min=0)
        rows = self.ngrams.find(ids)
        if self.training and self.config["token_dropout"]:
            chosen, keep = _sample_tokens(keep, 1 - self.config["token_dropout"])
            texts = torch.arange(len(ids), device=ids.device).unsqueeze(1)
            ids, places, rows = (part[texts, chosen] for part in (ids, places, rows))
        x = SCALE * (look_up(self.tokens, ids) + self.ngrams(rows)) + self.positions(places)
        x = cheap_dropout(x, self.config["embedding_dropout"], self.training)
        return x * keep.unsqueeze(-1), keep

    def classify(self, x: Tensor, keep: Tensor, weights: list[Tensor] | None = None) -> Tensor:
        """The rest of the model: from what `embed` returns to the logits."""
        # An empty text may look at its padding. That keeps it finite, and the mean ignores it.
        hidden = ~keep & keep.any(dim=1, keepdim=True)
        bias = torch.zeros_like(keep, dtype=x.dtype).masked_fill(hidden, -math.inf)[:, None, None]
        for layer in self.layers:
            x = layer(x, bias, weights)
        return self.head(masked_mean(self.norm(x), keep))


def _sample_tokens(keep: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Random places in each row, real tokens first, and which of them make up its `share`."""
    draws = torch.rand(keep.shape, device=keep.device).masked_fill(~keep, -1)
    chosen = draws.topk(math.ceil(share * keep.size(1)), dim=1).indices
    ranks = torch.arange(chosen.size(1), device=keep.device)
    return chosen, ranks < share * keep.sum(dim=1, keepdim=True)
