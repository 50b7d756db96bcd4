"""The quick-reference table and the mystery cases. Chapter 09 trains the cases on real titles."""

import random

import pytest
import torch

from tfm_helpers import check
from tfm_helpers.course import mysteries
from tfm_helpers.course.mysteries import mystery
from tfm_helpers.diagnosis import diagnose, diagnose_data
from tfm_helpers.diagnosis.faults import FAULTS, troubleshooting_table

LABELS = ["体育", "科技", "财经", "娱乐"]


def test_the_table_has_six_columns_and_a_row_for_each_fault():
    lines = troubleshooting_table().splitlines()
    assert [line.count("|") for line in lines] == [7] * (2 + len(FAULTS))


@pytest.mark.parametrize("number", mysteries.cases().ANSWERS)
def test_each_mystery_has_its_fault_and_no_other(number, monkeypatch):
    rng = random.Random(0)
    rows = [("".join(rng.choices("abcdefgh", k=8 + n % 5)), LABELS[n % 4]) for n in range(400)]
    monkeypatch.setattr(mysteries.cases(), "load_news", lambda: rows)
    state = torch.get_rng_state()
    case = mystery(number)
    assert torch.equal(torch.get_rng_state(), state)

    ids, classes = next(iter(case.train_batches))
    found = diagnose(case.model, ids).codes + diagnose_data(case.train, case.valid).codes
    if len(classes.unique()) == 1:
        found.append("sorted_rows")
    if LABELS[next(iter(case.valid_batches))[1][0]] != case.valid[0][1]:
        found.append("label_numbering")
    (fault,) = set(found) - {"duplicates"}
    assert check(f"mystery_{number}", fault).passed
    assert fault not in f"{case} {case.model} {vars(case.model)}"


@pytest.mark.parametrize("number", [0, 8, "1", [1]])
def test_there_are_seven_mysteries(number):
    with pytest.raises(ValueError, match="1 to 7"):
        mystery(number)


def test_the_halves_fit_a_slide_each_and_begin_the_whole():
    first, second = (troubleshooting_table(half).splitlines() for half in (1, 2))
    assert first + second[2:] == troubleshooting_table().splitlines()[:26]
    assert first[:2] == second[:2] and len(first) == len(second)
    with pytest.raises(ValueError, match="half must be"):
        troubleshooting_table(3)
