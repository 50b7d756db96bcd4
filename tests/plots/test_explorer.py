"""The explorer's half in the kernel. tests/browser/ has the other."""

import ast
import asyncio
import math
import os
import re
import threading
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import tfm_helpers as tfm
from tests.diagnosis import hand_written
from tfm_helpers import plots
from tfm_helpers.applied.fast_classifier import FastClassifier
from tfm_helpers.course.lab import WIDGET_VIEW
from tfm_helpers.plots import explorer as package
from tfm_helpers.support.language import chinese, speaking
from tfm_helpers.support.modes import evaluating

TEXT = "我在家里喝茶"
VOCAB = tfm.Vocabulary.build([TEXT, "abc"], min_freq=1)
TARGETS = tfm.Vocabulary.build(["xyz"], min_freq=1, specials=["<bos>", "<eos>"])
IDS = torch.tensor([VOCAB.encode(TEXT)])
SIZES = {"d_model": 16, "nhead": 2, "num_layers": 2, "dim_ff": 16, "dropout": 0.5}


def ask(widget, **request):
    """Send what the browser would, and return the message that it would show."""
    widget._handle_custom_msg(request, [])
    return widget._reply["error"] or widget._scene["warning"]


def sent(widget):
    """The tensors that the browser has."""
    return {
        name: torch.frombuffer(
            bytearray(x["bytes"]), dtype=torch.bool if name == "mask" else torch.float32
        ).view(x["shape"])
        for name, x in widget._scene["tensors"].items()
    }


def assert_shows(widget, layers, view=0):
    """Both the weights sent, and those that follow from the vectors sent, are the model's."""
    for layer, (expected,) in enumerate(layers):
        ask(widget, view=view, layer=layer)
        got = sent(widget)
        scores = got["query"] @ got["key"].mT / math.sqrt(got["query"].size(-1))
        scores = scores.masked_fill(~got["mask"], -math.inf) if "mask" in got else scores
        assert_close(scores.softmax(dim=-1), expected)
        assert_close(got["weights"], expected)
    assert widget._scene["layers"] == len(layers)


def classifier(model=None, **options):
    model = model or tfm.TransformerClassifier(len(VOCAB), **SIZES)
    return tfm.TextClassifier(model, VOCAB, list("ABCD"), **options)


@pytest.mark.parametrize("positions", ["sinusoidal", "learned", "rope"])
@pytest.mark.parametrize("kind", [tfm.TransformerClassifier, tfm.LanguageModel])
def test_the_steps_give_the_models_own_weights(kind, positions):
    model = kind(len(VOCAB), **SIZES, positions=positions, norm_first=positions != "learned")
    widget = plots.explore(model, TEXT, VOCAB)
    with evaluating(model):
        assert_shows(widget, model(IDS, return_weights=True)[1])
    assert widget._scene["tokens"] == widget._scene["keyTokens"] == list(TEXT)


def test_the_weighted_sum_is_the_modules_output():
    module, x = tfm.MultiHeadAttention(8, 2, rope=True), torch.randn(1, 3, 8)
    got = sent(plots.explore(lambda text: (module(x, x, x), list(text))[1], "abc"))
    heads = got["weights"] @ got["value"]
    assert_close(module.w_o(heads.transpose(0, 1).flatten(1)), module(x, x, x)[0])


@pytest.mark.parametrize("kind", [tfm.TransformerClassifier, FastClassifier])
def test_a_text_classifier_reads_as_it_does_when_it_predicts(kind):
    wrapped = classifier(kind(len(VOCAB), **SIZES), lowercase=True)
    widget = plots.explore(wrapped, "ABC喝茶")
    with evaluating(wrapped.model):
        ids = torch.tensor([VOCAB.encode("abc喝茶")])
        assert_shows(widget, wrapped.model(ids, return_weights=True)[1])
    assert f"answer: {wrapped.predict(['ABC喝茶'])[0]} (" in widget._scene["note"]


