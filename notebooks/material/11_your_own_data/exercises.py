"""Exercises of chapter 11."""

import random
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from tfm_helpers.course.exercise import Case, Exercise, Mistake, growing
from tfm_helpers.course.solutions import folded_solutions
from tfm_helpers.support.rows import Rows

solved = folded_solutions(__file__)


Labels = list[str]


def _key(text: str) -> str:
    return "".join(text.lower().split())


def _first_of_each(rows: Rows, key: Callable[[tuple[str, str]], object]) -> Rows:
    first: dict[object, tuple[str, str]] = {}
    for row in rows:
        first.setdefault(key(row), row)
    return list(first.values())


def _copies_cases() -> Iterator[tuple[Rows]]:
    yield ([("good", "+"), ("bad", "-"), ("good", "+")],)
    yield ([("Good", "+"), ("bad", "-"), ("good", "+")],)
    yield ([("not bad", "+"), ("not  bad ", "+"), ("notbad", "+")],)
    yield ([("so-so", "+"), ("bad", "-"), ("so-so", "-")],)
    for size in (6, 12):
        texts = ["".join(random.choices("aAb ", k=2)) + "!" for _ in range(size)]
        yield ([(text, random.choice("+-")) for text in texts],)


def _uneven_labels(count: int) -> Labels:
    """Twenty classes, from common ones to some with a row or two."""
    return random.choices([f"class {n}" for n in range(20)], [0.7**n for n in range(20)], k=count)


def _realistic_copies() -> Case:
    forms = ["Room {} was clean", "room {}  was clean ", "{}号房间很干净", "{} 号房间很干净"]
    texts = [random.choice(forms).format(random.randrange(400)) for _ in range(1000)]
    return (list(zip(texts, _uneven_labels(1000), strict=True)),)


def _counts(truth: Labels, predicted: Labels, label: str) -> tuple[int, int, int]:
    """How often the label was rightly given, how often given at all, and how often it is true."""
    hits = list(zip(truth, predicted, strict=True)).count((label, label))
    return hits, predicted.count(label), truth.count(label)


def _unguarded(truth: Labels, predicted: Labels, label: str) -> tuple[float, float]:
    hits, given, true = _counts(truth, predicted, label)
    return hits / given, hits / true


def _hits_of_every_class(truth: Labels, predicted: Labels, label: str) -> tuple[float, float]:
    hits = sum(true == guess for true, guess in zip(truth, predicted, strict=True))
    _, given, true = _counts(truth, predicted, label)
    return hits / given if given else 0.0, hits / true if true else 0.0


def _label_cases() -> Iterator[tuple[Labels, Labels, str]]:
    yield list("aabb"), list("abbb"), "a"
    yield list("aab"), list("aaa"), "b"
    for size in (8, 20):
        yield [*random.choices("abc", k=size), "c"], [*random.choices("abc", k=size), "c"], "c"


def _realistic_labels() -> Case:
    truth, guesses = _uneven_labels(5000), _uneven_labels(5000)
    pairs = zip(truth, guesses, strict=True)
    return truth, [true if random.random() < 0.8 else guess for true, guess in pairs], "class 1"


def _answered(sure: Tensor, right: Tensor) -> tuple[float, float]:
    return sure.float().mean().item(), right[sure].float().mean().item()


def _threshold_cases() -> Iterator[tuple[Tensor, Tensor, float]]:
    yield torch.tensor([[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]]), torch.tensor([0, 1, 0]), 0.7
    yield torch.tensor([[0.75, 0.25], [0.5, 0.5], [1.0, 0.0]]), torch.tensor([1, 1, 0]), 0.75
    for texts, classes in [(12, 3), (40, 5)]:
        yield (3 * torch.randn(texts, classes)).softmax(-1), torch.randint(classes, (texts,)), 0.6


def _realistic_threshold() -> Case:
    probabilities = growing(5000, 10, spread=20).softmax(-1)
    return probabilities, probabilities.multinomial(1)[:, 0], 0.9


def _hold_out_with(cut: Callable[[Rows], tuple[Rows, Rows]]) -> Callable[..., tuple[Rows, Rows]]:
    def hold_out(rows: Rows) -> tuple[Rows, Rows]:
        labels = sorted({label for _, label in rows})
        parts = [cut([row for row in rows if row[1] == label]) for label in labels]
        return [r for kept, _ in parts for r in kept], [r for _, held in parts for r in held]

    return hold_out


def _cut_at(group: Rows, place: int) -> tuple[Rows, Rows]:
    return group[:place], group[place:]


