"""Exercises of chapter 14."""

import math
from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tfm_helpers import KeyValueCache
from tfm_helpers.course.exercise import (
    SMALL_PROBABILITIES,
    Case,
    Exercise,
    Mistake,
    growing,
    numbers,
    real_tokens,
)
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


def _bigram(size: int, spread: float = 1.0) -> nn.Module:
    return nn.Embedding.from_pretrained(spread * numbers(size, size), freeze=False)


def _text_cases() -> Iterator[tuple[nn.Module, Tensor]]:
    yield _bigram(4), torch.tensor([[2, 1, 3]])
    yield _bigram(5), torch.tensor([[2, 4, 1, 3], [2, 3, 0, 0]])
    for lengths in ([6, 3, 4], [2, 7, 5, 5]):
        keep = real_tokens(*lengths)
        yield _bigram(9), torch.randint(1, 9, keep.shape) * keep


def _entropy(logits: Tensor, targets: Tensor, ignore_index: int = 0) -> Tensor:
    return F.cross_entropy(logits.mT, targets, ignore_index=ignore_index)


def _surprises(model: nn.Module, ids: Tensor) -> Tensor:
    """(batch, length - 1), with 0 where the target is padding."""
    return F.cross_entropy(model(ids[:, :-1]).mT, ids[:, 1:], ignore_index=0, reduction="none")


def _rescaled(kept: Tensor) -> Tensor:
    return kept / kept.sum(dim=-1, keepdim=True)


def _top_p_cases() -> Iterator[tuple[Tensor, float]]:
    yield torch.tensor([[0.15, 0.5, 0.05, 0.3]]), 0.7
    yield torch.tensor([[0.04, 0.9, 0.06], [0.25, 0.35, 0.4]]), 0.6
    yield torch.tensor([[0.1875, 0.5, 0.0625, 0.25]]), 0.75  # sums that binary numbers hold exactly
    for batch, size, p in ((3, 6, 0.8), (5, 7, 0.9)):
        yield torch.randn(batch, size).softmax(dim=-1), p


def _realistic_nucleus() -> Case:
    """Each row keeps hundreds of tokens, and p lies well between two running totals."""
    row = torch.linspace(0, -12, 2500).softmax(dim=-1)
    p = float(row[:480].sum() + row[480] / 2)
    return torch.stack([row[torch.randperm(2500)] for _ in range(4)]), p


CROSSING = (
    "You drop the token that crosses p, so what is left can fall short of p, or be nothing at "
    "all. Its own probability should not count against it."
)


def _nucleus(
    drop: Callable[[Tensor, float], Tensor] = lambda ranked, p: ranked.cumsum(-1) - ranked >= p,
    restore: Callable[[Tensor, Tensor], Tensor] = lambda kept, at: kept.scatter(-1, at, kept),
    descending: bool = True,
    finish: Callable[[Tensor], Tensor] = _rescaled,
) -> Callable[[Tensor, float], Tensor]:
    def top_p(probabilities: Tensor, p: float) -> Tensor:
        ranked, places = probabilities.sort(dim=-1, descending=descending)
        return finish(restore(ranked.masked_fill(drop(ranked, p), 0), places))

    return top_p


class _Writer(nn.Module):
    """A language model whose logits depend on all that it has read, and which insists on a cache.

    Its logits are looked up, so every right loop gets the same numbers to the last digit.
    """

    def __init__(self, size: int):
        super().__init__()
        self.table = nn.Embedding.from_pretrained(1.5 * torch.randn(101, size))

    def forward(self, ids: Tensor, *, cache: KeyValueCache | None = None) -> Tensor:
        if cache is None:
            raise ValueError("The model was called without cache=cache.")
        if ids.dim() != 2:
            raise ValueError(f"ids must be (batch, length); got {tuple(ids.shape)}.")
        return self.table((cache.extend_ids(ids) + 1).cumsum(dim=1)[:, -ids.size(1) :] % 101)

    def __repr__(self) -> str:
        return f"a language model with {self.table.embedding_dim} tokens"


def keep_three(probabilities: Tensor) -> Tensor:
    return _rescaled(probabilities * (probabilities >= probabilities.topk(3).values[:, -1:]))


