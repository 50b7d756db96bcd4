"""The learner's pieces: kept in my_transformer.py, built on each other, and never lost."""

import linecache
import random
import subprocess
import sys
import uuid

import pytest
import torch

import tfm_helpers as tfm
from tfm_helpers.course import keeping
from tfm_helpers.course.chapters import all_pieces
from tfm_helpers.course.keeping import FILE, IMPORTS, WRITTEN, definitions
from tfm_helpers.course.solutions import solutions_text
from tfm_helpers.course.workspace import RECORD, copy_course
from tfm_helpers.support.material import course_folder

SPLIT = """def my_split_heads(x, nhead):
    return x.unflatten(-1, (nhead, -1)).transpose(1, 2)  # 我的"""
OTHER_SPLIT = """def my_split_heads(x, nhead):
    return torch.stack(x.chunk(nhead, dim=-1), dim=1)"""
WRONG_SPLIT = """def my_split_heads(x, nhead):
    return x.reshape(len(x), nhead, x.size(1), -1)"""


class Kernel:
    """Runs cells as IPython does, which leaves their source in linecache."""

    def __init__(self):
        self.names = {"__name__": "__main__"}
        self.run(f"{IMPORTS}from collections.abc import Callable")

    def run(self, cell):
        name = f"/cell-{uuid.uuid4()}.py"
        linecache.cache[name] = (len(cell), None, cell.splitlines(keepends=True), name)
        exec(compile(cell, name, "exec"), self.names)

    def answer(self, name, cell=None):
        piece = all_pieces()[name]
        self.run(cell or solution(name))
        return tfm.check(piece.exercise, self.names[name])


def solution(name):
    return definitions(solutions_text(all_pieces()[name].notebook))[name]


