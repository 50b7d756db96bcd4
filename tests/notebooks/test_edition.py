"""The Chinese edition has all the prose, and the English edition's code."""

import json
import re
import shutil

import pytest

from tfm_helpers.course import edition
from tfm_helpers.course.workspace import copy_course, language_of
from tfm_helpers.support.language import current_language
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


def test_both_editions_have_the_same_code(chapter):
    built = nbformat.reads(edition.chapter_bytes(chapter.path, "zh").decode(), as_version=4)
    nbformat.validate(built)
    assert current_language() == "en"
    for english, chinese in zip(chapter.cells, built.cells, strict=True):
        assert (english.id, english.metadata) == (chinese.id, chinese.metadata)
        if english.id == "set-up":
            assert chinese.source == english.source + '\ntfm.set_language("zh")'
        elif english.cell_type == "code":
            assert chinese.source == english.source
            if edition.DIAGRAM.fullmatch(english.source) or "plots.explore(" in english.source:
                assert chinese.outputs != english.outputs and chinese.outputs
            else:
                outputs = json.dumps(chinese.outputs, ensure_ascii=False)
                assert "diagram(" not in english.source and edition.STANDING_IN not in outputs
                outputs = json.loads(outputs.replace("由参考实现代替：", edition.STANDING_IN))
                assert outputs in ([], english.outputs)
            assert "not attempted" not in json.dumps(chinese.outputs)
        else:
            blocks = edition.PYTHON_BLOCK.findall
            assert blocks(chinese.source) == blocks(english.source)
            assert "<!--" not in chinese.source and ".md)" not in chinese.source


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
