"""The CRF against scoring every path."""

import copy
from itertools import pairwise, product

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tfm_helpers import CRF, fit

LENGTHS = [4, 2, 0, 1]
KEEP = torch.arange(4) < torch.tensor(LENGTHS)[:, None]


def problem(num_tags=3):
    crf = CRF(num_tags)
    for parameter in crf.parameters():
        torch.nn.init.normal_(parameter)
    tags = torch.randint(num_tags, (4, 4)).masked_fill(~KEEP, -100)
    return crf, torch.randn(4, 4, num_tags, requires_grad=True), tags


def every_path(crf, emissions):
    if not len(emissions):
        return {(): torch.tensor(0.0)}
    return {
        path: crf.start[path[0]]
        + sum(emissions[t, tag] for t, tag in enumerate(path))
        + sum(crf.transitions[i, j] for i, j in pairwise(path))
        + crf.end[path[-1]]
        for path in product(range(emissions.size(1)), repeat=len(emissions))
    }


@pytest.mark.parametrize("seed", range(6))
def test_it_equals_enumeration_in_value_gradient_and_best_path(seed):
    torch.manual_seed(seed)
    crf, emissions, tags = problem(num_tags=1 + seed % 3)
    listed = [every_path(crf, emissions[row, :n]) for row, n in enumerate(LENGTHS)]
    log_z = torch.stack([torch.stack(list(paths.values())).logsumexp(0) for paths in listed])
    score = torch.stack([p[tuple(t[t >= 0].tolist())] for p, t in zip(listed, tags, strict=True)])
    assert_close(crf.log_partition(emissions, KEEP), log_z)
    assert_close(crf.path_score(emissions, tags, KEEP), score)
    inputs = [emissions, *crf.parameters()]
    assert_close(
        torch.autograd.grad(crf(emissions, tags, KEEP).sum(), inputs),
        torch.autograd.grad((log_z - score).sum(), inputs),
    )
    best = [max(paths, key=paths.get) for paths in listed]
    assert crf.decode(emissions, KEEP).tolist() == [[*p, *[-100] * (4 - len(p))] for p in best]


def test_a_new_one_is_a_softmax_for_each_token():
    emissions, tags = torch.randn(2, 5, 4), torch.randint(4, (2, 5))
    expected = F.cross_entropy(emissions.mT, tags, reduction="none").sum(dim=1)
    assert_close(CRF(4)(emissions, tags), expected)
    assert torch.equal(CRF(4).decode(emissions), emissions.argmax(dim=-1))


def test_padding_may_hold_anything():
    crf, emissions, tags = problem()
    rubbish = emissions.masked_fill(~KEEP[:, :, None], torch.nan)
    loss = crf(rubbish, tags.masked_fill(~KEEP, 99), KEEP)
    assert_close(loss, crf(emissions, tags, KEEP))
    assert all(g.isfinite().all() for g in torch.autograd.grad(loss.sum(), list(crf.parameters())))
    assert torch.equal(crf.decode(rubbish, KEEP), crf.decode(emissions, KEEP))


def test_forbidden_steps_are_never_taken_and_leave_the_gradients_finite():
    crf, emissions = CRF(3), 5 * torch.randn(20, 6, 3)
    with torch.no_grad():
        crf.start[2] = crf.transitions[0, 2] = -torch.inf
    paths = crf.decode(emissions)
    before = F.pad(paths, (1, 0))[:, :-1]
    assert (paths == 2).any() and not ((before == 0) & (paths == 2)).any()
    crf(emissions, paths).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in crf.parameters())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_long_rows_of_large_scores_neither_overflow_nor_round_away(dtype):
    crf, emissions = problem()[0], (500 * torch.randn(1, 300, 3)).to(dtype)
    log_z = crf.log_partition(emissions)
    assert_close(log_z, crf.double().log_partition(emissions.double()).float(), rtol=1e-5, atol=0)


@pytest.mark.parametrize("shape", [(2, 0), (0, 3)])
def test_no_tokens_cost_nothing(shape):
    crf, emissions = problem()[0], torch.zeros(*shape, 3)
    assert crf(emissions, torch.zeros(shape, dtype=torch.long)).tolist() == [0] * shape[0]
    assert crf.decode(emissions).shape == shape


def test_bad_input_is_explained():
    crf, emissions, tags = problem()
    for arguments, message in [
        ((emissions[0], tags), r"\(batch, length, 3\)"),
        ((emissions[..., :2], tags), r"\(batch, length, 3\)"),
        ((emissions, tags, KEEP.long()), "must be boolean"),
        ((emissions, tags, KEEP[:, None]), "must be boolean"),
        ((emissions, tags, KEEP.flip(1)), "Pad on the right"),
        ((emissions, tags[:, 1:], KEEP), "one for each token"),
        ((emissions, tags), "from 0 to 2"),
        ((emissions, tags + 3, KEEP), "from 0 to 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            crf(*arguments)
    with pytest.raises(ValueError, match="at least 1"):
        CRF(0)


@pytest.mark.gpu
def test_cuda_equals_the_cpu():
    crf, emissions, tags = problem()
    on_gpu = copy.deepcopy(crf).cuda()
    loss = on_gpu(emissions.cuda(), tags.cuda(), KEEP.cuda())
    assert_close(loss.cpu(), crf(emissions, tags, KEEP), atol=1e-4, rtol=0)
    assert_close(on_gpu.decode(emissions.cuda(), KEEP.cuda()).cpu(), crf.decode(emissions, KEEP))


def with_bio_rules(forbidden):
    """The tags are O, B and I. No I may come first, or after an O."""
    crf = CRF(3)
    crf.start.data[2] = crf.transitions.data[0, 2] = forbidden
    return crf


def test_forbidden_steps_get_the_gradients_of_very_unlikely_ones():
    tags, keep = (
        torch.tensor([[0, 0, 1, 2], [1, 0, 0, 0]]),
        torch.arange(4) < torch.tensor([[4], [2]]),
    )
    scores, results = torch.randn(2, 4, 3), []
    for forbidden in (-torch.inf, -1e4):
        crf, emissions = with_bio_rules(forbidden), scores.clone()
        emissions[0, 0, 1] = forbidden  # so that no path reaches I at the second place
        loss = crf(emissions.requires_grad_(), tags, keep)
        results.append([loss, *torch.autograd.grad(loss.sum(), [emissions, *crf.parameters()])])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_forbidden_steps_stay_forbidden_in_training(device):
    crf, batch = with_bio_rules(-torch.inf), (torch.randn(1, 3, 3), torch.tensor([[1, 2, 0]]))
    history = fit(crf, lambda crf, batch: crf(*batch).mean(), [batch], lr=0.1, device=device)
    assert history.train_loss[-1] < history.train_loss[0]
    assert crf.transitions.isneginf().sum() == 1 and not crf.transitions.isnan().any()
