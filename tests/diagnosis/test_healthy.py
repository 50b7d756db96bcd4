import copy
import math

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import tfm_helpers as tfm
from tfm_helpers.diagnosis import diagnose


def ours(**options):
    return tfm.TransformerClassifier(20, 16, 4, 1, 32, 3, **options)


def zeroed(model, *names):
    for name in names:
        nn.init.zeros_(model.get_parameter(name))
    return model


def tiny(model):
    for parameter in model.parameters():
        if parameter.dim() > 1:
            nn.init.normal_(parameter, std=0.02)
    return model


def frozen(model, part):
    model.get_submodule(part).requires_grad_(False)
    return model


class InBf16(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        with torch.autocast("cpu", torch.bfloat16):
            return self.model(ids).float()


def checkpointed(zoo):
    layer = nn.Linear(3, 3)
    model = zoo.Then(zoo.ByHand(), lambda x: checkpoint(layer, x, use_reentrant=True))
    model.layer = layer
    return model


HEALTHY = {
    "ours": lambda z: ours(),
    "ours_post_ln_large_embeddings": lambda z: ours(norm_first=False, embedding_std=1.0),
    "ours_rope_tiny": lambda z: tiny(ours(positions="rope")),
    "ours_lstm": lambda z: tfm.LSTMClassifier(20, 16, num_classes=3, pooling="last"),
    "torch_mean": lambda z: z.FromTorch(),
    "torch_first": lambda z: z.FromTorch(pooling="first"),
    "torch_last_tiny": lambda z: tiny(z.FromTorch(pooling="last", causal=True)),
    "zero_head": lambda z: zeroed(z.FromTorch(), "head.weight", "head.bias", "places.weight"),
    "frozen_embedding": lambda z: frozen(z.FromTorch(), "tokens"),
    "by_hand": lambda z: z.ByHand(),
    "fixed_length": lambda z: z.ByHand(fixed=True),
    "lstm": lambda z: z.Recurrent(),
    "gru": lambda z: z.Recurrent(kind=nn.GRU),
    "cnn_batch_norm": lambda z: z.Convolutional(),
    "log_softmax": lambda z: z.Then(z.ByHand(), nn.LogSoftmax(-1)),
    "tuple": lambda z: z.Then(z.ByHand(), lambda x: (x, None)),
    "dict": lambda z: z.Then(z.ByHand(), lambda x: {"logits": x}),
    "banned_class": lambda z: z.Then(z.ByHand(), nn.ConstantPad1d((0, 1), -math.inf)),
    "lazy": lambda z: z.Then(z.ByHand(), nn.LazyLinear(3)),
    "checkpointed": checkpointed,
    "double": lambda z: z.FromTorch().double(),
    "fp16": lambda z: z.ByHand().half(),
    "bf16": lambda z: z.FromTorch().bfloat16(),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_model_passes_every_check(zoo, name):
    report = diagnose(HEALTHY[name](zoo), *zoo.batch())
    assert (report.codes, list(report.skipped)) == ([], ["future_leak"]), report


def test_a_model_that_insists_on_bf16(zoo):
    assert diagnose(InBf16(zoo.ByHand()), *zoo.batch()).codes == []
    assert diagnose(InBf16(zoo.ByHand("no_mask")), zoo.batch()[0]).codes == ["padding_leak"]


@pytest.mark.parametrize("name", ["ours", "torch_mean", "cnn_batch_norm"])
def test_a_trained_model_that_is_very_sure(zoo, name):
    model, (ids, targets) = HEALTHY[name](zoo), zoo.batch()
    tfm.fit(model, tfm.classification_loss, [(ids, targets)], epochs=40, lr=0.03)
    model.head.weight.data *= 30
    assert diagnose(model, ids, targets).codes == []


@pytest.mark.parametrize("name", ["ours", "by_hand", "cnn_batch_norm"])
@pytest.mark.parametrize(
    "options",
    [
        {"lengths": [5]},
        {"lengths": [0]},
        {"lengths": [8, 8, 8, 8]},  # no padding, and as many rows as heads
        {"lengths": [8, 0, 3, 1, 2, 8, 5, 4]},  # an empty row, and as many rows as places
        {"left": True},
    ],
    ids=str,
)
def test_awkward_batches(zoo, name, options):
    report = diagnose(HEALTHY[name](zoo), *zoo.batch(**options))
    assert report.codes == [] and {"padding_leak", "batch_leak"} <= set(report.passed), report


def test_a_batch_of_one_token(zoo):
    assert diagnose(ours(), torch.tensor([[5]])).codes == []


def test_another_pad_id(zoo):
    model, (ids, _) = zoo.FromTorch(pad_id=19), zoo.batch(pad_id=19)
    assert diagnose(model, ids.int(), pad_id=19).codes == []
    assert diagnose(model, ids, pad_id=0).codes == ["padding_leak"]
    assert "padding_leak" in diagnose(model, ids, pad_id=None).skipped


def test_a_model_made_for_left_padding(zoo):
    model = zoo.Then(tfm.LanguageModel(20, 16, 4, 1, 32), lambda x: x[:, -1])
    assert diagnose(model, zoo.batch(left=True)[0]).codes == []
    assert diagnose(model, zoo.batch()[0]).codes == ["padding_leak"]


@pytest.mark.parametrize("positions", ["sinusoidal", "rope", "none"])
@pytest.mark.parametrize("left", [False, True])
def test_language_models(zoo, positions, left):
    model = tfm.LanguageModel(20, 16, 4, 1, 32, positions=positions)
    model.head.weight = model.embedding.tokens.weight
    ids = zoo.batch(left=left)[0]
    ids[:, 0] = ids[:, 0].clamp(max=1)  # rows that start alike and go on differently
    targets = ids[:, 1:].masked_fill(ids[:, 1:] == 0, -100)
    report = diagnose(model, ids[:, :-1], targets, causal=True)
    assert (report.codes, report.skipped) == ([], {}), report


def test_a_tagger_is_not_judged_on_its_padded_places(zoo):
    ids = zoo.batch()[0]
    assert diagnose(zoo.FromTorch(pooling=None), ids, ids % 3).codes == []
    causal_only = zoo.FromTorch("no_mask", pooling=None, causal=True)
    assert diagnose(causal_only, ids, causal=True).codes == []


def test_equal_rows_with_different_targets_are_not_the_models_fault(zoo):
    ids, targets = zoo.batch()
    ids[1], targets[5] = ids[0], -100
    assert "On 3 targets" in diagnose(zoo.ByHand(), ids, targets).passed["cannot_overfit"]


def test_a_single_logit(zoo):
    ids, targets = zoo.batch()
    assert "cannot_overfit" in diagnose(zoo.Then(ours(), nn.Linear(3, 1)), ids, targets % 2).passed


def test_a_bias_whose_gradient_cancels_exactly_is_not_dead(zoo):
    model = zoo.ByHand()
    model.b.bias.register_hook(torch.zeros_like)  # the keys' bias, without its rounding error
    assert diagnose(model, zoo.batch()[0]).codes == []


@pytest.mark.gpu
def test_cuda_agrees_with_the_cpu(zoo):
    ids, targets = zoo.batch()
    models = [ours(), zoo.FromTorch().half(), zoo.Recurrent(), zoo.Convolutional()]
    for model in [*models, zoo.FromTorch("no_mask"), zoo.ByHand("fused_dropout")]:
        on_gpu = copy.deepcopy(model).cuda()
        state = torch.cuda.get_rng_state()
        report, expected = diagnose(on_gpu, ids, targets), diagnose(model, ids, targets)
        assert (report.codes, list(report.passed)) == (expected.codes, list(expected.passed))
        assert torch.equal(torch.cuda.get_rng_state(), state) and torch.backends.cudnn.enabled
        torch.testing.assert_close(on_gpu.state_dict(), model.state_dict(), check_device=False)
