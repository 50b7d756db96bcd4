"""Files as people save them: each gives the clean rows, a warning or an error, never a misread."""

import csv
import itertools
import json
import re
import warnings
from pathlib import Path

import pytest

from tfm_helpers.applied.user_files import read_labelled, read_texts

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = [
    ("国足在主场赢下关键一战", "体育"),
    ("新款手机今天正式发布", "科技"),
    ("央行宣布下调存款利率", "财经"),
    ("女排三比一战胜对手", "体育"),
    ("芯片工厂明年开始量产", "科技"),
]
TRADITIONAL = [
    ("國家隊贏了比賽", "體育"),
    ("新手機發表", "科技"),
    ("銀行調降利率", "財經"),
    ("女排獲勝", "體育"),
    ("晶片開始量產", "科技"),
]
TEXTS = [text for text, _ in ROWS]


def lines(pattern, rows=ROWS):
    return "".join(pattern.format(t=t, c=c, n=n) + "\n" for n, (t, c) in enumerate(rows))


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.mark.parametrize(
    "content",
    [
        lines("{t}\t{c}"),
        lines("{c}\t{t}"),
        lines("{c};{t}"),
        lines("{t}|{c}"),
        lines('"{t}" , "{c}" '),
        lines("{n},{c},{t},2024-01-0{n}"),
        lines("A-10{n},{t},{c},https://example.com/{n}"),
        "TEXT,Label\n" + lines("{t},  {c}\u3000"),
        "text,label\n" + lines("{t},{c},"),
        "text,label,,\n" + lines("{t},{c},,") + ",,,\n\n",
        "\n\n标签;内容\n" + lines("{c};{t}\n"),
        ",评论,类别,来源\n" + lines("{n},{t},{c},web"),
        '"text","label"\n' + lines('"{n}1","{t}","{c}"'),
        "新闻标题,新闻类别\n" + lines("{t},{c}"),
        "id,text,comment,label,rating\n" + lines("{n},{t},fine,{c},{n}"),
        "text,verdict\n" + lines("{t},{c}"),
        "News of May\nExported by the archive\n\n标题,类别\n" + lines("{t},{c}"),
        "News of May,,\n,,\nid,title,category\n" + lines("{n},{t},{c}"),
        "sep=;\ntext;label\n" + lines("{t};{c}"),
        "text;label;score\n" + lines("{t};{c};0,{n}"),
        lines("{t},{c}") + "\x1a",
    ],
)
@pytest.mark.parametrize("name", ["data.csv", "data.txt"])
def test_layouts(file, content, name):
    assert read_labelled(file(content, name)) == ROWS


@pytest.mark.parametrize("labels", [["1", "01", "NA", "1", "null"], ["NA", "0", "1", "0", "1"]])
@pytest.mark.parametrize("pattern", ["{t},{c}", "{c},{t}", "{n},{t},{c}", "{n}\t{c}\t{t}"])
def test_numeric_labels_stay_as_typed_beside_an_index(file, labels, pattern):
    rows = list(zip(TEXTS, labels, strict=True))
    assert read_labelled(file(lines(pattern, rows))) == rows


def test_a_large_file_whose_labels_take_turns(file):
    rows = [(f"text number {n}", "abc"[n % 3]) for n in range(4500)]
    assert read_labelled(file(lines("{n},web,{c},{t}", rows))) == rows


def test_short_texts_with_long_labels(file):
    texts = ["hello", "bye now", "hi there", "see you", "morning", "good night"]
    rows = list(zip(texts, ["small_talk_greet", "small_talk_leave"] * 3, strict=True))
    assert read_labelled(file(lines("{c},{t}", rows))) == rows


def test_a_class_may_be_called_like_a_column(file):
    rows = [("Nice film", "review"), ("Prices rose again", "news"), ("Dull book", "review")]
    assert read_labelled(file(lines("{t},{c}", rows))) == rows