@pytest.mark.parametrize("eos_bias", [-100.0, 100.0], ids=["never stops", "writes nothing"])
def test_an_encoder_decoder_has_three_kinds_of_attention(eos_bias):
    model = tfm.EncoderDecoder(len(VOCAB), len(TARGETS), **SIZES, max_len=7)
    model.head.bias.data[TARGETS["<eos>"]] = eos_bias
    widget = plots.explore(model, TEXT, VOCAB, TARGETS)
    (written,) = tfm.greedy_decode(model, IDS, bos_id=2, eos_id=3, max_len=7)
    target = torch.tensor([[2, *written][:7]])
    assert widget._scene["tokens"] == TARGETS.decode(target[0])
    assert widget._scene["writes"] == (TARGETS.decode(written) or ["<eos>"])
    assert widget._scene["keyTokens"] == list(TEXT)
    assert widget._scene["views"] == ["cross-attention", "encoder", "decoder"]
    with evaluating(model):
        _, decoder, cross = model(IDS, target, return_weights=True)
        _, encoder = model.encoder(model.source_embedding(IDS), return_weights=True)
    for view, layers in enumerate([cross, encoder, decoder]):
        assert_shows(widget, layers, view)


@pytest.mark.parametrize("attend", hand_written.STYLES)
@pytest.mark.parametrize("text", [TEXT, "喝茶喝茶", "茶"])  # 4 is also the width of a head
def test_a_hand_written_classifier_shows_its_own_weights_with_steps(attend, text):
    model = hand_written.Classifier(attend)
    widget = plots.explore(model, text, VOCAB)
    weights = [layer.self_attention.weights for layer in model.encoder.layers]
    assert_shows(widget, weights)
    assert torch.equal(sent(widget)["weights"], weights[-1][0]) and model.training


@pytest.mark.parametrize("attend", hand_written.STYLES)
def test_the_steps_of_hand_written_attention_have_its_vectors_and_its_mask(attend):
    module, x, mask = hand_written.Attention(attend), torch.randn(1, 4, 16), tfm.subsequent_mask(4)
    got = sent(plots.explore(lambda text: (module(x, x, x, mask), list(text))[1], "abcd"))
    for name, w in {"query": module.w_q, "key": module.w_k, "value": module.w_v}.items():
        assert_close(got[name], tfm.split_heads(w(x), 4)[0])
    assert torch.equal(got["mask"], mask.expand(4, 4, 4))


@pytest.mark.parametrize("attend", hand_written.STYLES)
@pytest.mark.parametrize("text", [TEXT, "茶"])
def test_a_hand_written_translator_has_three_kinds_of_attention(attend, text, monkeypatch):
    monkeypatch.setattr(package.readers, "MAX_WRITTEN", len(text))  # so no shape tells the kinds
    model = hand_written.Translator(attend)
    targets = tfm.Vocabulary.build(["stuvwxyz"], min_freq=1, specials=["<bos>", "<eos>"])
    model.head.bias.data[[0, 3]] = torch.tensor([100.0, -100.0])  # padding is never written
    widget, ids = plots.explore(model, text, VOCAB, targets), torch.tensor([VOCAB.encode(text)])
    (written,) = tfm.greedy_decode(model, ids, bos_id=2, eos_id=3, max_len=len(text))
    assert widget._scene["writes"] == targets.decode(written)
    model.eval()(ids, torch.tensor([[2, *written[:-1]]]))
    decoder = model.decoder.layers
    assert_shows(widget, [layer.cross_attention.weights for layer in decoder], 0)
    assert_shows(widget, [layer.self_attention.weights for layer in model.encoder.layers], 1)
    assert_shows(widget, [layer.self_attention.weights for layer in decoder], 2)


