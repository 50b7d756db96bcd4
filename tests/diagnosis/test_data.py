import random

import pytest

from tfm_helpers import Vocabulary
from tfm_helpers.diagnosis import diagnose_data

TRAIN = [("球队获胜", "体育"), ("主队进球", "体育"), ("股市上涨", "财经"), ("基金下跌", "财经")]
VALID = [("球队进球", "体育"), ("股市下跌", "财经")]
VOCAB = Vocabulary.build([text for text, _ in TRAIN], min_freq=1)


def test_clean_rows_pass_every_check():
    report = diagnose_data(TRAIN, VALID, vocab=VOCAB, max_len=4)
    assert (report.findings, report.skipped, len(report.passed)) == ([], {}, 8)


@pytest.mark.parametrize(
    ("train", "valid", "code", "evidence"),
    [
        ([], [TRAIN[0]], "overlap", "1 of the 3 texts of valid are also in train"),
        ([TRAIN[2]], [], "duplicates", "1 of the 5 rows of train"),
        ([("球队获胜", "财经")], [], "conflicting_labels", "both '体育' and '财经'"),
        ([("球" * n, "体育") for n in (1, 2, 3, 4)], [], "imbalance", "scores 75.0%"),
        ([], [("基金", "基金")], "unseen_labels", "such as '基金'"),
        ([("", "体育"), ("", "财经")], [("", "体育")], "empty_rows", "the first is train[4]"),
        ([(["<pad>", "<pad>"], "体育")], [], "empty_rows", "1 of the 5 texts of train"),
        ([], [("芯片", "财经")], "unknown_tokens", "0.0% in train, 20.0% in valid"),
        ([("球队进球获胜", "体育")], [], "truncation", "20.0% in train, 0.0% in valid"),
    ],
)
def test_one_fault_gives_its_code_alone(train, valid, code, evidence):
    report = diagnose_data(TRAIN + train, VALID + valid, vocab=VOCAB, max_len=4)
    assert report.codes == [code]
    assert evidence in report.findings[0].evidence


def test_case_spacing_and_width_do_not_hide_an_overlap():
    report = diagnose_data(TRAIN, [("ＮＢＡ\u3000开赛", "体育")], [("nba开赛", "体育")])
    assert "of test are also in valid" in report.findings[0].evidence


def test_a_single_class_is_an_imbalance():
    assert diagnose_data(TRAIN[:2]).codes == ["imbalance"]


def test_checks_that_lack_an_argument_say_which():
    skipped = diagnose_data(iter(TRAIN), []).skipped
    assert list(skipped) == ["overlap", "unseen_labels", "unknown_tokens", "truncation"]
    assert "vocab=" in skipped["unknown_tokens"]


def test_counts_agree_with_a_slow_recount():
    rng = random.Random(0)
    for _ in range(50):
        train, valid = (
            [("".join(rng.choices("abc", k=3)), rng.choice("xy")) for _ in range(size)]
            for size in (8, 4)
        )
        rows = train + valid
        codes = diagnose_data(train, valid).codes
        assert ("overlap" in codes) == any(a == b for a, _ in train for b, _ in valid)
        assert ("duplicates" in codes) == (len(set(train)) + len(set(valid)) < len(rows))
        assert ("conflicting_labels" in codes) == any(
            a == b and x != y for a, x in rows for b, y in rows
        )


def test_a_hundred_thousand_rows():
    rows = [(f"标题{n % 99_000}", "ab"[n % 2]) for n in range(100_000)]
    report = diagnose_data(rows, rows[:10], vocab=VOCAB, max_len=128)
    assert "1,000 of the 100,000 rows" in report.findings[1].evidence


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([],), {}, "train is empty"),
        (("text",), {}, "list of"),
        (([("a", 1)],), {}, r"train\[0\].*str\(label\)"),
        ((TRAIN, ["ab"]), {}, r"valid\[0\]"),
        ((TRAIN, None, [(None, "a")]), {}, r"test\[0\]"),
        ((TRAIN,), {"max_len": 0}, "max_len"),
        ((TRAIN,), {"vocab": 100}, "Vocabulary"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        diagnose_data(*arguments, **options)


def test_a_users_text_stays_text():
    report = diagnose_data([("<script>\x1b[2J", "<b>a"), ("<script>\x1b[2J", "b")])
    assert "<script>" not in report._repr_html_() and "&lt;script&gt;" in report._repr_html_()
    assert "\x1b" not in str(report) and "conflicting_labels" in str(report)
