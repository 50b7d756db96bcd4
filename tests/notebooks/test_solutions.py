"""`check` runs the folded solutions, so something else must say that they are right."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

import tfm_helpers as tfm
from tfm_helpers.applied.lora import LoRALinear
from tfm_helpers.course import finding_exercises as exercises
from tfm_helpers.course.chapters import tags_of
from tfm_helpers.support import material


def variant(chapter, name):
    """A function from which a chapter makes wrong answers. With nothing changed, it is right."""
    (file,) = (f for f in material.material_files("exercises.py") if f.parent.name[:2] == chapter)
    return getattr(material.load(file), name)


def layer_parameters(d_model, nhead, dim_ff):
    layer = torch.nn.TransformerEncoderLayer(d_model, nhead, dim_ff, device="meta")
    return sum(parameter.numel() for parameter in layer.parameters())


def both_ends(ids, max_len):
    kept = list(ids)
    del kept[(max_len + 1) // 2 : max(0, len(ids) - max_len // 2)]
    return kept


def first_of_each(rows):
    keys = ["".join(text.split()).lower() for text, _ in rows]
    return [rows[place] for place in sorted({keys.index(key) for key in keys})]


def precision_recall(truth, predicted, label):
    given, true = ({i for i, x in enumerate(row) if x == label} for row in (predicted, truth))
    return tuple(len(given & true) / len(places) if places else 0.0 for places in (given, true))


def sure_enough(probabilities, targets, threshold):
    rows = zip(probabilities, targets, strict=True)
    marks = torch.tensor([float(p.argmax() == y) for p, y in rows if p.max() >= threshold])
    return len(marks) / len(targets), marks.mean().item()


def padded_positions(ids):
    return torch.tensor([[int(row[:i].count_nonzero()) for i in range(len(row))] for row in ids])


def banned_tokens(written, n):
    grams = set(zip(*(written[i:] for i in range(n)), strict=False))
    return [token for token in sorted(set(written)) if (*written[1 - n :], token) in grams]


def hold_out():
    cut_at = variant("11", "_cut_at")
    return variant("11", "_hold_out_with")(lambda rows: cut_at(rows, len(rows) - len(rows) // 4))


SECOND_OPINIONS = {
    "softmax": lambda scores: F.softmax(scores, -1),
    "unmasked_attention": tfm.attention,
    "scaled_attention": tfm.attention,
    "join_heads": tfm.join_heads,
    "multi_head_attention": tfm.MultiHeadAttention,
    "attention_pooling": lambda x, query: tfm.attention(query[None], x, x)[0][:, 0],
    "split_heads": tfm.split_heads,
    "merge_pair": variant("04", "_merge"),
    "positional_encoding": tfm.sinusoids,
    "grid_positions": variant("04", "_grid_with")(lambda *halves: torch.cat(halves, -1)),
    "layer_norm": lambda x, w, b, eps=1e-5: F.layer_norm(x, w.shape, w, b, eps),
    "layer_parameters": layer_parameters,
    "rms_norm": lambda x, w, eps=1e-5: F.rms_norm(x, w.shape, w, eps),
    "attention": tfm.attention,
    "masked_mean": tfm.masked_mean,
    "real_token_mean": tfm.masked_mean,
    "subsequent_mask": tfm.subsequent_mask,
    "combined_mask_bug": lambda ids: (ids != 0)[:, None].repeat(1, ids.size(1), 1).tril(),
    "shift_targets": lambda target: target.unfold(1, 2, 1).unbind(-1),
    "lr_schedule": tfm.warmup_cosine,
    "early_stopping_bug": variant("08", "_stopping")(),
    "keep_both_ends": both_ends,
    "accumulation_bug": lambda x, y, size: F.cross_entropy(x.mT, y, ignore_index=0),
    "drop_copies": first_of_each,
    "precision_recall": precision_recall,
    "sure_enough": sure_enough,
    "hold_out_bug": hold_out(),
    "final_score_bug": variant("12", "_reporting")(),
    "character_tags": variant("13", "_spelling")(),
    "entity_f1": variant("13", "_f1"),
    "allowed_transitions": variant("13", "_allowing")(variant("13", "_may_follow")),
    "padded_positions": padded_positions,
    "smoothed_loss": lambda x, y, e: F.cross_entropy(x, y, ignore_index=0, label_smoothing=e),
    "banned_tokens": banned_tokens,
    "spread_tags": variant("16", "_spreading")(),
    "answer_loss": lambda x, ids, keep: F.cross_entropy(x[keep.roll(-1, 1)], ids[keep]),
    "mark_answers": variant("18", "_marking")(),
    "lora": LoRALinear,
    "merge_lora_bug": lambda w, a, b, alpha: torch.addmm(w, b, a, alpha=alpha / b.size(1)),
    "dpo_loss": lambda c, r, c0, r0, beta: F.softplus(beta * (r - r0 - c + c0)).mean(),
}


@pytest.mark.parametrize("name", SECOND_OPINIONS)
def test_the_folded_solution_agrees_with_a_second_opinion(name):
    feedback = tfm.check(name, SECOND_OPINIONS[name])
    assert feedback.passed, feedback.message


def test_a_check_loads_one_chapter_and_runs_no_set_up_cell():
    code = """import sys, torch, tfm_helpers