@pytest.mark.parametrize(
    "weigh",
    [
        lambda scores: scores.softmax(dim=-1),  # not scaled
        lambda scores: (scores / 2 + torch.arange(3)).softmax(dim=-1),
        lambda scores: (scores / 2).softmax(dim=-1).flip(-1),  # changed after the softmax
        lambda scores: scores.masked_fill(torch.ones(3, 3).triu() > 0, -math.inf).softmax(dim=-1),
    ],
)
def test_another_formula_by_hand_gets_its_true_weights_and_no_steps(weigh):
    q, k, v = torch.randn(3, 1, 2, 3, 4)
    got = sent(plots.explore(lambda text: (weigh(q @ k.mT) @ v, list(text))[1], "abc"))
    assert list(got) == ["weights"]
    assert_close(got["weights"], weigh(q @ k.mT)[0], equal_nan=True)


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: (x @ x.mT).softmax(dim=-1),  # the weights are never used
        lambda x: (x @ x.mT).softmax(dim=-2) @ x,
        lambda x: (x @ x.mT).exp() @ x,
        lambda x: torch.eye(3) @ x,
    ],
)
def test_what_only_looks_like_attention_is_not_shown(compute):
    x = torch.arange(12.0).view(1, 3, 4) / 5
    with pytest.raises(ValueError, match="No attention was found"):
        plots.explore(lambda text: (compute(x), list(text))[1], "abc")


def test_attention_pooling_is_no_layer():
    model, query = tfm.LanguageModel(len(VOCAB), **SIZES), torch.randn(1, 1, len(VOCAB))
    widget = plots.explore(lambda ids: tfm.attention(query, *[model(ids)] * 2), TEXT, VOCAB)
    assert widget._scene["layers"] == 2


@pytest.mark.slow
def test_hugging_faces_bert_has_steps_too():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 4}
    config = transformers.BertConfig(vocab_size=len(VOCAB), **sizes, intermediate_size=16)
    config.initializer_range = 0.5
    bert, keep = transformers.BertModel(config), torch.tensor([[1, 1, 1, 1, 0, 0]])
    widget = plots.explore(lambda text: (bert(IDS, keep), list(text))[1], TEXT)
    bert.eval().set_attn_implementation("eager")
    assert_shows(widget, bert(IDS, keep, output_attentions=True).attentions)


@pytest.mark.slow
def test_a_llamas_heads_are_shown_with_readable_byte_level_tokens():
    transformers = pytest.importorskip("transformers")
    letters = sorted(pytest.importorskip("tokenizers").pre_tokenizers.ByteLevel.alphabet())
    # 小 is whole and 猫 in three parts. In 太累, a token spans the end of 太 and the start of 累.
    merges = [("å", "°"), ("å°", "ı"), ("ª", "ç"), ("h", "i")]
    vocab = {token: i for i, token in enumerate([*letters, *map("".join, merges)])}
    tokeniser = transformers.GPT2Tokenizer(vocab=vocab, merges=merges)
    model = tfm.Llama(len(tokeniser), 16, 4, 2, 16, kv_heads=2)
    widget = plots.explore(model, "小猫", tokeniser)
    assert widget._scene["tokens"] == ["小", "猫 1/3", "猫 2/3", "猫 3/3"]
    assert_shows(widget, model(torch.tensor([tokeniser.encode("小猫")]), return_weights=True)[1])

    assert ask(widget, text="太累hi<|endoftext|>") == ""
    parts = ["太 1/5", "太 2/5", "太累 3/5", "累 4/5", "累 5/5"]
    assert widget._scene["tokens"] == [*parts, "hi", "<|endoftext|>"]
    assert "600 tokens" in ask(widget, text="猫" * 200)


@pytest.mark.slow
def test_a_tokenisers_own_tokens_keep_their_names_and_unknown_text_is_reported():
    transformers = pytest.importorskip("transformers")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "小"]
    tokeniser = transformers.BertTokenizer(vocab={token: i for i, token in enumerate(tokens)})
    widget = plots.explore(tfm.LanguageModel(len(tokens), **SIZES), "小猫", tokeniser)
    assert widget._scene["tokens"] == ["[CLS]", "小", "[UNK]", "[SEP]"]
    assert widget._scene["unknown"] == ["猫"]