@pytest.mark.parametrize("delimiter", ["\t", ";"])
def test_a_comma_in_every_text_is_not_the_delimiter(file, delimiter):
    rows = [(f"Room {n}, floor {n + 3}", "ab"[n % 2]) for n in range(6)]
    assert read_labelled(file(lines("{t}" + delimiter + "{c}", rows))) == rows


def test_a_header_with_unknown_names_is_reported_until_confirmed(file):
    path = file("foo,bar\n" + lines("{t},{c}"))
    with pytest.warns(UserWarning, match="Line 1 .* taken for a header.*text='foo', label='bar'"):
        assert read_labelled(path) == ROWS
    assert read_labelled(path, text="FOO", label="bar") == ROWS


@pytest.mark.parametrize("names", ["说法,归属", "message_body,y", "Col A,Col B"])
def test_other_unknown_headers(file, names):
    with pytest.warns(UserWarning, match="taken for a header"):
        assert read_labelled(file(f"{names}\n" + lines("{t},{c}"))) == ROWS


def test_a_short_first_row_in_a_class_of_its_own_is_data(file):
    rows = [("楼市继续降温", "房产"), *ROWS]
    assert read_labelled(file(lines("{t},{c}", rows))) == rows


def test_the_numbered_header_of_pandas_is_not_a_row(file):
    rows = list(zip(TEXTS, "10101", strict=True))
    with pytest.warns(UserWarning, match="taken for a header"):
        assert read_labelled(file("0,1\n" + lines("{t},{c}", rows))) == rows


def test_a_first_row_that_might_be_a_header_is_kept_and_reported(file):
    path = file("What did you think of your stay?,Verdict\n" + lines("{t},{c}") * 5)
    with pytest.warns(UserWarning, match="Line 1 .* was kept"):
        assert len(read_labelled(path)) == 26


@pytest.mark.parametrize(
    ("content", "role", "choice"),
    [
        ("标题,内容,标签\n" + lines("{t},另一段{t},{c}"), "text", "标题"),
        ("text,label,category\n" + lines("{t},{c},x{c}"), "label", "label"),
        ("text,label,label\n" + lines("{t},{c},x{c}"), "label", 1),
        (lines("{t},{t}的正文,{c}"), "text", 0),
        (lines("{t},{c},x{c}"), "label", 1),
    ],
)
def test_ambiguous_columns_name_the_argument_that_settles_it(file, content, role, choice):
    with pytest.raises(ValueError, match=f"The {role} is ambiguous.*{role}="):
        read_labelled(file(content))
    assert read_labelled(file(content), **{role: choice}) == ROWS


def test_an_id_is_never_taken_for_a_label(file):
    for content in ("id,text\n" + lines("{n},{t}"), lines("{n},{t}{n}", ROWS * 6)):
        with pytest.raises(ValueError, match="No column looks like the label"):
            read_labelled(file(content))


def test_dropped_rows_are_counted_with_their_lines(file):
    content = 'text,label\n"two\nlines",a\nno label,\n\n,b\nshort\ntext,label\nlast,b\nTotal,7\n'
    with pytest.warns(UserWarning) as caught:
        assert read_labelled(file(content)) == [("two\nlines", "a"), ("last", "b")]
    assert str(caught[0].message) == (
        "data.csv: Dropped 5 of 7 rows (lines 4, 7: no label; line 6: no text; "
        "line 8: the header again; line 10: a row of totals)."
    )
    assert caught[0].filename == __file__


def test_labels_that_differ_in_case_are_kept_and_reported(file):
    with pytest.warns(UserWarning, match="only in case.*'Pos' and 'pos'"):
        rows = read_labelled(file("text,label\ngood,Pos\nfine,pos\nbad,neg\n"))
    assert [label for _, label in rows] == ["Pos", "pos", "neg"]


