"""Exercises of chapter 16."""

import random
from collections.abc import Callable, Iterator
from functools import reduce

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


Owners = list[int | None]


def _blank_cases() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    yield numbers(1, 3, 4), torch.tensor([[2, 1, 3]]), torch.tensor([[True, False, True]])
    for batch, length, vocab_size in ((2, 4, 5), (3, 6, 7)):
        chosen = torch.rand(batch, length) < 0.3
        chosen[:, 1] = True
        chosen[0, :3], chosen[1, 2:] = True, False  # so that the rows differ in their counts
        ids = torch.randint(1, vocab_size, (batch, length))
        yield numbers(batch, length, vocab_size), ids, chosen


def _realistic_blanks() -> Case:
    chosen = torch.rand(2, 40) < 0.15
    chosen[:, -1] = True
    return growing(2, 40, 5000, spread=40), torch.randint(1, 5000, chosen.shape), chosen


def _each_loss(logits: Tensor, ids: Tensor, chosen: Tensor) -> Tensor:
    return F.cross_entropy(logits.mT, ids, reduction="none") * chosen


def _stacked_cases() -> Iterator[tuple[Tensor]]:
    for d_model in (2, 3, 4):
        yield (numbers(d_model, 3 * d_model),)


def _layer_cases() -> Iterator[tuple[Tensor]]:
    first = [[[1.0, 0.0], [1.0, 0.0]], [[0.6, 0.4], [0.2, 0.8]]]
    second = [[[0.0, 1.0], [0.0, 1.0]], [[0.2, 0.8], [0.4, 0.6]]]
    yield (torch.tensor([first, second]),)
    for layers, nhead, length in ((1, 2, 3), (3, 2, 4), (3, 3, 3)):
        yield ((2 * numbers(layers, nhead, length, length)).softmax(dim=-1),)


def _with_residual(steps: Tensor) -> Tensor:
    return (steps + torch.eye(steps.size(-1))) / 2


def _chain(steps: Tensor) -> Tensor:
    return reduce(lambda so_far, step: step @ so_far, steps)


def _tag_cases() -> Iterator[tuple[Owners, list[str]]]:
    yield [None, 0, 0, 1, None], ["B-PER", "O"]
    yield [None, 0, 1, 1, 2, 2, 3, 3, None, None], ["B-PER", "I-PER", "O", "B-LOC"]
    yield [None, 0, 0, 1, 1, 1, None], ["B-LOC", "B-LOC"]
    yield [None, 0, 0, 2, 2, None], ["O", "O", "B-ORG"]  # a space has no piece
    for words in (4, 6):
        yield _random_pieces(words)


def _random_pieces(words: int) -> tuple[Owners, list[str]]:
    owners = [word for word in range(words) for _ in range(random.randint(1, 3))]
    return [None, *owners, None], random.choices(["O", "B-PER", "B-LOC"], k=words)


def _inside(tag: str) -> str:
    return "I-" + tag[2:] if tag.startswith("B-") else tag


def _spreading(
    later: Callable[[str], str | None] = _inside,
    special: str | None = None,
    is_special: Callable[[int | None], bool] = lambda word: word is None,
    same: Callable[[int, int, list[str]], bool] = lambda word, before, tags: word == before,
) -> Callable[[Owners, list[str]], list[str | None]]:
    def spread_tags(owners: Owners, tags: list[str]) -> list[str | None]:
        result: list[str | None] = []
        for before, word in zip([None, *owners], owners, strict=False):
            if word is None or is_special(word):
                result.append(special)
            elif before is not None and same(word, before, tags):
                result.append(later(tags[word]))
            else:
                result.append(tags[word])
        return result

    return spread_tags