@pytest.mark.parametrize(
    ("options", "has_steps"),
    [
        ({"is_causal": True}, True),
        ({"scale": 0.5}, True),  # which is 1 / √4
        ({"enable_gqa": True}, True),
        ({"attn_mask": torch.tensor([[0, -math.inf, 0]])}, True),
        ({"scale": 1.0}, False),
        ({"attn_mask": torch.tensor([[0, -math.inf, 2]])}, False),
    ],
)
def test_another_formula_gets_true_weights_and_no_steps(options, has_steps):
    shared = 2 if "enable_gqa" in options else 4
    q, k = torch.randn(1, 4, 3, 4), torch.randn(1, shared, 3, 4)
    outputs = []

    def read(text):  # with these values, the output is the weights
        value = torch.eye(3).expand(1, shared, 3, 3)
        outputs.append(F.scaled_dot_product_attention(q, k, value, **options))
        return list(text)

    got = sent(plots.explore(read, "abc"))
    assert_close(got["weights"], outputs[0][0])
    assert ("query" in got) == has_steps


def test_a_query_with_nothing_to_see_has_no_weights():
    model, ids = tfm.LanguageModel(len(VOCAB), **SIZES).eval(), F.pad(IDS, (1, 0))
    got = sent(plots.explore(lambda text: (model(ids), ["<pad>", *text])[1], TEXT))
    assert_close(got["weights"], model(ids, return_weights=True)[1][0][0])
    assert not got["mask"][:, 0].any() and got["mask"][:, 1, 1].all()


@pytest.mark.parametrize("shape", [(4,), (4, 4), (1, 1, 4), (1, 4, 4), (1, 2, 4, 4)])
@pytest.mark.parametrize("by_name", [False, True])
def test_the_mask_is_the_one_that_the_module_was_given(shape, by_name):
    module, x = tfm.MultiHeadAttention(8, 2, rope=True), torch.randn(1, 4, 8)
    for seed in range(8):  # many of these leave a query nothing to see
        mask = torch.rand(shape, generator=torch.Generator().manual_seed(seed)) < 0.3

        def read(text, mask=mask):
            module(x, x, x, mask=mask) if by_name else module(x, x, x, mask)
            module(x, x, x, ~mask, return_weights=True)
            return list(text)

        for layer, given in enumerate([mask, ~mask]):
            got = sent(plots.explore(read, "abcd", layer=layer))
            assert_close(got["weights"], module(x, x, x, given, return_weights=True)[1][0])
            assert torch.equal(got["mask"], given.expand(1, 2, 4, 4)[0])
    assert not module._forward_hooks


def test_a_cached_step_sees_the_earlier_keys():
    model = tfm.LanguageModel(len(VOCAB), **SIZES, positions="rope").eval()
    cache = tfm.KeyValueCache()
    model(IDS[:, :4], cache=cache)

    def read(text):
        model(IDS[:, 4:], cache=cache)
        return {"tokens": text[4:], "key_tokens": text}

    whole = model(IDS, return_weights=True)[1]
    assert_shows(plots.explore(read, TEXT), [layer[:, :, 4:] for layer in whole])


def outputs_of(widget, **environment):
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        mock.patch(f"{type(widget).__module__}.display") as display,
    ):
        widget._ipython_display_()
    return [call.args[0] for call in display.call_args_list]


def test_outside_jupyters_pages_there_is_no_table():
    (data,) = outputs_of(plots.explore(torch.eye(2)))
    assert set(data) == {"text/plain", WIDGET_VIEW}  # nbval would compare any other kind


def saved_table(widget):
    """The rows of the table that a saved notebook keeps, and its caption."""
    _, table = outputs_of(widget, JPY_SESSION_NAME="chapter.ipynb")
    _, root = ElementTree.fromstring(f"<output>{table['text/html']}</output>")
    return [[cell.text for cell in row] for row in root.iter("tr")], root[-1].text