@pytest.fixture
def file(tmp_path, monkeypatch):
    (tmp_path / RECORD).write_text("{}", encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    return tmp_path / FILE


def text(file):
    return file.read_text(encoding="utf-8")


def edit(file, old, new):
    assert old in text(file)
    file.write_text(text(file).replace(old, new), encoding="utf-8")


def report(capsys, *names):
    capsys.readouterr()
    tfm.my_pieces(*names)
    return capsys.readouterr().out


def test_with_nothing_attempted_ours_stands_in_and_nothing_is_written(file, capsys):
    said = report(capsys, "MyMultiHeadAttention")
    assert said.startswith("Ours, standing in: my_attention (02), my_split_heads (03)")
    assert "Yours" not in said and not file.exists()


def test_ours_is_built_on_theirs(file, capsys):
    Kernel().answer("my_split_heads", SPLIT)
    assert report(capsys, "MyEncoder").startswith("Yours: my_split_heads\nOurs, standing in: ")
    encoder, called = tfm.my_pieces("MyEncoder")(8, 2, 1, 16), []
    sys.setprofile(lambda frame, *_: called.append(frame.f_code.co_filename))
    encoder(torch.zeros(1, 3, 8))
    sys.setprofile(None)
    assert str(file) in called


def test_a_stub_or_a_wrong_answer_never_replaces_a_finished_piece(file):
    assert FILE in Kernel().answer("my_split_heads", SPLIT).message
    before = text(file)
    for cell in ("def my_split_heads(x, nhead):\n    raise NotImplementedError", WRONG_SPLIT):
        assert not Kernel().answer("my_split_heads", cell)
    assert text(file) == before and SPLIT in before


def test_a_better_answer_takes_the_place_of_the_first_and_of_nothing_else(file):
    Kernel().answer("my_split_heads", SPLIT)
    Kernel().answer("my_join_heads")
    file.write_text(text(file) + "\n# My notes\nSIZE = 3\n", encoding="utf-8")
    before = text(file)
    Kernel().answer("my_split_heads", OTHER_SPLIT)
    assert text(file) == before.replace(SPLIT, OTHER_SPLIT)


@pytest.mark.parametrize("record", ["as written", "deleted", "damaged"])
def test_an_edit_in_the_file_is_never_replaced(file, record):
    Kernel().answer("my_split_heads", SPLIT)
    edit(file, "# 我的", "# edited")
    if record == "deleted":
        (file.parent / WRITTEN).unlink()
    elif record == "damaged":
        (file.parent / WRITTEN).write_text("[3", encoding="utf-8")
    before = text(file)
    for cell in (SPLIT, OTHER_SPLIT):
        feedback = Kernel().answer("my_split_heads", cell)
        assert feedback.passed and "You have edited my_split_heads" in feedback.message
    assert text(file) == before


def test_an_edit_that_breaks_a_piece_is_named_and_ours_stands_in(file, capsys):
    Kernel().answer("my_split_heads", SPLIT)
    edit(file, SPLIT, WRONG_SPLIT)
    said = report(capsys, "my_split_heads")
    assert "standing in: my_split_heads" in said and "A view keeps the numbers" in said
    x = torch.randn(2, 3, 4)
    assert torch.equal(tfm.my_pieces("my_split_heads")(x, 2), tfm.split_heads(x, 2))


@pytest.mark.parametrize(
    ("tail", "cause"),
    [(b"def (", "SyntaxError"), ("# 中文".encode("gbk"), "UTF-8"), (b"\0", "null bytes")],
)
def test_a_file_that_cannot_be_read_is_left_alone_and_stops_no_chapter(file, capsys, tail, cause):
    Kernel().answer("my_split_heads", SPLIT)
    file.write_bytes(broken := file.read_bytes() + tail)
    feedback = Kernel().answer("my_join_heads")
    assert feedback.passed and cause in feedback.message and file.read_bytes() == broken
    said = report(capsys, "my_split_heads")
    assert "standing in: my_split_heads" in said and cause in said


def test_a_file_saved_by_notepad_is_no_edit(file, capsys):
    Kernel().answer("my_split_heads", SPLIT)
    file.write_bytes(text(file).replace("\n", "\r\n").encode("utf-8-sig"))
    assert report(capsys, "my_split_heads") == "All yours: my_split_heads\n"
    Kernel().answer("my_split_heads", OTHER_SPLIT)
    assert OTHER_SPLIT in text(file) and SPLIT not in text(file)


def test_helpers_and_imports_come_along(file, capsys):
    kernel = Kernel()
    kernel.run("import operator as op\nfrom torch import stack as pile")
    kernel.run("def width(x, nhead):\n    return op.floordiv(x.size(-1), nhead)")
    cell = "def my_split_heads(x, nhead):\n    return pile(x.split(width(x, nhead), -1), 1)"
    assert kernel.answer("my_split_heads", cell)
    assert report(capsys, "my_split_heads") == "All yours: my_split_heads\n"

    kernel.run("def width(x):\n    return x.size(1) * x.size(3)")
    cell = "def my_join_heads(x):\n    return x.transpose(1, 2).reshape(len(x), -1, width(x))"
    assert (
        "another width, which my_split_heads uses" in kernel.answer("my_join_heads", cell).message
    )
    assert report(capsys, "my_split_heads") == "All yours: my_split_heads\n"


def test_a_piece_that_needs_a_variable_of_the_notebook_is_told_so(file):
    feedback = Kernel().answer(
        "my_split_heads", "axis = 1\n" + SPLIT.replace("(1, 2)", "(axis, 2)")
    )
    assert "It uses axis, a variable" in feedback.message and not file.exists()


def test_a_wrong_piece_is_told_of_the_variable_too(file):
    cell = "heads = 2\n" + SPLIT.replace("(nhead, -1)", "(heads, -1)")
    feedback = Kernel().answer("my_split_heads", cell)
    assert not feedback and "It uses heads, a variable" in feedback.message


@pytest.mark.parametrize(
    ("cell", "call", "said"),
    [
        ("import tfm_helpers as tfm", "tfm.split_heads", "the course's code"),
        ("from tfm_helpers import split_heads", "split_heads", "the course's code"),
        ("import tfm_helpers as t; cut = t.my_pieces('my_split_heads')", "cut", "Write my_split"),
    ],
)
def test_the_courses_code_is_not_saved_as_theirs(file, cell, call, said):
    cell += f"\ndef my_split_heads(x, nhead):\n    return {call}(x, nhead)"
    assert said in Kernel().answer("my_split_heads", cell).message and not file.exists()


def test_an_import_leaves_with_the_answer_that_brought_it(file):
    cell = "import operator\n" + SPLIT.replace("(1, 2)", "(1, operator.add(1, 1))")
    Kernel().answer("my_split_heads", cell)
    assert "import operator" in text(file)
    Kernel().answer("my_split_heads", SPLIT)
    assert "operator" not in text(file) and IMPORTS in text(file)


def test_our_stand_in_does_not_become_theirs(file):
    assert "NOT saved" in tfm.check("split_heads", tfm.my_pieces("my_split_heads")).message
    assert not file.exists()


def test_a_piece_is_not_blamed_for_another(file):
    kernel = Kernel()
    kernel.run(WRONG_SPLIT)
    wrong = kernel.names["my_split_heads"]
    assert kernel.answer("MyMultiHeadAttention")
    assert kernel.names["my_split_heads"] is wrong and "my_attention" not in kernel.names
    assert list(definitions(text(file))) == ["MyMultiHeadAttention"]


def test_outside_a_copy_a_piece_lasts_as_long_as_the_kernel(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(keeping, "_in_memory", {})
    assert "only until this kernel stops" in Kernel().answer("my_split_heads", SPLIT).message
    assert report(capsys, "my_split_heads") == "All yours: my_split_heads\n"
    assert list(tmp_path.iterdir()) == []


def test_an_update_of_the_course_leaves_the_pieces(file, capsys):
    Kernel().answer("my_split_heads", SPLIT)
    before = text(file)
    copy_course(course_folder(), file.parent)
    assert text(file) == before and "All yours" in report(capsys, "my_split_heads")


def test_pieces_in_any_order_make_a_file_that_needs_only_pytorch(file, capsys):
    names = [name for name, piece in all_pieces().items() if piece.chapter <= "08"]
    random.Random(0).shuffle(names)
    for name in names:
        assert "now part of your" in (feedback := Kernel().answer(name)).message, feedback.message
    assert report(capsys, *names).startswith("All yours")
    assert f"| Your Transformer | {len(names)} / {len(names)} |" in tfm.course_progress()
    program = """import sys, torch, my_transformer as mine
logits = mine.MyClassifier(20, 8, 2, 1, 16, 3)(torch.tensor([[5, 6, 0]]))
print(*logits.shape, "tfm_helpers" in sys.modules)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8")
    assert done.stdout == "1 3 False\n", done.stderr


@pytest.mark.parametrize("names", [(), ("MyEncoda",), (tfm.split_heads,), (["my_rope"],)])
def test_a_wrong_name_gets_the_list(names):
    with pytest.raises(ValueError, match="MyEncoderLayer"):
        tfm.my_pieces(*names)
