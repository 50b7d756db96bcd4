"""A model written as nanoGPT is, the shift of the targets, and the first loss."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tfm_helpers as tfm
from tfm_helpers import diagnose

VOCAB, WIDTH, BLOCK = 30, 32, 8


class SmallGPT(nn.Module):
    """Id 0 is a real token. Without targets it scores only the last place."""

    def __init__(self, fault=None):
        super().__init__()
        self.fault = fault
        self.tokens, self.places = nn.Embedding(VOCAB, WIDTH), nn.Embedding(BLOCK, WIDTH)
        self.qkv, self.norm = nn.Linear(WIDTH, 3 * WIDTH), nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCAB, bias=False)
        self.head.weight = self.tokens.weight
        self.register_buffer("seen", torch.ones(BLOCK, BLOCK).tril(int(fault == "off_by_one")))
        for table in (self.tokens, self.places):
            nn.init.normal_(table.weight, std=1 if fault == "unit_embedding" else 0.02)

    def forward(self, idx, targets=None):
        batch, length = idx.shape
        assert length <= BLOCK
        on_batch = self.fault == "positions_on_batch"
        where = torch.arange(batch)[:, None] if on_batch else torch.arange(length)
        x = self.tokens(idx) + self.places(where)
        q, k, v = self.qkv(self.norm(x)).chunk(3, dim=-1)
        scores = q @ k.mT / WIDTH**0.5
        if self.fault != "no_mask":
            scores = scores.masked_fill(self.seen[:length, :length] == 0, -math.inf)
        x = self.norm(x + scores.softmax(dim=-2 if self.fault == "over_queries" else -1) @ v)
        if targets is None:
            return self.head(x[:, [-1]]), None
        logits = self.head(x)
        return logits, F.cross_entropy(logits.view(-1, VOCAB), targets.view(-1), ignore_index=-1)


class EveryPlace(SmallGPT):
    def forward(self, idx):
        return super().forward(idx, idx)


def text(length=BLOCK + 1):
    ids = torch.randint(VOCAB, (4, length))
    ids[0, :2], ids[1, 3] = 0, 0
    return ids


def ours(**options):
    return tfm.LanguageModel(VOCAB, WIDTH, 2, 1, 32, **options)


@pytest.mark.parametrize("seed", range(3))
def test_a_model_that_scores_every_place_only_when_given_targets(seed):
    torch.manual_seed(seed)
    ids = text()
    targets = ids[:, 1:].clone()
    targets[2, 5:] = -1
    report = diagnose(SmallGPT(), ids[:, :-1], targets)
    assert (report.codes, list(report.skipped)) == ([], ["padding_leak"]), report
    assert "future_leak" in diagnose(SmallGPT(), ids[:, :-1]).passed


@pytest.mark.parametrize(
    ("fault", "code", "advice"),
    [
        ("no_mask", "future_leak", "missing"),
        ("off_by_one", "future_leak", "off by one"),
        ("over_queries", "future_leak", "softmax runs over the queries"),
        ("positions_on_batch", "batch_leak", "positions added along the batch"),
        ("unit_embedding", "bad_initialisation", "tied to the head"),
    ],
)
def test_one_fault_gives_its_code_and_advice_that_names_it(fault, code, advice):
    ids = text()
    report = diagnose(SmallGPT(fault), ids[:, :-1], ids[:, 1:], causal=True)
    assert report.codes == [code], report
    assert advice in report.findings[0].cause + report.findings[0].cure


def test_a_real_token_with_id_0_is_not_taken_for_padding_on_the_left(zoo):
    model = zoo.FromTorch("no_mask", pooling=None, causal=True)
    for places in ([(0, 0)], [(0, 0), (1, 3)], [(2, 4)]):
        ids = zoo.batch([8] * 4)[0]
        for place in places:
            ids[place] = 0
        assert diagnose(model, ids, causal=True).codes == []


# ---- The shift


@pytest.mark.parametrize(
    ("shift", "words"), [(0, "not shifted"), (-1, "the wrong way"), (2, "shifted twice")]
)
def test_targets_with_the_wrong_shift(shift, words):
    ids = text(12)
    ids[3, 7:] = 0
    report = diagnose(ours(), ids[:, 1:9], ids[:, 1 + shift : 9 + shift], causal=True)
    assert report.codes == ["unshifted_targets"] and words in report.findings[0].evidence


def test_right_targets_pass_however_the_text_repeats():
    ids = torch.tensor([[3, 4] * 4, [5] * 8, [6] * 7 + [7]])
    for rows in (ids, ids[:1], ids[1:2], ids[2:]):
        assert (
            "unshifted_targets" in diagnose(ours(), rows[:, :-1], rows[:, 1:], causal=True).passed
        )


def test_targets_that_are_no_tokens_say_nothing_about_the_shift():
    ids = text()
    assert (
        "cannot be told" in diagnose(ours(), ids, ids % 3, causal=True).skipped["unshifted_targets"]
    )


def test_targets_that_are_the_next_tokens_show_that_a_model_must_be_causal():
    ids = text().clamp(min=1)
    inputs, targets = ids[:, :-1], ids[:, 1:].clone()
    targets[0, -2:] = -1
    for fault, codes in [(None, []), ("no_mask", ["future_leak"])]:
        model = EveryPlace(fault)
        assert diagnose(model, inputs, targets).codes == codes
    for report in (
        diagnose(model, inputs, ids[:, 1:], causal=False),
        diagnose(model, inputs, inputs),
    ):
        assert "future_leak" in report.skipped


def test_our_language_model_is_known_to_be_causal():
    assert diagnose(ours(), ids := text(), ids).codes == ["unshifted_targets"]


# ---- The first loss


def redrawn(model):
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    return model


def test_a_head_tied_to_a_standard_normal_embedding():
    ids = text()
    model = ours(tie_embeddings=True, embedding_std=1.0)
    for targets, more in [(None, []), (ids[:, :-1], ["unshifted_targets"])]:
        report = diagnose(model, ids[:, :-1], targets, causal=True)
        assert report.codes == [*more, "bad_initialisation"]
        assert f"{math.log(VOCAB):.3g}" in report.findings[-1].evidence


def test_a_tied_head_with_no_layer_or_norm_of_its_own():
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens, self.rnn = (
                nn.Embedding(VOCAB, WIDTH),
                nn.GRU(WIDTH, WIDTH, batch_first=True),
            )
            self.places = nn.Parameter(torch.ones(BLOCK + 1, WIDTH).tril(), requires_grad=False)

        def forward(self, ids):
            x = self.tokens(ids) + self.places[: ids.size(1)]
            return (x + self.rnn(x)[0]) @ self.tokens.weight.T

    assert diagnose(Tied(), text(), pad_id=None, causal=True).codes == ["bad_initialisation"]


def test_a_classifier_with_standard_normal_weights(zoo):
    for model in (
        tfm.TransformerClassifier(20, 32, 2, 1, 64, 3),
        zoo.Then(zoo.ByHand(), nn.Linear(3, 3)),
    ):
        report = diagnose(redrawn(model), *zoo.batch())
        assert "bad_initialisation" in report.codes, report


@pytest.mark.parametrize("name", ["FromTorch", "ByHand", "Recurrent"])
def test_a_trained_model_that_is_sure_and_wrong_is_not_badly_initialised(zoo, name):
    model, (ids, targets) = getattr(zoo, name)(), zoo.batch()
    tfm.fit(model, tfm.classification_loss, [(ids, targets)], epochs=40, lr=0.03)
    report = diagnose(model, ids, (targets + 1) % 3)
    assert report.codes == [] and "look trained" in report.skipped["bad_initialisation"]
    assert "bad_initialisation" in diagnose(model, ids, targets).passed


def test_a_bias_that_starts_at_the_share_of_each_class_is_sound(zoo):
    model, ids = zoo.FromTorch(), zoo.batch()[0]
    model.head.bias.data = torch.tensor([0.998, 0.001, 0.001]).log()
    assert "bad_initialisation" in diagnose(model, ids, torch.zeros(6, dtype=torch.long)).passed