def test_the_saved_table_has_the_weights_and_its_tokens_stay_text():
    weights, tokens = torch.rand(3, 2, 2, 2), ["<img src=x>", "&amp;"]
    for head, expected in [(1, weights[2, 1]), (None, weights[2].mean(dim=0))]:
        widget = plots.explore({"weights": weights, "note": "<b>"}, tokens, layer=-1, head=head)
        (top, *rows), caption = saved_table(widget)
        assert top[1:] == [row[0] for row in rows] == tokens
        assert [row[1:] for row in rows] == [[f"{x:.2f}" for x in row] for row in expected]
        assert caption.endswith(f"Layer 2 · {'head 1' if head else 'all heads'} · <b>")


@pytest.mark.parametrize("query", [0, 50, 99])
def test_a_long_sentence_is_saved_around_its_query(query):
    (top, *rows), caption = saved_table(plots.explore(torch.eye(100).flip(0), query=query))
    (row,) = (row for row in rows if row[0] == str(query))
    assert top[row.index("1.00")] == str(99 - query)
    assert len(rows) == 20 and "20 of 100 queries" in caption


@pytest.mark.parametrize("shape", [(3, 5), (2, 3, 5), (4, 2, 3, 5), (4, 1, 2, 3, 5)])
@pytest.mark.parametrize("form", [torch.Tensor.half, torch.Tensor.numpy, torch.Tensor.tolist])
def test_plain_weights_are_sent_one_layer_at_a_time(shape, form):
    weights = torch.rand(shape).half().float()
    widget = plots.explore(form(weights), "abc", key_tokens=["<b>", "$x$", 1, 2, 3], layer=-1)
    last = weights[-1] if len(shape) > 3 else weights
    assert list(sent(widget)) == ["weights"]
    assert_close(sent(widget)["weights"], last.view(-1, 3, 5))
    assert widget._scene["keyTokens"] == ["<b>", "$x$", "1", "2", "3"]


def test_it_takes_what_return_weights_gives_and_keeps_a_copy():
    _, weights = tfm.LanguageModel(len(VOCAB), **SIZES)(IDS, return_weights=True)
    widget, expected = plots.explore(weights), weights[1][0].detach().clone()
    weights[1].detach().zero_()
    ask(widget, layer=1)
    assert_close(sent(widget)["weights"], expected)
    assert widget._scene["tokens"] == list("012345")


def test_a_hand_built_layer_gives_its_own_vectors():
    q, k, v = torch.randn(3, 1, 2, 4, 8)
    numbers = {"query": q, "key": k, "value": v, "mask": tfm.subsequent_mask(4)}
    weights = tfm.attention(**numbers)[1]
    assert_shows(plots.explore(numbers, "abcd"), [weights])
    assert_shows(plots.explore(lambda ids: numbers, "abab", ["a", "b"]), [weights])


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("小猫太累了", ["小猫", "太累了"]),
        (" 小 猫  太累了", ["小", "猫", "太累了"]),
        ("a cat,cats", ["a", "cat", "<unk>", "<unk>"]),
    ],
)
def test_a_vocabulary_of_words_cuts_the_text_into_words(text, tokens):
    vocab = tfm.Vocabulary(["<pad>", "<unk>", "<bos>", "小", "猫", "小猫", "太累了", "a", "cat"])
    model, seen = tfm.LanguageModel(len(vocab), **SIZES), []
    model.register_forward_pre_hook(lambda _, inputs: seen.append(vocab.decode(inputs[0][0])))
    plots.explore(model, text, vocab)
    assert seen == [["<bos>", *tokens]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Type a sentence"),
        (" 　", "Type a sentence"),
        ("茶" * 9, "9 tokens, and the limit is 8"),
        ("茶" * 5001, "5001 characters"),
    ],
    ids=["empty", "blank", "long", "huge"],
)
def test_a_sentence_that_cannot_be_read_leaves_the_last_one(text, message):
    widget = plots.explore(classifier(max_len=8), TEXT)
    before = widget._scene
    assert message in ask(widget, text=text)
    assert widget._scene == before
    assert not ask(widget, text="喝茶") and widget._scene["tokens"] == ["喝", "茶"]
    with pytest.raises(ValueError, match=message):
        plots.explore(classifier(max_len=8), text)


