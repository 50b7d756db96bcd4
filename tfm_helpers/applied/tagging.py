"""One answer for each token: the tagger, and the CRF that scores whole paths (chapter 13).

score(tags) = start[y_1] + Σ emissions[t, y_t] + Σ transitions[y_(t−1), y_t] + end[y_n]
P(tags)     = exp(score(tags)) / Z,  where Z sums exp(score) over all paths
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.attention import padding_mask
from ..core.positions import TokenEmbedding
from ..core.transformer import Encoder, Weights
from ..support.blueprints import settings
from ..support.endings import check_finite
from .fast_classifier import cheap_dropout
from .ngrams import NgramEmbedding

NO_TAG = -100  # the tag of padding, which F.cross_entropy ignores by default


class CRF(nn.Module):
    """`transitions[i, j]` scores tag j after tag i, and `start` and `end` the first and last tag.

    `emissions` is (batch, length, num_tags) and `tags` is (batch, length). `keep`, a boolean
    (batch, length), is True at real tokens, which come before the padding. Under padding, the
    emissions and the tags may hold anything. An empty row has one path, whose score is 0.
    A score of −∞, in the emissions or the parameters, forbids every path that takes it.
    """

    def __init__(self, num_tags: int):
        super().__init__()
        if num_tags < 1:
            raise ValueError(f"num_tags must be at least 1; got {num_tags}.")
        self.transitions = nn.Parameter(torch.zeros(num_tags, num_tags))
        self.start = nn.Parameter(torch.zeros(num_tags))
        self.end = nn.Parameter(torch.zeros(num_tags))

    def forward(self, emissions: Tensor, tags: Tensor, keep: Tensor | None = None) -> Tensor:
        """The loss of each row, (batch,): −log P(tags) = log Z − score(tags)."""
        return self.log_partition(emissions, keep) - self.path_score(emissions, tags, keep)

    def path_score(self, emissions: Tensor, tags: Tensor, keep: Tensor | None = None) -> Tensor:
        """The score of the given tags, (batch,)."""
        emissions, keep = self._prepare(emissions, keep)
        _check_tags(tags, keep, len(self.start))
        tags = tags.masked_fill(~keep, 0)
        # score = start[y_1] + Σ emissions[t, y_t] + Σ transitions[y_(t−1), y_t] + end[y_n]
        emitted = emissions.gather(2, tags[:, :, None])[:, :, 0]
        arrived = torch.cat(
            [self.start[tags[:, :1]], self.transitions[tags[:, :-1], tags[:, 1:]]], dim=1
        )
        last = keep & (keep.cumsum(dim=1) == keep.sum(dim=1, keepdim=True))
        return ((emitted + arrived).where(keep, 0) + self.end[tags].where(last, 0)).sum(dim=1)

    def log_partition(self, emissions: Tensor, keep: Tensor | None = None) -> Tensor:
        """log Z, the log of the sum of exp(score) over all paths, by the forward algorithm."""
        emissions, keep = self._prepare(emissions, keep)
        if not emissions.size(1):
            return emissions.sum(dim=(1, 2))
        steps = emissions.unbind(dim=1)  # far cheaper to differentiate than a slice at each step
        alpha = self.start + steps[0]
        for t in range(1, len(steps)):
            # alpha_t[j] = log Σ_i exp(alpha_(t−1)[i] + transitions[i, j]) + emissions[t, j]
            moved = _logsumexp(alpha[:, :, None] + self.transitions) + steps[t]
            alpha = moved.where(keep[:, t, None], alpha)  # a row that has ended stands still
        return _logsumexp(alpha + self.end).where(keep[:, 0], 0)

    @torch.no_grad()
    def decode(self, emissions: Tensor, keep: Tensor | None = None) -> Tensor:
        """The best path by the Viterbi algorithm: (batch, length) tags, and −100 at padding."""
        emissions, keep = self._prepare(emissions, keep)
        if not emissions.size(1):
            return keep.long()
        stay = torch.arange(len(self.start), device=emissions.device)
        best, pointers = self.start + emissions[:, 0], []
        for t in range(1, emissions.size(1)):
            # best_t[j] = max_i (best_(t−1)[i] + transitions[i, j]) + emissions[t, j]
            moved, came_from = (best[:, :, None] + self.transitions).max(dim=1)
            best = (moved + emissions[:, t]).where(keep[:, t, None], best)
            pointers.append(came_from.where(keep[:, t, None], stay))
        best = check_finite((best + self.end).where(keep[:, :1], 0))
        path = [best.argmax(dim=1, keepdim=True)]
        for came_from in reversed(pointers):
            path.append(came_from.gather(1, path[-1]))
        return torch.cat(path[::-1], dim=1).masked_fill(~keep, NO_TAG)

    def _prepare(self, emissions: Tensor, keep: Tensor | None) -> tuple[Tensor, Tensor]:
        shape, num_tags = tuple(emissions.shape), len(self.start)
        if len(shape) != 3 or shape[2] != num_tags:
            raise ValueError(f"emissions must be (batch, length, {num_tags}); got {shape}.")
        if keep is None:
            keep = emissions.new_ones(shape[:2], dtype=torch.bool)
        if keep.dtype != torch.bool or keep.shape != shape[:2]:
            raise ValueError(
                f"keep must be boolean and of shape {shape[:2]}, such as ids != 0; "
                f"got {keep.dtype} {tuple(keep.shape)}."
            )
        if _readable(keep) and (keep[:, 1:] & ~keep[:, :-1]).any():
            raise ValueError("A CRF needs each row's real tokens first. Pad on the right.")
        # The scores grow with the length, and their small differences would be lost in 16 bits.
        precise = emissions.to(torch.promote_types(emissions.dtype, torch.float32))
        return precise.masked_fill(~keep[:, :, None], 0), keep


def _logsumexp(x: Tensor) -> Tensor:
    """Over axis 1. For a tag that no path reaches all is −∞, and PyTorch's gradient is NaN."""
    unreachable = x.detach().amax(dim=1).isneginf()
    total = x.masked_fill(unreachable.unsqueeze(1), 0).logsumexp(dim=1)
    return total.masked_fill(unreachable, -torch.inf)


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
        self.config = settings(locals())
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

    def forward(
        self, ids: Tensor, *, return_weights: bool = False
    ) -> Tensor | tuple[Tensor, Weights]:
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
            # Compiled, the CRF's loop would need a graph for each length, so it is left out.
            crf = torch.compiler.disable(self.crf) if torch.compiler.is_compiling() else self.crf
            total = crf(logits, tags, keep).sum()
        else:
            _check_tags(tags, keep, logits.size(-1))
            labels = tags.masked_fill(~keep, NO_TAG).flatten()
            total = F.cross_entropy(logits.flatten(0, 1), labels, reduction="sum")
        return total / keep.sum().clamp(min=1)  # nothing to tag gives 0, not 0/0

    @torch.no_grad()
    def decode(self, ids: Tensor) -> Tensor:
        """The likeliest tags, (batch, length), with −100 at padding. Use it in eval mode."""
        logits, keep = self(ids), ids != 0
        if self.crf is not None:
            return self.crf.decode(logits, keep)
        return check_finite(logits).argmax(dim=-1).masked_fill(~keep, NO_TAG)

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


def _readable(x: Tensor) -> bool:
    return not (x.is_meta or torch.compiler.is_compiling())


def _check_tags(tags: Tensor, keep: Tensor, num_tags: int) -> None:
    if tags.dtype != torch.long or tags.shape != keep.shape:
        raise ValueError(
            f"tags must be integers (torch.long) of shape {tuple(keep.shape)}, one for each "
            f"token; got {tags.dtype} {tuple(tags.shape)}."
        )
    if _readable(tags) and (keep & ((tags < 0) | (tags >= num_tags))).any():
        raise ValueError(
            f"Every real token needs a tag from 0 to {num_tags - 1}, but these run from "
            f"{tags[keep].min()} to {tags[keep].max()}. Check num_tags, and the padding."
        )
