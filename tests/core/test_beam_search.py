import itertools
import math

import pytest
import torch

import tfm_helpers as tfm

BOS, EOS = 2, 3
ENDS = {"bos_id": BOS, "eos_id": EOS}
OPTIONS = [{}, {"norm_first": False}, {"positions": "rope"}]


def make_model(size=7, **options):
    model = tfm.EncoderDecoder(9, size, 16, 2, 2, 32, dropout=0.5, embedding_std=1.0, **options)
    for layer in model.decoder.layers:
        layer.cross_attention.w_o.weight.data *= 10  # so that the source decides what is written
    return model.double().eval()  # so that rounding cannot decide a close choice


def make_rows(count):
    return [torch.randint(1, 9, (int(torch.randint(1, 7, ())),)).tolist() for _ in range(count)]


@torch.no_grad()
def log_probability(model, row, labels):
    logits = model(torch.tensor([row]), torch.tensor([[BOS, *labels[:-1]]]))[0]
    return float(logits.log_softmax(-1)[range(len(labels)), labels].sum())


@torch.no_grad()
def plain_search(model, row, width, max_len):
    """One sentence, one hypothesis at a time, and no cache."""
    live, ended = [([], 0.0)], []
    for _ in range(max_len):
        candidates = []
        for ids, total in live:
            chances = model(torch.tensor([row]), torch.tensor([[BOS, *ids]]))[0, -1].log_softmax(-1)
            candidates += [([*ids, i], total + float(chances[i])) for i in range(1, len(chances))]
        kept = sorted(candidates, key=lambda c: -c[1])[: width - len(ended)]
        ended += [(ids[:-1], total) for ids, total in kept if ids[-1] == EOS]
        live = [(ids, total) for ids, total in kept if ids[-1] != EOS]
    return as_dict(ended + live)


def as_dict(hypotheses):
    return {tuple(ids): total for ids, total in hypotheses}


def test_a_beam_with_room_for_everything_equals_exhaustive_search():
    model, rows = make_model(5), make_rows(3)
    model.head.bias.data[EOS] -= 1
    targets = [ids for n in range(4) for ids in itertools.product([1, 2, 4], repeat=n)]
    every = [{ids: log_probability(model, row, [*ids, EOS]) for ids in targets} for row in rows]
    winners = []
    for alpha in (0.0, 0.6, 1.0, 2.0):
        options = {"width": 121, "max_len": 4, "length_penalty": alpha}
        written = tfm.beam_search(model, tfm.pad(rows), **ENDS, **options)
        for ids, totals in zip(written, every, strict=True):
            merits = {
                target: total / (len(target) + 1) ** alpha for target, total in totals.items()
            }
            assert tuple(ids) == max(merits, key=merits.get)
        winners.append(written)
    assert winners[0] != winners[-1]  # so the penalty was put to the test


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_width_one_is_greedy_decoding(options, alpha):
    model, source = make_model(**options), tfm.pad(make_rows(24))
    greedy = tfm.greedy_decode(model, source, **ENDS, max_len=6)
    assert len({tuple(ids) for ids in greedy}) > 1
    assert (
        tfm.beam_search(model, source, **ENDS, width=1, length_penalty=alpha, max_len=6) == greedy
    )


@pytest.mark.parametrize(("options", "width"), [*zip(OPTIONS, (2, 3, 4), strict=True), ({}, 9)])
def test_a_padded_batch_equals_each_row_alone_and_a_search_without_the_cache(options, width):
    model, rows = make_model(**options), make_rows(4)
    model.head.bias.data[EOS] += 1.5
    search = {**ENDS, "width": width, "max_len": 5, "return_all": True}
    together = tfm.beam_search(model, tfm.pad(rows), **search)
    assert len({len(ids) for hypotheses in together for ids, _ in hypotheses}) > 1
    for row, hypotheses in zip(rows, together, strict=True):
        [alone] = tfm.beam_search(model, tfm.pad([row]), **search)
        assert len(hypotheses) == width
        assert [ids for ids, _ in hypotheses] == [ids for ids, _ in alone]
        assert as_dict(hypotheses) == pytest.approx(plain_search(model, row, width, 5))


def test_a_target_that_was_cut_short_wins_only_if_none_ended():
    model, source = make_model(), tfm.pad([[4]])
    model.head.bias.data[[0, 5, EOS]] = torch.tensor([200.0, 100.0, 50.0]).double()
    assert tfm.beam_search(model, source, **ENDS, width=1, max_len=3) == [[5, 5, 5]]  # no padding
    assert tfm.beam_search(model, source, **ENDS, width=2, max_len=3) == [[]]


def test_an_empty_batch_an_empty_source_and_no_room_to_write():
    model = make_model()
    assert tfm.beam_search(model, tfm.pad([]), **ENDS) == []
    assert tfm.beam_search(model, tfm.pad([[4], [5]]), **ENDS, max_len=0) == [[], []]
    found = tfm.beam_search(model, tfm.pad([[], [1, 1]]), **ENDS, max_len=3, return_all=True)
    assert [sum(math.isfinite(total) for _, total in row) for row in found] == [4, 4]


def test_dropout_is_off_and_the_mode_is_put_back():
    model, source = make_model(), tfm.pad(make_rows(8))
    expected = tfm.beam_search(model, source, **ENDS, max_len=5)
    assert tfm.beam_search(model.train(), source, **ENDS, max_len=5) == expected
    assert all(module.training for module in model.modules())


def test_going_past_the_models_positions_is_refused():
    model = make_model(max_len=4)
    model.head.bias.data[5] = 100
    for source, max_len in (([[4] * 5], 2), ([[4]], 5)):
        with pytest.raises(ValueError, match="max_len is 4"):
            tfm.beam_search(model, tfm.pad(source), **ENDS, max_len=max_len)


def test_a_model_that_gives_nan_is_reported():
    model = make_model()
    model.head.bias.data[4] = math.nan
    with pytest.raises(ValueError, match="not finite"):
        tfm.beam_search(model, tfm.pad([[4]]), **ENDS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"width": 0}, "width"),
        ({"width": 2.0}, "width"),
        ({"length_penalty": -1}, "length_penalty"),
        ({"length_penalty": math.nan}, "length_penalty"),
        ({"eos_id": 7}, "eos_id"),
        ({"max_len": -1}, "max_len"),
        ({"source": [[4, 5]]}, "pad"),
        ({"source": torch.tensor([[9]])}, "knows 0 to 8"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        tfm.beam_search(make_model(), **{"source": tfm.pad([[4]]), **ENDS} | changes)


@pytest.mark.gpu
def test_cuda_writes_what_the_cpu_writes():
    model, source = make_model(), tfm.pad(make_rows(32))
    on_cpu = tfm.beam_search(model, source, **ENDS, max_len=8)
    assert tfm.beam_search(model.cuda(), source.cuda(), **ENDS, max_len=8) == on_cpu