def test_unknown_tokens_are_named():
    widget = plots.explore(classifier(), TEXT)
    assert ask(widget, text="喝 酒{酒").endswith("unknown token: ␣ 酒 {")
    assert widget._scene["tokens"] == list("喝 酒{酒")
    widget = plots.explore(
        lambda ids: {"weights": torch.eye(ids.size(1))}, "小猫", ["小猫", "桌子"]
    )
    assert ask(widget, text="小猫狗") == "The model does not know: 狗. It knows: 小猫 桌子"


def even(ids):
    return {"weights": torch.ones(ids.size(1), ids.size(1))}


def test_punctuation_that_a_model_cannot_read_is_left_out_and_named():
    words = ["小猫", "没跳上", "桌子", "因为", "它", "太累了", "！"]
    widget = plots.explore(even, "小猫没跳上桌子，因为它太累了。", words)
    assert widget._scene["tokens"] == words[:-1]
    assert widget._scene["warning"].endswith("left out: ， 。")
    assert not ask(widget, text="小猫！") and widget._scene["tokens"] == ["小猫", "！"]
    assert "does not know: 狗." in ask(widget, text="狗，小猫")
    assert "does not know: 。." in ask(widget, text="。")


def test_a_gloss_stands_under_every_token_of_the_longest_word_but_not_in_chinese():
    glosses = {"家": "family", "家里": "at home", "茶": "tea", "酒": "wine"}
    widget = plots.explore(classifier(), "家里喝茶家", glosses=glosses)
    assert widget._scene["glosses"] == ["at home", "at home", "", "tea", "family"]
    assert widget._setup["words"] == list(glosses.items())
    cross = plots.explore(torch.ones(1, 2), "茶", key_tokens=["酒", "家里"], glosses=glosses)
    assert cross._scene["keyGlosses"] == ["wine", "at home"] and not cross._setup["words"]
    with speaking("zh"):
        widget = plots.explore(classifier(), "家里喝茶家", glosses=glosses)
    assert not any(widget._scene["glosses"])
    assert widget._setup["words"] == [(word, "") for word in glosses]


def test_without_glosses_only_a_small_vocabulary_gives_the_words_to_click():
    widget = plots.explore(even, "a", iter(["<pad>", "<unk>", "a", "b"]))
    assert widget._setup["words"] == [("a", ""), ("b", "")]
    assert not plots.explore(even, "1", [str(n) for n in range(41)])._setup["words"]


def test_modes_and_random_state_stay_even_if_the_function_fails():
    model = tfm.LanguageModel(len(VOCAB), **SIZES)
    model.head.eval()
    modes, state = [module.training for module in model.modules()], torch.get_rng_state()

    def read(text):
        model(torch.tensor([VOCAB.encode(text)]))
        torch.rand(1)
        return [text[n] for n in range(6)]

    widget = plots.explore(read, TEXT)
    assert_close(sent(widget), sent(plots.explore(model, TEXT, VOCAB)))  # so there was no dropout
    assert "could not read this. IndexError" in ask(widget, text="茶")
    model(IDS[:, :0])  # a hook that was left behind would change the modes now
    assert [module.training for module in model.modules()] == modes
    assert torch.equal(torch.get_rng_state(), state)


def test_a_request_from_another_thread_waits_for_the_running_cell():
    async def cell():
        widget = plots.explore(classifier(), TEXT)
        thread = threading.Thread(target=ask, args=[widget], kwargs={"text": "喝茶"})
        thread.start()
        thread.join()
        during = widget._scene["text"]
        await asyncio.sleep(0)
        return during, widget._scene["text"]

    assert asyncio.run(cell()) == (TEXT, "喝茶")


