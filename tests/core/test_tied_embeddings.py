import copy

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import tfm_helpers as tfm

IDS = torch.tensor([[3, 9, 4, 1, 10], [5, 2, 0, 0, 0]])


def build(**options):
    torch.manual_seed(0)
    return tfm.LanguageModel(11, 16, 2, 1, 24, 0.0, positions="rope", **options)


def loss(model, ids):
    return F.cross_entropy(model(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten(), ignore_index=0)


def test_tying_is_optional_and_saves_one_matrix():
    plain, tied = build(), build(tie_embeddings=True)
    sizes = [sum(p.numel() for p in model.parameters()) for model in (plain, tied)]
    assert sizes[0] - sizes[1] == 11 * 16


def test_the_one_matrix_gets_the_gradients_of_both_uses():
    plain, tied = build(), build(tie_embeddings=True)
    plain.load_state_dict(tied.state_dict())
    for model in (plain, tied):
        loss(model, IDS).backward()
    assert_close(tied.head.weight.grad, plain.head.weight.grad + plain.embedding.tokens.weight.grad)


def test_it_stays_tied_through_training_checkpoints_and_copies(tmp_path):
    first, resumed = build(tie_embeddings=True), build(tie_embeddings=True)
    for model in (first, resumed):
        tfm.fit(model, loss, [IDS], [IDS], epochs=2, checkpoint=tmp_path, device="cpu")
    assert_close(resumed(IDS), first(IDS))
    for model in (first, resumed, copy.deepcopy(first).double()):
        assert model.head.weight is model.embedding.tokens.weight


def test_it_runs_on_the_meta_device():
    assert build(tie_embeddings=True).to("meta")(IDS.to("meta")).shape == (2, 5, 11)


@pytest.mark.gpu
def test_cuda_equals_the_cpu_and_stays_tied():
    model = build(tie_embeddings=True)
    on_gpu = copy.deepcopy(model).cuda()
    assert on_gpu.head.weight is on_gpu.embedding.tokens.weight
    assert_close(on_gpu(IDS.cuda()).cpu(), model(IDS), atol=1e-4, rtol=0)


@pytest.mark.parametrize("d_model", [32, 256, 768])
def test_a_tied_model_starts_near_the_loss_of_guessing_at_any_width(d_model):
    model = tfm.LanguageModel(200, d_model, 4, 2, tie_embeddings=True).eval()
    ids = torch.randint(1, 200, (8, 17))
    loss = torch.nn.functional.cross_entropy(model(ids[:, :-1]).mT, ids[:, 1:])
    assert loss.item() == pytest.approx(5.3, abs=0.5)  # ln 200
