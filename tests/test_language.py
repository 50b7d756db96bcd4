"""The helpers in Chinese: every text has one translation, and real calls use it."""

import ast
import math
import re
import tomllib
from functools import cache
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tfm_helpers as tfm
from tfm_helpers.course.chapters import all_chapters
from tfm_helpers.course.exercise import Question
from tfm_helpers.course.finding_exercises import all_exercises, exercises_by_chapter
from tfm_helpers.diagnosis.faults import FAULTS, troubleshooting_table
from tfm_helpers.support.language import chinese, current_language, say, speaking, translation_files
from tfm_helpers.support.material import material_files

PACKAGE = Path(tfm.__file__).parent
DIAGRAMS = {  # each with its chapter's folder
    name: file.parent
    for file in material_files("diagrams.py")
    for name in re.findall(r"^def draw_(\w+)", file.read_text(encoding="utf-8"), re.MULTILINE)
}
FIELD = re.compile(r"\{\w+[^{}]*\}")  # with its format, such as {share:.1%}
HANZI = re.compile(r"[一-鿿]")
ENGLISH = re.compile(r"\b[A-Za-z]+ [a-z]+ [a-z]+\b|\b(?:the|is|of|and|not|your)\b")
# What a diagram may leave as it is: a shape, a special token, or the name of a function.
CODE = re.compile(r"\([\w\s]*,[\w,\s]*\)|<\w+>|tanh|softmax|Transformer")


@cache
def source_nodes():
    files = {*PACKAGE.rglob("*.py"), *material_files("*.py")}
    trees = (ast.parse(file.read_text(encoding="utf-8")) for file in files)
    return [node for tree in trees for node in ast.walk(tree)]


def exercise_texts(chapter):
    for exercise in exercises_by_chapter()[chapter]:
        if isinstance(exercise, Question):
            yield from (exercise.explanation, *exercise.wrong.values(), *exercise.leads.values())
        else:
            yield from (mistake.advice for mistake in exercise.mistakes)


@cache
def labels(diagram, language="en"):
    pytest.importorskip("seaborn")
    import matplotlib.pyplot as plt

    from tfm_helpers import plots

    with speaking(language), plt.rc_context():
        ax = plots.diagram(diagram)
    plt.close(ax.figure)
    return [text.get_text() for text in ax.texts]


def backgrounds(chapter):
    return {item.background for item in chapter.homework if item.background}


def translations(file):
    return tomllib.loads(file.read_text(encoding="utf-8")) if file.exists() else {}


def untranslated(texts):
    return sorted(set(texts) - chinese().keys())


# ---- The translations


def test_every_literal_that_is_said_has_a_translation():
    calls = [node for node in source_nodes() if isinstance(node, ast.Call)]
    said = [call.args[0] for call in calls if getattr(call.func, "id", None) == "say"]
    assert [ast.unparse(text) for text in said if isinstance(text, ast.JoinedStr)] == []
    literals = [text.value for text in said if isinstance(text, ast.Constant)]
    assert literals and untranslated(literals) == []


@pytest.mark.parametrize("chapter", exercises_by_chapter())
def test_a_chapters_feedback_has_a_translation(chapter):
    texts = list(exercise_texts(chapter))
    assert texts and untranslated(texts) == []


def test_the_faults_have_a_translation():
    texts = [text for f in FAULTS.values() for text in (f.symptom, f.cause, f.test, f.cure)]
    assert untranslated(texts) == []


@pytest.mark.parametrize("diagram", DIAGRAMS)
def test_a_diagrams_words_have_a_translation(diagram):
    words = [
        text for text in labels(diagram) if re.search(r"\b[A-Z]?[a-z]{2,}\b", CODE.sub("", text))
    ]
    assert words and set(words) <= translations(DIAGRAMS[diagram] / "diagrams.zh.toml").keys()


@pytest.mark.parametrize("chapter", all_chapters(), ids=lambda chapter: chapter.number)
def test_the_homeworks_background_has_a_translation(chapter):
    assert backgrounds(chapter) == translations(chapter.material / "homework.zh.toml").keys()


def test_a_translation_has_the_fields_of_its_english():
    pairs = chinese().items()
    assert [en for en, zh in pairs if set(FIELD.findall(en)) != set(FIELD.findall(zh))] == []


def test_no_translation_is_orphaned():
    used = {node.value for node in source_nodes() if isinstance(node, ast.Constant)}
    used.update(*map(exercise_texts, exercises_by_chapter()), *map(labels, DIAGRAMS))
    used.update(*map(backgrounds, all_chapters()))
    assert sorted(chinese().keys() - used) == []


def test_no_text_has_two_translations():
    clashes = [
        f"{file}: {english!r} is {text!r} here, and {chinese()[english]!r} in a later file"
        for file in translation_files()
        for english, text in translations(file).items()
        if text != chinese()[english]
    ]
    assert clashes == []


