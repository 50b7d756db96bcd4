"""Exercises of chapter 08."""

import copy
import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tfm_helpers import masked_mean, padding_mask, warmup_cosine
from tfm_helpers.course.exercise import Case, Exercise, Mistake, real_tokens, variant
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


def _ids(*lengths: int, vocab_size: int = 7) -> Tensor:
    keep = real_tokens(*lengths)
    return torch.randint(1, vocab_size, keep.shape) * keep


def _classifier_cases() -> Iterator[Case]:
    sizes = {"vocab_size": 7, "d_model": 4, "nhead": 2, "num_layers": 1, "dim_ff": 6}
    sizes |= {"num_classes": 3}
    yield sizes, _ids(2)
    yield sizes, _ids(3, 2)
    yield sizes | {"num_layers": 2, "norm_first": False}, _ids(1, 4, 2)


def _realistic_classifier() -> Case:
    sizes = {"vocab_size": 2000, "d_model": 64, "nhead": 4, "num_layers": 2, "dim_ff": 128}
    return sizes | {"num_classes": 10, "embedding_std": 1.0}, _ids(32, 5, 20, vocab_size=2000)


def _classifier(
    mask: Callable[[Tensor], Tensor | None] = padding_mask,
    pool: Callable[[Tensor, Tensor], Tensor] = masked_mean,
    finish: Callable[[Tensor, nn.Module], Tensor] = lambda x, head: head(x),
) -> type:
    def forward(self: Any, ids: Tensor) -> Tensor:
        return finish(pool(self.encoder(self.embedding(ids), mask(ids)), ids != 0), self.head)

    return variant(solved.MyClassifier, forward=forward)


def _ignoring(setting: str) -> type:
    def build(self: Any, **settings: Any) -> None:
        solved.MyClassifier.__init__(self, **{k: v for k, v in settings.items() if k != setting})

    return variant(solved.MyClassifier, __init__=build)


PLAIN_MEAN = "Your mean counts the padded positions, which have outputs even under a mask."

CLASSIFIER = Exercise(
    "classifier",
    _classifier_cases,
    solved.MyClassifier,
    (
        Mistake(
            "encoder_unmasked",
            "The encoder gets no mask, so the real tokens attend to the padding.",
            _classifier(mask=lambda ids: None),
        ),
        Mistake("plain_mean", PLAIN_MEAN, _classifier(pool=lambda x, keep: x.mean(1))),
        Mistake("plain_mean", PLAIN_MEAN, _classifier(lambda ids: None, lambda x, keep: x.mean(1))),
        Mistake(
            "keep_inverted",
            "You average the padding. keep is True at the real tokens.",
            _classifier(pool=lambda x, keep: masked_mean(x, ~keep)),
        ),
        Mistake(
            "mask_for_keep",
            "The mean gets the encoder's mask, with an axis too many. keep is shaped like ids.",
            _classifier(pool=lambda x, keep: solved.my_masked_mean(x, keep[:, None])),
        ),
        Mistake(
            "first_token",
            "You classify the first token's vector. This model averages all the real tokens.",
            _classifier(pool=lambda x, keep: x[:, 0]),
        ),
        Mistake(
            "not_pooled",
            "You have logits for each token. A text needs one vector before the head.",
            _classifier(pool=lambda x, keep: x),
        ),
        Mistake(
            "no_head",
            "That is the text's vector. One more layer turns it into logits.",
            _classifier(finish=lambda x, head: x),
        ),
        Mistake(
            "probabilities",
            "Those are probabilities. Return the logits: the loss applies its own softmax.",
            _classifier(finish=lambda x, head: head(x).softmax(-1)),
        ),
        Mistake(
            "placement_not_passed_on",
            "norm_first is not handed on, so the encoder is always Pre-LN.",
            _ignoring("norm_first"),
        ),
        Mistake(
            "dropout_not_passed_on",
            "In training your model drops the wrong things. Hand dropout on to the encoder, "
            "and add none of your own.",
            _ignoring("dropout"),
        ),
    ),
    realistic=_realistic_classifier,
)


def _step_case(sizes: list[int], clip: float, vocab_size: int = 5, length: int = 2) -> Case:
    layers = nn.EmbeddingBag(vocab_size, 3), nn.Dropout(0.3), nn.Linear(3, 2)
    batches = [(torch.randint(vocab_size, (n, length)), torch.randint(2, (n,))) for n in sizes]
    return nn.Sequential(*layers), batches, clip


def _through_a_run(step: Callable[..., Any]) -> Callable[..., object]:
    """A step is judged by a short run, since some mistakes show only in the step after."""

    def run(model: nn.Module, batches: list[tuple[Tensor, Tensor]], clip: float) -> object:
        model = copy.deepcopy(model)
        optimiser = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.5)
        losses = [step(model.eval(), optimiser, ids, classes, clip) for ids, classes in batches]
        weights = nn.utils.parameters_to_vector(model.parameters()).detach()
        return losses, weights, type(losses[0]).__name__

    return run


