"""One training step of a 256/8/4/1024 classifier with dropout 0.1, in fp32, on 32 real titles."""

from collections.abc import Callable
from functools import partial
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import tfm_helpers as tfm
from tfm_helpers.core.training import Stepper, count_rows

from .table import table, target

D_MODEL, NHEAD, LAYERS, DIM_FF, DROPOUT = 256, 8, 4, 1024, 0.1
Batches = list[tuple[Tensor, Tensor]]


class Textbook(nn.Module):
    def __init__(self, vocab_size: int):
        super().__init__()
        self.embedding = tfm.TokenEmbedding(vocab_size, D_MODEL, DROPOUT)
        layer = nn.TransformerEncoderLayer(D_MODEL, NHEAD, DIM_FF, DROPOUT, batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, LAYERS), nn.Linear(D_MODEL, 4)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.encoder(self.embedding(ids), src_key_padding_mask=ids == 0)
        return self.head(tfm.masked_mean(x, ids != 0))


def run(device: torch.device) -> list[str]:
    torch.manual_seed(0)
    rows = tfm.load_news()
    vocab = tfm.Vocabulary.build(title for title, _ in rows)
    data = tfm.TextDataset(rows, vocab, sorted({label for _, label in rows}))
    loader = tfm.make_batches(data, 32, shuffle=True, sort_by_length=True)
    batches = [(ids.to(device), y.to(device)) for ids, y in islice(loader, 6)]
    padded = [(F.pad(ids, (0, 128 - ids.size(1))), y) for ids, y in batches]
    sizes = len(vocab), D_MODEL, NHEAD, LAYERS, DIM_FF, 4, DROPOUT
    fast = tfm.FastClassifier(*sizes, embedding_dropout=DROPOUT).to(device)
    calls = {
        "`FastClassifier`": _our_steps(fast, batches),
        "`nn.TransformerEncoder`, padded to 128": _textbook_steps(len(vocab), padded),
        "`nn.TransformerEncoder`, the same batches": _textbook_steps(len(vocab), batches),
        "`TransformerClassifier`, the same batches": _our_steps(
            tfm.TransformerClassifier(*sizes).to(device), batches
        ),
        "The matrix products alone": _products(batches),
    }
    seconds = tfm.median_seconds(calls, 5)
    ours, padded_time, sorted_time, _, products = seconds.values()
    targets = [
        "",
        target("at least 10×", padded_time / ours >= 10),
        target("at least 1.5×", sorted_time / ours >= 1.5),
        "",
        target(f"the step takes {ours / products:.2f}× this; at most 1.5×", ours <= 1.5 * products),
    ]
    aims = targets if device.type == "cpu" else [""] * len(targets)  # they are for two cores
    lines = [
        (name, f"{1000 * time / len(batches):.1f}", f"{time / ours:.2f}×", aim)
        for (name, time), aim in zip(seconds.items(), aims, strict=True)
    ]
    return table(("Step", "ms", "Against the first", "Target"), lines)


def _our_steps(model: nn.Module, batches: Batches) -> Callable[[], object]:
    stepper = Stepper(model, tfm.classification_loss, count_rows, 0.01, 1e-8, 1.0, "fp32")  # fit's
    return lambda: [stepper.step([batch], 1e-4, None) for batch in batches]


def _textbook_steps(vocab_size: int, batches: Batches) -> Callable[[], object]:
    model = Textbook(vocab_size).to(batches[0][0].device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=0.01)

    def step(batch: tuple[Tensor, Tensor]) -> float:
        optimizer.zero_grad()
        loss = tfm.classification_loss(model, batch)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.item()

    return lambda: [step(batch) for batch in batches]


def _products(batches: Batches) -> Callable[[], object]:
    """Each product of the layers once forward and twice backward, with nothing in between."""
    new, d_k = partial(torch.randn, device=batches[0][0].device), D_MODEL // NHEAD
    widths = [(D_MODEL, 3 * D_MODEL), (D_MODEL, D_MODEL), (D_MODEL, DIM_FF), (DIM_FF, D_MODEL)]
    weights = [new(wide, narrow).T for narrow, wide in widths]
    pairs = []
    for ids, _ in batches:
        heads, length = len(ids) * NHEAD, ids.size(1)
        forward = [(new(ids.numel(), len(weight)), weight) for weight in weights]
        forward += [(new(heads, length, d_k), new(heads, d_k, length))]
        forward += [(new(heads, length, length), new(heads, length, d_k))]
        for left, right in forward:
            slope = left @ right
            pairs += [(left, right), (slope, right.mT), (slope.mT, left)] * LAYERS

    def multiply() -> None:
        for left, right in pairs:
            torch.matmul(left, right)

    return multiply
