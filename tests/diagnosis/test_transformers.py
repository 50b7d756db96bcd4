"""Models from the transformers library, as they are, with tiny random configurations."""

import pytest
import torch

from tfm_helpers import diagnose

transformers = pytest.importorskip("transformers")

VOCAB = 40
BERT = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
BART = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
SIZES = {
    "Bert": BERT,
    "Roberta": BERT,
    "DistilBert": {"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 32},
    "GPT2": {"n_embd": 16, "n_layer": 1, "n_head": 2, "bos_token_id": 1, "eos_token_id": 1},
    "Llama": BERT | {"num_key_value_heads": 1},
    "T5": {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    | {"decoder_start_token_id": 0},
    "Bart": {"d_model": 16}
    | {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in BART.items()},
}


def build(name, **options):
    family = next(family for family in SIZES if name.startswith(family))
    config = getattr(transformers, f"{family}Config")(vocab_size=VOCAB, **SIZES[family], **options)
    return getattr(transformers, name)(config)


def rows(model, length=8):
    """Padded if the model has a pad id. If it has none, id 0 is among the tokens."""
    ids, pad_id = torch.randint(3, VOCAB, (4, length)), model.config.pad_token_id
    if pad_id is None:
        ids[0, :2] = 0
    else:
        ids[1, 5:], ids[3, 3:] = pad_id, pad_id
    return ids


def examine(model):
    name, ids = type(model).__name__, rows(model)
    following = ids.roll(-1, 1)
    if name.endswith("ForSequenceClassification"):
        return diagnose(model, ids, torch.arange(4) % 2)
    if name.endswith("ForTokenClassification"):
        return diagnose(model, ids, ids % 2)
    if name in ("T5Model", "BartModel") or name.endswith("ForConditionalGeneration"):
        ids[:, 0] = model.config.decoder_start_token_id
        return diagnose(model, ids, following, source=rows(model, 7))
    if name.endswith(("LMHeadModel", "ForCausalLM")):
        return diagnose(model, ids, following)
    return diagnose(model, ids)


# Each model, with the checks that cannot run on it.
BARE = {"bad_initialisation", "cannot_overfit"}
ENCODER = {"future_leak"}
NO_PAD = {"padding_leak"}
HEALTHY = {
    "BertModel": BARE | ENCODER,
    "BertForMaskedLM": BARE | ENCODER,
    "BertForPreTraining": BARE | ENCODER,
    "BertForQuestionAnswering": BARE | ENCODER,
    "BertForTokenClassification": ENCODER,
    "DistilBertModel": BARE | ENCODER,
    "DistilBertForSequenceClassification": ENCODER,
    "RobertaModel": BARE | ENCODER,
    "RobertaForSequenceClassification": ENCODER,
    "GPT2Model": BARE | NO_PAD | {"unshifted_targets"},
    "GPT2LMHeadModel": NO_PAD,
    "GPT2DoubleHeadsModel": NO_PAD | {"unshifted_targets", "cannot_overfit"},
    "GPT2ForSequenceClassification": NO_PAD | ENCODER | {"batch_leak"},
    "LlamaModel": BARE | NO_PAD | {"unshifted_targets"},
    "LlamaForCausalLM": NO_PAD,
    "T5Model": BARE | {"unshifted_targets"},
    "T5EncoderModel": BARE | ENCODER,
    "T5ForConditionalGeneration": set(),
    "T5ForSequenceClassification": ENCODER,
    "BartModel": BARE | {"unshifted_targets"},
    "BartForConditionalGeneration": set(),
    "BartForSequenceClassification": ENCODER,
}


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_model_has_no_findings(name, seed):
    torch.manual_seed(seed)
    report = examine(build(name))
    assert (report.codes, set(report.skipped)) == ([], HEALTHY[name]), report


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize(
    "name", ["GPT2LMHeadModel", "GPT2ForSequenceClassification", "LlamaForSequenceClassification"]
)
def test_a_decoder_that_has_been_given_a_pad_id(name, left):
    model = build(name, pad_token_id=2)
    report = diagnose(model, rows(model).flip(1) if left else rows(model))
    assert report.codes == [] and {"padding_leak", "batch_leak"} <= set(report.passed), report


def test_a_classifier_that_was_not_told_the_pad_id_reads_the_padding():
    model = build("LlamaForSequenceClassification")
    assert diagnose(model, rows(model), pad_id=2).codes == ["padding_leak"]


class OwnHead(torch.nn.Module):
    def __init__(self, passes_mask):
        super().__init__()
        self.body, self.head = build("RobertaModel"), torch.nn.Linear(16, 2)
        self.passes_mask = passes_mask

    def forward(self, ids, attention_mask):
        output = self.body(ids, attention_mask if self.passes_mask else None)
        return self.head(output.pooler_output)


@pytest.mark.parametrize(("passes_mask", "codes"), [(True, []), (False, ["padding_leak"])])
def test_a_module_of_ones_own_around_a_model(passes_mask, codes):
    model = OwnHead(passes_mask)
    assert diagnose(model, rows(model.body)).codes == codes


def without(module, argument):
    def drop(_, args, kwargs):
        return args, kwargs | {argument: None}

    module.register_forward_pre_hook(drop, with_kwargs=True)


@pytest.mark.parametrize("name", ["DistilBertForSequenceClassification", "RobertaModel"])
def test_an_encoder_that_drops_its_mask(name):
    without(model := build(name), "attention_mask")
    assert examine(model).codes == ["padding_leak"]


@pytest.mark.parametrize("name", ["T5ForConditionalGeneration", "BartForConditionalGeneration"])
def test_cross_attention_that_reads_the_padding(name):
    without((model := build(name)).get_decoder(), "encoder_attention_mask")
    (finding,) = examine(model).findings
    assert finding.code == "padding_leak" and "In the source" in finding.evidence


@pytest.mark.parametrize("name", ["T5ForConditionalGeneration", "BartForConditionalGeneration"])
def test_a_decoder_that_is_not_given_the_source(name):
    without((model := build(name)).get_decoder(), "encoder_hidden_states")
    assert examine(model).codes == ["dead_parameters", "source_ignored"]


def test_bert_as_a_language_model_without_is_decoder():
    assert examine(build("BertLMHeadModel")).codes == ["future_leak"]


def test_weights_that_start_too_large():
    assert "bad_initialisation" in examine(build("GPT2LMHeadModel", initializer_range=2.0)).codes


def test_labels_that_the_model_would_shift_itself_are_reported_with_that_remark():
    model = build("GPT2LMHeadModel")
    ids = rows(model)
    report = diagnose(model, ids, ids)
    assert report.codes == ["unshifted_targets"] and "labels=" in report.findings[0].evidence


def test_the_source_is_asked_for_where_it_belongs_and_refused_elsewhere():
    ids = torch.randint(3, VOCAB, (2, 6))
    with pytest.raises(ValueError, match="encoder's input as source="):
        diagnose(build("BartForConditionalGeneration"), ids)
    with pytest.raises(ValueError, match="BertModel takes no decoder_input_ids"):
        diagnose(build("BertModel"), ids, source=ids)
