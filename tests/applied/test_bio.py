import random

import pytest

from tfm_helpers import bio_tags, find_entities

KINDS = {"nr": "PER", "ns": "LOC"}


def test_entities_survive_the_way_to_characters_and_back():
    rng = random.Random(0)
    for _ in range(200):
        words = [
            ("甲乙丙"[: rng.randint(0, 3)], rng.choice(["nr", "ns", "v"]))
            for _ in range(rng.randint(0, 6))
        ]
        text, tags = "".join(word for word, _ in words), bio_tags(words, KINDS)
        assert len(tags) == len(text)
        found = [(text[start:end], kind) for start, end, kind in find_entities(tags)]
        assert found == [(word, KINDS[tag]) for word, tag in words if word and tag in KINDS]


@pytest.mark.parametrize(
    ("tags", "entities"),
    [
        ("I-PER I-PER", []),
        ("B-PER O I-PER", [(0, 1, "PER")]),
        ("B-PER I-LOC I-PER", [(0, 1, "PER")]),
        ("O B-X-RAY I-X-RAY", [(1, 3, "X-RAY")]),
    ],
)
def test_an_inside_tag_counts_only_if_it_continues_its_own_kind(tags, entities):
    assert find_entities(tags.split()) == entities


@pytest.mark.parametrize("tags", ["OO", [0, 1], ["PER"], ["B-"], ["E-PER"]])
def test_other_tags_are_refused(tags):
    with pytest.raises(ValueError, match='"O"'):
        find_entities(tags)


def test_words_without_tags_are_refused():
    with pytest.raises(ValueError, match="pairs"):
        bio_tags(["南京"], KINDS)
