"""Choosing a GPU only if it can compute."""

from unittest import mock

import pytest
import torch

from tfm_helpers.support import devices


@pytest.fixture(autouse=True)
def nothing_chosen(same_start, monkeypatch):
    monkeypatch.delenv("TFM_DEVICE")
    devices._cuda_works.cache_clear()
    yield
    devices._cuda_works.cache_clear()


@pytest.fixture
def card(monkeypatch):
    """Stands in for making a tensor on a GPU."""
    card = mock.Mock(return_value=torch.ones(1))
    monkeypatch.setattr(torch, "ones", card)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    return card


def test_a_card_that_computes_is_chosen(card):
    assert devices.pick_device().type == "cuda"
    card.assert_called_once_with(1, device="cuda")


def test_a_card_that_cannot_is_passed_over_with_the_reason_once(card):
    card.side_effect = RuntimeError("CUDA error: no kernel image is available\nFor debugging...")
    with pytest.warns(UserWarning, match=r"Using the CPU.*no kernel image is available\)") as said:
        assert devices.pick_device().type == devices.pick_device().type == "cpu"
    assert len(said) == 1


def test_a_device_that_is_named_is_not_tried(card):
    assert [devices.pick_device(name).type for name in ("cpu", "cuda")] == ["cpu", "cuda"]
    card.assert_not_called()


@pytest.mark.gpu
def test_a_real_card_is_chosen():
    assert devices.pick_device().type == "cuda"