@pytest.mark.parametrize("pattern", ["{t},{c}", "{c},{t}", "{n},{t},{c}", "{n},{c},{t}"])
@pytest.mark.parametrize("header", [False, True])
def test_an_unquoted_delimiter_is_rejoined_and_reported(file, pattern, header):
    rows = [*ROWS, ("Cheap, clean, and quiet", "财经")]
    head = (pattern.format(t="text", c="label", n="id") + "\n") * header
    with pytest.warns(UserWarning, match=f"too many cells on line {6 + header}"):
        assert read_labelled(file(head + lines(pattern, rows))) == rows


def test_every_text_has_an_unquoted_delimiter(file):
    rows = [(f"Room {n}, floor {n}", "ab"[n % 2]) for n in range(4)]
    with pytest.warns(UserWarning, match="too many cells on lines 2, 3, 4, 5"):
        assert read_labelled(file("label,text\n" + lines("{c},{t}", rows))) == rows


@pytest.mark.parametrize("row", ["Cheap, clean,unheard of,x", "Cheap, clean,unheard of,"])
def test_a_wide_row_that_cannot_be_mended_is_dropped(file, row):
    with pytest.warns(UserWarning, match="line 7: more cells"):
        assert read_labelled(file("text,label,note\n" + lines("{t},{c},") + row)) == ROWS


@pytest.mark.parametrize("pattern", ["{t}\t{c}", "{c}\t{t}", "{t},{c}", "{c},{t}"])
@pytest.mark.parametrize(
    "changes",
    [{1: '"{}'}, {0: '"{}', 3: '{}"'}, {1: '"{}', 3: '"{}'}, {2: '"快讯"{}'}, {4: '"{}'}],
)
def test_stray_quotes_swallow_nothing(file, pattern, changes):
    rows = [(changes.get(n, "{}").format(t), c) for n, (t, c) in enumerate(ROWS)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert read_labelled(file(lines(pattern, rows))) == rows
    assert any("quote" in str(note.message) for note in caught) == ("," in pattern)


def test_two_stray_quotes_around_a_label_seen_nowhere_else(file):
    rows = [*ROWS, ('"快讯', "股票"), ('屏幕有27"', "科技")]
    with pytest.warns(UserWarning, match="quote on line 6 was taken for a stray one"):
        assert read_labelled(file(lines("{t}\t{c}", rows))) == rows


def test_a_tab_separated_title_that_is_one_quotation_keeps_its_quotes(file):
    rows = [*ROWS, ('"我们赢了"', "体育")]
    assert read_labelled(file(lines("{t}\t{c}", rows))) == rows


def test_only_real_line_endings_end_a_row(file):
    rows = [
        (f"前半句{mark}后半句", "ab"[n % 2]) for n, mark in enumerate("\u2028\u2029\x85\x0b\x0c")
    ]
    assert read_labelled(file(lines("{t}\t{c}", rows))) == rows
    records = (json.dumps({"text": t, "label": c}, ensure_ascii=False) for t, c in rows)
    assert read_labelled(file("\n".join(records), "data.jsonl")) == rows


def test_a_very_long_field_leaves_the_csv_module_as_it_was(file):
    limit, long = csv.field_size_limit(), "很好," * 100_000 + "。"
    assert read_labelled(file(f'label,review\n1,"{long}"\n0,差\n')) == [(long, "1"), ("差", "0")]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("encoding", ["big5", "gbk", "utf-16-le", "utf-16-be", "utf-32"])
def test_five_rows_are_enough_to_tell_the_encoding(file, encoding):
    path = file(lines("{t},{c}", TRADITIONAL), encoding=encoding)
    assert read_labelled(path) == read_labelled(path, encoding=encoding[:6]) == TRADITIONAL


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("A lovely room 好", "gbk"),
        ("とても静かで、よいホテルでした", "shift_jis"),
        ("とても静かで、よいホテルでした", "euc_jp"),
        ("東京都知事選挙結果発表", "euc_jp"),
        ("방이 깨끗하고 조용해서 좋았습니다", "cp949"),
        ("Очень хорошая гостиница", "cp1251"),
        ("Don’t go", "cp1252"),
        ("Très bon séjour", "cp1252"),
    ],
)
@pytest.mark.parametrize("count", [1, 40])
def test_an_encoding_that_is_not_certain_is_asked_for(file, text, encoding, count):
    path = file("text,label\n" + f"{text},1\n" * count, encoding=encoding)
    with pytest.raises(ValueError, match="Line 2 .*encoding="):
        read_labelled(path)
    assert read_labelled(path, encoding=encoding) == [(text, "1")] * count


