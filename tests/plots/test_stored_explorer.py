"""What a stored run keeps of an explorer, for the site."""

from unittest import mock

import pytest
import torch

import tfm_helpers as tfm
from tfm_helpers import plots
from tfm_helpers.plots.explorer import stored

TEXTS = ["我在家里喝茶", "我喝茶"]
VOCAB = tfm.Vocabulary.build(TEXTS, min_freq=1)


@pytest.fixture
def model():
    return tfm.LanguageModel(len(VOCAB), d_model=16, nhead=2, num_layers=2, dim_ff=16).eval()


def metadata_of(model):
    widget = plots.explore(model, TEXTS[0], VOCAB, examples=TEXTS[1:], layer=1)
    with mock.patch(f"{type(widget).__module__}.display") as display:
        widget._ipython_display_()
    return display.call_args_list[0].kwargs["metadata"]


def test_a_learners_run_stores_nothing(model):
    assert stored.KEY not in metadata_of(model)


def test_a_stored_run_keeps_each_layer_of_each_example_and_draws_no_numbers(model, monkeypatch):
    monkeypatch.setenv(stored.SWITCH, "1")
    state = torch.get_rng_state()
    scenes = stored.unpack(metadata_of(model.train())[stored.KEY])["scenes"]
    assert torch.equal(state, torch.get_rng_state())
    places = [(scene["text"], scene["layer"]) for scene in scenes]
    assert places == [(text, layer) for layer in (1, 0) for text in TEXTS]
    for scene in scenes:
        _, layers = model.eval()(torch.tensor([VOCAB.encode(scene["text"])]), return_weights=True)
        weights = torch.tensor(scene["tensors"]["weights"]["numbers"])
        torch.testing.assert_close(weights, layers[scene["layer"]].flatten(), atol=1e-4, rtol=0)
        assert set(scene["tensors"]) == {"weights", "query", "key", "value", "mask"}


def test_where_room_is_short_only_the_opening_scene_keeps_its_vectors(model, monkeypatch):
    monkeypatch.setenv(stored.SWITCH, "1")
    monkeypatch.setattr(stored, "MOST_VECTOR_NUMBERS", 3 * 6 * 16)
    first, *others = stored.unpack(metadata_of(model)[stored.KEY])["scenes"]
    assert "query" in first["tensors"]
    assert [set(scene["tensors"]) for scene in others] == [{"weights", "mask"}] * 3
