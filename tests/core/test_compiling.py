"""Every model is one graph, and `compile=True` changes the results by rounding at most."""

import copy
import math
import shutil

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import tfm_helpers as tfm

NGRAMS = torch.tensor([[3, 9, 0], [7, 8, 6]])
NOISE = {"ngrams": NGRAMS, "embedding_dropout": 0.2}
MODELS = {
    "classifier": lambda: tfm.TransformerClassifier(11, 8, 2, 1, 12),
    "fast": lambda: tfm.FastClassifier(11, 8, 2, 1, 12, 4, 0.2, token_dropout=0.3, **NOISE),
    "few_rows": lambda: tfm.FewRowsClassifier(11, 8, 2, 1, 12, ngrams=NGRAMS, token_dropout=0.3),
    "lstm": lambda: tfm.LSTMClassifier(11, 4),
    "encoder_decoder": lambda: tfm.EncoderDecoder(11, 11, 8, 2, 1, 12, positions="learned"),
    "language_model": lambda: tfm.LanguageModel(11, 8, 2, 1, 12, positions="rope"),
    "tagger": lambda: tfm.Tagger(11, 4, 8, 2, 1, 12, crf=True, unk_rate=0.2, **NOISE),
    "bert": lambda: tfm.Bert(11, 8, 2, 1, 12, num_classes=4),
    "llama": lambda: tfm.Llama(11, 8, 2, 1, 12, kv_heads=1),
    "lora": lambda: tfm.add_lora(tfm.Llama(11, 8, 2, 1, 12), 2),
    "int8": lambda: tfm.quantise_int8(tfm.TransformerClassifier(11, 8, 2, 1, 12)),
}
IDS = torch.tensor([[3, 9, 4, 1, 10], [7, 8, 6, 0, 0], [0, 0, 0, 0, 0]])


@pytest.fixture(autouse=True)
def nothing_compiled_yet():
    torch.compiler.reset()


@pytest.fixture
def graphs(monkeypatch):
    """Counts the graphs, which are run as they are: that needs no C++ compiler."""
    counter, real = CompileCounterWithBackend("eager"), torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, options, **rest: real(f, backend=counter, **rest)
    )
    return counter


def make(name):
    model = MODELS[name]()
    for parameter in model.parameters():  # some start at zero, where no mistake would show
        torch.nn.init.normal_(parameter, std=0.4)
    return model


@pytest.mark.parametrize(
    ("name", "training"),
    [(name, name != "int8") for name in MODELS] + [("fast", False), ("tagger", False)],
)
def test_it_is_one_graph_with_the_same_logits_and_gradients(name, training):
    model, results = make(name).train(training), []
    weights = [p for p in model.parameters() if p.requires_grad]
    backend = "aot_eager" if training else "eager"  # the first compiles the backward pass too
    for run in (model, torch.compile(model, fullgraph=True, backend=backend)):
        torch.manual_seed(1)
        with torch._dynamo.config.patch(allow_rnn=name == "lstm"):
            logits = run(IDS, IDS) if name == "encoder_decoder" else run(IDS)
        results.append([logits])
        if training:
            results[-1] += torch.autograd.grad(logits.sum(), weights, materialize_grads=True)
    assert_close(*results, atol=1e-4, rtol=1e-4)


def batches(name, sizes):
    ids = [torch.randint(1, 11, size) for size in sizes]
    return [(x, x % 4 if name == "tagger" else x[:, 0] % 4) for x in ids]


def assert_trains_alike(name, sizes, loss=tfm.classification_loss, **options):
    model, data, runs = make(name), batches(name, sizes), []
    loss = tfm.Tagger.loss if name == "tagger" else loss
    for compile in (False, True):
        torch.manual_seed(1)
        history = tfm.fit(copy.deepcopy(model), loss, data, epochs=2, compile=compile, **options)
        runs.append(history.step_loss + history.step_grad_norm)
    assert runs[1] == pytest.approx(runs[0], rel=1e-3)


@pytest.mark.parametrize("name", ["classifier", "fast", "tagger"])
def test_fit_needs_no_new_graph_for_a_new_length(name, graphs):
    assert_trains_alike(name, [(5, 7), (6, 9)], accumulate=2)
    first = graphs.frame_count
    assert_trains_alike(name, [(3, 10), (7, 13), (9, 6), (5, 17)])
    assert 0 < first == graphs.frame_count


def test_a_loss_that_is_not_one_graph_trains_alike_too(graphs):
    assert_trains_alike("fast", [(5, 7), (6, 9)], loss=tfm.adversarial_loss)


def test_a_compiled_run_reports_nan_and_resumes(graphs, tmp_path):
    model, data = make("classifier"), batches("classifier", [(5, 7)] * 2)
    options = {"epochs": 2, "compile": True, "checkpoint": tmp_path}
    runs = [tfm.fit(model, tfm.classification_loss, data, **options) for _ in range(2)]
    assert runs[0].step_loss == runs[1].step_loss and graphs.frame_count == 1
    model.head.bias.data[0] = math.nan
    with pytest.raises(tfm.NonFiniteLossError, match="at step 1"):
        tfm.fit(model, tfm.classification_loss, data, compile=True)


def assert_writes_alike(model, shape, **options):
    ids, texts = torch.randint(1, 11, shape), []
    for compile in (False, True):
        torch.manual_seed(1)
        texts.append(tfm.generate(model, ids, 12, compile=compile, **options))
    assert torch.equal(*texts)


@pytest.mark.parametrize("name", ["language_model", "llama"])
def test_generate_needs_one_graph_for_all_tokens_and_prompts(name, graphs):
    model = make(name)
    assert_writes_alike(model, (3, 5))
    assert_writes_alike(model, (2, 9), top_p=0.9, end_id=4)
    assert_writes_alike(model, (4, 2))
    assert graphs.frame_count == 1
    assert_writes_alike(model, (4, 2), prefix=tfm.read_prefix(model, IDS[:1]))
    assert graphs.frame_count <= 2
    with pytest.raises(ValueError, match="the model knows 0 to 10"):
        tfm.generate(model, [[11]], 3, compile=True)


@pytest.mark.may_skip_on("linux", "darwin", "win32")
@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_the_real_compiler_writes_the_same_text():
    assert_writes_alike(make("llama"), (1, 5))


@pytest.mark.gpu
def test_cuda_graphs_train_and_write_as_plain_cuda_does():
    assert_trains_alike("classifier", [(5, 7), (6, 9)] * 3)
    assert_trains_alike("classifier", [(5, 7), (6, 9)] * 3, accumulate=2)
    assert_writes_alike(make("llama").cuda(), (3, 5))
