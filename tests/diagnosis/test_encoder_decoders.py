"""Both sides of an encoder-decoder: ours, and a wrapper around nn.Transformer."""

import pytest
import torch
from torch import nn

import tfm_helpers as tfm
from tfm_helpers.diagnosis import diagnose, subject

VOCAB, WIDTH = 20, 16


class Translator(nn.Module):
    def __init__(self, fault=None):
        super().__init__()
        self.fault = fault
        self.tokens, self.places = nn.Embedding(VOCAB, WIDTH), nn.Embedding(16, WIDTH)
        self.core = nn.Transformer(WIDTH, 2, 1, 1, 32, batch_first=True)
        self.head = nn.Linear(WIDTH, VOCAB)

    def forward(self, source, target):
        def unless(fault, value):
            return None if self.fault == fault else value

        x, y = (self.tokens(ids) for ids in (source, target))
        x = x + self.places.weight[: x.size(1)] * (self.fault != "no_source_positions")
        y = y + self.places.weight[: y.size(1)]
        if self.fault == "positions_on_batch":
            x = x + self.places.weight[: len(x), None]
        if self.fault == "source_lost":
            x = x * 0
        if self.fault == "mean_of_sources":
            x = x + x[:, :1].mean(dim=0)
        if self.fault == "counts_target_padding":
            y = y / y.size(1)
        future = torch.ones(y.size(1), y.size(1), dtype=torch.bool).triu(1)
        y = self.core(
            x,
            y,
            tgt_mask=unless("no_causal_mask", future),
            src_key_padding_mask=unless("encoder_reads_padding", source == 0),
            memory_key_padding_mask=unless("cross_attention_reads_padding", source == 0),
        )
        return self.head(y)


def ours(**options):
    return tfm.EncoderDecoder(VOCAB + 10, VOCAB, WIDTH, 2, 1, 32, **options)


def pairs(rows=5):
    source, text = torch.randint(2, VOCAB, (rows, 7)), torch.randint(2, VOCAB, (rows, 6))
    source[1, 4:], source[-1, 2:], text[0, 3:], text[:, 0] = 0, 0, 0, 1
    return source, text[:, :-1], text[:, 1:].masked_fill(text[:, 1:] == 0, -100)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("build", [ours, lambda: ours(positions="rope"), Translator])
def test_a_healthy_one_passes_every_check(build, seed):
    torch.manual_seed(seed)
    source, ids, targets = pairs()
    report = diagnose(build(), ids, targets, source=source)
    assert (report.codes, report.skipped, len(report.passed)) == ([], {}, 12), report
    assert "In the source" in report.passed["padding_leak"]
    assert "In the decoder's input" in report.passed["padding_leak"]


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        ("no_causal_mask", "future_leak", "later tokens"),
        ("encoder_reads_padding", "padding_leak", "In the source"),
        ("cross_attention_reads_padding", "padding_leak", "In the source"),
        ("counts_target_padding", "padding_leak", "In the decoder's input"),
        ("no_source_positions", "order_blind", "In the source"),
        ("positions_on_batch", "batch_leak", "another place"),
        ("mean_of_sources", "batch_leak", "other rows"),
    ],
)
def test_one_fault_gives_its_code_alone(fault, code, words):
    source, ids, targets = pairs()
    report = diagnose(Translator(fault), ids, targets, source=source)
    assert report.codes == [code] and words in report.findings[0].evidence, report


def test_a_decoder_that_ignores_its_source():
    source, ids, targets = pairs()
    report = diagnose(Translator("source_lost"), ids, targets, source=source)
    assert set(report.codes) - {"dead_parameters"} == {"source_ignored"}, report
    assert "order_blind" in report.skipped


def test_targets_that_are_padded_on_the_left_need_a_mask():
    source, ids, _ = pairs()
    assert diagnose(ours(), ids.flip(1), source=source).codes == []
    (finding,) = diagnose(Translator(), ids.flip(1), source=source).findings
    assert finding.code == "padding_leak" and "In the decoder's input" in finding.evidence


def test_labels_that_are_the_decoders_own_input():
    source, ids, _ = pairs()
    assert diagnose(ours(), ids, ids, source=source).codes == ["unshifted_targets"]


def test_the_source_keeps_to_its_own_vocabulary():
    source, ids, _ = pairs()
    assert diagnose(ours(), ids, source=source + 10 * (source > 0)).codes == []


def test_a_side_that_cannot_be_tested_is_not_called_clean(monkeypatch):
    monkeypatch.setattr(subject, "FORGIVING", ())
    source, ids, _ = pairs()
    report = diagnose(ours(), ids, source=source[:, :1])
    assert report.codes == [] and "In the source" in report.skipped["order_blind"]


class Wrapped(nn.Module):
    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, ids):
        return self.call(self, ids)


@pytest.mark.parametrize("kept", ["attribute", "buffer", "closure", "one row", "memory"])
def test_a_wrapper_that_keeps_the_source_is_told_to_pass_it(kept):
    (source, ids, targets), model = pairs(), ours().eval()
    with torch.no_grad():
        memory, mask = model.encode(source)
    calls = {
        "attribute": lambda self, ids: model(self.source, ids),
        "buffer": lambda self, ids: model(self.saved[: len(ids)], ids),
        "closure": lambda self, ids: model(source[: len(ids)], ids),
        "one row": lambda self, ids: model(source[:1].expand(len(ids), -1), ids),
        "memory": lambda self, ids: model.decode(ids, memory[: len(ids)], mask[: len(ids)]),
    }
    wrapper = Wrapped(model, calls[kept])
    wrapper.source = source.clone()
    wrapper.register_buffer("saved", source.clone())
    model.encoder.requires_grad_(kept != "memory")
    model.source_embedding.requires_grad_(kept != "memory")
    report = diagnose(wrapper, ids, targets, causal=True)
    assert report.codes == [] and "future_leak" in report.passed, report
    for code in ("batch_leak", "padding_leak", "source_ignored"):
        assert "source=source" in report.skipped[code]


def test_bad_input():
    source, ids, _ = pairs()
    for given, message in [
        (None, "source= for an encoder-decoder"),
        (source[:2], "source has 2 rows, but ids has 5"),
        (source.float(), "source must be a tensor of integers"),
    ]:
        with pytest.raises(ValueError, match=message):
            diagnose(ours(), ids, source=given)
