"""Exercises of chapter 14."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from tfm_helpers.course.exercise import Exercise, Mistake, growing, numbers, real_tokens
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


def _scored_cases() -> Iterator[tuple[Tensor, Tensor]]:
    yield torch.tensor([[0.5, 0.125]]), torch.tensor([[True, True]])
    yield torch.tensor([[0.5, 0.25], [0.1, 0.9]]), torch.tensor([[True, True], [True, False]])
    for lengths in ([5, 2, 3], [1, 7, 4, 4]):
        keep = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        yield torch.randint(1, 20, keep.shape) / 20, keep


def _row_losses(chances: Tensor, keep: Tensor) -> Tensor:
    return -(chances.log() * keep).sum(dim=1) / keep.sum(dim=1)


def _min_p_cases() -> Iterator[tuple[Tensor, float]]:
    yield torch.tensor([[0.15, 0.5, 0.05, 0.3]]), 0.2
    yield torch.tensor([[0.8, 0.15, 0.05], [0.25, 0.35, 0.4]]), 0.4
    yield torch.tensor([[0.125, 0.5, 0.25, 0.125]]), 0.5
    for batch, size, ratio in ((3, 6, 0.15), (5, 5, 0.3)):
        yield numbers(batch, size).softmax(dim=-1), ratio


def _largest(probabilities: Tensor) -> Tensor:
    return probabilities.amax(dim=-1, keepdim=True)


def _rescaled(kept: Tensor) -> Tensor:
    return kept / kept.sum(dim=-1, keepdim=True)


def _kept(probabilities: Tensor, ratio: float) -> Tensor:
    return probabilities * (probabilities >= ratio * _largest(probabilities))


def _padded_cases() -> Iterator[tuple[Tensor]]:
    yield (torch.tensor([[2, 7, 5], [0, 2, 9]]),)
    for lengths in ([1, 5, 3], [6, 2, 4, 6]):
        keep = torch.arange(max(lengths), 0, -1) <= torch.tensor(lengths)[:, None]
        yield (torch.randint(1, 10, keep.shape) * keep,)


def _columns(ids: Tensor) -> Tensor:
    return torch.arange(ids.size(1)).expand_as(ids)


def _penalty_cases() -> Iterator[tuple[Tensor, list[int], float]]:
    yield torch.tensor([1.0, 4.0, -1.0, -3.0]), [1, 2], 2.0
    yield torch.tensor([3.0, -2.0, 0.6]), [0, 1, 0, 1], 1.5
    yield numbers(4), [], 2.0
    for size in (6, 12):
        yield numbers(size), torch.randint(size, (size,)).tolist(), 1.25


def _lowered(logit: Tensor, penalty: float) -> Tensor:
    return logit / penalty if logit > 0 else logit * penalty


def _penalising(
    change: Callable[[Tensor, float], Tensor] = _lowered, once: bool = True
) -> Callable[[Tensor, list[int], float], Tensor]:
    def penalise(logits: Tensor, written: list[int], penalty: float) -> Tensor:
        logits = logits.clone()
        for token in set(written) if once else written:
            logits[token] = change(logits[token], penalty)
        return logits

    return penalise


EXERCISES = [
    Exercise(
        "perplexity",
        _scored_cases,
        solved.my_perplexity,
        (
            Mistake(
                "padding_counted",
                "The padding counts in your mean. Only the real tokens should.",
                lambda chances, keep: solved.my_perplexity(chances, torch.ones_like(keep)),
            ),
            Mistake(
                "divided_by_all_positions",
                "You leave the padding out of the sum, but not out of the number you divide by.",
                lambda chances, keep: (
                    solved.my_perplexity(chances, keep) ** float(keep.float().mean())
                ),
            ),
            Mistake(
                "padding_in_the_sum",
                "You divide by the number of real tokens, but the padding is still in your sum.",
                lambda chances, keep: float((-chances.log().sum() / keep.sum()).exp()),
            ),
            Mistake(
                "logarithm_missing",
                "You use the probabilities as they are. The mean is of their logarithms.",
                lambda chances, keep: float((-chances[keep].mean()).exp()),
            ),
            Mistake(
                "logarithm_of_zero",
                "You set the padding's probabilities to 0, and the logarithm of 0 is infinite. "
                "Leave those entries out instead.",
                lambda chances, keep: float((-(chances * keep).log().mean()).exp()),
            ),
            Mistake(
                "cross_entropy",
                "That is the cross-entropy. One step remains, to undo the logarithm.",
                lambda chances, keep: float(-chances[keep].log().mean()),
            ),
            Mistake(
                "sign_missing",
                "That is a typical probability, below 1. A perplexity is at least 1: "
                "look at the sign.",
                lambda chances, keep: 1 / solved.my_perplexity(chances, keep),
            ),
            Mistake(
                "not_per_token",
                "Your result grows with the length of the text. It should be per token.",
                lambda chances, keep: float((-chances[keep].log().sum()).exp()),
            ),
            Mistake(
                "two_bases",
                "You take the logarithm in one base, and undo it in another.",
                lambda chances, keep: float(2 ** -chances[keep].log().mean()),
            ),
            Mistake(
                "logarithm_in_base_two",
                "Your logarithm has base 2, but your exponential has base e. They must match.",
                lambda chances, keep: float((-chances[keep].log2().mean()).exp()),
            ),
            Mistake(
                "mean_before_logarithm",
                "You average the probabilities. It is their logarithms that are averaged.",
                lambda chances, keep: float(1 / chances[keep].mean()),
            ),
            Mistake(
                "mean_after_exponential",
                "You average each token's own perplexity. The mean belongs inside the exponential.",
                lambda chances, keep: float((1 / chances[keep]).mean()),
            ),
            Mistake(
                "mean_of_row_losses",
                "Each row weighs the same in your mean, however short. Each token should.",
                lambda chances, keep: float(_row_losses(chances, keep).mean().exp()),
            ),
            Mistake(
                "mean_of_row_perplexities",
                "That is the mean of the rows' perplexities. Treat all the tokens as one text.",
                lambda chances, keep: float(_row_losses(chances, keep).exp().mean()),
            ),
        ),
        realistic=lambda: (
            (-12 * torch.rand(8, 120)).exp(),
            real_tokens(120, 24, 32, 48, 64, 96, 24, 110),
        ),
        hazard="A product of many probabilities underflows to 0: in float32, one poem is enough. "
        "What turns a product into a sum?",
    ),
    Exercise(
        "min_p",
        _min_p_cases,
        solved.my_min_p,
        (
            Mistake(
                "not_rescaled",
                "You keep the right tokens, but their probabilities no longer add up to 1.",
                _kept,
            ),
            Mistake(
                "fixed_threshold",
                "You compare with the ratio itself. The bar should rise and fall with the "
                "likeliest token's probability.",
                lambda p, ratio: _rescaled(p * (p >= ratio)),
            ),
            Mistake(
                "largest_of_the_batch",
                "One row's likeliest token sets the bar for all the rows. Each needs its own.",
                lambda p, ratio: _rescaled(p * (p >= ratio * p.max())),
            ),
            Mistake(
                "bars_along_the_columns",
                "Your bars have the shape (batch,), so they line up with the tokens and not "
                "with the rows.",
                lambda p, ratio: _rescaled(p * (p >= ratio * p.amax(dim=-1))),
            ),
            Mistake(
                "rescaled_over_the_batch",
                "The whole batch adds up to 1. Each row should.",
                lambda p, ratio: _kept(p, ratio) / _kept(p, ratio).sum(),
            ),
            Mistake(
                "softmax_of_probabilities",
                "Softmax is for logits. Given probabilities, it brings the dropped tokens back, "
                "since exp(0) is 1.",
                lambda p, ratio: _kept(p, ratio).softmax(dim=-1),
            ),
            Mistake(
                "softmax_of_the_kept",
                "You keep the right tokens, but softmax is for logits. Given probabilities, it "
                "changes their proportions.",
                lambda p, ratio: p.masked_fill(_kept(p, ratio) == 0, -torch.inf).softmax(dim=-1),
            ),
            Mistake(
                "mask_inverted",
                "You drop the likely tokens and keep the unlikely ones. Look at your comparison.",
                lambda p, ratio: _rescaled(p - _kept(p, ratio)),
            ),
            Mistake(
                "token_on_the_bar_dropped",
                "Nearly. A token that is exactly on the bar should stay.",
                lambda p, ratio: _rescaled(p * (p > ratio * _largest(p))),
            ),
        ),
        realistic=lambda: (growing(4, 5000, spread=8).softmax(dim=-1), 0.05),
        constants=("probabilities",),
    ),
    Exercise(
        "padded_positions",
        _padded_cases,
        solved.my_padded_positions,
        (
            Mistake(
                "columns",
                "Those are the columns' numbers. In a padded row, the first real token is not "
                "in column 0.",
                _columns,
            ),
            Mistake(
                "padding_takes_positions",
                "The padding has position 0, but the real tokens after it still count it.",
                lambda ids: _columns(ids) * (ids != 0),
            ),
            Mistake(
                "counted_from_one",
                "You count the real tokens from 1. Positions start at 0.",
                lambda ids: (ids != 0).cumsum(dim=1),
            ),
            Mistake(
                "minus_one_for_padding",
                "The real tokens are right, but the padding gets -1, which an nn.Embedding "
                "would refuse.",
                lambda ids: (ids != 0).cumsum(dim=1) - 1,
            ),
            Mistake(
                "negative_padding",
                "The real tokens are right, but the padding gets negative positions.",
                lambda ids: _columns(ids) - (ids == 0).sum(dim=1, keepdim=True),
            ),
            Mistake(
                "ids_added_up",
                "You add up the ids themselves. Each real token should count as 1, whatever "
                "its id.",
                lambda ids: (ids.cumsum(dim=1) - 1).clamp(min=0),
            ),
            Mistake(
                "counted_down_the_batch",
                "You count down the rows of the batch. Count along each row.",
                lambda ids: ((ids != 0).cumsum(dim=0) - 1).clamp(min=0),
            ),
        ),
        realistic=lambda: (torch.randint(1, 30_000, (3, 300)) * real_tokens(300, 1, 145).flip(1),),
    ),
    Exercise(
        "repetition_penalty_bug",
        _penalty_cases,
        solved.my_penalise,
        (
            Mistake(
                "negative_logits_spared",
                "No token gains any more, but one with a negative logit now escapes the penalty.",
                _penalising(lambda logit, penalty: logit / penalty if logit > 0 else logit),
            ),
            Mistake(
                "always_multiplied",
                "Now the negative logits fall, but the positive ones rise.",
                _penalising(lambda logit, penalty: logit * penalty),
            ),
            Mistake(
                "subtracted",
                "Subtracting is a sound penalty too, but a different one. This one is a factor.",
                _penalising(lambda logit, penalty: logit - penalty),
            ),
            Mistake(
                "probability_divided",
                "That divides the token's probability by the penalty, before rescaling. Here the "
                "factor acts on the logit itself.",
                _penalising(lambda logit, penalty: logit - math.log(penalty)),
            ),
            Mistake(
                "cases_swapped",
                "You tell the two signs apart, but the wrong way round: now every written token "
                "gains.",
                _penalising(lambda logit, penalty: _lowered(logit, 1 / penalty)),
            ),
            Mistake(
                "sign_lost",
                "Taking the absolute value makes a negative logit positive, so that token gains "
                "even more.",
                _penalising(lambda logit, penalty: logit.abs() / penalty),
            ),
            Mistake(
                "negative_logits_fall_too_little",
                "Every written token falls now, but a negative logit changes by a smaller factor "
                "than the penalty.",
                _penalising(lambda logit, penalty: logit - logit.abs() * (1 - 1 / penalty)),
            ),
            Mistake(
                "once_for_each_use",
                "The direction is right now, but a token written twice is penalised twice.",
                _penalising(once=False),
            ),
        ),
        planted=_penalising(lambda logit, penalty: logit / penalty),
        realistic=lambda: (10 * torch.randn(8000), torch.randint(8000, (500,)).tolist(), 1.2),
        constants=("logits",),
    ),
]
