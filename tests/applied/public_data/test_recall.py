import pytest
import torch

from tfm_helpers.applied.public_data.recall import (
    ANIMALS,
    COLOURS,
    FILLERS,
    RECALL_VOCAB,
    recall_task,
)


@pytest.mark.parametrize(("facts", "distance"), [(1, 0), (1, 9), (5, 3), (32, 0)])
def test_the_answers_are_what_the_story_says(facts, distance):
    ids, answers = recall_task(20, facts=facts, distance=distance, seed=facts)
    assert ids.shape == (20, facts + distance) and answers.shape == (20, facts)
    for story, colours in zip(ids, answers, strict=True):
        tokens = RECALL_VOCAB.decode(story)
        told = [COLOURS[colour] + ANIMALS[animal] for animal, colour in enumerate(colours)]
        assert sorted(tokens[:facts]) == sorted(told)
        assert set(tokens[facts:]) <= set(FILLERS)


def test_neither_guessing_nor_position_gives_the_answer_away():
    ids, answers = recall_task(4000, facts=4)
    shares = answers.flatten().bincount() / answers.numel()
    torch.testing.assert_close(shares, torch.full((8,), 1 / 8), atol=0.02, rtol=0)
    cat_first = [token[1] == "猫" for token in RECALL_VOCAB.decode(ids[:, 0])]
    assert sum(cat_first) / 4000 == pytest.approx(1 / 4, abs=0.04)


def test_the_seed_alone_decides():
    state = torch.get_rng_state()
    first, again, other = (recall_task(50, facts=3, distance=4, seed=s)[0] for s in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "wrong", [{"facts": 0}, {"facts": 33}, {"distance": -1}, {"size": 0}, {"distance": 1e2}]
)
def test_impossible_settings_are_refused(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        recall_task(**{"size": 5} | wrong)
