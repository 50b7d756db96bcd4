"""Exercises of chapter 13."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import torch
from torch import Tensor

from tfm_helpers.course.exercise import Case, Exercise, Mistake, numbers, real_tokens
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


Words = list[tuple[str, str]]
Entities = list[list[tuple[int, int, str]]]

KINDS = ("PER", "LOC", "ORG")


def _word_cases() -> Iterator[tuple[Words]]:
    yield ([("在", "O"), ("南京", "LOC")],)
    yield ([("李明", "PER"), ("参观", "O"), ("新华社", "ORG")],)
    yield ([("江苏", "LOC"), ("南京", "LOC"), ("的", "O"), ("王", "PER")],)
    yield ([("丹丹", "PER"), ("来", "O")],)
    for size in (0, 4, 7):
        yield (_random_words(size),)


def _random_words(count: int) -> Words:
    words = ("甲乙丙丁"[: random.randint(1, 4)] for _ in range(count))
    return [(word, random.choice(["O", *KINDS])) for word in words]


def _spelling(
    entity: Callable[[int], str] = lambda size: "B" + "I" * (size - 1),
    outside: Callable[[int], list[str]] = lambda size: ["O"] * size,
    merge: bool = False,
) -> Callable[[Words], list[str]]:
    def character_tags(words: Words) -> list[str]:
        tags, before = [], "O"
        for word, kind in words:
            marks = "I" * len(word) if merge and kind == before else entity(len(word))
            tags += outside(len(word)) if kind == "O" else [f"{mark}-{kind}" for mark in marks]
            before = kind
        return tags

    return character_tags


def _first_by_value(words: Words) -> list[str]:
    return [
        "O" if kind == "O" else f"{'B' if character == word[0] else 'I'}-{kind}"
        for word, kind in words
        for character in word
    ]


def _entity_cases() -> Iterator[tuple[Entities, Entities]]:
    yield [[(0, 2, "PER"), (3, 5, "LOC")]], [[(0, 2, "PER")]]
    yield [[(0, 3, "PER"), (4, 6, "LOC")]], [[(0, 2, "PER"), (4, 6, "LOC")]]
    yield [[(0, 2, "PER"), (4, 6, "LOC")]], [[(0, 2, "LOC"), (4, 6, "LOC")]]
    yield [[(0, 2, "PER")], [(3, 5, "LOC")]], [[(3, 5, "LOC")], [(0, 2, "PER"), (3, 5, "LOC")]]

    def draw() -> Entities:
        starts = (sorted(random.sample((0, 4, 8), random.randint(1, 3))) for _ in range(5))
        return [
            [(i, i + random.choice((2, 2, 3)), random.choice(KINDS[:2])) for i in row]
            for row in starts
        ]

    for _ in range(3):
        yield draw(), draw()
    yield [[(0, 2, "PER")], []], [[], []]
    yield [[]], [[]]


def _realistic_entities() -> Case:
    def draw() -> list[tuple[int, int, str]]:
        return [
            (i, i + 3, random.choice(KINDS)) for i in range(0, 300, 30) if random.random() < 0.3
        ]

    truth = [draw() for _ in range(500)]
    return truth, [list(entities) if random.random() < 0.7 else draw() for entities in truth]


def _f1(
    truth: Entities,
    predicted: Entities,
    key: Callable[..., object] = lambda *entity: entity,
    formula: Callable[[int, int, int], float] = lambda right, true, found: (
        2 * right / (true + found)
    ),
    guard: bool = True,
) -> float:
    true, found = (
        {key(row, *entity) for row, entities in enumerate(texts) for entity in entities}
        for texts in (truth, predicted)
    )
    right = len(true & found)
    return formula(right, len(true), len(found)) if right or not guard else 0.0


def _mean_over_texts(truth: Entities, predicted: Entities) -> float:
    texts = zip(truth, predicted, strict=True)
    return sum(_f1([a], [b], guard=False) for a, b in texts) / len(truth)


def _joined_lists(truth: Entities, predicted: Entities) -> float:
    true, found = ([entity for row in texts for entity in row] for texts in (truth, predicted))
    return 2 * len(set(true) & set(found)) / max(len(true) + len(found), 1)


def _paired_in_order(truth: Entities, predicted: Entities) -> float:
    texts = zip(truth, predicted, strict=True)
    right = sum(a == b for true, found in texts for a, b in zip(true, found, strict=False))
    return 2 * right / max(sum(map(len, truth + predicted)), 1)


def _path_cases() -> Iterator[tuple[Tensor, Tensor, list[int]]]:
    for num_tags, path in ((2, [0, 1]), (3, [2, 0, 1]), (3, [1]), (3, [0, 1, 1, 0, 1, 2])):
        yield numbers(len(path), num_tags), numbers(num_tags, num_tags), path


def _path_score(emissions: Tensor, transitions: Tensor, path: list[int]) -> Tensor:
    return emissions[range(len(path)), path].sum() + transitions[path[:-1], path[1:]].sum()


def _trellis_cases() -> Iterator[tuple[Tensor, Tensor]]:
    """No two ways into a tag tie, so each case has one right answer."""
    yield torch.tensor([[1.0, 2.0], [0.5, 0.25]]), torch.tensor([[0.0, 3.0], [1.0, -2.0]])
    yield (
        torch.tensor([[2.0, 0.0, 0.0], [1.0, 0.8, 0.0], [0.0, 0.0, 2.0]]),
        torch.tensor([[0.5, 0.0, -4.0], [0.0, -1.0, 1.0], [0.0, 0.0, 0.5]]),
    )
    yield torch.tensor([[-1.0, 0.5, -2.0]]), numbers(3, 3)
    for length, num_tags in ((4, 3), (6, 4), (7, 3)):
        yield torch.randn(length, num_tags) - 2, torch.randn(num_tags, num_tags)


def _realistic_trellis() -> Case:
    """Log-probabilities and forbidden steps."""
    names = ["O", *(f"{mark}-{kind}" for kind in KINDS for mark in "BI")]
    transitions = torch.randn(7, 7).masked_fill(~_allowing(_may_follow)(names), -torch.inf)
    return (3 * torch.randn(80, 7)).log_softmax(dim=1), transitions


def _scoring(
    first: Callable[[Tensor], Tensor] = lambda emissions: emissions[0],
    arrive: Callable[[Tensor, Tensor], Tensor] = lambda row, steps: row[:, None] + steps,
    choose: Callable[[Tensor], Sequence[Tensor]] = lambda arriving: arriving.max(dim=0),
    emit: Callable[[Tensor, int], Tensor] = lambda emissions, t: emissions[t],
    remember: bool = True,
) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]:
    def viterbi_scores(emissions: Tensor, transitions: Tensor) -> tuple[Tensor, Tensor]:
        best, notes = [first(emissions)], [torch.zeros(len(transitions), dtype=torch.long)]
        for t in range(1, len(emissions)):
            before = best[-1] if remember else emissions[t - 1]
            highest, winner = choose(arrive(before, transitions))
            best.append(highest + emit(emissions, t))
            notes.append(winner)
        return torch.stack(best), torch.stack(notes)

    return viterbi_scores


def _looping_from_zero(emissions: Tensor, transitions: Tensor) -> tuple[Tensor, Tensor]:
    best, came_from = torch.zeros_like(emissions), torch.zeros_like(emissions, dtype=torch.long)
    best[0] = emissions[0]
    for t, j in product(range(len(emissions)), range(len(transitions))):
        highest, came_from[t, j] = (best[t - 1] + transitions[:, j]).max(dim=0)
        best[t, j] = highest + emissions[t, j]
    return best, came_from


def _with_notes(change: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], Case]:
    def viterbi_scores(emissions: Tensor, transitions: Tensor) -> Case:
        best, came_from = _scoring()(emissions, transitions)
        return best, change(came_from)

    return viterbi_scores


def _walking(
    last: Callable[[Tensor, Tensor], Tensor] = lambda best, emissions: best[-1],
    rows: Callable[[Tensor], Tensor] = lambda came_from: came_from[1:].flip(0),
    follow: int = -1,
) -> Callable[[Tensor, Tensor], list[int]]:
    def viterbi(emissions: Tensor, transitions: Tensor) -> list[int]:
        best, came_from = _scoring()(emissions, transitions)
        path = [int(last(best, emissions).argmax())]
        for notes in rows(came_from):
            path.append(int(notes[path[follow]]))
        return path[::-1]

    return viterbi


def _scheme_cases() -> Iterator[tuple[list[str]]]:
    yield (["O", "B-PER", "I-PER"],)
    yield (["O", "B-PER", "I-PER", "B-LOC", "I-LOC"],)
    for kinds in (KINDS, ("TIME", "CRIME")):
        names = ["O", *(f"{mark}-{kind}" for kind in kinds for mark in "BI")]
        yield (random.sample(names, len(names)),)


def _realistic_scheme() -> Case:
    """Eighteen kinds, of which some begin or end like others."""
    kinds = [*KINDS, "TIME", "DATE", "MONEY", "PERCENT", "WORK_OF_ART", "ART"]
    names = ["O", *(f"{m}-{kind}{end}" for kind in kinds for end in ("", "_PART") for m in "BI")]
    return (random.sample(names, len(names)),)


def _allowing(rule: Callable[[str, str], bool]) -> Callable[[list[str]], Tensor]:
    def allowed_transitions(names: list[str]) -> Tensor:
        pairs = [rule(before, after) for before, after in product(names, names)]
        return torch.tensor(pairs).view(len(names), len(names))

    return allowed_transitions


def _may_follow(before: str, after: str) -> bool:
    return after[0] != "I" or before[2:] == after[2:]


def _padded_cases() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    for lengths, num_tags in (([2, 1], 2), ([3, 1, 2], 3), ([2, 5, 5, 3], 3)):
        keep = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        yield numbers(*keep.shape, num_tags), numbers(num_tags, num_tags), keep


def _summing(
    padding: Callable[[Tensor, Tensor, Tensor], Tensor] = torch.where,
    lag: int = 0,
    mask_emissions: bool = True,  # as the stub does, in a line that a repair can leave in
) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    def log_partition(emissions: Tensor, transitions: Tensor, keep: Tensor) -> Tensor:
        emissions = emissions * keep[:, :, None] if mask_emissions else emissions
        alpha = emissions[:, 0]
        for t in range(1, emissions.size(1)):
            moved = (alpha[:, :, None] + transitions).logsumexp(dim=1) + emissions[:, t]
            alpha = padding(keep[:, t - lag, None], moved, alpha)
        return alpha.logsumexp(dim=1)

    return log_partition


EXERCISES = [
    Exercise(
        "character_tags",
        _word_cases,
        solved.my_character_tags,
        (
            Mistake(
                "one_tag_per_word",
                "You give one tag to each word. The model needs one for each character.",
                _spelling(lambda size: "B", lambda size: ["O"]),
            ),
            Mistake(
                "one_o_per_word",
                "A long word outside any entity gets a single O, so all later tags slip.",
                _spelling(outside=lambda size: ["O"]),
            ),
            Mistake(
                "one_inside_too_many",
                "Each entity has one tag too many. Its first character already has the B.",
                _spelling(lambda size: "B" + "I" * size),
            ),
            Mistake(
                "always_two_tags",
                "Each entity gets two tags, but names come in every length.",
                _spelling(lambda size: "BI"),
            ),
            Mistake(
                "every_character_begins",
                "Every character of a name has a B, so each would be read as a name of its own.",
                _spelling(lambda size: "B" * size),
            ),
            Mistake(
                "outside_marked",
                "O is no kind of entity, so it takes no B- or I- in front.",
                _spelling(outside=lambda size: ["B-O"] + ["I-O"] * (size - 1)),
            ),
            Mistake(
                "neighbours_merged",
                "Two neighbouring words of one kind become one entity. Each should begin anew.",
                _spelling(merge=True),
            ),
            Mistake(
                "kind_missing",
                "Your tags say where a name is, but not its kind. Write them as in the table.",
                lambda words: [tag[0] for tag in _spelling()(words)],
            ),
            Mistake(
                "list_for_each_word",
                "You return a list for each word. The tags of all the words belong in one list.",
                lambda words: [_spelling()([word]) for word in words],
            ),
            Mistake(
                "first_character_repeated",
                "A name that repeats its first character begins twice. Go by position.",
                _first_by_value,
            ),
        ),
        realistic=lambda: (_random_words(1000),),
    ),
    Exercise(
        "entity_f1",
        _entity_cases,
        solved.my_entity_f1,
        (
            Mistake(
                "texts_mixed",
                "An entity of one text can match an entity at the same place in another text.",
                partial(_f1, key=lambda row, *entity: entity),
            ),
            Mistake(
                "lists_joined",
                "You join the texts' lists, and so forget which text each entity is in.",
                _joined_lists,
            ),
            Mistake(
                "paired_in_order",
                "You compare first with first and second with second, so one missed or extra "
                "entity puts the rest out of step.",
                _paired_in_order,
            ),
            Mistake(
                "mean_over_texts",
                "You average an F1 for each text. Count over all texts first, and divide once.",
                _mean_over_texts,
            ),
            Mistake(
                "kind_ignored",
                "A name in the right place but of the wrong kind passes as right.",
                partial(_f1, key=lambda row, start, end, kind: (row, start, end)),
            ),
            Mistake(
                "end_ignored",
                "A name that starts in the right place but ends in the wrong one passes as right.",
                partial(_f1, key=lambda row, start, end, kind: (row, start, kind)),
            ),
            Mistake(
                "recall_only",
                "That is the recall. An entity that the tagger invents should cost something too.",
                partial(_f1, formula=lambda right, true, found: right / true),
            ),
            Mistake(
                "precision_only",
                "That is the precision. An entity that the tagger misses should cost something.",
                partial(_f1, formula=lambda right, true, found: right / found),
            ),
            Mistake(
                "plain_mean",
                "That is the plain mean of precision and recall. F1 is their harmonic mean.",
                partial(_f1, formula=lambda right, true, found: (right / true + right / found) / 2),
            ),
            Mistake(
                "half_of_f1",
                "That is half of F1: a perfect tagger would score 0.5.",
                partial(_f1, formula=lambda right, true, found: right / (true + found)),
            ),
            Mistake(
                "nothing_to_count",
                "You divide by zero when there are no entities at all.",
                partial(_f1, guard=False),
            ),
            Mistake(
                "nothing_predicted",
                "You divide by zero when the tagger finds nothing. F1 is 0 then.",
                partial(
                    _f1,
                    formula=lambda right, true, found: 2 * (right / found) * found / (true + found),
                    guard=False,
                ),
            ),
        ),
        realistic=_realistic_entities,
    ),
    Exercise(
        "path_score",
        _path_cases,
        solved.my_path_score,
        (
            Mistake(
                "transitions_backwards",
                "You read the transitions backwards. The row is the tag that comes first.",
                lambda e, t, path: float(_path_score(e, t.T, path)),
            ),
            Mistake(
                "no_transitions",
                "That is the emissions alone. Each step from one tag to the next has a score too.",
                lambda e, t, path: float(_path_score(e, 0 * t, path)),
            ),
            Mistake(
                "first_emission_missing",
                "The first token has no transition into it, but it does have an emission.",
                lambda e, t, path: float(_path_score(e, t, path) - e[0, path[0]]),
            ),
            Mistake(
                "last_emission_missing",
                "The last token has no transition out of it, but it does have an emission.",
                lambda e, t, path: float(_path_score(e, t, path) - e[-1, path[-1]]),
            ),
            Mistake(
                "wraps_around",
                "You count a transition from the last tag to the first. What is path[t - 1] "
                "when t is 0?",
                lambda e, t, path: float(_path_score(e, t, path) + t[path[-1], path[0]]),
            ),
            Mistake(
                "whole_columns",
                "You add up each tag's emissions at every position. Take one number from each row.",
                lambda e, t, path: float(e[:, path].sum() + t[path[:-1], path[1:]].sum()),
            ),
        ),
        realistic=lambda: (
            10 * torch.randn(300, 9) + 5,
            torch.randn(9, 9),
            random.choices(range(9), k=300),
        ),
        constants=("emissions", "transitions"),
    ),
    Exercise(
        "viterbi_scores",
        _trellis_cases,
        solved.my_viterbi_scores,
        (
            Mistake(
                "transitions_backwards",
                "You read the transitions backwards. The row is the tag that comes first.",
                _scoring(arrive=lambda row, steps: row[:, None] + steps.T),
            ),
            Mistake(
                "scores_along_the_columns",
                "The scores so far line up with the columns of transitions. They belong to the "
                "tags that a step comes from, which are its rows.",
                _scoring(arrive=lambda row, steps: row + steps),
            ),
            Mistake(
                "best_way_out",
                "You find the best way out of each tag. Each box needs the best way in: look at "
                "the axis of your maximum.",
                _scoring(choose=lambda arriving: arriving.max(dim=1)),
            ),
            Mistake(
                "first_emission_missing",
                "The first token has no transition into it, but it does have an emission.",
                _scoring(first=lambda emissions: 0 * emissions[0]),
            ),
            Mistake(
                "loop_starts_at_zero",
                "Your loop writes over row 0, where t - 1 means the last row. Start it at the "
                "second token.",
                _looping_from_zero,
            ),
            Mistake(
                "later_emissions_missing",
                "After the first token you add only transitions. Each box has an emission too.",
                _scoring(emit=lambda emissions, t: 0 * emissions[t]),
            ),
            Mistake(
                "emission_of_the_token_before",
                "Each row gets the emissions of the token before it. Those are in the score "
                "already.",
                _scoring(emit=lambda emissions, t: emissions[t - 1]),
            ),
            Mistake(
                "beginning_forgotten",
                "You build on the emissions of the token before, and so forget all earlier "
                "tokens. Build on its best scores.",
                _scoring(remember=False),
            ),
            Mistake(
                "ways_summed",
                "That adds up all the ways into a box. Viterbi keeps only the best one.",
                _scoring(choose=lambda arriving: (arriving.logsumexp(0), arriving.argmax(0))),
            ),
            Mistake(
                "search_starts_at_zero",
                "Your search for the largest starts from 0, but every way into a box can score "
                "less than that.",
                _scoring(choose=lambda arriving: arriving.clamp(min=0).max(dim=0)),
            ),
            Mistake(
                "first_notes_missing",
                "came_from is one row short. Give the first token a row of zeros, so that row t "
                "belongs to token t.",
                _with_notes(lambda came_from: came_from[1:]),
            ),
            Mistake(
                "notes_as_floats",
                "came_from holds floating-point numbers, which cannot serve as indices. Make it "
                "with dtype=torch.long.",
                _with_notes(Tensor.float),
            ),
        ),
        outputs=("best", "came_from"),
        realistic=_realistic_trellis,
        hazard="Real scores fall far below zero, and a forbidden step scores −∞. Does your search "
        "for the largest start from a fixed number?",
        constants=("emissions", "transitions"),
    ),
    Exercise(
        "viterbi",
        _trellis_cases,
        solved.my_viterbi,
        (
            Mistake(
                "path_backwards",
                "Those are the right tags, but from the last token to the first.",
                lambda e, t: _walking()(e, t)[::-1],
            ),
            Mistake(
                "best_box_at_each_token",
                "You take the best box at each token, but those need not lie on one path. Only "
                "the last tag is chosen by its score; the notes give the others.",
                lambda e, t: _scoring()(e, t)[0].argmax(dim=1).tolist(),
            ),
            Mistake(
                "one_step_too_many",
                "Your path has one tag too many. The first token's notes lead nowhere.",
                _walking(rows=lambda came_from: came_from.flip(0)),
            ),
            Mistake(
                "one_step_too_few",
                "Your path lacks its first tag. The second token's notes lead to it.",
                _walking(rows=lambda came_from: came_from[2:].flip(0)),
            ),
            Mistake(
                "notes_one_row_early",
                "You read the notes one row too early. The tag of token t - 1 is in row t.",
                _walking(rows=lambda came_from: came_from[:-1].flip(0)),
            ),
            Mistake(
                "notes_read_forwards",
                "You start from the last tag, but read the notes from the first token on. They "
                "must be read from the end too.",
                _walking(rows=lambda came_from: came_from[1:]),
            ),
            Mistake(
                "always_the_last_tag",
                "At every token you look up the note of the last tag. Use the tag that you have "
                "just found.",
                _walking(follow=0),
            ),
            Mistake(
                "last_tag_by_emission",
                "You choose the last tag by its emission alone. Choose it by the score of the "
                "whole path that ends there.",
                _walking(last=lambda best, emissions: emissions[-1]),
            ),
        ),
        realistic=_realistic_trellis,
        constants=("emissions", "transitions"),
        listable=lambda: (torch.randn(18, 2), torch.randn(2, 2)),
    ),
    Exercise(
        "allowed_transitions",
        _scheme_cases,
        solved.my_allowed_transitions,
        (
            Mistake(
                "rows_and_columns_swapped",
                "Your matrix is transposed. The row is the tag that comes first.",
                _allowing(lambda before, after: _may_follow(after, before)),
            ),
            Mistake(
                "true_means_forbidden",
                "You mark the forbidden steps. As in every mask here, True means allowed.",
                _allowing(lambda before, after: not _may_follow(before, after)),
            ),
            Mistake(
                "kind_may_change",
                "You let a name begin as one kind and go on as another.",
                _allowing(lambda before, after: after[0] != "I" or before != "O"),
            ),
            Mistake(
                "letter_found_in_kind",
                "You take a tag like B-TIME for an I tag, because its kind has an I in it.",
                _allowing(lambda before, after: "I" not in after or before[2:] == after[2:]),
            ),
            Mistake(
                "kind_cut_short",
                "You compare three letters of the kinds, but a kind can have any length.",
                _allowing(lambda before, after: after[0] != "I" or before[-3:] == after[-3:]),
            ),
            Mistake(
                "two_characters_at_most",
                "No name could be longer than two characters. What comes before its third tag?",
                _allowing(lambda before, after: after[0] != "I" or before == "B" + after[1:]),
            ),
            Mistake(
                "no_single_characters",
                "You demand an I after every B, but a name can be a single character.",
                _allowing(
                    lambda before, after: (
                        after == "I" + before[1:]
                        if before[0] == "B"
                        else _may_follow(before, after)
                    )
                ),
            ),
            Mistake(
                "no_neighbours",
                "You demand an O before every B, but one name can directly follow another.",
                _allowing(
                    lambda before, after: (
                        before == "O" if after[0] == "B" else _may_follow(before, after)
                    )
                ),
            ),
        ),
        realistic=_realistic_scheme,
    ),
    Exercise(
        "log_partition_bug",
        _padded_cases,
        solved.my_log_partition,
        (
            Mistake(
                "padding_counted",
                "Now the padding counts in full, with its emissions and its transitions.",
                _summing(lambda real, moved, alpha: moved, mask_emissions=False),
            ),
            Mistake(
                "padding_multiplies_paths",
                "A padded step now scores 0, but it still turns each path into several.",
                _summing(
                    lambda real, moved, alpha: moved.where(real, alpha.logsumexp(1, keepdim=True))
                ),
            ),
            Mistake(
                "alpha_zeroed",
                "At padding you set alpha to zero, which throws away the sum over the real tokens.",
                _summing(lambda real, moved, alpha: moved * real),
            ),
            Mistake(
                "alpha_minus_infinity",
                "−∞ suits attention scores, but here it wipes out every path of a short row.",
                _summing(lambda real, moved, alpha: moved.masked_fill(~real, -torch.inf)),
            ),
            Mistake(
                "one_step_late",
                "A short row stops one step late. Which token decides whether step t is real?",
                _summing(lag=1),
            ),
            Mistake(
                "all_rows_stop",
                "Every row stops when the shortest one ends. Each row needs its own choice.",
                _summing(lambda real, moved, alpha: moved if real.all() else alpha),
            ),
            Mistake(
                "choice_reversed",
                "Your rows move at padding and stand still at real tokens.",
                _summing(lambda real, moved, alpha: torch.where(real, alpha, moved)),
            ),
        ),
        planted=_summing(lambda real, moved, alpha: moved),
        realistic=lambda: (10 * torch.randn(3, 120, 7), torch.randn(7, 7), real_tokens(120, 1, 45)),
        listable=lambda: (numbers(1, 18, 2), numbers(2, 2), real_tokens(18)),
        hazard="A long text's paths have scores in the hundreds, and in float32 exp overflows "
        "above 88. Can you work with logarithms all the way?",
    ),
]