def test_big5_is_read_as_windows_writes_it(file):
    rows = [*TRADITIONAL, ("約翰‧史密斯～", "體育")]
    assert read_labelled(file(lines("{t},{c}", rows), encoding="cp950")) == rows


def test_big5_with_a_sign_that_only_windows_has_is_not_read_as_gbk(file):
    rows = [*TRADITIONAL, ("票價€5", "體育")] * 20
    path = file(lines("{t},{c}", rows), encoding="cp950")
    with pytest.raises(ValueError, match="encoding=.*cp950"):
        read_labelled(path)
    assert read_labelled(path, encoding="cp950") == rows


def test_utf8_with_one_damaged_byte_is_never_read_as_something_else(file):
    data = lines("{t},{c}").encode()
    for place in (n for n, byte in enumerate(data[:120]) if byte > 127):
        line = data[:place].count(b"\n") + 1
        with pytest.raises(ValueError, match=f"Line {line} is not valid.*encoding="):
            read_labelled(file(data[:place] + b"?" + data[place + 1 :]))


@pytest.mark.parametrize("text", ["~{<:Ky2;S{~}", "+ZeVnLIqe-", "GIF89a", "<meta charset=big5>"])
def test_utf8_that_resembles_something_else(file, text):
    for texts in ([text, "plain"], [text, "中文"]):
        assert read_texts(file("\n".join(texts), "a.txt")) == texts


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_overrides_the_argument(file, encoding):
    assert read_labelled(file(lines("{t},{c}"), encoding=encoding), encoding="gbk") == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_a_file_cut_inside_a_character_names_the_line(file, encoding):
    with pytest.raises(ValueError, match="Line 5 is not valid"):
        read_labelled(file(lines("{c},{t}").strip().encode(encoding)[:-1]))


OBJECTS = [{"id": n, "Text": t, "Label": c} for n, (t, c) in enumerate(ROWS)]
LABELS = [label for _, label in ROWS]


@pytest.mark.parametrize(
    "value",
    [
        OBJECTS,
        ROWS,
        [["label", "text"], *([c, t] for t, c in ROWS)],
        {"version": 2, "data": OBJECTS},
        {"文本": TEXTS, "标签": LABELS},
        {"text": dict(enumerate(TEXTS)), "label": dict(enumerate(LABELS))},
        dict(enumerate(OBJECTS)),
        {"columns": ["a", "b"], "index": [*range(5)], "data": ROWS},
        [{"text": t, "label": [c], "meta": {"a": 1}} for t, c in ROWS],
        [{"q": t, "a": c} for t, c in ROWS],
    ],
)
@pytest.mark.parametrize("name", ["data.json", "data.txt"])
def test_shapes_of_json(file, value, name):
    assert read_labelled(file(json.dumps(value, indent=1), name)) == ROWS


