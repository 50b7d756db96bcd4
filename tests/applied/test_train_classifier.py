"""`train_classifier` on the data that people really bring."""

import itertools
import random
from importlib import import_module

import pytest
import torch

import tfm_helpers as tfm
from tfm_helpers.core.training import Stepper


@pytest.fixture(scope="module")
def classifier(make_rows):
    return tfm.train_classifier(make_rows((40, 40, 40)), epochs=6, device="cpu")


def test_it_learns_from_a_file_sorted_by_label(classifier, make_rows):
    assert classifier.accuracy(make_rows((30, 30, 30), seed=1)) > 0.95


@pytest.mark.filterwarnings("ignore:1 of 4 texts were cut")
def test_predict_takes_nothing_empty_texts_and_unseen_characters(classifier):
    assert classifier.predict([]) == []
    assert classifier.probabilities([]).shape == (0, 3)
    odd = ["", " ", "𠮷🙂\ud83d", "球" * 10_000]
    assert set(classifier.predict(odd)) <= set(classifier.labels)
    torch.testing.assert_close(classifier.probabilities(odd).sum(dim=1), torch.ones(4))


@pytest.mark.parametrize("texts", ["球赛", b"ab", None, [None], [("球", "体育")]])
def test_predict_refuses_what_is_not_a_list_of_texts(classifier, texts):
    with pytest.raises(ValueError, match="string"):
        classifier.predict(texts)


def test_a_text_gets_the_same_answer_in_any_company(classifier, make_rows):
    texts = [text[: 1 + n % 7] for n, (text, _) in enumerate(make_rows((9, 9, 9), seed=2))]
    alone = torch.cat([classifier.probabilities([text]) for text in texts])
    torch.testing.assert_close(classifier.probabilities(texts, batch_size=5), alone)


def test_english_in_any_case_and_emoji():
    rng, moods = (
        random.Random(0),
        {"good": ["great", "lovely", "👍"], "bad": ["awful", "poor", "👎"]},
    )
    rows = [
        (f"The {rng.choice(['room', 'food', 'staff'])} was {word}", mood)
        for mood, words in moods.items()
        for word in words * 12
    ]
    model = tfm.train_classifier(rows)
    assert model.predict(["LOVELY", "Awful food", "👍", "👎"]) == ["good", "bad", "good", "bad"]


def test_a_hundred_classes(make_rows):
    words = {f"{n:02}": chr(0x4E00 + 2 * n) + chr(0x4E01 + 2 * n) for n in range(100)}
    model = tfm.train_classifier(make_rows([8] * 100, words=words))
    assert model.accuracy(make_rows([2] * 100, seed=1, words=words)) > 0.9


def test_strong_imbalance_and_a_class_of_one_row(make_rows):
    model = tfm.train_classifier(make_rows((500, 10, 1)))
    assert model.labels == ["体育", "科技", "财经"]
    assert model.accuracy(make_rows((0, 30), seed=1)) > 0.8


def test_cut_texts_are_counted(make_rows):
    rows = make_rows((4, 4)) + make_rows((2, 1), length=50)
    with pytest.warns(UserWarning, match="3 of 11 texts were cut to max_len=20"):
        tfm.train_classifier(rows, max_len=20, epochs=1)


def test_validation_labels_that_training_lacks(make_rows):
    with pytest.warns(UserWarning, match="2 of the 8 rows of valid .* \\['财经'\\]"):
        model = tfm.train_classifier(make_rows((8, 8)), make_rows((3, 3, 2)), epochs=2)
    assert len(model.history.valid_score) == 2
    with pytest.raises(ValueError, match="none of the labels"):
        tfm.train_classifier(make_rows((8, 8)), make_rows((0, 0, 2)))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "empty"),
        ([("球赛", "a")] * 20, "two classes"),
        ([("球赛", "a"), ("股票", "b")], "too few"),
        ([("a", f"text {n}") for n in range(20)], "swapped"),
        ([("", "a"), ("", "b")] * 5, "empty"),
        ([("球赛", 0), ("股票", 1)] * 5, "str\\(label\\)"),
        ("news.csv", "list of"),
        (itertools.cycle([("球赛", "a"), ("股票", "b")]), "more than 1,000,000 rows"),
    ],
)
def test_unusable_rows_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        tfm.train_classifier(rows)


@pytest.mark.parametrize(
    "setting",
    [
        {"epochs": 0},
        {"batch_size": 0},
        {"max_len": 0},
        {"token_dropout": 1},
        {"adversarial": -1},
        {"nhead": 5},
        {"patience": 2},
    ],
    ids=str,
)
def test_bad_settings_are_refused_by_name(make_rows, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        tfm.train_classifier(make_rows((4, 4)), **setting)


def same_weights(a, b):
    return all(map(torch.equal, a.model.state_dict().values(), b.model.state_dict().values()))


def test_the_seed_alone_decides_and_the_random_state_is_kept(make_rows):
    rows, before = make_rows((10, 10)), torch.get_rng_state()
    first = tfm.train_classifier(rows, epochs=2)
    assert torch.equal(torch.get_rng_state(), before)
    torch.manual_seed(99)
    assert same_weights(first, tfm.train_classifier(rows, epochs=2))
    assert not same_weights(first, tfm.train_classifier(rows, epochs=2, seed=1))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("few_rows", [0, 100], ids=["many rows", "few rows"])
def test_a_resumed_run_equals_an_unbroken_one(make_rows, tmp_path, monkeypatch, device, few_rows):
    monkeypatch.setattr(import_module("tfm_helpers.applied.train_classifier"), "FEW_ROWS", few_rows)
    data, options = (make_rows((20, 20)), make_rows((5, 5), 1)), {"epochs": 5, "device": device}
    whole, calls, real = (
        tfm.train_classifier(*data, **options),
        itertools.count(),
        Stepper.step,
    )

    def interrupted(*arguments):
        if next(calls) == 7:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Stepper, "step", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        tfm.train_classifier(*data, checkpoint=tmp_path, **options)
    broken = caught.value.classifier
    assert broken.history.stopped == "interrupted"
    assert broken.accuracy(data[1]) == pytest.approx(max(broken.history.valid_score))
    resumed = tfm.train_classifier(*data, checkpoint=tmp_path, **options)
    assert next(calls) < 8 + len(whole.history.step_loss)  # it did not start again
    exact = {"atol": 0, "rtol": 0} if device == "cpu" else {"atol": 1e-3, "rtol": 0}
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), **exact)
    for change in ({"seed": 1}, {"token_dropout": 0.1}, {"adversarial": 0.01}):
        with pytest.raises(ValueError, match="another run"):
            tfm.train_classifier(*data, checkpoint=tmp_path, **options, **change)


@pytest.mark.gpu
def test_a_model_trained_on_cuda_answers_alike_on_the_cpu(make_rows, tmp_path):
    test, model = make_rows((30, 30, 30), seed=1), tfm.train_classifier(make_rows((40, 40, 40)))
    assert next(model.model.parameters()).is_cuda and model.accuracy(test) > 0.95
    model.save(tmp_path)
    texts, on_cpu = [text for text, _ in test], tfm.TextClassifier.load(tmp_path, device="cpu")
    torch.testing.assert_close(
        on_cpu.probabilities(texts), model.probabilities(texts), atol=1e-4, rtol=0
    )
