"""Reading .xlsx files, and writing predictions that Excel opens as they were meant."""

import csv
import datetime
import itertools
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
import torch

from tfm_helpers.applied.user_files import read_labelled, read_texts, workbook, write_predictions

openpyxl = pytest.importorskip("openpyxl")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = [("房间很干净", "好"), ("隔音太差了", "差"), ("早餐很丰富", "好")]
TABLE = [("评论", "标签"), *ROWS]
RISKY = ["=1+1", "+86 123", "-_- 不好", "@everyone", "#N/A", "007"]


def save(path, change=None, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(book)
    book.save(path)
    return path


def edit_xml(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in members.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))


def test_a_table_away_from_the_corner_under_a_title(tmp_path):
    rows = [("酒店评论汇总",), (), *((None, *row) for row in TABLE)]
    assert read_labelled(save(tmp_path / "named.csv", data=rows)) == ROWS


def test_cells_read_as_excel_shows_them(tmp_path):
    labels = [1, 2.0, 0.1 + 0.2, True, datetime.date(2024, 5, 1), "01", "NA", 7]
    rows = [("text", "label"), *((2024, label) for label in labels)]

    def pad_the_seven(book):
        book["data"]["B9"].number_format = "000"

    path = save(tmp_path / "a.xlsx", pad_the_seven, data=rows)
    shown = ["1", "2", "0.3", "TRUE", "2024-05-01", "01", "NA", "007"]
    assert read_labelled(path) == [("2024", label) for label in shown]


def test_formulas_give_their_stored_result_or_are_reported(tmp_path):
    path = save(tmp_path / "a.xlsx", data=[*TABLE, ("a", "=1+1"), ("b", "=B2"), ("c", "#N/A")])
    edit_xml(path, b"<f>1+1</f>", b"<f>1+1</f><v>2</v>")
    with pytest.warns(UserWarning, match="row 6: a formula with no stored.*row 7: an Excel error"):
        assert read_labelled(path) == [*ROWS, ("a", "2")]


def test_a_wrongly_recorded_size_hides_no_rows(tmp_path):
    path = save(tmp_path / "a.xlsx", data=TABLE)
    edit_xml(path, b'ref="A1:B4"', b'ref="A1:B2"')
    assert read_labelled(path) == ROWS


def test_a_merged_label_belongs_to_each_of_its_rows(tmp_path):
    rows = [
        ("汇总",),
        TABLE[0],
        ("很干净", "好"),
        ("很安静",),
        (),
        ("早餐丰富",),
        ("太吵", "差"),
        ("没标签",),
    ]

    def merge(book):
        book["data"].merge_cells("A1:B1")
        book["data"].merge_cells("B3:B6")

    with pytest.warns(UserWarning, match=r"Dropped 1 of 5 rows \(row 8: no label"):
        found = read_labelled(save(tmp_path / "a.xlsx", merge, data=rows))
    assert found == [("很干净", "好"), ("很安静", "好"), ("早餐丰富", "好"), ("太吵", "差")]


def test_cells_beside_the_table_are_reported(tmp_path):
    path = save(tmp_path / "a.xlsx", data=[*TABLE, ("便宜", "好", "也很干净")])
    with pytest.warns(UserWarning, match="row 5, cells to the right"):
        assert read_labelled(path) == [*ROWS, ("便宜", "好")]


def test_several_sheets(tmp_path):
    path = save(tmp_path / "a.xlsx", notes=[("Read me first",)], data=TABLE)
    with pytest.warns(UserWarning, match="only 'data' was read"):
        assert read_labelled(path) == ROWS
    path = save(tmp_path / "b.xlsx", train=TABLE, test=TABLE[:3])
    with pytest.raises(ValueError, match="several sheets.*sheet='train'"):
        read_labelled(path)
    assert read_labelled(path, sheet="test") == read_labelled(path, sheet=2) == ROWS[:2]
    with pytest.raises(ValueError, match="no sheet='dev'"):
        read_labelled(path, sheet="dev")


def test_cut_and_oversized_workbooks(tmp_path, monkeypatch):
    path = save(tmp_path / "a.xlsx", data=TABLE)
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 100)
    with pytest.raises(ValueError, match="unpacks to more"):
        read_labelled(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match="damaged workbook"):
        read_labelled(path)