EXERCISES = [
    Exercise(
        "blank_loss",
        _blank_cases,
        solved.my_blank_loss,
        (
            Mistake(
                "every_position",
                "You score every position. Most of them show their own answer, so the model "
                "would be paid for copying.",
                lambda logits, ids, chosen: F.cross_entropy(logits.mT, ids),
            ),
            Mistake(
                "chosen_inverted",
                "You score the positions that were not chosen.",
                lambda logits, ids, chosen: solved.my_blank_loss(logits, ids, ~chosen),
            ),
            Mistake(
                "divided_by_all",
                "The right positions count, but you divide by the number of all positions.",
                lambda *case: _each_loss(*case).mean(),
            ),
            Mistake(
                "summed",
                "That is the sum, which grows with the number of blanks.",
                lambda *case: _each_loss(*case).sum(),
            ),
            Mistake(
                "mean_of_sentences",
                "You average each sentence first, so a blank counts for more when it has few "
                "others beside it. Every blank should count the same.",
                lambda logits, ids, chosen: (
                    _each_loss(logits, ids, chosen).sum(dim=1) / chosen.sum(dim=1)
                ).mean(),
            ),
            Mistake(
                "sign",
                "That is the mean log-probability, which is better the higher it is.",
                lambda *case: -solved.my_blank_loss(*case),
            ),
            Mistake(
                "others_asked_for_padding",
                "The positions that were not chosen still count, now with the target 0.",
                lambda logits, ids, chosen: F.cross_entropy(logits.mT, ids * chosen),
            ),
            Mistake(
                "softmax_twice",
                "Cross-entropy applies the softmax itself, and you have applied it already.",
                lambda logits, ids, chosen: solved.my_blank_loss(
                    logits.softmax(dim=-1), ids, chosen
                ),
            ),
            Mistake(
                "shifted",
                "You shift the targets, as for a model that predicts the next token. Here each "
                "position answers for itself.",
                lambda logits, ids, chosen: solved.my_blank_loss(
                    logits[:, :-1], ids[:, 1:], chosen[:, 1:]
                ),
            ),
        ),
        realistic=_realistic_blanks,
        hazard=SMALL_PROBABILITIES,
    ),
    Exercise(
        "borrowed_weights_bug",
        _stacked_cases,
        solved.my_unstack,
        (
            Mistake(
                "reshaped",
                "reshape and view deal the numbers out in their old order. They do not turn "
                "columns into rows.",
                lambda stacked: stacked.reshape(-1, len(stacked)).chunk(3),
            ),
            Mistake(
                "cut_across",
                "Your pieces are not square. Along which axis do the three matrices lie now?",
                lambda stacked: stacked.T.chunk(3, dim=1),
            ),
            Mistake(
                "rows_cut",
                "Your pieces are not square. The three matrices stand side by side, and the cut "
                "was in the right place.",
                lambda stacked: stacked.chunk(3),
            ),
            Mistake(
                "query_and_key_swapped",
                "Each matrix is right, but the order is not: the query's comes first.",
                lambda stacked: tuple(solved.my_unstack(stacked)[part] for part in (1, 0, 2)),
            ),
            Mistake(
                "only_key_turned",
                "Only the key's matrix is right. The transpose in Q Kᵀ belongs to attention; "
                "these three are all stored in the same way.",
                lambda stacked: tuple(
                    w if n == 1 else w.T for n, w in enumerate(solved.my_unstack(stacked))
                ),
            ),
        ),
        outputs=("w_q", "w_k", "w_v"),
        planted=lambda stacked: stacked.chunk(3, dim=1),
        realistic=lambda: (0.02 * torch.randn(256, 3 * 256),),
        constants=("stacked",),
    ),
    Exercise(
        "attention_rollout",
        _layer_cases,
        solved.my_rollout,
        (
            Mistake(
                "no_residual",
                "You leave out the residual connection, by which each token keeps its own vector.",
                lambda weights: _chain(weights.mean(dim=1)),
            ),
            Mistake(
                "not_halved",
                "Your rows sum to more than 1. Attention and the residual get half each.",
                lambda weights: solved.my_rollout(weights) * 2 ** len(weights),
            ),
            Mistake(
                "layers_reversed",
                "The layers are multiplied in the wrong order. In A @ B @ x, which acts first?",
                lambda weights: solved.my_rollout(weights.flip(0)),
            ),
            Mistake(
                "elementwise",
                "You multiply entry by entry. A path may go through any token in between, and "
                "all such paths add up.",
                lambda weights: _with_residual(weights.mean(dim=1)).prod(dim=0),
            ),
            Mistake(
                "elementwise_from_identity",
                "Only the diagonal is left, because you multiply entry by entry. A path may go "
                "through any token in between.",
                lambda weights: _with_residual(weights.mean(dim=1)).prod(dim=0).diag().diag(),
            ),
            Mistake(
                "heads_summed",
                "You add the heads up, so your rows sum to more than 1.",
                lambda weights: _chain(_with_residual(weights.sum(dim=1))),
            ),
            Mistake(
                "layers_averaged",
                "You average over the layers. They act one after another; it is the heads that "
                "work side by side.",
                lambda weights: solved.my_rollout(weights.transpose(0, 1)),
            ),
            Mistake(
                "last_layer_only",
                "That is the last layer alone. What it reads has been mixed by those below it.",
                lambda weights: solved.my_rollout(weights[-1:]),
            ),
        ),
        realistic=lambda: (growing(6, 8, 32, 32, spread=10).softmax(dim=-1),),
        listable=lambda: (numbers(18, 1, 2, 2).softmax(dim=-1),),
        constants=("weights",),
    ),
    Exercise(
        "spread_tags",
        _tag_cases,
        solved.my_spread_tags,
        (
            Mistake(
                "begins_repeated",
                "Every piece of a name begins a new entity, so one name has become several.",
                _spreading(later=lambda tag: tag),
            ),
            Mistake(
                "first_piece_only",
                "You tag only the first piece of each word, as the lesson did. Here all need one.",
                _spreading(later=lambda tag: None),
            ),
            Mistake(
                "later_pieces_outside",
                "The later pieces of a name are tagged O, so the name ends after its first piece.",
                _spreading(later=lambda tag: "O"),
            ),
            Mistake(
                "specials_dropped",
                "Your list is too short. The special tokens keep their places, with None as a tag.",
                lambda owners, tags: [tag for tag in _spreading()(owners, tags) if tag],
            ),
            Mistake(
                "specials_tagged",
                "[CLS], [SEP] and padding are not words outside an entity. They get no tag at all.",
                _spreading(special="O"),
            ),
            Mistake(
                "word_zero_lost",
                "The first word has lost its tags. Its number is 0, which Python counts as false.",
                _spreading(is_special=lambda word: not word),
            ),
            Mistake(
                "word_zero_lost_and_begins_repeated",
                "Two things. The first word's number is 0, which Python counts as false. And "
                "every piece of a name begins a new entity.",
                _spreading(later=lambda tag: tag, is_special=lambda word: not word),
            ),
            Mistake(
                "later_words_never_begin",
                "Only the first word can begin an entity. Ask whether the piece before belongs "
                "to the same word, not whether there is one.",
                _spreading(same=lambda word, before, tags: True),
            ),
            Mistake(
                "outside_continued",
                "The later pieces of a word tagged O are inside no entity.",
                _spreading(later=lambda tag: "I-" + tag[2:]),
            ),
            Mistake(
                "outside_continued_without_dash",
                "A word tagged O turns into I from its second piece on, but it is in no entity.",
                _spreading(later=lambda tag: "I" + tag[1:]),
            ),
            Mistake(
                "neighbours_merged",
                "Two names side by side have become one. Compare the words, not their tags.",
                _spreading(same=lambda word, before, tags: tags[word] == tags[before]),
            ),
        ),
        realistic=lambda: _random_pieces(300),
    ),
]