def _hold_out_cases() -> Iterator[tuple[Rows]]:
    for sizes in [(4, 1), (3, 5), (9, 2, 6)]:
        classes = zip("abc", sizes, strict=False)
        yield ([(f"{label}{n}", label) for label, size in classes for n in range(size)],)


EXERCISES = [
    Exercise(
        "drop_copies",
        _copies_cases,
        solved.my_drop_copies,
        (
            Mistake(
                "exact_copies_only",
                "Exact copies go, but one that differs in case or spacing stays.",
                lambda rows: _first_of_each(rows, lambda row: row[0]),
            ),
            Mistake(
                "compared_labels_too",
                "A text that comes back with another label is still a copy. What do you compare?",
                lambda rows: _first_of_each(rows, lambda row: (_key(row[0]), row[1])),
            ),
            Mistake(
                "inner_spaces_count",
                "Spaces at the ends are ignored, but those inside a text still count.",
                lambda rows: _first_of_each(rows, lambda row: row[0].lower().strip()),
            ),
            Mistake(
                "case_counts",
                "Spacing is ignored, but a capital letter still makes a new text.",
                lambda rows: _first_of_each(rows, lambda row: "".join(row[0].split())),
            ),
            Mistake(
                "kept_last",
                "A later copy overwrites the first one. The first is the one to keep.",
                lambda rows: list({_key(text): (text, label) for text, label in rows}.values()),
            ),
            Mistake(
                "changed_texts",
                "The right rows are left, but their texts have changed. Simplify only to compare.",
                lambda rows: [(_key(text), label) for text, label in solved.my_drop_copies(rows)],
            ),
        ),
        realistic=_realistic_copies,
    ),
    Exercise(
        "precision_recall",
        _label_cases,
        solved.my_precision_recall,
        (
            Mistake(
                "swapped",
                "The two are swapped. Which of them is a share of what the model said?",
                lambda truth, predicted, label: solved.my_precision_recall(predicted, truth, label),
            ),
            Mistake(
                "never_predicted",
                "It fails on a class that the model never gives, as happens with rare ones.",
                _unguarded,
            ),
            Mistake(
                "hits_of_every_class",
                "You count every right answer. Only those for this label belong here.",
                _hits_of_every_class,
            ),
        ),
        outputs=("precision", "recall"),
        realistic=_realistic_labels,
    ),
    Exercise(
        "sure_enough",
        _threshold_cases,
        solved.my_sure_enough,
        (
            Mistake(
                "accuracy_of_all",
                "The accuracy includes the texts that were passed on to a person.",
                lambda p, truth, threshold: (
                    solved.my_sure_enough(p, truth, threshold)[0],
                    solved.my_sure_enough(p, truth, 0.0)[1],
                ),
            ),
            Mistake(
                "divided_by_all",
                "You count the right answers among the sure ones, but divide by all the texts.",
                lambda p, truth, threshold: (
                    solved.my_sure_enough(p, truth, threshold)[0],
                    ((p.amax(-1) >= threshold) & (p.argmax(-1) == truth)).float().mean().item(),
                ),
            ),
            Mistake(
                "peeked_at_truth",
                "Your confidence is that of the true class, which a new text does not come with.",
                lambda p, truth, threshold: _answered(
                    p[range(len(p)), truth] >= threshold, p.argmax(-1) == truth
                ),
            ),
            Mistake(
                "strictly_above",
                "A confidence that equals the threshold is enough.",
                lambda p, truth, threshold: _answered(
                    p.amax(-1) > threshold, p.argmax(-1) == truth
                ),
            ),
        ),
        outputs=("coverage", "accuracy"),
        realistic=_realistic_threshold,
    ),
    Exercise(
        "hold_out_bug",
        _hold_out_cases,
        solved.my_hold_out,
        (
            Mistake(
                "held_out_only_row",
                "Every class now gives up a row, so a class of one row is never trained on.",
                _hold_out_with(lambda group: _cut_at(group, -max(1, len(group) // 4))),
            ),
            Mistake(
                "held_out_first_rows",
                "Small classes are safe now, but it is the last quarter that should be held out.",
                _hold_out_with(lambda group: _cut_at(group, len(group) // 4)[::-1]),
            ),
            Mistake(
                "lost_small_classes",
                "A small class is now in neither part. It should be trained on.",
                _hold_out_with(lambda g: _cut_at(g, -(len(g) // 4)) if len(g) > 3 else ([], [])),
            ),
        ),
        outputs=("train", "valid"),
        planted=_hold_out_with(lambda group: _cut_at(group, -(len(group) // 4))),
        realistic=lambda: ([(f"text {n}", label) for n, label in enumerate(_uneven_labels(3000))],),
    ),
]
