import random

import pytest

from tfm_helpers.applied.metrics import class_report


@pytest.mark.parametrize("seed", range(10))
def test_scores_equal_their_definitions(seed):
    rng = random.Random(seed)
    truth, predicted = rng.choices("aaabc", k=20), rng.choices("aabbd", k=20)
    report, f1s = class_report(truth, predicted), []
    for label in {*truth, *predicted}:
        hits = list(zip(truth, predicted, strict=True)).count((label, label))
        true, said = truth.count(label), predicted.count(label)
        f1s.append(2 * hits / (true + said))
        expected = (hits / max(1, said), hits / max(1, true), f1s[-1], true)
        assert report.classes[label] == pytest.approx(expected)
    assert report.macro_f1 == pytest.approx(sum(f1s) / len(f1s))
    assert report.accuracy == sum(map(str.__eq__, truth, predicted)) / 20


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_table_lines_up_with_chinese_and_puts_the_commonest_first():
    report = class_report(["01", "体育", "体育"], ["体育"] * 3, gloss={"体育": "sports"})
    assert repr(report).splitlines() == [
        "class          precision     recall         f1    support",
        "体育 (sports)      0.667      1.000      0.800          2",
        "01                 0.000      0.000      0.000          1",
        "macro average      0.333      0.500      0.400          3",
        "accuracy 0.667",
    ]


def test_labels_stay_text():
    labels = ["<script>", "\x1b[2J"]
    report = class_report(labels, labels)
    assert "&lt;script&gt;" in report._repr_html_() and "<script>" not in report._repr_html_()
    assert "\x1b" not in repr(report)


@pytest.mark.parametrize(
    ("truth", "predicted", "message"),
    [
        ([], [], "one label or more"),
        ("ab", ["a", "b"], "truth must be a list"),
        (["a"], [1], "predicted must be a list"),
        (["a", "b"], ["a"], "2 true labels but 1"),
    ],
)
def test_bad_input(truth, predicted, message):
    with pytest.raises(ValueError, match=message):
        class_report(truth, predicted)
