import gc
import random

import pytest
import torch

import tfm_helpers as tfm
from tfm_helpers.applied.efficiency import peak_memory

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def classifier(device, dropout=0.0):
    return tfm.TransformerClassifier(50, 64, 4, 4, 256, dropout=dropout, max_len=1024).to(device)


def batch(device, rows, length):
    ids = torch.randint(1, 50, (rows, length), device=device)
    return ids, torch.randint(4, (rows,), device=device)


def step_memory(model, ids, readable=False):
    def step():
        logits = model(ids, return_weights=True)[0] if readable else model(ids)
        logits.sum().backward()
        model.zero_grad()

    return peak_memory(step)


def fit_memory(model, batches, **options):
    return peak_memory(
        lambda: tfm.fit(model, tfm.classification_loss, batches, epochs=1, **options)
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(5))
def test_the_peak_of_random_allocations_is_exact(device, seed):
    rng, live, totals = random.Random(seed), [], [0]

    def work():
        for _ in range(40):
            if live and rng.random() < 0.45:
                live.pop(rng.randrange(len(live)))
            else:
                dtype = rng.choice([torch.int8, torch.float16, torch.float64])
                live.append(torch.zeros(rng.randrange(500), dtype=dtype, device=device))
            totals.append(sum(tensor.nbytes for tensor in live))

    assert peak_memory(work) == max(totals)


def test_views_and_old_tensors_cost_nothing():
    old = torch.ones(10, 10)
    assert peak_memory(lambda: (old.T, old[2:], old.add_(1), torch.mul(old, 2, out=old))) == 0
    assert peak_memory(lambda: (old + 1).view(-1).unbind()) == 400


def test_a_view_keeps_its_whole_block_alive():
    assert peak_memory(lambda: (torch.zeros(100)[:1], torch.zeros(100))) == 800


def test_literal_resized_and_sparse_tensors_are_counted():
    old = torch.eye(10)
    assert peak_memory(lambda: torch.tensor([1.0, 2.0])) == 8
    assert peak_memory(lambda: torch.add(old, 1, out=torch.empty(0))) == 400
    assert peak_memory(old.to_sparse) == 10 * (4 + 2 * 8)


@pytest.mark.parametrize("device", DEVICES)
def test_the_backward_pass_is_counted(device):
    weight = torch.ones(1000, device=device, requires_grad=True)
    loss = (weight * 2).sum()
    assert peak_memory(loss.backward) >= 4000


def test_measuring_changes_no_result_and_repeats_exactly():
    model, (ids, _) = classifier("cpu"), batch("cpu", 2, 16)
    results = []
    peak_memory(lambda: results.append(model(ids)))
    torch.testing.assert_close(results[0], model(ids))
    assert step_memory(model, ids) == step_memory(model, ids)


def test_bad_input_and_errors_pass_through():
    with pytest.raises(ValueError, match="lambda"):
        peak_memory(torch.zeros(1))
    with pytest.raises(ZeroDivisionError):
        peak_memory(lambda: 1 / 0)
    assert peak_memory(lambda: torch.zeros(3)) == 12


@pytest.mark.parametrize("device", DEVICES)
def test_fused_attention_removes_the_square_of_the_length(device):
    model = classifier(device)
    short, long = batch(device, 1, 256)[0], batch(device, 1, 512)[0]
    assert step_memory(model, long, True) > 2.8 * step_memory(model, short, True)
    assert step_memory(model, long) < 2.1 * step_memory(model, short)


@pytest.mark.parametrize("device", DEVICES)
def test_accumulation_and_checkpointing_save_memory_in_fit(device):
    model, (ids, classes) = classifier(device), batch(device, 16, 64)
    plain = fit_memory(model, [(ids, classes)])
    parts = list(zip(ids.split(4), classes.split(4), strict=True))
    assert fit_memory(model, parts, accumulate=4) < 0.45 * plain
    assert fit_memory(model, [(ids, classes)], checkpoint_activations=True) < 0.55 * plain


@pytest.mark.gpu
@pytest.mark.parametrize("readable", [False, True])
def test_the_count_agrees_with_cudas_allocator(readable):
    model, (ids, _) = classifier("cuda"), batch("cuda", 32, 256)
    step_memory(model, ids, readable)  # cuBLAS takes its workspaces on first use
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    counted = step_memory(model, ids, readable)
    assert counted == pytest.approx(torch.cuda.max_memory_allocated() - before, rel=0.2)


@pytest.mark.gpu
def test_cuda_needs_about_as_much_as_the_cpu():
    cpu, cuda = (step_memory(classifier(d), batch(d, 8, 128)[0]) for d in ("cpu", "cuda"))
    assert cuda == pytest.approx(cpu, rel=0.25)


@pytest.mark.gpu
def test_fused_attention_on_cuda_stays_linear_with_dropout():
    model = classifier("cuda", dropout=0.1)
    short, long = (step_memory(model, batch("cuda", 2, length)[0]) for length in (512, 1024))
    assert long < 2.1 * short


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_saves_memory_on_cuda(precision):
    model, batches = classifier("cuda"), [batch("cuda", 32, 128)]
    share = fit_memory(model, batches, precision=precision) / fit_memory(model, batches)
    assert 0.45 < share < 0.8
