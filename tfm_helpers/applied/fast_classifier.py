"""The tuned classifier. Chapter 12 adds its tricks one at a time."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.attention import join_heads, masked_mean, split_heads
from ..core.positions import look_up
from ..core.transformer import Weights
from ..support.blueprints import settings
from .ngrams import NgramEmbedding, common_ngrams

SHORT = 10  # a text of fewer tokens moves less, or an adversarial move could make it another text


class FastClassifier(nn.Module):
    """(batch, length) ids -> (batch, num_classes) logits, like `TransformerClassifier`.

    ngrams             From `common_ngrams`. A token that starts one gets its vector added.
    token_dropout      The share of each text's tokens that training leaves out, and so saves on.
    embedding_dropout  The share of the numbers in the remaining tokens' vectors that it zeroes.
    """

    # Adam moves each weight by about lr a step, so this lets embeddings learn 3× as fast.
    token_scale, position_scale = 3.0, 1.0
    norm_eps = 3e-4  # with the usual 1e-5, LayerNorm would blow a tiny vector up to full size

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
        self.config = settings(locals())
        for name, number in self.config.items():
            if "dropout" in name and not 0 <= number < 1:
                raise ValueError(f"{name} must be at least 0 and below 1; got {number}.")
            if "dropout" not in name and not (isinstance(number, int) and number > 0):
                raise ValueError(f"{name} must be a whole number of at least 1; got {number!r}.")
        self.tokens = nn.Embedding(vocab_size, d_model)
        self.ngrams = NgramEmbedding(common_ngrams([]) if ngrams is None else ngrams, d_model)
        self.positions = nn.Embedding(max_len, d_model)
        self.layers = nn.ModuleList(
            FastLayer(d_model, nhead, dim_ff, dropout, self.norm_eps) for _ in range(num_layers)
        )
        self.norm, self.head = nn.LayerNorm(d_model, self.norm_eps), nn.Linear(d_model, num_classes)
        # A rare token is hardly trained, so it should start as nearly nothing and not as noise.
        for table in (self.tokens, self.ngrams.table, self.positions):
            nn.init.normal_(table.weight, std=0.003)
        # The layers start by adding nothing, or they would drown out vectors as small as those.
        for name, parameter in self.layers.named_parameters():
            if ".w_o." in name or ".down." in name:
                nn.init.zeros_(parameter)

    def forward(
        self, ids: Tensor, *, return_weights: bool = False
    ) -> Tensor | tuple[Tensor, Weights]:
        """With `return_weights`, also return each layer's (batch, nhead, length, length)."""
        return self.classify(*self.embed(ids), return_weights=return_weights)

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
        x = self.token_scale * (look_up(self.tokens, ids) + self.ngrams(rows))
        x = x.add(self.positions(places), alpha=self.position_scale)
        x = cheap_dropout(x, self.config["embedding_dropout"], self.training)
        return x * keep.unsqueeze(-1), keep

    def classify(
        self, x: Tensor, keep: Tensor, *, return_weights: bool = False
    ) -> Tensor | tuple[Tensor, Weights]:
        """The rest of the model: from what `embed` returns to the logits."""
        # An empty text may look at its padding. That keeps it finite, and the mean ignores it.
        hidden = ~keep & keep.any(dim=1, keepdim=True)
        bias = torch.zeros_like(keep, dtype=x.dtype).masked_fill(hidden, -math.inf)[:, None, None]
        weights = []
        for layer in self.layers:
            x, layer_weights = layer(x, bias, return_weights)
            weights.append(layer_weights)
        logits = self.head(self.pool(x, keep))
        return (logits, weights) if return_weights else logits

    def pool(self, x: Tensor, keep: Tensor) -> Tensor:
        """One vector for each text."""
        return masked_mean(self.norm(x), keep)