before = str(torch.tensor([1 / 3]))
assert tfm_helpers.check("combined_mask_bug", lambda ids: ids).status == "wrong"
assert str(torch.tensor([1 / 3])) == before and "matplotlib" not in sys.modules
print(*(name for name in sys.modules if name.startswith("chapter_")))"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8")
    assert done.stdout.split() == ["chapter_06_masks_exercises"], done.stderr


@pytest.fixture
def course(tmp_path, monkeypatch):
    """A copy of chapters 00 and 01, in which `check` looks."""
    for name in ("00_start_here", "01_rnn_vs_attention"):
        shutil.copy(material.course_folder() / f"{name}.ipynb", tmp_path)
        shutil.copytree(material.course_folder() / "material" / name, tmp_path / "material" / name)
    for module in (material, exercises):
        monkeypatch.setattr(module, "course_folder", lambda: tmp_path)
    return tmp_path


def replace(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")


def softmax(scores):
    return scores.softmax(-1)


def test_the_folded_solution_is_the_one_that_check_runs(course):
    path = course / "00_start_here.ipynb"
    notebook = json.loads(path.read_bytes())
    folded = next(cell for cell in notebook["cells"] if "solution" in tags_of(cell))
    folded["source"] = "```python\ndef my_softmax(scores):\n    return 2 * scores\n```"
    path.write_text(json.dumps(notebook), encoding="utf-8")
    assert tfm.check("softmax", lambda s: s + s) and not tfm.check("softmax", softmax)


def test_working_in_the_courses_own_notebook_does_no_harm(course):
    path = course / "00_start_here.ipynb"
    notebook = json.loads(path.read_bytes())
    scratch = {"cell_type": "code", "metadata": {}, "source": "def my_softmax(:"}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell["source"] = ["%matplotlib inline\n", "import no_such_module\n", *cell["source"]]
    notebook["cells"] = [each for cell in notebook["cells"] for each in (cell, scratch)]
    path.write_text(json.dumps(notebook), encoding="utf-8")
    assert tfm.check("softmax", softmax)


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        (
            "material/01_rnn_vs_attention/exercises.py",
            "EXERCISES =",
            "EXERCISES = =",
            "SyntaxError",
        ),
        ("01_rnn_vs_attention.ipynb", "def my_rnn_step", "def my_step", "'my_rnn_step'"),
    ],
)
def test_a_broken_chapter_is_named_and_spoils_no_other(course, file, old, new, words):
    replace(course / file, old, new)
    feedback = tfm.check("forget_bias", softmax)
    assert feedback.status == "error" and "not in your answer" in feedback.message
    assert "01_rnn_vs_attention" in feedback.message and words in feedback.message
    assert tfm.check("softmax", softmax)
