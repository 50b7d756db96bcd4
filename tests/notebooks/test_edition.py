"""The Chinese edition has all the prose, and the English edition's code."""

import ast
import re
import shutil

import pytest

from tfm_helpers.course import chinese_code, edition
from tfm_helpers.course.chapters import tags_of, text_of
from tfm_helpers.course.workspace import copy_course, language_of
from tfm_helpers.support.material import course_folder

nbformat = pytest.importorskip("nbformat")
translations = pytest.importorskip("tools.translations")


@pytest.fixture
def small_course(tmp_path):
    shutil.copytree(course_folder() / "material/06_masks", tmp_path / "course/material/06_masks")
    shutil.copy(course_folder() / "06_masks.ipynb", tmp_path / "course")
    return tmp_path / "course"


def test_every_cell_is_translated_from_todays_english(chapter):
    assert dict(translations.problems(chapter.path)) == {}


def test_every_comment_and_sentence_of_the_code_is_translated(chapter):
    assert translations.untranslated(chapter.path) == {}
    assert translations.unused(chapter.path) == set()


def skeleton(code):
    """The syntax tree without its texts, and what the f-strings compute."""
    from IPython.core.inputtransformer2 import TransformerManager

    tree = ast.parse(TransformerManager().transform_cell(code))
    nodes = list(ast.walk(tree))
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = ""
    fields = {ast.dump(node.value) for node in nodes if isinstance(node, ast.FormattedValue)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            node.values = []
    return ast.dump(tree), fields


def test_both_editions_have_the_same_code(chapter):
    built = nbformat.reads(edition.chapter_bytes(chapter.path, "zh").decode(), as_version=4)
    nbformat.validate(built)
    for english, chinese in zip(chapter.cells, built.cells, strict=True):
        assert (english.id, english.metadata) == (chinese.id, chinese.metadata)
        if english.cell_type == "code":
            ending = '\ntfm.set_language("zh")' if english.id == "set-up" else ""
            pairs = [(english.source + ending, chinese.source)]
        else:
            assert "<!--" not in chinese.source and ".md)" not in chinese.source
            blocks = (edition.PYTHON_BLOCK.findall(cell.source) for cell in (english, chinese))
            pairs = [(one[10:-3], other[10:-3]) for one, other in zip(*blocks, strict=True)]
        for one, other in pairs:
            if one != other:  # a hint's block may be a fragment
                (tree, fields), (chinese_tree, chinese_fields) = skeleton(one), skeleton(other)
                assert tree == chinese_tree and chinese_fields <= fields, english.id


def shown(cell):
    """The text of its outputs, and how many figures they hold."""
    data = [
        output.get("data", {"text/plain": output.get("text", "")}) for output in cell["outputs"]
    ]
    text = "".join("".join(one.get("text/plain", "")) for one in data if "image/png" not in one)
    return text, sum("image/png" in one for one in data)


def test_the_stored_runs_of_both_editions_show_the_same_numbers(chapter):
    decimals = re.compile(r"\d+\.\d+|\d+%|\d{3,}").findall
    chinese_cells = edition.read_chapter(chapter.path, "zh")["cells"]
    for english, chinese in zip(chapter.cells, chinese_cells, strict=True):
        if english.cell_type == "code":
            (text, figures), (chinese_text, chinese_figures) = shown(english), shown(chinese)
            advice = f"{english.id}: run `python run.py refresh {chapter.path.name[:2]}`"
            assert (bool(text), figures) == (bool(chinese_text), chinese_figures), advice
            assert all(output["output_type"] != "error" for output in chinese["outputs"])
            if "nbval-ignore-output" not in tags_of(english):  # which may hold timings
                assert sorted(decimals(text)) == sorted(decimals(chinese_text)), advice


@pytest.mark.parametrize(
    ("english", "chinese"),
    [
        ('plot("loss")  # it falls', 'plot("损失")  # 在下降'),
        ('x = "小猫"  # kitten', 'x = "小猫"'),
        ("# kitten\nif x:\n    # kitten\n    go()", "if x:\n    go()"),
        ('def f():\n    """loss"""', 'def f():\n    """损失"""'),
        ("""f"{a} of {b['loss']:.{n}f}\"""", """f"{b['损失']:.{n}f} 中的 {a}\""""),
        ('"# it falls", "a \\"loss", "", "cpu"  # it\'s "loss"', None),
    ],
)
def test_only_whole_comments_and_strings_are_translated(english, chinese):
    table = {"loss": "损失", "it falls": "在下降", "kitten": "", "cpu": True}
    table["{a} of {b['loss']:.{n}f}"] = "{b['loss']:.{n}f} 中的 {a}"
    assert chinese_code.translate(english, table) == (chinese or english)


def test_a_stored_output_outlives_a_new_comment_but_not_new_code(small_course):
    path = small_course / "06_masks.ipynb"
    shutil.copytree(course_folder() / "zh", small_course / "zh")
    notebook = nbformat.read(path, as_version=4)
    first, second, *_ = (cell for cell in notebook.cells if cell.get("outputs"))
    first.source += "  # One more remark."
    second.source += '\nprint("one more line")'
    nbformat.write(notebook, path)
    cells = {cell["id"]: cell for cell in edition.read_chapter(path, "zh")["cells"]}
    assert cells[first.id]["outputs"] and not cells[second.id]["outputs"]
    assert "One more remark." in text_of(cells[first.id])
    assert {"One more remark.", "one more line"} <= translations.untranslated(path).keys()


def test_the_prose_files_hold_no_code_and_their_bold_type_renders(chapter):
    text = edition.prose_file(chapter.path).read_text(encoding="utf-8")
    assert "```python" not in text
    # Markdown does not close ** between punctuation and a letter, nor open it the other way round.
    spans = re.finditer(r"\*\*(.+?)\*\*", re.sub(r"`[^`]*`|\$[^$]*\$", "`", text))
    for span in spans:
        before, after = span.string[span.start() - 1], span.string[span.end()]
        assert span[1][-1].isalnum() or not after.isalnum(), span[0]
        assert span[1][0].isalnum() or not before.isalnum(), span[0]


def test_changed_english_and_a_missing_passage_are_found(small_course):
    path = small_course / "06_masks.ipynb"
    notebook = nbformat.read(path, as_version=4)
    notebook.cells[0].source += " One more sentence."
    notebook.cells.append(nbformat.v4.new_markdown_cell("New.", id="new"))
    nbformat.write(notebook, path)
    assert dict(translations.problems(path)) == {
        notebook.cells[0].id: "the English has changed",
        "new": "there is no translation",
    }
    translations.accept(path)
    assert [cell for cell, _ in translations.problems(path)] == ["new"]


def test_a_changed_summary_and_a_lost_question_id_are_found(small_course):
    path = small_course / "06_masks.ipynb"
    path.write_bytes(path.read_bytes().replace(b'"summary": "Hide', b'"summary": "Mask'))
    prose = edition.prose_file(path)
    prose.write_bytes(prose.read_bytes().replace(b'<a id="question-2"></a>', b""))
    assert sorted(dict(translations.problems(path))) == ["readme-summary", "summary"]


def test_a_copy_changes_language_only_where_it_holds_no_work(small_course, tmp_path):
    mine = tmp_path / "mine"
    copy_course(small_course, mine)
    assert copy_course(small_course, mine, "zh").updated == ["06_masks.ipynb"]
    assert language_of(mine) == "zh" and not (mine / "material").exists()
    assert copy_course(small_course, mine, "zh").updated == []
    (mine / "06_masks.ipynb").write_bytes(b"my answers")
    assert copy_course(small_course, mine, "en").outdated == ["06_masks.ipynb"]
    assert (mine / "06_masks.ipynb").read_bytes() == b"my answers"
