import random
from collections import Counter

import pytest

from tfm_helpers.applied.splits import stratified_split
from tfm_helpers.core.text import split


def make_rows(sizes):
    return [(f"text {c}-{n}", f"class {c}") for c, size in enumerate(sizes) for n in range(size)]


def test_split_keeps_every_row_in_the_ratio():
    parts = split(range(100))
    assert [len(part) for part in parts] == [80, 10, 10]
    assert sorted(sum(parts, [])) == list(range(100))


@pytest.mark.parametrize("divide", [split, stratified_split])
def test_the_seed_decides_and_the_input_is_untouched(divide):
    rows = make_rows([30, 20])
    assert divide(rows, seed=1) == divide(rows, seed=1) != divide(rows, seed=2)
    assert rows == make_rows([30, 20])


@pytest.mark.parametrize("divide", [split, stratified_split])
@pytest.mark.parametrize("shares", [(), (1, 0), (2, -1), (1, float("nan"))])
def test_bad_shares(divide, shares):
    with pytest.raises(ValueError, match="positive numbers"):
        divide(make_rows([10, 10]), shares)


@pytest.mark.parametrize("seed", range(30))
def test_each_class_is_within_one_row_of_its_share(seed):
    rng = random.Random(seed)
    rows = make_rows([40, *rng.choices([1, 2, 3, 7, 25, 200], k=rng.randint(1, 12))])
    shares = rng.choice([(8, 1, 1), (0.7, 0.15, 0.15), (1, 1), (1, 2, 3, 4)])
    parts, sizes = stratified_split(rows, shares, seed=seed), Counter(c for _, c in rows)
    assert sorted(sum(parts, [])) == sorted(rows)
    assert {label for _, label in parts[0]} == set(sizes)
    for part, share in zip(parts, shares, strict=True):
        counts = Counter(label for _, label in part)
        assert all(abs(counts[c] - n * share / sum(shares)) < 1 for c, n in sizes.items())


@pytest.mark.parametrize("seed", range(30))
def test_copies_stay_together_whatever_their_spelling_and_label(seed):
    rng = random.Random(seed)
    spellings = ["ab {}", "AB{}", " ａｂ {}"]
    rows = [
        (rng.choice(spellings).format(rng.randrange(80)), str(rng.randrange(rng.choice([2, 40]))))
        for _ in range(150)
    ]
    parts = stratified_split(rows, (2, 1, 1), seed=seed)
    assert sorted(sum(parts, [])) == sorted(rows)
    assert {label for _, label in parts[0]} == {label for _, label in rows}
    numbers = [{int("".join(filter(str.isdigit, text))) for text, _ in part} for part in parts]
    assert sum(map(len, numbers)) == len(set.union(*numbers))


def test_many_tiny_classes_still_fill_every_part():
    assert [len(part) for part in stratified_split(make_rows([4] * 100))] == [320, 40, 40]


def test_a_file_sorted_by_label_comes_out_shuffled():
    for part in stratified_split(make_rows([200, 200])):
        assert len({label for _, label in part[:15]}) == 2


@pytest.mark.parametrize("rows", [make_rows([1, 1]), [("same", "a")] * 50])
def test_too_few_texts(rows):
    with pytest.raises(ValueError, match="too few to fill 3 parts"):
        stratified_split(rows)