EYE, MODEL = torch.eye(2), nn.Identity()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([torch.ones(2)], {}, "must be a matrix"),
        ([torch.ones(0, 0)], {}, "must be a matrix"),
        ([torch.ones(2, 2, 2, 2, 2)], {}, "one row of a batch"),
        (["text"], {}, "must be a tensor"),
        ([[EYE, torch.eye(3)]], {}, "of one shape"),
        ([-EYE], {}, "apply softmax"),
        ([torch.ones(1, 513)], {}, "limit is 512"),
        ([EYE, "abc"], {}, "2 queries and 2 keys"),
        ([EYE, "ab", "cd"], {}, "key_tokens="),
        ([EYE], {"head": 1}, "head must be from 0 to 0"),
        ([EYE], {"layer": -2}, "layer must be"),
        ([EYE], {"query": "a"}, "query must be"),
        ([{"query": EYE}], {}, "Give either"),
        ([{"queries": EYE}], {}, "knows the names"),
        ([{"query": EYE, "key": EYE, "value": EYE, "mask": EYE}], {}, "must be boolean"),
        ([{"query": EYE, "key": EYE, "value": torch.ones(2, 2, 2)}], {}, "layers and heads"),
        ([MODEL], {}, "needs a sentence"),
        ([MODEL, TEXT, VOCAB], {"examples": TEXT}, "list of sentences"),
        ([MODEL, TEXT], {}, "needs its vocabulary"),
        ([MODEL, TEXT, {"a": 1}], {}, "must be a Vocabulary"),
        ([MODEL, TEXT, VOCAB], {}, "No attention was found"),
        ([len, TEXT, VOCAB, VOCAB], {}, "only for a module"),
        ([hand_written.Translator(), TEXT, VOCAB], {}, "both its vocabularies"),
        ([hand_written.Translator(), TEXT, VOCAB, TARGETS], {}, "both its vocabularies"),
        ([EYE], {"glosses": ["a"]}, "glosses must be"),
        ([EYE], {"glosses": {"a": 1}}, "glosses must be"),
        ([len, TEXT], {}, "must return the list of tokens"),
        ([lambda _: F.scaled_dot_product_attention(*torch.ones(3, 2, 1, 1)), TEXT], {}, "has 2"),
    ],
)
def test_bad_arguments_say_what_to_do(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        plots.explore(*arguments, **options)


def test_an_encoder_decoder_needs_both_vocabularies():
    with pytest.raises(ValueError, match="both its vocabularies"):
        plots.explore(tfm.EncoderDecoder(len(VOCAB), len(TARGETS), **SIZES), TEXT, VOCAB)


def test_it_keeps_the_language_that_it_was_made_in():
    with speaking("zh"):
        widget = plots.explore(classifier(), TEXT)
    assert ask(widget, text="") == "请先输入一个句子。"
    assert widget._setup["texts"]["allHeads"] == "所有头" and "运行" in repr(widget)


def test_every_text_has_its_chinese_and_every_name_its_text():
    folder = Path(package.__file__).parent
    said = [
        node.args[0].value
        for file in folder.glob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "say"
    ]
    assert said
    for english in said:
        assert set(re.findall(r"{\w+}", chinese()[english])) == set(re.findall(r"{\w+}", english))
    widget = plots.explore(EYE)
    assert set(re.findall(r"texts\.(\w+)", widget._esm)) <= set(widget._setup["texts"])


def test_stored_notebooks_hold_its_text_and_no_widget():
    chapters = (Path(__file__).parents[2] / "notebooks").glob("*.ipynb")
    stored = {path.name[:2]: path.read_text(encoding="utf-8") for path in chapters}
    assert not [name for name in stored if "vnd.jupyter.widget" in stored[name]]
    placeholder = repr(plots.explore(EYE))
    assert {name for name in stored if placeholder in stored[name]} >= {
        "02",
        "03",
        "06",
        "07",
        "08",
    }
