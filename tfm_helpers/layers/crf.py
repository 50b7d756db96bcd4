"""A linear-chain conditional random field: it scores whole sequences of tags (chapter 13)."""

import torch
from torch import Tensor, nn

NO_TAG = -100  # the tag of padding, which F.cross_entropy ignores by default


class CRF(nn.Module):
    """`transitions[i, j]` scores tag j after tag i, and `start` and `end` the first and last tag.

    `emissions` is (batch, length, num_tags) and `tags` is (batch, length). `keep`, a boolean
    (batch, length), is True at real tokens, which come before the padding. Under padding, the
    emissions and the tags may hold anything. An empty row has one path, whose score is 0.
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
        check_tags(tags, keep, len(self.start))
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
            moved = (alpha[:, :, None] + self.transitions).logsumexp(dim=1) + steps[t]
            alpha = moved.where(keep[:, t, None], alpha)  # a row that has ended stands still
        return (alpha + self.end).logsumexp(dim=1).where(keep[:, 0], 0)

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
        path = [(best + self.end).argmax(dim=1, keepdim=True)]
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
        if not keep.is_meta and (keep[:, 1:] & ~keep[:, :-1]).any():
            raise ValueError("A CRF needs each row's real tokens first. Pad on the right.")
        # The scores grow with the length, and their small differences would be lost in 16 bits.
        precise = emissions.to(torch.promote_types(emissions.dtype, torch.float32))
        return precise.masked_fill(~keep[:, :, None], 0), keep


def check_tags(tags: Tensor, keep: Tensor, num_tags: int) -> None:
    if tags.dtype != torch.long or tags.shape != keep.shape:
        raise ValueError(
            f"tags must be integers (torch.long) of shape {tuple(keep.shape)}, one for each "
            f"token; got {tags.dtype} {tuple(tags.shape)}."
        )
    if not tags.is_meta and (keep & ((tags < 0) | (tags >= num_tags))).any():
        raise ValueError(
            f"Every real token needs a tag from 0 to {num_tags - 1}, but these run from "
            f"{tags[keep].min()} to {tags[keep].max()}. Check num_tags, and the padding."
        )