def test_json_numbers_stay_as_typed_and_gaps_are_reported(file):
    labels = ["1", "2.50", "true", "null", "NaN", '["a", "b"]', '"a", "label": "b"']
    content = "".join(f'{{"text": "t", "label": {label}}}\n' for label in labels)
    with pytest.warns(UserWarning, match="4, 5: no label; line 6: a list.*line 7: a key"):
        rows = read_labelled(file(content, "data.jsonl"))
    assert [label for _, label in rows] == ["1", "2.50", "true"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "no rows of data"),
        ("text,label\n", "a.csv", "no rows of data"),
        (lines("{t}"), "a.txt", "only one column"),
        ("text,label\nhello,\n", "a.csv", "No row can be used"),
        ("好,正面\n差,负面\n棒,正面\n", "a.csv", "text is ambiguous"),
        ("a,Well, it was good\nb,No, it was awful\na,Yes, we liked it\n", "a.csv", "at a comma"),
        ("a,b;c\nd,e;f\n", "a.csv", "could be its delimiter"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "a.xls", "old .xls"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4, "a.csv", "not a text file"),
        (bytes(500), "a.csv", "not a text file"),
        (b"PK\x03\x04 and no more", "a.xlsx", "damaged workbook"),
        ("<html><table>", "a.xls", "web page"),
        (json.dumps(OBJECTS, indent=1)[:-20], "a.json", "not valid JSON at line"),
        ('{"text": ["a", "b"], "label": ["x"]}', "a.json", "differ in length"),
        (json.dumps({"train": OBJECTS, "test": OBJECTS}), "a.json", "several lists"),
        ("[" * 100_000, "a.json", "nested too deeply"),
        (b"PAR1\x15\x04" + bytes(50) + b"PAR1", "a.parquet", "Parquet file. Convert"),
        ("a,b;c\nd,e;f\n", "b.csv", "delimiter=';'"),
        (lines("{t}，{c}"), "b.txt", "delimiter="),
        (lines("{t} __label__{c}"), "a.txt", "fastText"),
        (lines("A0{n},{t}"), "a.csv", "No column looks like the label"),
        ("7", "a.json", "single JSON value"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_unusable_files_say_why(file, content, name, message):
    with pytest.raises(ValueError, match=f"Cannot read '{name}'.*{re.escape(message)}"):
        read_labelled(file(content, name))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text": "body"}, "matches no column.*'text'.*'label'"),
        ({"label": 2}, "label=2 matches no column"),
        ({"text": 0, "label": "text"}, "same column"),
        ({"label": -1}, "from 0 up"),
        ({"text": True}, "from 0 up"),
        ({"encoding": "chinese?!x"}, "no encoding="),
        ({"encoding": "big5"}, "not valid big5"),
        ({"delimiter": ""}, "delimiter must be"),
        ({"delimiter": 9}, "delimiter must be"),
        ({"sheet": 0}, "no sheets"),
    ],
)
def test_wrong_arguments_say_why(file, arguments, message):
    with pytest.raises(ValueError, match=message):
        read_labelled(file("text,label\n" + lines("{t},{c}")), **arguments)


def test_missing_files_folders_and_huge_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="no file"):
        read_labelled(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="folder"):
        read_labelled(tmp_path)
    with (tmp_path / "huge.csv").open("wb") as huge:
        huge.truncate(200_000_001)
    with pytest.raises(ValueError, match="limit is 200 MB"):
        read_labelled(tmp_path / "huge.csv")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (lines("{t}") + "\n\n", "a.txt"),
        ("文本\n" + lines('"{t}"'), "a.csv"),
        ("id,标题,date\n" + lines("{n},{t},2024-01-01"), "a.csv"),
        (lines("{n}\t{t}"), "a.txt"),
        (lines("{c},{t}"), "a.csv"),
        (json.dumps(TEXTS), "a.json"),
        (json.dumps(OBJECTS), "a.json"),
    ],
)
def test_read_texts(file, content, name):
    assert read_texts(file(content, name)) == TEXTS


@pytest.mark.parametrize(("head", "name"), [("", "a.txt"), ("text\n", "a.csv")])
def test_read_texts_keeps_the_commas_of_sentences(file, head, name):
    texts = ["Well, it was fine", "Cheap, clean", "No, never again"]
    assert read_texts(file(head + "\n".join(texts), name)) == texts


def test_read_texts_keeps_every_row_in_its_place(file):
    with pytest.warns(UserWarning, match="lines 3, 4: no text"):
        assert read_texts(file("id,text\n1,one\n2,\n\n4,four\n")) == ["one", "", "", "four"]
    with pytest.raises(ValueError, match="line 3 there are more cells"):
        read_texts(file("text,note\none,a\ntwo, three,b\n"))


