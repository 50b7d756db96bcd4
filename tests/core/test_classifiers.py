import json

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence
from torch.testing import assert_close

from tfm_helpers import LSTMClassifier, TransformerClassifier


@pytest.mark.parametrize("positions", ["sinusoidal", "learned", "rope", "none"])
def test_the_order_of_tokens_matters_only_with_positions(positions):
    model = TransformerClassifier(9, 16, 2, 1, 16, positions=positions, embedding_std=0.3).eval()
    first, second = model(torch.tensor([[2, 3, 4], [4, 3, 2]]))
    assert first.allclose(second, atol=1e-5) == (positions == "none")


def test_the_config_builds_the_same_model_again():
    model = TransformerClassifier(9, 8, 2, 3, 12, 5, 0.2, norm_first=False, positions="rope").eval()
    again = TransformerClassifier(**json.loads(json.dumps(model.config))).eval()
    again.load_state_dict(model.state_dict())
    ids = torch.randint(9, (3, 6))
    assert model(ids).shape == (3, 5)
    assert torch.equal(again(ids), model(ids))


@pytest.mark.parametrize("pooling", ["mean", "last"])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("num_layers", [1, 2])
def test_the_lstm_equals_pytorchs_on_packed_sequences(pooling, bidirectional, num_layers):
    ours = LSTMClassifier(9, 6, num_layers, 3, 0, bidirectional=bidirectional, pooling=pooling)
    theirs = nn.LSTM(6, 6, num_layers, bidirectional=bidirectional)
    theirs.load_state_dict(
        {
            name.replace("l0", f"l{depth}") + suffix: weight
            for depth, layer in enumerate(ours.layers)
            for lstm, suffix in zip(layer, ["", "_reverse"], strict=False)
            for name, weight in lstm.state_dict().items()
        }
    )
    ids = torch.tensor([[3, 8, 4, 1, 2], [5, 2, 0, 0, 0], [0, 0, 7, 8, 6], [0, 4, 0, 5, 0]])
    packed = pack_sequence([ours.embedding(row[row != 0]) for row in ids], enforce_sorted=False)
    states, (last, _) = theirs(packed)
    if pooling == "mean":
        states, lengths = pad_packed_sequence(states)
        pooled = states.sum(dim=0) / lengths[:, None]
    else:
        pooled = torch.cat(list(last[-1 - bidirectional :]), dim=-1)
    results = ours(ids), ours.head(pooled)
    assert_close(*results)
    assert_close(*(torch.autograd.grad(y.sum(), ours.embedding.weight) for y in results))


@pytest.mark.parametrize("option", [{"pooling": "max"}, {"num_layers": 0}])
def test_bad_lstm_options_are_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        LSTMClassifier(9, **option)