def _prompt_cases() -> Iterator[Case]:
    yield _Writer(6), torch.tensor([[2, 5]]), 3, KeyValueCache(), [0], 1.0, None
    yield _Writer(6), torch.tensor([[2, 4], [2, 3]]), 6, KeyValueCache(), [0, 1, 2], 0.5, None
    for temperature, cut in ((1.0, keep_three), (2.0, keep_three), (2.0, None)):
        prompts = torch.randint(1, 9, (4, 3))
        yield _Writer(9), prompts, 8, KeyValueCache(), [0, 1, 2], temperature, cut


def _sampling(slip: str = "") -> Callable[..., Tensor]:
    """The writing loop, with the one slip that is named."""

    def sample(
        model: nn.Module,
        ids: Tensor,
        steps: int,
        cache: KeyValueCache,
        banned: list[int],
        temperature: float = 1.0,
        cut: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        text = prompt = ids
        divisor = {"no_temperature": 1, "temperature_multiplied": 1 / temperature}
        for _ in range(steps):
            logits = model(ids, cache=None if slip == "cache_unused" else cache)
            logits = logits[:, 0 if slip == "first_position" else -1] / divisor.get(
                slip, temperature
            )
            if slip != "nothing_banned":
                logits[:, banned] = 0 if slip == "banned_logit_zero" else -math.inf
            chances = logits.softmax(dim=-1)
            if cut is not None and slip != "cut_unused":
                chances = cut(chances)
            token = chances.argmax(-1, True) if slip == "greedy" else chances.multinomial(1)
            text = torch.cat([text, token], dim=1)
            ids = {"text_read_again": text, "token_not_fed_back": prompt}.get(slip, token)
        return text if slip == "prompt_returned" else text[:, prompt.size(1) :]

    return sample


SLIPS = {
    "cache_unused": "You call the model without the cache. Give it cache=cache at every step.",
    "first_position": "You read the logits of the prompt's first position. The next token "
    "follows the last.",
    "text_read_again": "You feed back the whole text, but the cache holds it already, so the "
    "model reads it twice. Feed back only the new token.",
    "token_not_fed_back": "The model reads the prompt again and again, and never sees what it "
    "has written.",
    "no_temperature": "The temperature has no effect. It must divide the logits before the "
    "softmax; dividing the probabilities changes none of their ratios.",
    "temperature_multiplied": "A high temperature makes your draws more timid. It should make "
    "them bolder.",
    "nothing_banned": "Your loop writes banned ids.",
    "banned_logit_zero": "A logit of 0 is an ordinary score, so the banned ids can still be "
    "drawn. Which logit gives a probability of 0?",
    "cut_unused": "You draw from the uncut probabilities. cut returns new ones, and leaves its "
    "argument as it was.",
    "greedy": "You always take the likeliest token. Draw one at random, by its probability.",
    "prompt_returned": "Your result starts with the prompt. Return only the new tokens.",
}


def _min_p_cases() -> Iterator[tuple[Tensor, float]]:
    yield torch.tensor([[0.15, 0.5, 0.05, 0.3]]), 0.2
    yield torch.tensor([[0.8, 0.15, 0.05], [0.25, 0.35, 0.4]]), 0.4
    yield torch.tensor([[0.125, 0.5, 0.25, 0.125]]), 0.5
    for batch, size, ratio in ((3, 6, 0.15), (5, 5, 0.3)):
        yield numbers(batch, size).softmax(dim=-1), ratio


def _largest(probabilities: Tensor) -> Tensor:
    return probabilities.amax(dim=-1, keepdim=True)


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
        "language_model_loss",
        _text_cases,
        solved.my_language_model_loss,
        (
            Mistake(
                "targets_not_shifted",
                "Each position is scored against the token that it has just read, so the model "
                "would learn to copy. Its target is one place later.",
                lambda model, ids: _entropy(model(ids), ids),
            ),
            Mistake(
                "shifted_the_wrong_way",
                "Each position is scored against the token before it. It should predict the one "
                "after.",
                lambda model, ids: _entropy(model(ids[:, 1:]), ids[:, :-1]),
            ),
            Mistake(
                "padding_counted",
                "The padding counts in your mean. Only the real tokens should.",
                lambda model, ids: _entropy(model(ids[:, :-1]), ids[:, 1:], ignore_index=-100),
            ),
            Mistake(
                "divided_by_all_positions",
                "You leave the padding out of the sum, but not out of the number you divide by.",
                lambda model, ids: _surprises(model, ids).mean(),
            ),
            Mistake(
                "inputs_masked",
                "You leave out the positions that read padding. Leave out those whose target is "
                "padding: they begin one place earlier.",
                lambda model, ids: _entropy(
                    model(ids[:, :-1]), ids[:, 1:].masked_fill(ids[:, :-1] == 0, -100), -100
                ),
            ),
            Mistake(
                "not_per_token",
                "Your result grows with the length of the text. It should be per token.",
                lambda model, ids: _surprises(model, ids).sum(),
            ),
            Mistake(
                "mean_of_row_losses",
                "Each row weighs the same in your mean, however short. Each token should.",
                lambda model, ids: (
                    _surprises(model, ids).sum(1) / (ids[:, 1:] != 0).sum(1)
                ).mean(),
            ),
            Mistake(
                "softmax_twice",
                "You hand probabilities to the cross-entropy, which takes a softmax itself. Give "
                "it the logits.",
                lambda model, ids: _entropy(model(ids[:, :-1]).softmax(dim=-1), ids[:, 1:]),
            ),
            Mistake(
                "perplexity",
                "That is the perplexity. The loss is its logarithm.",
                lambda model, ids: solved.my_language_model_loss(model, ids).exp(),
            ),
        ),
        realistic=lambda: (
            _bigram(300, spread=60),
            torch.randint(1, 300, (4, 66)) * real_tokens(66, 26, 50, 34),
        ),
        hazard=SMALL_PROBABILITIES,
    ),
    Exercise(
        "top_p",
        _top_p_cases,
        solved.my_top_p,
        (
            Mistake("crossing_token_dropped", CROSSING, _nucleus(lambda r, p: r.cumsum(-1) > p)),
            Mistake("crossing_token_dropped", CROSSING, _nucleus(lambda r, p: r.cumsum(-1) >= p)),
            Mistake(
                "one_more_at_exactly_p",
                "Nearly. When the likelier tokens add up to exactly p, they are enough.",
                _nucleus(drop=lambda ranked, p: ranked.cumsum(-1) - ranked > p),
            ),
            Mistake(
                "left_sorted",
                "Your rows are still sorted, so the probabilities now belong to other tokens. Put "
                "each back in its own place.",
                _nucleus(restore=lambda kept, places: kept),
            ),
            Mistake(
                "sorted_twice",
                "gather with the sort's indices shuffles the row once more. You need the opposite: "
                "each value should go to its index.",
                _nucleus(restore=lambda kept, places: kept.gather(-1, places)),
            ),
            Mistake(
                "unlikeliest_first",
                "You add up from the unlikeliest token. sort is ascending unless told otherwise.",
                _nucleus(descending=False),
            ),
            Mistake(
                "not_sorted",
                "You add the tokens up in the order of their ids. Start with the likeliest.",
                lambda chances, p: _rescaled(chances * (chances.cumsum(-1) - chances < p)),
            ),
            Mistake(
                "not_rescaled",
                "You keep the right tokens, but their probabilities no longer add up to 1.",
                _nucleus(finish=lambda kept: kept),
            ),
            Mistake(
                "rescaled_over_the_batch",
                "The whole batch adds up to 1. Each row should.",
                _nucleus(finish=lambda kept: kept / kept.sum()),
            ),
            Mistake(
                "softmax_of_probabilities",
                "Softmax is for logits. Given probabilities, it brings the dropped tokens back, "
                "since exp(0) is 1.",
                _nucleus(finish=lambda kept: kept.softmax(dim=-1)),
            ),
        ),
        realistic=_realistic_nucleus,
        constants=("probabilities",),
    ),
    Exercise(
        "sampling_loop",
        _prompt_cases,
        solved.my_sample,
        tuple(Mistake(slip, advice, _sampling(slip)) for slip, advice in SLIPS.items()),
        realistic=lambda: (
            _Writer(2500),
            torch.randint(3, 2500, (4, 7)),
            64,
            KeyValueCache(),
            [0, 1, 2],
            0.01,
            None,
        ),
        hazard="At a low temperature the logits reach the hundreds, and in float32 exp overflows "
        "above 88. PyTorch's softmax is safe against that.",
        constants=("model",),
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
