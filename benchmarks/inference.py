"""What int8 and the key-value cache buy, for models of the default size, 256/8/4/1024."""

from functools import partial

import torch
from torch import Tensor, nn

import tfm_helpers as tfm
from tfm_helpers import generate, median_seconds, peak_memory, quantise_int8
from tfm_helpers.applied.quantisation import has_int8_kernel

from .table import table, target

Row = tuple[str, str, str, str]  # what was measured, the figures, the result, the target


def run(device: torch.device) -> list[str]:
    """Markdown lines. Times are medians of runs that took turns. int8 always runs on the CPU."""
    train, held_out = tfm.split(tfm.load_news(), (3, 1))
    vocab = tfm.Vocabulary.build(title for title, _ in train)
    labels = sorted({label for _, label in train})
    train_set, held_out_set = (tfm.TextDataset(rows, vocab, labels) for rows in (train, held_out))
    rows = [*_int8(train_set, held_out_set, len(vocab), device), _cache(len(vocab), device)]
    if device.type == "cuda":  # on a CPU without bf16 these steps would take many minutes
        rows += _mixed_precision(len(vocab), device)
    return table(("Measured", "Figures", "Result", "Target"), rows)


def _int8(
    train: tfm.TextDataset, held_out: tfm.TextDataset, vocab_size: int, device: torch.device
) -> list[Row]:
    torch.manual_seed(0)
    model = tfm.TransformerClassifier(vocab_size, dropout=0.0)
    shuffled = tfm.make_batches(train, shuffle=True, sort_by_length=True)
    tfm.fit(model, tfm.classification_loss, shuffled, epochs=2, lr=3e-4, device=device)
    models = {"fp32": model.cpu(), "int8": quantise_int8(model.cpu())}
    batches = list(tfm.make_batches(held_out, 32, sort_by_length=True))
    inputs = [ids for ids, _ in batches]
    titles = [tfm.pad([ids]) for ids, _ in held_out.items[:50]]
    rows = []
    for name, work, least in [
        (f"{len(held_out)} titles in batches of 32", inputs, 2),
        (f"{len(titles)} titles one at a time", titles, None),
    ]:
        seconds = median_seconds({kind: partial(_answer, m, work) for kind, m in models.items()}, 5)
        kernel = "" if has_int8_kernel() else ", without an int8 kernel"
        rows.append(_speed_row(f"int8 on the CPU{kernel}, {name}", seconds, least))
    fp32, int8 = (
        100 * tfm.evaluate(m, tfm.classification_accuracy, batches) for m in models.values()
    )
    accuracy = (
        f"int8 accuracy on {len(held_out)} held-out titles, after two epochs",
        f"fp32 {fp32:.1f}%, int8 {int8:.1f}%",
        f"{round(fp32 - int8, 1) + 0:.1f} points lost",
        target("at most 0.5", fp32 - int8 <= 0.5),
    )
    return [*rows, accuracy]


@torch.inference_mode()
def _answer(model: nn.Module, inputs: list[Tensor]) -> None:
    for ids in inputs:
        model(ids)


def _cache(vocab_size: int, device: torch.device) -> Row:
    """The time of a step does not depend on the weights, so this model is not trained."""
    torch.manual_seed(0)
    model = tfm.LanguageModel(vocab_size).to(device)
    write = partial(generate, model, torch.randint(2, vocab_size, (1, 8)), 256)
    seconds = median_seconds({"uncached": partial(write, use_cache=False), "cached": write}, 3)
    name = f"Key-value cache on {device.type}, 256 tokens after a prompt of 8"
    # One short text leaves a GPU mostly idle with or without a cache, so the target is the CPU's.
    return _speed_row(name, seconds, 4 if device.type == "cpu" else None)


def _mixed_precision(vocab_size: int, device: torch.device, size: int = 128) -> list[Row]:
    torch.manual_seed(0)
    model = tfm.TransformerClassifier(vocab_size).to(device)
    batch = torch.randint(2, vocab_size, (size, size)), torch.randint(4, (size,))
    fit = partial(tfm.fit, model, tfm.classification_loss, [batch] * 5, epochs=1, device=device)
    calls = {precision: partial(fit, precision=precision) for precision in ("fp32", "bf16")}
    fp32, bf16 = (peak_memory(call) / 1e6 for call in calls.values())
    name = f"bf16 on {device.type}, five training steps on {size} rows of {size} tokens"
    figures = f"fp32 {fp32:.0f} MB, bf16 {bf16:.0f} MB"
    memory = ("The peak memory of those steps", figures, f"{bf16 / fp32:.0%} of fp32", "none")
    return [_speed_row(name, median_seconds(calls), None), memory]


def _speed_row(name: str, seconds: dict[str, float], least: int | None) -> Row:
    before, after = seconds.values()
    figures = ", ".join(f"{kind} {1000 * time:.0f} ms" for kind, time in seconds.items())
    aim = "none" if least is None else target(f"at least {least}×", before / after >= least)
    return name, figures, f"{before / after:.1f}× as fast", aim
