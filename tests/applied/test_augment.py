import random

import pytest

from tfm_helpers.applied.augment import SYNONYMS, augment

METHODS = ["synonyms", "delete", "swap"]


def random_rows():
    rng = random.Random(0)
    pieces = ["击败", "上涨", "甲", "乙", "丙", "！", " "]
    return [("".join(rng.choices(pieces, k=rng.randrange(12))), str(n)) for n in range(200)]


def changed(text, method, **options):
    return augment([(text, "label")], method, **options)[0][0]


@pytest.mark.parametrize("method", METHODS)
def test_labels_stay_and_the_seed_decides(method):
    rows, state = random_rows(), random.getstate()
    result = augment(rows, method, copies=2)
    assert [label for _, label in result] == [label for _, label in rows] * 2
    assert result == augment(iter(rows), method, copies=2)
    assert rows != result[:200] != result[200:] and result[:200] != augment(rows, method, seed=1)
    assert augment(rows, method, rate=0) == rows == random_rows()
    assert random.getstate() == state


@pytest.mark.parametrize("rate", [0.3, 1])
def test_deletion_keeps_the_order_and_at_least_one_token(rate):
    for (text, _), (kept, _) in zip(
        random_rows(), augment(random_rows(), "delete", rate=rate), strict=True
    ):
        rest = iter(text)
        assert all(character in rest for character in kept)
        assert bool(kept.strip()) == bool(text.strip())


def test_deletion_drops_its_share():
    assert 6_800 < len(changed("字" * 10_000, "delete", rate=0.3)) < 7_200


def test_swapping_loses_nothing():
    for text, _ in random_rows():
        assert sorted(changed(text, "swap", rate=0.5)) == sorted(text)


def test_latin_words_stay_whole():
    text = "the cat sat on mat 42"
    assert sorted(changed(text, "swap", rate=1).split()) == sorted(text.split())
    assert set(changed(text, "delete", rate=0.5).split()) < set(text.split())


def test_a_users_table():
    table = {"cat": ["dog"], "主帅": ["教练"], "主": ["客"], "c++": [r"\1"]}
    text = "cat category bobcat 主帅cat主 c++"
    assert changed(text, "synonyms", rate=1, synonyms=table) == r"dog category bobcat 教练dog客 \1"
    assert changed("大小", "synonyms", rate=1, synonyms=[["大", "小"]]) == "小大"


def test_each_word_of_our_table_is_replaced_within_its_group():
    for group in SYNONYMS:
        for word in group:
            assert changed(word, "synonyms", rate=1) in set(group) - {word}


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("translate", {}, "method must be one of"),
        ("swap", {"rate": 2}, "probability"),
        ("swap", {"copies": 0}, "copies"),
        ("synonyms", {"synonyms": ["big", "large"]}, "lists of words"),
        ("synonyms", {"synonyms": {"big": "large"}}, "lists of words"),
        ("synonyms", {"synonyms": [["big", ""]]}, "lists of words"),
        ("synonyms", {"synonyms": []}, "no word"),
    ],
)
def test_bad_input(method, options, message):
    with pytest.raises(ValueError, match=message):
        changed("text", method, **options)