# ---- Choosing


@pytest.mark.parametrize("language", ["fr", "ZH", "", None, ["zh"]])
def test_a_bad_language_is_refused_and_changes_nothing(language):
    tfm.set_language("zh")
    with pytest.raises(ValueError, match='"en" or "zh"'):
        tfm.set_language(language)
    assert current_language() == "zh"


def test_a_text_with_no_translation_stays_english_and_a_field_is_never_translated():
    tfm.set_language("zh")
    assert say("Nobody translated {this}.", this=1) == "Nobody translated 1."
    assert say("the function {name}", name="loss {x}") == "函数 loss {x}"


# ---- check


def assert_chinese(text):
    assert HANZI.search(text) and not ENGLISH.search(text), text


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("keep_both_ends", None),
        ("keep_both_ends", [1]),
        ("keep_both_ends", lambda ids, n: None),
        ("keep_both_ends", lambda ids, n: ids[:n]),
        ("keep_both_ends", lambda ids, n: ids * 2),
        ("keep_both_ends", lambda ids, n: n),
        ("keep_both_ends", lambda ids, n: 1 / 0),
        ("keep_both_ends", all_exercises()["keep_both_ends"].solution),
        ("keep_ends", print),
        ("mystery_1", "output_is_probabilities"),
        ("mystery_1", "overlap"),
        ("mystery_1", "model_too_small"),
        ("mystery_1", "?"),
        ("padding_gap", lambda model, ids, extra: ids),
    ],
)
def test_check_speaks_chinese_and_keeps_its_status_and_code(name, answer):
    english = tfm.check(name, answer)
    tfm.set_language("zh")
    feedback = tfm.check(name, answer)
    assert (feedback.status, feedback.mistake) == (english.status, english.mistake)
    verdict, _, evidence = feedback.message.partition("\n\n")
    assert_chinese(verdict)
    assert not re.search("expected|actual|result|at line|tensor of", evidence)


@pytest.mark.parametrize(("language", "joint"), [("en", "see this: "), ("zh", "应当看到：")])
def test_a_mystery_quotes_the_test_of_the_fault_that_was_named(language, joint):
    tfm.set_language(language)
    assert tfm.check("mystery_1", "overlap").message.endswith(joint + say(FAULTS["overlap"].test))


def test_the_troubleshooting_table_speaks_chinese():
    tfm.set_language("zh")
    header, _, *rows = troubleshooting_table().splitlines()
    for row in (header, *rows):
        assert_chinese(row)
        assert row.count("|") == 7


# ---- diagnose


class Faulty(nn.Module):
    """It has no positions, counts its padding, and never uses one layer."""

    def __init__(self, after):
        super().__init__()
        self.embedding, self.spare, self.after = nn.Embedding(9, 3), nn.Linear(2, 2), after

    def forward(self, ids):
        return self.after(self.embedding(ids).mean(dim=1))


IDS = torch.tensor([[1, 2, 3, 4, 5], [6, 7, 8, 0, 0]])
ROWS = [("体育新闻", "甲")] * 6 + [("体育新闻", "乙"), ("", "甲")]


@pytest.mark.parametrize(
    "examine",
    [
        lambda: tfm.diagnose(Faulty(lambda x: F.dropout(x, 0.3).softmax(dim=-1)), IDS),
        lambda: tfm.diagnose(Faulty(lambda x: x - x.mean(dim=0)), IDS, causal=True),
        lambda: tfm.diagnose(Faulty(lambda x: x * math.nan), IDS, torch.tensor([0, 1])),
        lambda: tfm.diagnose_data(ROWS, [("体育新闻", "丙")], vocab={"体"}, max_len=2),
        lambda: tfm.diagnose_data(ROWS),
        lambda: tfm.diagnose_history([1.0, 2.0, 4.0, 8.0, 16.0]),
        lambda: tfm.diagnose_history([1.0, math.nan]),
        lambda: tfm.diagnose_history(tfm.History(train_loss=[1, 0.5, 0.1], valid_loss=[1, 2, 3])),
    ],
)
def test_a_diagnosis_speaks_chinese_and_keeps_its_codes(examine):
    english = examine()
    tfm.set_language("zh")
    report = examine()
    assert report.codes == english.codes != [] and list(report.skipped) == list(english.skipped)
    parts = [text for f in report.findings for text in (f.evidence, f.cause, f.cure)]
    for text in [*parts, *report.passed.values(), *report.skipped.values(), repr(report)]:
        assert_chinese(text)
    assert_chinese(re.sub("<[^>]*>", "|", report._repr_html_()))


def test_an_error_about_how_a_function_was_called_stays_english():
    tfm.set_language("zh")
    with pytest.raises(ValueError, match="must return floating-point logits"):
        tfm.diagnose(nn.Identity(), IDS)
    assert current_language() == "zh"


