"""Mixed precision through `fit`: on CUDA it must learn what fp32 learns on the CPU."""

import pytest
import torch

import tfm_helpers as tfm


def train(device, **options):
    """Which of the ids 1 to 4 opens the row? The last row of each batch is all padding."""
    torch.manual_seed(0)
    ids, classes = torch.randint(5, 30, (640, 16)), torch.randint(4, (640,))
    ids[:, 0], ids[::2, 10:] = classes + 1, 0
    ids[31::32] = 0
    batches = list(zip(ids.split(32), classes.split(32), strict=True))
    model, dtypes = tfm.TransformerClassifier(30, 32, 2, 1, 64, dropout=0.0), set()
    model.head.register_forward_hook(lambda module, inputs, output: dtypes.add(output.dtype))
    history = tfm.fit(
        model, tfm.classification_loss, batches, epochs=10, lr=5e-3, device=device, **options
    )
    seen = set(dtypes)
    return model, history, seen, tfm.evaluate(model, tfm.classification_accuracy, batches)


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"accumulate": 2, "checkpoint_activations": True}])
@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.half)])
def test_it_learns_as_fp32_does_on_the_cpu(precision, dtype, options):
    _, reference, _, reference_accuracy = train("cpu", **options)
    model, history, dtypes, accuracy = train("cuda", precision=precision, **options)
    assert dtypes == {dtype}
    assert all(p.is_cuda and p.dtype == torch.float32 for p in model.parameters())
    assert history.step_loss[0] == pytest.approx(reference.step_loss[0], rel=0.03)
    assert min(accuracy, reference_accuracy) > 0.9


@pytest.mark.gpu
def test_fp16_reports_gradients_without_the_loss_scale():
    reference, history = train("cpu")[1], train("cuda", precision="fp16")[1]
    # The scaler may skip a first step that overflows, and that step has no finite norm.
    pairs = zip(history.step_grad_norm, reference.step_grad_norm, strict=True)
    norm, expected = next(pair for pair in pairs if pair[0] < float("inf"))
    assert expected / 5 < norm < expected * 5
