"""The pieces of chapters 07 and 08, written in other ways, and the script that takes them away."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tfm_helpers as tfm
from tfm_helpers.course.chapters import all_pieces, text_of
from tfm_helpers.course.edition import read_chapter
from tfm_helpers.course.keeping import FILE, IMPORTS, definitions
from tfm_helpers.course.solutions import solutions_text


def one_row_at_a_time(model, source, bos_id, eos_id, max_len):
    rows = []
    for row in source:
        written = [bos_id]
        while len(written) <= max_len and written[-1] != eos_id:
            written.append(model(row[None], torch.tensor([written]))[0, -1].argmax().item())
        rows.append([token for token in written[1:] if token != eos_id])
    return rows


def finished_rows_padded(model, source, bos_id, eos_id, max_len):
    encoded, target = model.eval().encode(source), torch.full_like(source[:, :1], bos_id)
    for _ in range(max_len):
        token = model.decode(target, *encoded).argmax(-1)[:, -1:]
        target = torch.hstack([target, token * (target != eos_id).all(1, keepdim=True)])
    return [[i for i in row[1:] if i not in (0, eos_id)] for row in target.tolist()]


def step_in(order):
    def step(model, optimiser, ids, classes, clip):
        loss = F.nll_loss(model.train()(ids).log_softmax(-1), classes)
        actions = {
            "zero": model.zero_grad,
            "backward": loss.backward,
            "clip": lambda: nn.utils.clip_grad_norm_(model.parameters(), clip),
            "step": optimiser.step,
        }
        for name in order.split():
            actions[name]()
        return float(loss.detach())

    return step


class HeadBeforeMean(nn.Module):
    def __init__(self, vocab_size, d_model, nhead, num_layers, dim_ff, num_classes, **options):
        super().__init__()
        std = options.pop("embedding_std", 0.02)
        embedding, encoder = tfm.my_pieces("MyEmbedding", "MyEncoder")
        self.head = nn.Linear(d_model, num_classes)
        self.encoder = encoder(d_model, nhead, num_layers, dim_ff, **options)
        self.embedding = embedding(vocab_size, d_model, std=std)

    def forward(self, ids):
        x = self.encoder(self.embedding(ids), (ids > 0)[:, None])
        return tfm.masked_mean(self.head(x), ids > 0)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("decoder_layer", tfm.DecoderLayer),
        ("decoder", tfm.Decoder),
        ("greedy_decode", one_row_at_a_time),
        ("greedy_decode", finished_rows_padded),
        ("classifier", HeadBeforeMean),
        ("train_step", step_in("zero backward clip step")),
        ("train_step", step_in("backward clip step zero")),
    ],
)
def test_another_right_answer_passes(name, answer):
    feedback = tfm.check(name, answer)
    assert feedback.passed, feedback.message


@pytest.mark.parametrize(
    ("order", "mistake"),
    [
        ("zero clip backward step", "not_clipped"),
        ("zero backward step clip", "not_clipped"),
        ("backward zero clip step", "no_update"),
        ("zero clip step", "no_update"),
    ],
)
def test_a_step_in_the_wrong_order_is_named(order, mistake):
    assert tfm.check("train_step", step_in(order)).mistake == mistake


def test_the_script_of_chapter_08_sorts_headlines_without_the_course(tmp_path, monkeypatch):
    cells = read_chapter(all_pieces()["MyClassifier"].notebook)["cells"]
    text = {cell["id"]: text_of(cell) for cell in cells}
    monkeypatch.chdir(tmp_path)

    vocab, labels = tfm.Vocabulary.build(["球赛电影"], min_freq=1), ["sports", "film"]
    settings = {"vocab_size": len(vocab), "d_model": 8, "nhead": 2, "num_layers": 1}
    settings |= {"dim_ff": 16, "num_classes": 2}
    torch.manual_seed(0)
    classifier, step = tfm.my_pieces("MyClassifier", "my_train_step")
    model, ids = classifier(**settings), tfm.pad([vocab.encode(t) for t in ("球赛", "电影?")])
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(40):
        step(model, optimiser, ids, torch.tensor([0, 1]), 1.0)
    names = {"model": model, "settings": settings, "vocab": vocab, "labels": labels}
    exec(f"import torch\nfrom pathlib import Path\n{text['save-and-load']}", names)

    shutil.move("saved_models/my_classifier.pt", tmp_path)
    pieces = [piece for piece in all_pieces().values() if piece.chapter <= "08"]
    sources = [definitions(solutions_text(piece.notebook))[piece.name] for piece in pieces]
    own = "\n\n".join([IMPORTS, "from collections.abc import Callable", *sources])
    (tmp_path / FILE).write_text(own, encoding="utf-8")
    script = re.search(r"```python\n(.*?)```", text["script"], re.DOTALL)[1]
    (tmp_path / "sort.py").write_text(script, encoding="utf-8")
    (tmp_path / "tfm_helpers.py").write_text("raise ImportError", encoding="utf-8")

    done = subprocess.run(
        [sys.executable, "sort.py", "球赛", "电影片"],
        env={**os.environ, "PYTHONIOENCODING": "utf-8"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.stdout.split() == ["球赛", "sports", "电影片", "film"], done.stderr