def _step(order: str = "train zero loss backward clip step item") -> Callable[..., object]:
    """A training step that does what `order` names."""

    def step(model: nn.Module, optimiser: Any, ids: Tensor, classes: Tensor, clip: float) -> object:
        losses: list[Tensor] = []
        actions: dict[str, Callable[[], object]] = {
            "train": model.train,
            "zero": optimiser.zero_grad,
            "loss": lambda: losses.append(F.cross_entropy(model(ids), classes)),
            "softmax": lambda: losses.append(F.cross_entropy(model(ids).softmax(-1), classes)),
            "sum": lambda: losses.append(F.cross_entropy(model(ids), classes, reduction="sum")),
            "backward": lambda: losses[0].backward(),
            "clip": lambda: nn.utils.clip_grad_norm_(model.parameters(), clip),
            "clip_at_1": lambda: nn.utils.clip_grad_norm_(model.parameters(), 1.0),
            "clamp": lambda: nn.utils.clip_grad_value_(model.parameters(), clip),
            "step": optimiser.step,
            "item": lambda: losses[0].item(),
            "tensor": lambda: losses[0],
            "nothing": lambda: None,
        }
        return [actions[name]() for name in order.split()][-1]

    return step


TRAIN_STEP = Exercise(
    "train_step",
    lambda: [_step_case([2, 2], 0.1), _step_case([4, 3, 4], 0.3), _step_case([3, 3, 3], 100.0)],
    solved.my_train_step,
    (
        Mistake(
            "eval_mode",
            "The forward pass runs in eval mode, as scoring left it, so there is no dropout.",
            _step("zero loss backward clip step item"),
        ),
        Mistake(
            "gradients_add_up",
            "The first step is right, but its gradients are still there in the second.",
            _step("train loss backward clip step item"),
        ),
        Mistake(
            "no_update",
            "The weights never change. The optimiser must take its step, after backward() and "
            "before the gradients are cleared.",
            _step("train zero loss backward clip item"),
        ),
        Mistake(
            "not_clipped",
            "The update uses unclipped gradients. Clip between backward() and the update.",
            _step("train zero loss backward step item"),
        ),
        Mistake(
            "fixed_limit",
            "You clip to a norm of 1, whatever the argument clip says.",
            _step("train zero loss backward clip_at_1 step item"),
        ),
        Mistake(
            "clipped_by_value",
            "You clip each number alone, which turns the gradient. Scale it down as a whole.",
            _step("train zero loss backward clamp step item"),
        ),
        Mistake(
            "softmax_twice",
            "You give cross-entropy probabilities, and it applies a softmax of its own.",
            _step("train zero softmax backward clip step item"),
        ),
        Mistake(
            "summed_loss",
            "Your loss is the sum over the batch. It should be the mean.",
            _step("train zero sum backward clip step item"),
        ),
        Mistake(
            "returned_tensor",
            "The step is right, but you return a tensor, which keeps its graph alive in any list "
            "of losses. Return a plain number.",
            _step("train zero loss backward clip step tensor"),
        ),
        Mistake(
            "returned_nothing",
            "The step is right, but the loss is not returned.",
            _step("train zero loss backward clip step nothing"),
        ),
    ),
    outputs=("loss at each step", "weights afterwards", "type of the loss"),
    realistic=lambda: _step_case([32] * 10, 0.2, vocab_size=2000, length=30),
    through=_through_a_run,
)


