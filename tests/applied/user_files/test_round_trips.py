"""Random tables, saved in random ways, read back as they were."""

import csv
import io
import json
import random
import warnings
from textwrap import wrap

import pytest

from tfm_helpers.applied.user_files import read_labelled, read_texts, write_predictions

openpyxl = pytest.importorskip("openpyxl")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SIMPLIFIED = wrap("我们酒店房间服务非常干净价格比赛发布银行这个没有问题，。", 2)
TRADITIONAL = wrap("我們酒店房間服務非常乾淨價格比賽發表銀行這個沒有問題，。", 2)
AWKWARD = [",", ";", "\t", '"', "\n", " ", "'", "|", "\\", "good", "42"]
ENCODINGS = ["utf-8", "utf-8-sig", "gbk", "gb18030", "big5", "utf-16", "utf-16-le", "utf-16-be"]


def random_rows(rng, encoding="utf-8"):
    words = TRADITIONAL if encoding == "big5" else SIMPLIFIED
    middle = words + AWKWARD + ["😀"] * (encoding not in ("gbk", "big5"))
    labels = rng.choice([["0", "1"], ["1", "01", "NA"], ["正面", "中性"], ["spam", "not spam"]])
    rows = []
    for number in range(rng.choice([5, 8, 30, 120])):
        parts = [
            *rng.sample(words, 3),
            *rng.choices(middle, k=rng.randrange(9)),
            *rng.sample(words, 2),
        ]
        rows.append(("".join(parts), labels[number % len(labels)]))
    return sorted(rows, key=lambda row: row[1]) if rng.random() < 0.5 else rows


def random_table(rng, rows, header):
    columns = [[rng.choice(["text", "Review", "文本"]), *(text for text, _ in rows)]]
    columns.append([rng.choice(["LABEL", "category"]), *(label for _, label in rows)])
    rng.shuffle(columns)
    if rng.random() < 0.5:
        columns.insert(0, ["id", *range(len(rows))])
    if rng.random() < 0.3:
        columns.append(["date", *(f"2024-05-0{rng.randint(1, 3)}" for _ in rows)])
    return list(zip(*columns, strict=True))[0 if header else 1 :]


def random_delimited(rng, rows):
    out = io.StringIO()
    csv.writer(
        out,
        delimiter=rng.choice(",;\t"),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
        lineterminator="\n",
    ).writerows(random_table(rng, rows, header=rng.random() < 0.5))
    return out.getvalue().replace("\n", rng.choice(["\n", "\r\n", "\r"]))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_delimited(tmp_path, encoding):
    for seed in range(25):
        rng = random.Random(f"{encoding} {seed}")
        rows, path = random_rows(rng, encoding), tmp_path / rng.choice(["a.csv", "a.tsv", "a.txt"])
        path.write_bytes(random_delimited(rng, rows).encode(encoding))
        assert read_labelled(path) == rows, seed


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_json(tmp_path, encoding):
    for seed in range(10):
        rng = random.Random(f"{encoding} {seed}")
        rows = random_rows(rng, encoding)
        names, *table = random_table(rng, rows, header=True)
        objects = [dict(zip(names, row, strict=True)) for row in table]
        columns = dict(zip(names, zip(*table, strict=True), strict=True))
        values = rng.choice([objects, table, [objects], [table], [columns]])
        content = "\n".join(json.dumps(value, ensure_ascii=False) for value in values)
        (tmp_path / "a.json").write_bytes(content.encode(encoding))
        assert read_labelled(tmp_path / "a.json") == rows, seed


@pytest.mark.parametrize("seed", range(8))
def test_xlsx(tmp_path, seed):
    rng, book = random.Random(seed), openpyxl.Workbook()
    rows = random_rows(rng)
    for row in random_table(rng, rows, header=seed % 2):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_labelled(tmp_path / "a.xlsx") == rows


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
@pytest.mark.parametrize("seed", range(4))
def test_predictions_read_back(tmp_path, name, seed):
    rows = random_rows(random.Random(seed))
    texts, labels = zip(*rows, strict=True)
    write_predictions(tmp_path / name, texts, labels, [0.5] * len(rows))
    assert read_labelled(tmp_path / name) == rows
    assert read_texts(tmp_path / name) == list(texts)


@pytest.mark.parametrize("read", [read_labelled, read_texts])
def test_damage_never_causes_a_crash(tmp_path, read):
    outcomes = set()
    for seed in range(150):
        rng = random.Random(seed)
        rows = random_rows(rng)[:8]
        content = json.dumps(rows) if seed % 5 == 0 else random_delimited(rng, rows)
        data = bytearray(content.encode(rng.choice(["utf-8", "utf-8", "gb18030", "utf-16-le"])))
        for _ in range(rng.randint(1, 4)):
            place = rng.randrange(len(data) + 1)
            data[place : place + rng.choice([0, 1, 40])] = rng.choices(b'",;\t\n\0[\xff', k=2)
        (tmp_path / "a.csv").write_bytes(data)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                outcomes.add(bool(read(tmp_path / "a.csv")))
            except ValueError as error:
                assert str(error).startswith("Cannot read 'a.csv'. "), seed
                outcomes.add("refused")
    assert outcomes == {True, "refused"}
