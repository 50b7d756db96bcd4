"""Exercises of chapter 15."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tfm_helpers.course.exercise import (
    SMALL_PROBABILITIES,
    Case,
    Exercise,
    Mistake,
    growing,
    numbers,
)
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


Pairs = list[tuple[str, str]]


def _group_cases() -> Iterator[tuple[Pairs, int]]:
    yield [("嗨", "Hi"), ("谢谢", "Thanks"), ("你好", "Hi")], 0
    yield [("嗨", "Hi"), ("你好", "Hi"), ("谢谢", "Thanks"), ("你好", "Hello")], 0
    chain = [("好", "Good"), ("好", "Fine"), ("行", "Fine"), ("行", "OK"), ("可以", "OK")]
    yield [("不", "No"), *chain], 5
    yield [("不", "No"), ("是", "Yes")], 1
    for count in (6, 9, 12):
        pairs = random.sample([(c, e) for c in "甲乙丙丁戊己庚辛" for e in "ABCDEFGH"], count)
        yield pairs, random.randrange(count)


def _realistic_group() -> Case:
    """A chain of twenty pairs, scattered among many that stand alone."""
    chain = [(f"句子{n // 2}", f"Sentence {(n + 1) // 2}") for n in range(20)]
    pairs = random.sample(chain + [(f"句子{n}", f"Sentence {n}") for n in range(20, 400)], 400)
    return pairs, pairs.index(chain[0])


def _group(
    pairs: Pairs, start: int, *, sides: Sequence[int] = (0, 1), rounds: int | None = None
) -> list[int]:
    group = [start]
    for _ in range(rounds or len(pairs)):
        seen = {pairs[i][side] for i in group for side in sides}
        group, before = [i for i, pair in enumerate(pairs) if seen.intersection(pair)], group
        if group == before:
            break
    return group


def _group_in_one_pass(pairs: Pairs, start: int) -> list[int]:
    seen, group = set(pairs[start]), []
    for i, pair in enumerate(pairs):
        if seen.intersection(pair):
            seen.update(pair)
            group.append(i)
    return group


LINKED_PAIRS = Exercise(
    "linked_pairs",
    _group_cases,
    solved.my_linked_pairs,
    (
        Mistake(
            "chinese_only",
            "You follow shared Chinese sentences only. A shared English sentence leaks the answer.",
            partial(_group, sides=[0]),
        ),
        Mistake(
            "english_only",
            "You follow shared English sentences only. A shared Chinese sentence links pairs too.",
            partial(_group, sides=[1]),
        ),
        Mistake(
            "neighbours_only",
            "You find the pairs that share a sentence with the first. Those bring new sentences "
            "with them, which other pairs may share.",
            partial(_group, rounds=1),
        ),
        Mistake(
            "two_links_only",
            "You follow two links, but a chain can be of any length. When is it safe to stop?",
            partial(_group, rounds=2),
        ),
        Mistake(
            "one_pass",
            "You go through the list once. A pair that you passed over may be linked by a "
            "sentence that joins the group later.",
            _group_in_one_pass,
        ),
        Mistake(
            "start_left_out",
            "The pair that you start from belongs to its own group.",
            lambda pairs, start: [i for i in _group(pairs, start) if i != start],
        ),
        Mistake(
            "returned_pairs",
            "Those are the right pairs. Return their places in the list.",
            lambda pairs, start: [pairs[i] for i in _group(pairs, start)],
        ),
        Mistake(
            "returned_set",
            "Those are the right places, but in a set. Return a sorted list.",
            lambda pairs, start: set(_group(pairs, start)),
        ),
    ),
    realistic=_realistic_group,
)


def _smoothing_cases() -> Iterator[tuple[Tensor, Tensor, float]]:
    yield numbers(1, 3), torch.tensor([2]), 0.3
    yield numbers(3, 4), torch.tensor([1, 3, 0]), 0.1
    yield numbers(5, 5), torch.tensor([4, 0, 2, 2, 0]), 0.2
    yield numbers(2, 6), torch.tensor([5, 1]), 0.0


def _smoothed(logits: Tensor, labels: Tensor, epsilon: float, **changes: Any) -> Tensor:
    options = {"ignore_index": 0, "label_smoothing": epsilon, **changes}
    return F.cross_entropy(logits, labels, **options)


def _loss_with(
    shares: Callable[[float, int], tuple[float, float]],
    scores: Callable[[Tensor], Tensor] = lambda logits: logits.log_softmax(-1),
) -> Callable[[Tensor, Tensor, float], Tensor]:
    """`shares(epsilon, vocab_size)` gives what the label gets, and what each other token gets."""

    def loss(logits: Tensor, labels: Tensor, epsilon: float) -> Tensor:
        right, other = shares(epsilon, logits.size(1))
        wanted = torch.full_like(logits, other).scatter(1, labels[:, None], right)
        return -(wanted * scores(logits)).sum(-1)[labels != 0].mean()

    return loss


def _even_shares(epsilon: float, size: int) -> tuple[float, float]:
    return 1 - epsilon + epsilon / size, epsilon / size


SMOOTHED_LOSS = Exercise(
    "smoothed_loss",
    _smoothing_cases,
    solved.my_smoothed_loss,
    (
        Mistake(
            "not_smoothed",
            "That is the plain cross-entropy: epsilon has no effect.",
            partial(_smoothed, label_smoothing=0.0),
        ),
        Mistake(
            "padding_counted",
            "The rows whose label is padding count in your mean.",
            partial(_smoothed, ignore_index=-100),
        ),
        Mistake(
            "padding_in_divisor",
            "Padding adds nothing to your sum, but you still count it when you divide.",
            lambda logits, labels, e: _smoothed(logits, labels, e, reduction="sum") / len(labels),
        ),
        Mistake(
            "summed",
            "That is the sum over the real tokens. Return their mean.",
            partial(_smoothed, reduction="sum"),
        ),
        Mistake(
            "not_averaged",
            "You have a loss for each row. Return one number: the mean over the real tokens.",
            partial(_smoothed, ignore_index=-100, reduction="none"),
        ),
        Mistake(
            "others_only",
            "You share epsilon among the wrong tokens only. Some libraries do, but here the "
            "right token gets a share too.",
            _loss_with(lambda e, size: (1 - e, e / (size - 1))),
        ),
        Mistake(
            "share_overwritten",
            "The right token has lost its share of epsilon, so what you ask for sums to under 1.",
            _loss_with(lambda e, size: (1 - e, e / size)),
        ),
        Mistake(
            "not_divided",
            "Every token gets the whole of epsilon. It must be shared among them.",
            _loss_with(lambda e, size: (1.0, e)),
        ),
        Mistake(
            "label_not_lowered",
            "You hand out epsilon without taking it from the right token.",
            _loss_with(lambda e, size: (1 + e / size, e / size)),
        ),
        Mistake(
            "no_logarithm",
            "You weigh probabilities. Cross-entropy weighs their logarithms.",
            _loss_with(_even_shares, lambda logits: logits.softmax(-1)),
        ),
        Mistake(
            "no_softmax",
            "You weigh logits, which are not yet log-probabilities.",
            _loss_with(_even_shares, lambda logits: logits),
        ),
        Mistake(
            "wrong_sign",
            "The size is right, but a cross-entropy is never negative.",
            lambda logits, labels, e: -_smoothed(logits, labels, e),
        ),
        Mistake(
            "returned_float",
            "The value is right, but a plain number has no gradient. Return it as a tensor.",
            lambda logits, labels, e: _smoothed(logits, labels, e).item(),
        ),
    ),
    realistic=lambda: (
        growing(12, 5000, spread=40),
        torch.randint(1, 5000, (12,)) * (torch.arange(12) % 4 > 0),
        0.1,
    ),
    hazard=SMALL_PROBABILITIES,
)


def _ngrams(words: list[Any], n: int, step: int = 1) -> list[tuple[Any, ...]]:
    return [tuple(words[i : i + n]) for i in range(0, len(words) - n + 1, step)]


def _match_cases() -> Iterator[tuple[list[str], list[str], int]]:
    for written, reference, n in [
        ("i like tea", "i like green tea", 1),
        ("the the the cat", "the cat saw the dog", 1),
        ("i like tea", "i like green tea", 2),
        ("no", "no no no", 1),
        ("to be or not to be", "not to be is to be", 2),
        ("he said he said he said", "so he said", 2),
        ("go home", "go home now", 4),
    ]:
        yield written.split(), reference.split(), n


def _realistic_match() -> Case:
    """Different n-grams of these words can spell the same letters: "a part" and "apart"."""
    words = ["a", "part", "apart", "to", "in", "into", "the", "of"]
    return random.choices(words, k=300), random.choices(words, k=320), 3


def _matches(
    written: list[str],
    reference: list[str],
    n: int,
    *,
    credit: Callable[[int, int], int] = min,
    ngrams: Callable[[list[str], int], list[Any]] = _ngrams,
) -> tuple[int, int]:
    """`credit` is given how often an n-gram stands in each sentence."""
    ours, theirs = Counter(ngrams(written, n)), Counter(ngrams(reference, n))
    return sum(credit(ours[gram], theirs[gram]) for gram in ours & theirs), ours.total()


NGRAM_MATCHES = Exercise(
    "ngram_matches",
    _match_cases,
    solved.my_ngram_matches,
    (
        Mistake(
            "not_clipped",
            "Repeating a right n-gram earns a match every time. How often does the reference "
            "have it?",
            partial(_matches, credit=lambda ours, theirs: ours),
        ),
        Mistake(
            "matched_once",
            "An n-gram that stands twice in both sentences should match twice. A set forgets that.",
            partial(_matches, credit=lambda ours, theirs: 1),
        ),
        Mistake(
            "sets",
            "You count different n-grams, in the total too. A set forgets the repeats.",
            partial(_matches, ngrams=lambda words, n: list(set(_ngrams(words, n)))),
        ),
        Mistake(
            "reference_counted",
            "An n-gram earns as many matches as the reference has, even if it was written less "
            "often.",
            partial(_matches, credit=lambda ours, theirs: theirs),
        ),
        Mistake(
            "recall",
            "Your total counts the reference's n-grams. Precision is about what was written.",
            lambda written, reference, n: _matches(reference, written, n),
        ),
        Mistake(
            "last_ngram_missing",
            "The n-gram that ends on the last word is missing. Check where your range stops.",
            partial(_matches, ngrams=lambda words, n: _ngrams(words[:-1], n)),
        ),
        Mistake(
            "no_overlap",
            "You cut the sentence into blocks. N-grams overlap: one starts at each word.",
            partial(_matches, ngrams=lambda words, n: _ngrams(words, n, n)),
        ),
        Mistake(
            "short_tails",
            "Your last slices have fewer than n words, and are no n-grams.",
            partial(
                _matches,
                ngrams=lambda words, n: [tuple(words[i : i + n]) for i in range(len(words))],
            ),
        ),
        Mistake(
            "words_counted",
            "Your total counts the words. A sentence has fewer n-grams than words when n > 1.",
            lambda written, reference, n: (_matches(written, reference, n)[0], len(written)),
        ),
        Mistake(
            "negative_total",
            "A sentence of fewer than n words has no n-grams, but your total goes below 0.",
            lambda written, reference, n: (
                _matches(written, reference, n)[0],
                len(written) - n + 1,
            ),
        ),
    ),
    outputs=("matches", "total"),
    realistic=_realistic_match,
)


Step = tuple[Tensor, Tensor, Tensor]
UNDERFLOW = (
    "The probability of a long hypothesis underflows to 0, so that all would tie. "
    "Can you work with logarithms all the way?"
)


def _beam_cases() -> Iterator[tuple[Tensor, Tensor, int]]:
    yield torch.tensor([-1.0, -2.0]), torch.tensor([[-1.9, -0.6, -1.2], [-0.1, -3.0, -3.1]]), 2
    yield torch.tensor([-1.0, -4.0]), torch.tensor([[-1.2, -1.9, -0.6], [-3.0, -0.1, -3.1]]), 2
    for rows, size, width in [(1, 5, 3), (3, 5, 3), (4, 6, 2), (4, 4, 4), (2, 3, 5)]:
        yield -torch.rand(rows), torch.randn(rows, size).log_softmax(-1), width


def _best_of(totals: Tensor, width: int, *, largest: bool = True, columns: int = 0) -> Step:
    best, places = totals.flatten().topk(width, largest=largest)
    columns = columns or totals.size(1)
    return best, places // columns, places % columns


def _one_child_each(scores: Tensor, log_probs: Tensor, width: int) -> Step:
    totals, tokens = (scores[:, None] + log_probs).max(-1)
    best, parents = totals.topk(min(width, len(scores)))
    return best, parents, tokens[parents]


def _returning(change: Callable[..., Step]) -> Callable[[Tensor, Tensor, int], Step]:
    """`change(scores, parents, tokens, log_probs)` spoils the right result."""

    def step(scores: Tensor, log_probs: Tensor, width: int) -> Step:
        return change(*solved.my_beam_step(scores, log_probs, width), log_probs)

    return step


BEAM_STEP = Exercise(
    "beam_step",
    _beam_cases,
    solved.my_beam_step,
    (
        Mistake(
            "past_forgotten",
            "You rank the extensions by their last token alone. A hypothesis's score so far "
            "counts too.",
            lambda scores, log_probs, width: _best_of(log_probs, width),
        ),
        Mistake(
            "multiplied",
            "Probabilities multiply, but these are their logarithms.",
            lambda scores, log_probs, width: _best_of(scores[:, None] * log_probs, width),
        ),
        Mistake(
            "scores_along_tokens",
            "Your scores run along the vocabulary. Each belongs to a whole row.",
            lambda scores, log_probs, width: _best_of(scores + log_probs, width),
        ),
        Mistake(
            "least_likely",
            "You keep the least likely extensions. The likeliest have the scores nearest to 0.",
            lambda scores, log_probs, width: _best_of(
                scores[:, None] + log_probs, width, largest=False
            ),
        ),
        Mistake(
            "one_child_each",
            "Each hypothesis gets only its best token. One parent's second choice may beat "
            "another's first.",
            _one_child_each,
        ),
        Mistake(
            "width_ignored",
            "You keep as many hypotheses as came in. Keep `width` of them.",
            lambda scores, log_probs, width: _best_of(scores[:, None] + log_probs, len(scores)),
        ),
        Mistake(
            "divided_by_width",
            "The scores are right, but you take a row of the table to be `width` long. How long "
            "is it?",
            lambda scores, log_probs, width: _best_of(
                scores[:, None] + log_probs, width, columns=width
            ),
        ),
        Mistake(
            "divided_by_rows",
            "The scores are right, but you divide by the number of rows. How long is one row?",
            lambda scores, log_probs, width: _best_of(
                scores[:, None] + log_probs, width, columns=len(scores)
            ),
        ),
        Mistake(
            "parents_and_tokens_swapped",
            "Your parents and tokens have changed places. A parent is a row, and a token a column.",
            _returning(lambda best, parents, tokens, log_probs: (best, tokens, parents)),
        ),
        Mistake(
            "places_as_tokens",
            "Your tokens are places in the flattened table. Which column did each stand in?",
            _returning(
                lambda best, parents, tokens, log_probs: (
                    best,
                    parents,
                    parents * log_probs.size(1) + tokens,
                )
            ),
        ),
        Mistake(
            "last_token_returned",
            "You choose well, but return the last token's log-probability. The next step needs "
            "that of the whole hypothesis.",
            _returning(
                lambda best, parents, tokens, log_probs: (
                    log_probs[parents, tokens],
                    parents,
                    tokens,
                )
            ),
        ),
    ),
    outputs=("scores", "parents", "tokens"),
    realistic=lambda: (-150 - 3 * torch.rand(8), (3 * torch.randn(8, 2000)).log_softmax(-1), 8),
    hazard=UNDERFLOW,
    constants=("scores", "log_probs"),
)


def _step_cases() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    scores = torch.tensor([[-1.0, -2.0], [-1.0, -1.5]])
    chances = torch.tensor([[-0.2, -1.7], [-0.5, -0.9], [-0.6, -0.8], [-2.3, -0.1]])
    yield scores, chances, torch.tensor([[10], [11], [20], [21]])
    for batch, width, size in [(1, 2, 4), (3, 2, 5), (2, 3, 4), (4, 3, 6)]:
        rows = batch * width
        cache = torch.arange(rows * 2).view(rows, 2)
        yield -torch.rand(batch, width), torch.randn(rows, size).log_softmax(-1), cache


def _realistic_step() -> Case:
    scores, cache = -150 - 3 * torch.rand(4, 4), torch.randint(4000, (16, 50))
    return scores, (3 * torch.randn(16, 4000)).log_softmax(-1), cache


def _step(
    scores: Tensor,
    log_probs: Tensor,
    cache: Tensor,
    *,
    row: Callable[[Tensor, Tensor, int], Tensor] = lambda parent, i, width: parent + i * width,
) -> tuple[Tensor, Tensor, Tensor]:
    """`row` finds a parent's row in the cache, from its place and the number of its sentence."""
    (batch, width), size = scores.shape, log_probs.size(1)
    best, index = (scores.view(-1, 1) + log_probs).view(batch, -1).topk(width)
    rows = row(index // size, torch.arange(batch)[:, None], width)
    return best, index % size, cache[rows.flatten()]


BEAM_STEP_BUG = Exercise(
    "beam_step_bug",
    _step_cases,
    solved.my_steps,
    (
        Mistake(
            "cache_not_reordered",
            "The cache stays as it was, so a hypothesis goes on with the past of whichever stood "
            "in its row before.",
            partial(_step, row=lambda parent, i, width: torch.arange(width) + i * width),
        ),
        Mistake(
            "offset_of_one",
            "Each sentence's rows start one later than the last one's. How many rows has a "
            "sentence?",
            partial(_step, row=lambda parent, i, width: parent + i),
        ),
        Mistake(
            "offset_of_batch",
            "You step from sentence to sentence by the size of the batch. How many rows has a "
            "sentence?",
            partial(_step, row=lambda parent, i, width: parent + i * len(i)),
        ),
        Mistake(
            "rows_interleaved",
            "You take the rows as one of each sentence in turn. A sentence's rows stand together.",
            partial(_step, row=lambda parent, i, width: parent * len(i) + i),
        ),
        Mistake(
            "offset_along_beam",
            "Your offsets run along the beam, and not down the batch. Check their shape.",
            partial(_step, row=lambda parent, i, width: parent + i.flatten() * width),
        ),
    ),
    outputs=("scores", "tokens", "cache"),
    planted=partial(_step, row=lambda parent, i, width: parent),
    realistic=_realistic_step,
    hazard=UNDERFLOW,
    constants=("scores", "log_probs"),
)


def _repeat_cases() -> Iterator[tuple[list[int], int]]:
    yield [5, 6, 5], 2
    yield [5, 6, 7, 8, 6, 9, 5, 6], 3
    yield [4, 9, 4, 7, 4, 9, 4], 2
    yield [7, 7], 2
    yield [5, 6, 7], 2
    yield [5], 3
    yield [], 2
    yield [4, 5, 6, 7, 8, 5, 6, 9, 4, 5, 6], 4


BANNED_TOKENS = Exercise(
    "banned_tokens",
    _repeat_cases,
    solved.my_banned_tokens,
    (
        Mistake(
            "every_token",
            "You ban every token so far. A word may come again, as long as a whole n-gram does "
            "not.",
            lambda written, n: sorted(set(written)),
        ),
        Mistake(
            "every_ending",
            "You ban the end of every n-gram. Only those that begin as the text now ends can be "
            "repeated by the next token.",
            lambda written, n: sorted(set(written[n - 1 :])),
        ),
        Mistake(
            "last_token_only",
            "You compare only the last token, whatever n is.",
            lambda written, n: solved.my_banned_tokens(written, 2),
        ),
        Mistake(
            "one_too_long",
            "You compare the last n tokens. The token to come is itself one of the n.",
            lambda written, n: solved.my_banned_tokens(written, n + 1),
        ),
        Mistake(
            "last_ngram_missing",
            "You miss the n-gram that ends on the last token, which matters when one token "
            "repeats.",
            lambda written, n: sorted(
                {g[-1] for g in _ngrams(written[:-1], n) if list(g[:-1]) == written[1 - n :]}
            ),
        ),
        Mistake(
            "listed_twice",
            "A token that has followed twice stands twice in your list.",
            lambda written, n: sorted(
                g[-1] for g in _ngrams(written, n) if list(g[:-1]) == written[1 - n :]
            ),
        ),
        Mistake(
            "not_sorted",
            "Those are the right tokens, in the order in which you found them. Sort them.",
            lambda written, n: list(
                dict.fromkeys(
                    g[-1] for g in _ngrams(written, n) if list(g[:-1]) == written[1 - n :]
                )
            ),
        ),
        Mistake(
            "nothing_banned",
            "You never ban anything. If you compare a list with a tuple, they are never equal.",
            lambda written, n: [],
        ),
        Mistake(
            "returned_set",
            "Those are the right tokens, but in a set. Return a sorted list.",
            lambda written, n: set(solved.my_banned_tokens(written, n)),
        ),
    ),
    realistic=lambda: ([*random.choices(range(7990, 8000), k=500), 7991, 7995], 3),
)

EXERCISES = [LINKED_PAIRS, SMOOTHED_LOSS, NGRAM_MATCHES, BEAM_STEP, BEAM_STEP_BUG, BANNED_TOKENS]