def test_in_xlsx_everything_stays_text(tmp_path):
    path = tmp_path / "new" / "out.xlsx"
    write_predictions(path, RISKY, ["01"] * 6, torch.full((6,), 0.9))
    head, *rows = openpyxl.load_workbook(path).active.iter_rows()
    assert [cell.value for cell in head] == ["text", "label", "confidence"]
    assert [[cell.value for cell in row] for row in rows] == [[t, "01", 0.9] for t in RISKY]
    assert {cell.data_type for row in rows for cell in row[:2]} == {"s"}


def test_control_characters_survive_xlsx(tmp_path):
    texts = ["a\x07b", "a\rb", "a_x0007_b", "两行\n文字😀"]
    write_predictions(tmp_path / "out.xlsx", texts, ["a"] * 4)
    assert read_texts(tmp_path / "out.xlsx") == texts


def test_csv_has_a_byte_order_mark_and_no_formulas(tmp_path):
    path = tmp_path / "out.csv"
    write_predictions(path, RISKY, ["01", "-1", "=A1", "好", "好", "好"])
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        texts, labels = zip(*list(csv.reader(file))[1:], strict=True)
    assert texts == ("'=1+1", "'+86 123", "'-_- 不好", "'@everyone", "#N/A", "007")
    assert labels[:4] == ("01", "-1", "'=A1", "好")


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_signs_and_apostrophes_come_back_as_they_were(tmp_path, name):
    cells = ["".join(signs) for n in (1, 2, 3) for signs in itertools.product("'=+-@1", repeat=n)]
    write_predictions(tmp_path / name, cells, cells[::-1])
    assert read_labelled(tmp_path / name) == list(zip(cells, cells[::-1], strict=True))
    assert read_texts(tmp_path / name) == cells


def test_apostrophes_stay_in_a_file_from_elsewhere(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\n'@ann hello',a\n", encoding="utf-8-sig")
    assert read_labelled(tmp_path / "a.csv") == [("'@ann hello'", "a")]


def test_pandas_reads_signs_as_labels_and_a_dataframe_is_refused(tmp_path):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"text": list("abcde"), "label": ["+", "-", "++", "+1", "+/-"]})
    write_predictions(tmp_path / "out.csv", frame["text"], frame["label"])
    assert pandas.read_csv(tmp_path / "out.csv").to_dict() == frame.to_dict()
    for texts, labels in ((frame, ["x", "y"]), (["a"], frame[["label"]])):
        with pytest.raises(ValueError, match="whole DataFrame. Pass one column"):
            write_predictions(tmp_path / "out.csv", texts, labels)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_runs_no_formula(tmp_path):
    texts, labels = ["=1+1", "+1+1", "-1+2", "@SUM(1)"], ["+", "-", "+/-", "=2*3"]
    write_predictions(tmp_path / "out.csv", texts, labels)
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "out.csv"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    _, *rows = openpyxl.load_workbook(tmp_path / "out.xlsx").active.iter_rows()
    assert {cell.data_type for row in rows for cell in row} == {"s"}
    assert [row[1].value for row in rows] == ["+", "-", "+/-", "'=2*3"]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("out.xls", (["a"], ["x"]), "ends in .xlsx or .csv"),
        ("out.csv", ("a", ["x"]), "list of strings"),
        ("out.csv", (["a"], "x"), "labels must be"),
        ("out.csv", (["a"], [1]), "labels must be"),
        ("out.csv", (["a", "b"], ["x"]), "same length"),
        ("out.csv", (["a"], ["x"], torch.ones(1, 2)), "one number for each"),
        ("out.xlsx", (["a" * 32_768], ["x"]), "Row 1 .* longer"),
    ],
)
def test_bad_input_leaves_the_old_file(tmp_path, name, arguments, message):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(ValueError, match=message):
        write_predictions(tmp_path / name, *arguments)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_file_that_is_open_in_excel_is_left_whole(tmp_path, monkeypatch):
    def locked(self, target):
        raise PermissionError

    (tmp_path / "out.csv").write_bytes(b"old")
    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(PermissionError, match="open in Excel"):
        write_predictions(tmp_path / "out.csv", ["a"], ["x"])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
