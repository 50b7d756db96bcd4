import pytest
import torch
from torch import nn

import tfm_helpers as tfm
from tfm_helpers.core.decoding import greedy_decode

BOS, EOS = 2, 3
ENDS = {"bos_id": BOS, "eos_id": EOS}


def make_model(**options):
    model = tfm.EncoderDecoder(9, 7, 16, 2, 2, 32, dropout=0.5, embedding_std=1.0, **options)
    for layer in model.decoder.layers:
        layer.cross_attention.w_o.weight.data *= 10  # so that the source decides what is written
    return model.double()  # so that rounding cannot decide a close choice


def make_rows(count=12):
    return [torch.randint(1, 9, (int(torch.randint(1, 7, ())),)).tolist() for _ in range(count)]


def one_at_a_time(model, row, max_len):
    target = [BOS]
    while len(target) <= max_len:
        token = 1 + int(model(torch.tensor([row]), torch.tensor([target]))[0, -1, 1:].argmax())
        if token == EOS:
            break
        target.append(token)
    return target[1:]


class Copier(nn.Module):
    """Writes its source, then <eos>, then rubbish. It counts how often it is called."""

    def __init__(self):
        super().__init__()
        self.head, self.encoded, self.decoded = nn.Linear(1, 10), 0, 0

    def encode(self, source):
        self.encoded += 1
        return [[*(i for i in row if i), EOS, *[9] * 20] for row in source.tolist()], None

    def decode(self, target, memory, memory_mask):
        self.decoded += 1
        return torch.eye(10)[torch.tensor([row[: target.size(1)] for row in memory])]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"norm_first": False}, {"positions": "rope"}])
def test_a_padded_batch_equals_each_row_alone(seed, options):
    torch.manual_seed(seed)
    model, rows = make_model(**options).eval(), make_rows(6)
    expected = [one_at_a_time(model, row, 5) for row in rows]
    assert greedy_decode(model, tfm.pad(rows), **ENDS, max_len=5) == expected


def test_each_row_stops_at_its_own_end_and_the_loop_at_the_last():
    model, rows = Copier(), [[4, 5, 6], [], [7]]
    assert greedy_decode(model, tfm.pad(rows), **ENDS) == rows
    assert (model.encoded, model.decoded) == (1, 4)


@pytest.mark.parametrize("max_len", range(5))
def test_max_len_cuts_only_the_long_rows(max_len):
    rows = [[4, 5, 6], [7]]
    written = greedy_decode(Copier(), tfm.pad(rows), **ENDS, max_len=max_len)
    assert written == [row[:max_len] for row in rows]


def test_padding_is_never_written():
    model = make_model()
    model.head.bias.data[0], model.head.bias.data[5] = 200, 100
    assert greedy_decode(model, tfm.pad([[4]]), **ENDS, max_len=3) == [[5, 5, 5]]


def test_an_empty_batch_and_an_empty_source():
    model = make_model()
    model.head.bias.data[5] = 100
    assert greedy_decode(model, tfm.pad([]), **ENDS) == []
    assert greedy_decode(model, tfm.pad([[], [4]]), **ENDS, max_len=2) == [[5, 5], [5, 5]]


def test_dropout_is_off_and_every_mode_is_put_back():
    model, source = make_model(), tfm.pad(make_rows())
    model.encoder.eval()
    modes = [module.training for module in model.modules()]
    written = greedy_decode(model, source, **ENDS, max_len=6)
    assert [module.training for module in model.modules()] == modes
    assert written == greedy_decode(model.eval(), source, **ENDS, max_len=6)


def test_writing_past_the_models_positions_is_refused_and_the_mode_is_put_back():
    model = make_model(max_len=4)
    model.head.bias.data[5] = 100
    assert greedy_decode(model, tfm.pad([[4]]), **ENDS, max_len=4) == [[5] * 4]
    with pytest.raises(ValueError, match="max_len is 4"):
        greedy_decode(model, tfm.pad([[4]]), **ENDS, max_len=5)
    assert model.training


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bos_id": 0}, "bos_id"),
        ({"eos_id": 7}, "eos_id"),
        ({"max_len": -1}, "max_len"),
        ({"source": torch.tensor([4, 5])}, "batch, length"),
        ({"source": [[4, 5]]}, "pad"),
        ({"source": torch.ones(1, 2)}, "integers"),
        ({"source": torch.tensor([[9]])}, "knows 0 to 8"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        greedy_decode(make_model(), **{"source": tfm.pad([[4]]), **ENDS} | changes)


@pytest.mark.gpu
def test_cuda_writes_what_the_cpu_writes():
    model, source = make_model(), tfm.pad(make_rows(32))
    on_cpu = greedy_decode(model, source, **ENDS, max_len=8)
    assert len({tuple(row) for row in on_cpu}) > 3
    assert greedy_decode(model.cuda(), source.cuda(), **ENDS, max_len=8) == on_cpu
