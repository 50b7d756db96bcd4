"""Files as people save them: each gives the clean rows, a warning or an error, never a misread."""

import csv
import json
import re
import warnings

import pytest

from tfm_helpers.data.files import read_labelled, read_texts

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


@pytest.mark.parametrize("encoding", ["big5", "gbk"])
def test_only_the_labels_are_chinese(file, encoding):
    rows = [("A lovely room", "正面"), ("Far too noisy", "負面"), ("We will be back", "正面")]
    assert read_labelled(file(lines("{t},{c}", rows), encoding=encoding)) == rows


def test_an_ambiguous_encoding_shows_both_readings(file):
    path = file("text,label\nA lovely room,好\nFar too noisy,差\n", encoding="gbk")
    with pytest.raises(ValueError, match='ambiguous: encoding="gb18030" gives .好 差.*"cp950"'):
        read_labelled(path)
    assert read_labelled(path, encoding="gbk")[1] == ("Far too noisy", "差")


def test_korean_is_not_mistaken_for_chinese(file):
    rows = [("방이 깨끗하고 조용해서 좋았습니다", "1"), ("직원들이 너무 불친절했어요", "0")]
    path = file("text,label\n" + lines("{t},{c}", rows), encoding="cp949")
    with pytest.raises(ValueError, match='ambiguous.*encoding="cp949" gives .방이'):
        read_labelled(path)
    assert read_labelled(path, encoding="cp949") == rows


def test_western_european_is_read_with_a_warning(file):
    rows = [("It’s a nice café", "pos"), ("Don’t go", "neg")]
    with pytest.warns(UserWarning, match="cp1252.*encoding="):
        assert (
            read_labelled(file("text,label\n" + lines("{t},{c}", rows), encoding="cp1252")) == rows
        )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("とても静かで、よいホテルでした", "shift_jis"),
        ("とても静かで、よいホテルでした", "euc_jp"),
        ("Очень хорошая гостиница", "cp1251"),
    ],
)
def test_other_encodings_are_not_mistaken_for_chinese(file, text, encoding):
    path = file(f"text,label\n{text},1\n", encoding=encoding)
    with pytest.raises(ValueError, match="encoding="):
        read_labelled(path)
    assert read_labelled(path, encoding=encoding) == [(text, "1")]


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
