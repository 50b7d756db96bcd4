"""`train_classifier` where the clues are weak, as they are in a few hundred real texts."""

import random
from functools import partial
from importlib import import_module

import pytest
import torch

import tfm_helpers as tfm

recipes = import_module("tfm_helpers.applied.train_classifier")


def weak_clues(shares, strength, count, characters=1500):
    """`count` training rows and 1,500 test rows. Each class bends one Zipf law in its own way."""
    rng, rows, alphabet = random.Random(0), [], [chr(0x4E00 + n) for n in range(characters)]
    for label, share in enumerate(shares):
        weights = [rng.lognormvariate(0, strength) / (rank + 20) for rank in range(characters)]
        size = round((count + 1500) * share / sum(shares))
        text = "".join(rng.choices(alphabet, weights, k=16 * size))
        rows += [(text[start : start + 16], str(label)) for start in range(0, len(text), 16)]
    rng.shuffle(rows)
    return rows[:count], rows[count:]


@pytest.mark.parametrize(
    ("shares", "strength"),
    [([1] * 10, 1.0), ([4, 1], 0.4), ([1 / (rank + 3) for rank in range(80)], 1.0)],
    ids=["ten equal classes", "a common and a rare class", "a long tail of classes"],
)
def test_it_keeps_up_with_the_baseline_and_its_confidence_follows_its_accuracy(shares, strength):
    train, test = weak_clues(shares, strength, 300)
    classifier = tfm.train_classifier(train)
    accuracy = classifier.accuracy(test)
    assert accuracy > tfm.NgramBaseline(train).accuracy(test) - 0.01
    confidence = classifier.probabilities([text for text, _ in test]).amax(dim=1).mean()
    assert accuracy / 3 < confidence < accuracy + 0.12


def test_the_adversarial_move_does_not_wipe_out_weak_clues(monkeypatch):
    """Unless it is cautious, every text gets the same answer here, which is right for half."""
    monkeypatch.setattr(recipes, "FEW_ROWS", 0)
    train, test = weak_clues([1, 1], 0.15, 300, characters=26)
    assert tfm.train_classifier(train).accuracy(test) > 0.55


def test_the_count_of_rows_chooses_the_model(make_rows):
    train = partial(tfm.train_classifier, epochs=1, batch_size=2000, d_model=4)
    assert type(train(make_rows((2000, 1999))).model) is tfm.FewRowsClassifier
    assert type(train(make_rows((2000, 2000))).model) is tfm.FastClassifier


def test_the_layer_and_the_positions_learn_and_the_head_does_not(make_rows):
    first, later = (tfm.train_classifier(make_rows((9, 9)), epochs=n).model for n in (1, 20))
    assert torch.equal(first.head.weight, later.head.weight)
    assert later.layers[0].w_o.weight.any() and later.positions.weight.any()
