"""Pairs come back as they were written, or with a message that gives the line and the cause."""

import csv
import io
import json
import random

import pytest
from openpyxl import Workbook

from tfm_helpers import read_pairs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CHINESE = ["我很好。", "他说：“不。”", "你好，汤姆。", "三点半\u2028见。", "猫在哪里？"]
ENGLISH = ["Well, I am fine.", '"No," he said.', "Hi; Tom!", "Is it 3,000?", 'It is 5" long.']


def write(tmp_path, text, name="a.txt", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


@pytest.mark.parametrize("seed", range(8))
def test_every_way_of_saving_gives_the_same_pairs(tmp_path, seed):
    rng = random.Random(seed)
    pairs = [(rng.choice(CHINESE), rng.choice(ENGLISH)) for _ in range(rng.randint(1, 30))]
    end, encoding = rng.choice(["\n", "\r\n"]), rng.choice(["utf-8", "utf-8-sig", "utf-16"])
    rows = rng.choice([[], [("zh", "en")], [("My pairs",), (), ("原文", "译文")]]) + pairs
    quoted, book = io.StringIO(), Workbook()
    csv.writer(quoted, delimiter=rng.choice(",;\t"), lineterminator=end).writerows(rows)
    texts = {
        "a.csv": quoted.getvalue(),
        "a.tsv": end.join(map("\t".join, rows)),
        "a.jsonl": end.join(json.dumps({"id": 7, "target": b, "source": a}) for a, b in pairs),
    }
    for name, text in texts.items():
        assert read_pairs(write(tmp_path, text, name, encoding)) == pairs, name
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_pairs(tmp_path / "a.xlsx") == pairs
    zh, en = (end.join(side) + end * rng.randrange(3) for side in zip(*pairs, strict=True))
    assert read_pairs(write(tmp_path, zh, "zh", encoding), write(tmp_path, en, "en")) == pairs


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Hi.\t嗨。\tCC-BY\nGo.\t走。\tCC-BY\n", {"source": 1, "target": 0}),
        ("Englisch,Chinesisch\nHi.,嗨。\nGo.,走。\n", {"source": "chinesisch"}),
        (",zh,en\n0,嗨。,Hi.\n1,走。,Go.\n", {}),
        ("1\t嗨。\tHi.\t\n2\t走。\tGo.\t\n", {}),
        ("嗨。 ||| Hi.\n走。 ||| Go.\n", {}),
        ("zh,note,en\n嗨。,ok,Hi.\n走。,,Go.\n", {}),
        ("0,1\n嗨。,Hi.\n走。,Go.\n", {}),
    ],
)
def test_columns(tmp_path, text, options):
    assert read_pairs(write(tmp_path, text), **options) == [("嗨。", "Hi."), ("走。", "Go.")]


def test_a_word_list_keeps_the_words_that_could_be_a_header(tmp_path):
    pairs = [("猫", "cat"), ("问题", "question"), ("狗", "dog")]
    assert read_pairs(write(tmp_path, "\n".join(map(",".join, pairs)))) == pairs


def test_what_is_left_out_or_doubtful_gets_its_line(tmp_path):
    text = "zh,en\n嗨。,Hi.\n走。,\n\n好。,Yes, Tom.\nzh,en\n"
    with pytest.warns(match="line 3: no target; line 5: more cells.*line 6: the header again"):
        assert read_pairs(write(tmp_path, text)) == [("嗨。", "Hi.")]
    with pytest.warns(match="zh and en: Dropped 1 of 3 rows .line 3: no source"):
        pairs = read_pairs(write(tmp_path, "a\n\n\nd", "zh"), write(tmp_path, "A\n\nC\nD", "en"))
    assert pairs == [("a", "A"), ("d", "D")]
    with pytest.warns(match="Line 1.*kept as a pair"):
        assert len(read_pairs(write(tmp_path, "Deutsch\tFranzösisch\nJa.\tOui.\n"))) == 2


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["a\n\nb\n", "A\nB\n"], {}, "3 lines and '1' has 2.*Line 2 is empty"),
        (["a\n", "\n"], {}, "'1'. It has no text"),
        (["a\n", "A\n"], {"source": 0}, "only encoding="),
        (["嗨。\n走。\n"], {}, "pass both paths"),
        (["zh\ten\n"], {}, "no rows"),
        (["Hi.\t嗨。\tCC-BY\n"], {}, "not clear which columns.*source="),
        (["zh\ten\n嗨。\tHi.\n"], {"source": "de"}, "source='de' matches no column"),
        (["嗨。\tHi.\n"], {"source": 1, "target": 1}, "same column"),
        (["嗨。\tHi.\n"], {"target": -1}, "target must be a name"),
    ],
)
def test_bad_input_gets_its_cause(tmp_path, texts, options, message):
    with pytest.raises(ValueError, match=message):
        read_pairs(*(write(tmp_path, text, str(n)) for n, text in enumerate(texts)), **options)