# ---- Training, reports and files


def test_the_errors_that_chapters_show_and_the_progress_bar_speak_chinese(monkeypatch, capsys):
    def fit(loss):
        return tfm.fit(nn.Linear(2, 2), loss, [(torch.ones(1, 2), torch.ones(1))], epochs=1)

    tfm.set_language("zh")
    monkeypatch.setenv("TFM_PROGRESS", "1")
    with pytest.raises(tfm.NonFiniteLossError, match="^在第 1 步，损失变成了 nan") as failure:
        fit(lambda model, batch: model(batch[0]).sum() * math.nan)
    assert_chinese(str(failure.value))
    assert "训练中:" in capsys.readouterr().out
    with pytest.raises(torch.OutOfMemoryError, match="^训练到第 1 步") as failure:
        fit(lambda model, batch: torch.empty(2**58))
    assert_chinese(str(failure.value))


def test_a_class_report_speaks_chinese_in_columns_and_drops_only_needless_glosses():
    from wcwidth import width

    tfm.set_language("zh")
    labels = ["体育", "pos", "0"]
    report = tfm.class_report(labels, labels, gloss={"体育": "sports", "pos": "好评", "0": "neg"})
    *table, accuracy = repr(report).splitlines()
    assert table[0].split()[:3] == ["类别", "精确率", "召回率"] and accuracy == "准确率 1.000"
    assert len(set(map(width, table))) == 1
    assert [row[:-44].strip() for row in table[1:-1]] == ["0 (neg)", "pos (好评)", "体育"]
    assert "sports" not in report._repr_html_() and "<p>准确率" in report._repr_html_()


def test_reading_a_file_speaks_chinese(tmp_path):
    tfm.set_language("zh")
    file = tmp_path / "评论.csv"
    file.write_text("文本,标签\n很好,好评\n太差,差评\n还行,\n一般,\n,好评\n", encoding="utf-8")
    with pytest.warns(UserWarning, match="丢弃了 3 行（第 4、5 行：没有标签；第 6 行：没有文本）"):
        assert len(tfm.read_labelled(file)) == 2
    with pytest.raises(ValueError, match="label='类别' 找不到对应的列") as failure:
        tfm.read_labelled(file, label="类别")
    assert_chinese(str(failure.value))
    for content in (b"%PDF-1", b"\x1f\x8b", b"[1, {}]", b'{"a": [1], "b": [1, 2]}', b"[{]"):
        (tmp_path / "a.json").write_bytes(content)
        with pytest.raises(ValueError, match="^无法读取") as failure:
            tfm.read_labelled(tmp_path / "a.json")
        assert not re.search(r"\b(It|Its|Write)\b", str(failure.value))


# ---- Figures


def test_a_diagram_is_labelled_in_chinese():
    english, translated = labels("self_attention"), labels("self_attention", "zh")
    assert translated[english.index("keys K\n(length, d_k)")] == "键 K\n(length, d_k)"


def test_a_plot_translates_its_own_labels_and_never_the_users():
    pytest.importorskip("seaborn")
    import matplotlib.pyplot as plt

    from tfm_helpers import plots

    def names(ax):
        return ax.get_title(), ax.get_xlabel(), ax.get_ylabel()

    tfm.set_language("zh")
    run = tfm.History(train_loss=[1.0], valid_loss=[1.0], valid_score=[0.5], step_lr=[0.1])
    with plt.rc_context():
        (head,) = plots.heads(torch.ones(1, 1, 1), ["loss"])
        own = plots.heatmap([[1.0]], title="loss", xlabel="key", ylabel="")
        losses, scores, rates = plots.history(run)
        named = plots.history(run, score="accuracy")[1]
        line = plots.lines({"training": [1.0]}, xlabel="epoch", ylabel="loss")
        confusion = plots.confusion(["true"], ["true"])
        glossed = plots.confusion(["体育"], ["体育"], gloss=tfm.LABEL_GLOSS)
        plt.close("all")
    assert names(head) == ("头 0", "键", "查询") and head.get_xticklabels()[0].get_text() == "loss"
    assert names(own) == ("loss", "key", "")
    assert names(losses) == ("", "轮", "损失") and names(rates) == ("", "步", "学习率")
    assert [text.get_text() for text in losses.get_legend().texts] == ["训练集", "验证集"]
    assert (scores.get_ylabel(), named.get_ylabel()) == ("验证集准确率", "验证集 accuracy")
    assert names(line) == ("", "epoch", "loss")
    assert line.get_legend().texts[0].get_text() == "training"
    assert names(confusion) == ("", "预测类别", "真实类别")
    assert confusion.get_xticklabels()[0].get_text() == "true"
    assert glossed.get_xticklabels()[0].get_text() == "体育"
