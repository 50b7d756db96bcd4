"""Our BERT against that of transformers, on tiny random models."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import tfm_helpers as tfm

IDS = torch.tensor([[2, 5, 6, 7, 3], [2, 8, 3, 0, 0], [2, 3, 0, 0, 0], [2, 1, 1, 3, 0]])
SEGMENTS = torch.tensor([0, 0, 1, 1, 1]).expand(4, 5)


def tiny():
    return tfm.Bert(11, 8, 4, 2, 16, 0.0, max_len=6)


def theirs(kind="BertModel", **settings):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_attention_heads": 4, "intermediate_size": 12}
    sizes |= {"vocab_size": 11, "num_hidden_layers": 2, "max_position_embeddings": 6}
    model_type = getattr(transformers, kind)
    model = model_type(model_type.config_class(**sizes, **settings, attn_implementation="eager"))
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.5)  # or norms and biases would be alike, and hide a swap
    return model.eval()


@pytest.mark.parametrize("eps", [1e-12, 0.1])
@pytest.mark.parametrize("segments", [None, SEGMENTS])
def test_states_and_weights_equal_those_of_transformers(eps, segments):
    model = theirs(layer_norm_eps=eps)
    ours = tfm.Bert.from_transformers(model)
    expected = model(IDS, attention_mask=IDS != 0, token_type_ids=segments, output_attentions=True)
    states, weights = ours(IDS, segments, return_weights=True)
    assert_close(states, expected.last_hidden_state)
    assert_close(ours(IDS, segments), expected.last_hidden_state)
    assert_close(weights, list(expected.attentions))


def test_a_new_head_reads_the_mean_state_and_is_saved_with_it(tmp_path):
    model = theirs()
    plain, headed = (tfm.Bert.from_transformers(model, num_classes=n) for n in (None, 3))
    tfm.save_model(tmp_path, headed)
    logits = tfm.load_model(tmp_path)[0](IDS)
    assert_close(logits, headed.head(tfm.masked_mean(plain(IDS), IDS != 0)))
    assert_close(headed(IDS, return_weights=True)[0], logits)


def test_training_the_copy_leaves_the_original_alone():
    model = theirs("BertForMaskedLM")
    before, ours = copy.deepcopy(model.state_dict()), tfm.Bert.from_transformers(model)
    start = copy.deepcopy(ours.state_dict())
    tfm.fit(ours, lambda bert, ids: bert(ids).square().mean(), [IDS], epochs=3)
    assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert not any(now.equal(start[n]) for n, now in ours.state_dict().items() if "weight" in n)


def test_dropout_falls_where_it_does_in_transformers():
    model = theirs(hidden_dropout_prob=0.3, attention_probs_dropout_prob=0.3).train()
    ours = tfm.Bert.from_transformers(model)
    torch.manual_seed(1)
    expected = model(IDS, attention_mask=IDS != 0).last_hidden_state
    torch.manual_seed(1)
    assert_close(ours(IDS, return_weights=True)[0], expected)


@pytest.mark.parametrize(
    "setting", [{"hidden_act": "relu"}, {"pad_token_id": 1}, {"is_decoder": True}]
)
def test_a_bert_that_computes_otherwise_is_refused(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        tfm.Bert.from_transformers(theirs(**setting))


def test_other_models_are_refused():
    for model in (nn.Linear(2, 2), theirs("RobertaModel", pad_token_id=0)):
        with pytest.raises(ValueError, match="not a BERT"):
            tfm.Bert.from_transformers(model)


def test_padding_changes_nothing_and_empty_input_is_finite():
    model = tiny()
    assert_close(model(IDS)[1, :3], model(IDS[1:2, :3])[0])
    assert model(torch.zeros(2, 3, dtype=torch.long)).isfinite().all()
    assert model(IDS[:, :0]).shape == (4, 0, 8)


def test_bad_input_is_explained():
    for arguments, message in [
        ([IDS.repeat(1, 2)], "10 tokens, but this BERT has only 6"),
        ([IDS + 9], "knows 0 to 10"),
        ([IDS[0]], r"\(batch, length\)"),
        ([IDS, SEGMENTS[:1]], "shape of ids"),
        ([IDS, SEGMENTS + 1], "integers from 0 to 1"),
        ([IDS, SEGMENTS.float()], "integers from 0 to 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            tiny()(*arguments)


def test_it_runs_on_the_meta_device():
    states = tiny().to("meta")(IDS.to("meta"))
    assert states.is_meta and states.shape == (4, 5, 8)


@pytest.mark.gpu
def test_cuda_equals_the_cpu():
    model = tiny()
    assert_close(copy.deepcopy(model).cuda()(IDS.cuda()).cpu(), model(IDS), atol=1e-4, rtol=0)


@pytest.mark.parametrize("norm_first", [True, False])
def test_an_encoder_with_gelu_equals_pytorchs(norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True, norm_first=norm_first)
    with_relu, x = tfm.EncoderLayer.from_torch(layer), torch.randn(2, 5, 8)
    ours = tfm.Encoder(8, 2, 1, 16, 0.0, norm_first=norm_first, activation="gelu").layers[0]
    ours.load_state_dict(with_relu.state_dict())
    layer.activation = F.gelu
    assert_close(ours(x), layer(x))
    assert not torch.allclose(ours(x), with_relu(x), atol=1e-3)


def test_an_unknown_activation_is_refused():
    with pytest.raises(ValueError, match="'relu', 'gelu'"):
        tfm.Encoder(8, 2, 1, activation="swish")