def _sample_tokens(keep: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Random places in each row, real tokens first, and which of them make up its `share`."""
    draws = torch.rand(keep.shape, device=keep.device).masked_fill(~keep, -1)
    chosen = draws.topk(math.ceil(share * keep.size(1)), dim=1).indices
    ranks = torch.arange(chosen.size(1), device=keep.device)
    return chosen, ranks < share * keep.sum(dim=1, keepdim=True)


class FastLayer(nn.Module):
    """A Pre-LN encoder layer with one matrix for queries, keys and values, and cheap dropout."""

    def __init__(self, d_model: int, nhead: int, dim_ff: int, dropout: float, eps: float = 1e-5):
        super().__init__()
        split_heads(torch.empty(0, d_model), nhead)  # refuses an nhead that does not fit
        self.nhead, self.dropout = nhead, dropout
        self.w_qkv, self.w_o = nn.Linear(d_model, 3 * d_model), nn.Linear(d_model, d_model)
        self.up, self.down = nn.Linear(d_model, dim_ff), nn.Linear(dim_ff, d_model)
        self.norm1, self.norm2 = nn.LayerNorm(d_model, eps), nn.LayerNorm(d_model, eps)

    def forward(
        self, x: Tensor, bias: Tensor, readable: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """`bias`, (batch, 1, 1, keys), is added to the scores: 0 for a real key, −∞ for padding.

        Returns x and the attention weights, which may be None unless `readable` is set.
        """
        q, k, v = split_heads(self.w_qkv(self.norm1(x)), 3 * self.nhead).chunk(3, dim=1)
        if not readable and not (self.training and self.dropout):
            weights, heads = None, F.scaled_dot_product_attention(q, k, v, bias)
        else:  # with dropout, the CPU has no fused kernel to offer
            weights = torch.add(bias, q @ k.mT, alpha=1 / math.sqrt(q.size(-1))).softmax(dim=-1)
            heads = self._drop(weights) @ v
        x = x + self._drop(self.w_o(join_heads(heads)))
        return x + self._drop(self._feed_forward(self.norm2(x))).view_as(x), weights

    def _feed_forward(self, x: Tensor) -> Tensor:
        """down(dropout(relu(up(x)))), with no copies of the wide tensor in the middle."""
        hidden = self.up(x.flatten(0, 1))
        if not (self.training and self.dropout):
            return self.down(hidden.relu_())
        keep, scale = _draw_mask(hidden, self.dropout)
        if torch.compiler.is_compiling():  # which removes the copies by itself
            return self.down(hidden.relu() * keep * scale)
        hidden.detach().mul_(keep)  # autograd need not know: ReLU passes no gradient at a zero
        return self.down.bias.add(F.linear(hidden.relu_(), self.down.weight), alpha=scale)

    def _drop(self, x: Tensor) -> Tensor:
        return cheap_dropout(x, self.dropout, self.training)


def cheap_dropout(x: Tensor, p: float, training: bool) -> Tensor:
    """Dropout with p rounded to 256ths."""
    if not training or not p:
        return x
    keep, scale = _draw_mask(x, p)
    return x * keep.mul_(scale)


def _draw_mask(x: Tensor, p: float) -> tuple[Tensor, float]:
    """Ones and zeros in the shape of x, and the factor that makes up for the zeros.

    Random numbers are most of dropout's cost on a CPU, so each 64-bit draw decides for eight.
    """
    dropped = min(max(round(p * 256), 1), 255)
    count, lowest = (x.numel() + 7) // 8, -(2**63)
    if torch.compiler.is_compiling():  # the same draws, since random_ cannot be compiled
        draws = torch.randint(lowest, 2**63 - 1, (count,), device=x.device) ^ lowest
    else:
        draws = x.new_empty(count, dtype=torch.int64).random_(lowest, None)
    # 1 where the byte is at least `dropped`, else 0: quicker than a comparison, which gives bools.
    keep = draws.view(torch.uint8)[: x.numel()].clamp_(dropped - 1, dropped).sub_(dropped - 1)
    return keep.view(x.shape).to(x.dtype), 256 / (256 - dropped)


def adversarial_loss(
    model: Any,
    batch: tuple[Tensor, Tensor],
    *,
    size: float = 0.35,
    smoothing: float = 0.1,
    offset: Tensor | float = 0.0,
    cautious: bool = False,
) -> Tensor:
    """The loss of a `FastClassifier` after each text's vectors are moved the way that hurts most.

    This is adversarial training as in Miyato, Dai and Goodfellow (2017).
    All together they move by `size` times the length of one typical vector (less in a short text).
    `smoothing` is label smoothing, and `offset` is added to the logits, so that the model need not
    learn it. In eval mode it is the plain cross-entropy.

    Where clues are weak, the move can outweigh them all, and the model then gives every text the
    same answer. A `cautious` move shrinks as the answers in a batch grow alike, which prevents it.
    """
    ids, classes = batch
    if not hasattr(model, "classify"):
        raise ValueError(f"The model must be a FastClassifier; got a {type(model).__name__}.")
    if not size >= 0:
        raise ValueError(f"The size of the adversarial move cannot be negative; got {size}.")
    if not model.training:
        return F.cross_entropy(model(ids), classes)
    x, keep = model.embed(ids)
    if size:
        probe = x.detach().requires_grad_()
        with torch.enable_grad():
            logits = model.classify(probe, keep) + offset
            loss = F.cross_entropy(logits, classes, label_smoothing=smoothing, reduction="sum")
        (slope,) = torch.autograd.grad(loss, probe)
        direction = F.normalize(slope.flatten(1), dim=1).view_as(x)
        typical = x.detach().norm(dim=(1, 2)) / keep.sum(dim=1).clamp(min=SHORT).sqrt()
        if cautious:
            answers = logits.detach().softmax(dim=1)
            spread = (answers - answers.mean(dim=0)).abs().sum(dim=1).mean()  # from 0 to 2
            typical = typical * (1.5 * spread).clamp(max=1)
        x = x + size * typical[:, None, None] * direction
    return F.cross_entropy(model.classify(x, keep) + offset, classes, label_smoothing=smoothing)