def _schedule_cases() -> Iterator[tuple[int, int, int]]:
    for total, warmup in [(10, 2), (1000, 400), (75, 15)]:
        for step in (1, warmup, warmup + 1, (total + warmup) // 2, total - 1, total):
            yield step, total, warmup


def _decaying(fall: Callable[[int, int, int], float]) -> Callable[[int, int, int], float]:
    return lambda step, total, warmup: (
        step / warmup if step <= warmup else fall(step, total, warmup)
    )


def _cosine(share: float) -> float:
    return (1 + math.cos(math.pi * share)) / 2


def _confusion(truth: Tensor, predicted: Tensor, num_classes: int) -> Tensor:
    counts = torch.bincount(truth * num_classes + predicted, minlength=num_classes**2)
    return counts.view(num_classes, num_classes)


def _confusion_cases() -> Iterator[tuple[Tensor, Tensor, int]]:
    yield torch.tensor([0, 0, 0, 1]), torch.tensor([0, 1, 1, 1]), 2
    for rows, classes in [(9, 3), (30, 4)]:
        yield torch.randint(classes, (rows,)), torch.randint(classes, (rows,)), classes
    yield torch.tensor([0, 1]), torch.tensor([1, 1]), 3


def _realistic_confusion() -> Case:
    truth, guesses = torch.randint(10, (2, 3000))
    return truth, truth.where(torch.rand(3000) < 0.9, guesses), 10


def _score_cases() -> Iterator[tuple[list[float], int]]:
    yield [0.7, 0.6, 0.8, 0.7, 0.9, 0.8, 0.8, 0.7], 2
    yield [0.5, 0.7, 0.7, 0.7, 0.9], 2
    for patience in (1, 2, 3, 3, 4):
        yield [round(random.random() + epoch / 30, 1) for epoch in range(14)], patience


def _realistic_scores() -> Case:
    """A long run, whose last gains are tiny."""
    return [0.9 - 0.5 * 0.95**epoch + random.gauss(0, 0.002) for epoch in range(200)], 10


def _stopping(
    reset: bool = True, slack: int = 0, ties: bool = False, forgetful: bool = False
) -> Callable[..., int]:
    def epochs_run(scores: list[float], patience: int) -> int:
        best, waited = -math.inf, 0
        for epoch, score in enumerate(scores, 1):
            if score > best or (ties and score == best):
                best, waited = score, 0 if reset else waited
            else:
                best, waited = score if forgetful else best, waited + 1
            if waited == patience + slack:
                return epoch
        return len(scores)

    return epochs_run


EXERCISES = [
    CLASSIFIER,
    TRAIN_STEP,
    Exercise(
        "lr_schedule",
        _schedule_cases,
        solved.my_schedule,
        (
            Mistake(
                "cosine_from_step_zero",
                "The rate jumps down when the warm-up ends. The cosine should only start there.",
                _decaying(lambda step, total, warmup: _cosine(step / total)),
            ),
            Mistake(
                "ends_above_zero",
                "The cosine has not finished at the last step. How many steps does it have?",
                _decaying(lambda step, total, warmup: _cosine((step - warmup) / total)),
            ),
            Mistake(
                "negative_rate",
                "Your rate falls below zero. A cosine runs from 1 to -1, and you need 1 to 0.",
                _decaying(lambda *steps: 2 * warmup_cosine(*steps) - 1),
            ),
            Mistake(
                "not_halved",
                "Your rate doubles when the warm-up ends: 1 + cos runs from 2 to 0.",
                _decaying(lambda *steps: 2 * warmup_cosine(*steps)),
            ),
            Mistake(
                "quarter_cosine",
                "You follow a quarter of a cosine, which ends steeply. Half of one ends flat.",
                _decaying(
                    lambda step, total, warmup: math.cos(
                        math.pi / 2 * (step - warmup) / (total - warmup)
                    )
                ),
            ),
            Mistake(
                "no_pi",
                "Your rate falls too little. math.cos takes radians: what angle is half a turn?",
                _decaying(
                    lambda step, total, warmup: _cosine(
                        (step - warmup) / (total - warmup) / math.pi
                    )
                ),
            ),
            Mistake(
                "linear_decay",
                "After the warm-up your rate falls in a straight line, and not along a cosine.",
                _decaying(lambda step, total, warmup: (total - step) / (total - warmup)),
            ),
            Mistake(
                "counted_from_zero",
                "Your warm-up is one step behind: step 1 should already have a rate above 0.",
                lambda step, total, warmup: (
                    warmup_cosine(step, total, warmup) - (step <= warmup) / warmup
                ),
            ),
            Mistake(
                "no_warm_up",
                "The first steps do not rise from near zero.",
                lambda step, total, warmup: warmup_cosine(max(step, warmup), total, warmup),
            ),
        ),
        realistic=lambda: (61_234, 100_000, 4000),
    ),
    Exercise(
        "confusion_matrix",
        _confusion_cases,
        _confusion,
        (
            Mistake(
                "transposed",
                "Your rows are the predicted classes. They should be the true ones.",
                lambda truth, predicted, classes: _confusion(predicted, truth, classes),
            ),
            Mistake(
                "repeats_counted_once",
                "No count is above 1: counts[rows, columns] += 1 adds to a repeated place once.",
                lambda *case: _confusion(*case).clamp(max=1),
            ),
            Mistake(
                "repeats_counted_once_in_floats",
                "Two things are wrong. A repeated place is counted only once, and not in integers.",
                lambda *case: _confusion(*case).clamp(max=1).float(),
            ),
            Mistake(
                "transposed_in_floats",
                "Two things are wrong. Rows should be the true classes, and the counts integers.",
                lambda truth, predicted, classes: _confusion(predicted, truth, classes).float(),
            ),
            Mistake(
                "not_integers",
                "The counts are right, but they are floating-point numbers. Look at the dtype.",
                lambda *case: _confusion(*case).float(),
            ),
        ),
        realistic=_realistic_confusion,
        retired=True,
    ),
    Exercise(
        "early_stopping_bug",
        _score_cases,
        solved.my_epochs_run,
        (
            Mistake(
                "one_epoch_late",
                "The count now starts afresh, but training goes on for one epoch too many.",
                _stopping(slack=1),
            ),
            Mistake(
                "compared_with_previous",
                "You compare each score with the one before it, and not with the best so far.",
                _stopping(forgetful=True),
            ),
            Mistake(
                "ties_count_as_better",
                "An equal score now counts as progress, so a stuck model would never stop.",
                _stopping(ties=True),
            ),
        ),
        planted=_stopping(reset=False),
        realistic=_realistic_scores,
    ),
]