@pytest.mark.parametrize("pattern", ["{t},{c}", "{c},{t}", "{n},{t},{c}", "{c};{t}", "{t}\t{c}"])
@pytest.mark.parametrize(
    "labels",
    [
        ("体育", "财经", "科技"),
        ("sport", "real estate", "tech"),
        "012",
        "+-?",
        ("物流/配送", "产品质量问题", "其他"),
    ],
)
def test_stray_quotes_anywhere_in_a_file_sorted_by_label_merge_no_rows_in_silence(
    file, pattern, labels
):
    head = pattern.format(t="text", c="label", n="id") + "\n"
    for start, end in itertools.combinations(range(6), 2):
        rows = [(f"第{n}条新闻的标题", labels[(n + 1) // 3]) for n in range(6)]
        rows[start] = ('"' + rows[start][0], rows[start][1])
        rows[end] = (rows[end][0] + '"', rows[end][1])
        path = file(head + lines(pattern, rows))
        for read, expected in ((read_labelled, rows), (read_texts, [t for t, _ in rows])):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    if read(path) != expected:  # only two rows, with labels unlike any others
                        assert end == start + 1 and labels[0] in ("+", "物流/配送")
                        assert f"runs on from line {start + 2} " in str(caught[0].message)
                except ValueError as error:
                    assert f"lines {start + 2} to {end + 2}, which look like" in str(error)


def test_a_whole_class_between_two_stray_quotes(file):
    rows = [('"Rain all week', "weather"), *[("Rates fall", "money")] * 3, ('It is 5"', "tech")]
    with pytest.warns(UserWarning, match="quote .* line 2"):
        assert read_labelled(file("text,label\n" + lines("{t},{c}", rows))) == rows


@pytest.mark.parametrize("pattern", ['"{t}",{c}', '{c},"{t}"', '{n},"{t}",{c}'])
def test_real_line_breaks_in_prose_with_commas_stay_in_their_text(file, pattern):
    texts = [
        "Well, fine\nHowever, cold\nStill, cheap",
        "Dear sir,\nThanks,\nAnn",
        "很好,推荐。\n就是有点吵,有点远,别的都好。",
    ]
    rows = list(zip(texts, ["pos", "neg", "pos"], strict=True))
    head = pattern.replace('"', "").format(t="text", c="label", n="id") + "\n"
    assert read_labelled(file(head + lines(pattern, rows))) == rows


def test_quotes_over_several_lines_of_one_column_are_reported(file):
    with pytest.warns(UserWarning, match="runs on from line 2"):
        assert read_texts(file('text\n"one\ntwo"\nthree\n')) == ["one\ntwo", "three"]


@pytest.mark.parametrize(
    ("top", "pattern"),
    [
        ("Title,Weekly news\nAuthor,The desk\nid,text", "{n},{t}"),
        ("标题,每周新闻\n日期,2024-05-01\n\n编号,内容", "{n},{t}"),
        ("Description,Weekly news\nsource,text", "web,{t}"),
        ("Weekly news\n\ntext", "{t}"),
        ("Title,Weekly news\nAuthor,The desk\nid,remark", "{n},{t}"),
    ],
)
def test_a_block_above_the_header_is_not_data(file, top, pattern):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert read_texts(file(f"{top}\n" + lines(pattern))) == TEXTS


@pytest.mark.parametrize("top", ["Title,Weekly news", "Owner,Ann\nDate,2024-05-01\n"])
@pytest.mark.parametrize("name", ["comment", "稿件"])
def test_two_rows_that_could_each_be_the_header(file, top, name):
    path = file(f"{top}\n结论,{name}\n" + lines("{c},{t}"))
    for read, expected in ((read_labelled, ROWS), (read_texts, TEXTS)):
        with pytest.raises(ValueError, match=f"'{name}'.*may be the header.*text="):
            read(path)
        with pytest.warns(UserWarning, match="Left out lines? 1"):
            assert read(path, text=name) == expected


def test_a_text_that_spills_into_a_named_column_is_reported(file):
    with pytest.warns(UserWarning, match="line 7 may have been cut at a comma"):
        read_labelled(file("label,text,note\n" + lines("{c},{t},") + "财经,Cheap, clean\n"))


@pytest.mark.parametrize(
    ("head", "pattern", "kept"),
    [
        ("记者,今日要闻摘录", "R-0{n},{t}", []),
        ("Timestamp,What caught your eye today?", "2024/5/{n} 10:00,{t}", []),
        ("来源,稿件", "web,{t}", []),
        ("稿件", "{t}", ["稿件"]),
        ("你今天看到了什么新闻？", "{t}", ["你今天看到了什么新闻？"]),
    ],
)
def test_read_texts_reports_a_header_with_unknown_names(file, head, pattern, kept):
    path = file(f"{head}\n" + lines(pattern))
    with pytest.warns(UserWarning, match="Line 1 "):
        assert read_texts(path) == kept + TEXTS
    assert read_texts(path, text=head.split(",")[-1]) == TEXTS


@pytest.mark.parametrize("names", [("type", "gold"), ("topic", "stance"), ("类型", "结论")])
def test_a_vague_name_does_not_beat_another_column_of_classes(file, names):
    path = file("text,{},{}\n".format(*names) + lines("{t},x{c},{c}"))
    with pytest.raises(ValueError, match="'{}'.*'{}'.*label=".format(*names)):
        read_labelled(path)
    assert read_labelled(path, label=names[1]) == ROWS
    assert read_labelled(file(f"id,text,{names[0]}\n" + lines("{n},{t},{c}"))) == ROWS


@pytest.mark.parametrize("head", ["", "label,text,,\n"])
def test_a_text_that_spills_into_padding_is_joined(file, head):
    path = file(head + lines("{c},{t},,") + "财经,Cheap, clean,\n财经,One, two, three\n")
    texts = ["Cheap, clean", "One, two, three"]
    with pytest.warns(UserWarning, match="too many cells on lines"):
        assert read_labelled(path) == ROWS + [(text, "财经") for text in texts]
    with pytest.warns(UserWarning, match="too many cells on lines"):
        assert read_texts(path) == TEXTS + texts


def test_padding_with_the_text_first(file):
    path = file("text,label,,\n" + lines("{t},{c},,") + "Cheap, clean,财经,\nFine,财经,,ask Ann\n")
    with pytest.warns(UserWarning) as caught:
        assert read_labelled(path) == [*ROWS, ("Cheap, clean", "财经"), ("Fine", "财经")]
    assert "cells on line 7" in str(caught[0].message) and "line 8" in str(caught[1].message)


@pytest.mark.parametrize("delimiter", ["_!_", "::", "|||", "\x01", "，", " ", "<SEP>", ".*", "\\"])
@pytest.mark.parametrize("head", [False, True])
def test_any_delimiter_can_be_named(file, delimiter, head):
    rows = [(f"{text},甲;乙", label) for text, label in ROWS] + [(f"前{delimiter}后", "体育")]
    quoted = [*rows[:-1], (f'"{rows[-1][0]}"', "体育")]
    content = "".join(f"{t}{delimiter}{c}\n" for t, c in [("text", "label")] * head + quoted)
    assert read_labelled(file(content), delimiter=delimiter) == rows
    assert read_texts(file(content), delimiter=delimiter) == [text for text, _ in rows]


@pytest.mark.parametrize("read", [read_labelled, read_texts])
def test_commas_do_not_hide_a_longer_delimiter(file, read):
    with pytest.raises(ValueError, match="delimiter='_!_'"):
        read(file(lines("{n}_!_{t}_!_甲,{c}")))


def test_fasttext_is_named_and_the_advice_works(file):
    rows = [("so good", "__label__a"), ("not, at all, good", "__label__b"), ("ok", "__label__c")]
    path = file(lines("{c} {t}", rows), "train.txt")
    for read in (read_labelled, read_texts):
        with pytest.raises(ValueError, match='fastText.*delimiter=" ", text=1'):
            read(path)
    assert read_labelled(path, delimiter=" ", text=1) == rows


def test_a_folder_for_each_class_is_named_and_the_advice_works(tmp_path):
    for number, (text, label) in enumerate(ROWS):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{number}.txt").write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match="folder for each class") as caught:
        read_labelled(tmp_path)
    assert sorted(eval(str(caught.value).splitlines()[1], {"Path": Path})) == sorted(ROWS)


@pytest.mark.parametrize(
    ("header", "row", "role"),
    [
        ("text,predicted_label,truth", "{t},x{c},{c}", "label"),
        ("评论,商品类别,结论", "{t},x{c},{c}", "label"),
        ("job_title,answer,label", "clerk,{t},{c}", "text"),
        ("title,answer,label", "Dr,{t},{c}", "text"),
    ],
)
def test_a_name_that_may_mean_something_else_does_not_beat_a_rival(file, header, row, role):
    path = file(f"{header}\n" + lines(row))
    with pytest.raises(ValueError, match=f"The {role} is ambiguous"):
        read_labelled(path)
    assert read_labelled(path, **{role: 2 if role == "label" else 1}) == ROWS


def test_such_a_name_is_enough_without_a_rival(file):
    assert read_labelled(file("新闻标题,新闻类别,来源\n" + lines("{t},{c},网站"))) == ROWS


@pytest.mark.parametrize(("header", "row"), [("label,text", "{c},{t}"), ("text,label", "{t},{c}")])
def test_a_text_that_spills_into_a_column_that_other_rows_lack_is_named(file, header, row):
    rows = [*ROWS, ("主队加时,球迷欢呼", "体育")]
    with pytest.warns(UserWarning, match="line 7 may have been cut"):
        read_labelled(file(f"{header},note\n" + lines(row, rows)))


def test_a_text_that_is_joined_again_keeps_its_final_comma(file):
    rows = [*ROWS, ("主队加时,球迷欢呼,", "体育")]
    with pytest.warns(UserWarning, match="too many cells on line 7"):
        assert read_labelled(file("label,text\n" + lines("{c},{t}", rows))) == rows


def test_a_comma_in_every_text_does_not_turn_the_ids_into_row_numbers(file):
    with pytest.raises(ValueError, match="No row can be used|ambiguous"):
        read_labelled(file("id,label,text\n" + lines("{n},{c},今天,{t}")))


@pytest.mark.parametrize(
    "rows",
    [
        'neg,"Bad start\npos,He said ""hi"" to me\nneg,A screen of 5"\n',
        'neg,"Bad start\nmixed,A screen of 5"\npos,"Good, really"\n',
    ],
)
def test_rows_between_two_quotes_are_named_in_a_file_that_also_quotes_properly(file, rows):
    with pytest.warns(UserWarning, match="runs on from line 3"):
        read_labelled(file(f"label,text\npos,Fine\n{rows}pos,Nice\n"))


def test_an_unknown_header_above_classes_is_not_a_text(file):
    with pytest.warns(UserWarning, match="taken for a header"):
        assert read_texts(file("原话,结论\n" + lines("{t},{c}") * 2)) == TEXTS * 2


def test_a_header_as_long_as_a_text_is_pointed_out(file):
    with pytest.warns(UserWarning, match="Line 1 .* is unlike the other rows"):
        read_labelled(file("您对本次入住有什么意见和建议,总体感受\n" + lines("{t},{c}") * 2))


def test_row_numbers_are_not_taken_for_labels_when_spaces_divide_the_columns(file):
    path = file(lines("{n} {c} {t}", [*ROWS, ("Two words", "体育")]), "a.txt")
    with pytest.raises(ValueError, match="number the rows"):
        read_labelled(path, delimiter=" ")
