import pytest

from tfm_helpers import entity_scores

TRUTH = [["B-PER", "I-PER", "O", "B-LOC"], ["B-LOC", "I-LOC"], []]


def test_start_end_kind_and_text_must_all_be_right():
    predicted = [["B-LOC", "I-LOC", "O", "B-LOC"], ["B-LOC", "B-LOC"], []]
    assert entity_scores(TRUTH, predicted) == pytest.approx((1 / 4, 1 / 3, 2 / 7, 3))
    assert entity_scores(TRUTH, predicted, kind="LOC") == pytest.approx((1 / 4, 1 / 2, 1 / 3, 2))
    assert entity_scores(TRUTH, TRUTH) == (1, 1, 1, 3)


def test_nothing_to_count_scores_zero():
    assert entity_scores([], []) == entity_scores([["O"]], [["I-PER"]]) == (0, 0, 0, 0)


def test_iob1_tags_score_as_the_same_entities_in_bio_do():
    truth = [["I-PER", "I-PER", "O", "I-LOC"], ["I-LOC", "I-LOC"], []]
    predicted = [["I-LOC", "I-LOC", "O", "I-LOC"], ["I-LOC", "B-LOC"], []]
    assert entity_scores(truth, truth) == entity_scores(truth, TRUTH) == (1, 1, 1, 3)
    assert entity_scores(truth, predicted) == pytest.approx((1 / 4, 1 / 3, 2 / 7, 3))
    assert entity_scores(TRUTH, truth).f1 == 0  # under BIO, a stray I tag is the model's mistake


def test_one_stray_tag_in_the_truth_does_not_excuse_those_of_the_model():
    truth = [["B-PER", "I-PER"]] * 5 + [["O", "I-PER"]]
    assert entity_scores(truth, truth).f1 == 1
    assert entity_scores(truth, [["I-PER", "I-PER"]] * 6).f1 == 0
    touching = [["I-PER", "B-PER", "B-PER", "B-PER"]]
    assert entity_scores(touching, touching) == (1, 1, 1, 4)


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        (TRUTH[:2], "3 texts"),
        ([*TRUTH[:2], ["O"]], "Text 2 has 0 true tags but 1"),
        (["O", "O", "O"], r"pass \[tags\]"),
    ],
)
def test_tags_that_do_not_line_up_are_refused(predicted, message):
    with pytest.raises(ValueError, match=message):
        entity_scores(TRUTH, predicted)
