"""What docs/adding-a-chapter.md asks of every notebook, as far as it can be read off the file."""

import ast
import json
import re

import tfm_helpers
from tfm_helpers.applied.public_data.catalogue import CATALOGUE
from tfm_helpers.course.chapters import Chapter, all_pieces, find_exercises, find_questions
from tools.minutes import minutes

EQUALITY = re.compile(r"==|\bequal\(|close\(")


def test_it_has_the_parts_of_a_chapter(chapter):
    opening = chapter.cells[0].source
    assert opening.startswith(f"# {chapter.path.name[:2]} · ")
    assert "**Assumes:**" in opening and re.search(r"\*\*Time:\*\* about \d+ minutes", opening)
    assert chapter.code[0].id == "set-up"
    for part in ("**Predict", "## Summary", "usual mistakes", "## Questions", "**Read next:**"):
        assert part in chapter.prose, part
    assert len(list(chapter.exercises())) >= 3
    for cell in chapter.tagged("solution"):
        assert "<summary>Hint" in cell.source and "<summary>Solution" in cell.source
        assert cell.source.endswith("</details>\n\n---"), cell.id  # and the lesson goes on below
    assert sum("image/png" in output.get("data", {}) for output in chapter.outputs) >= 2
    assert chapter.prose.count("<details>") == chapter.prose.count("</details>")


def test_its_metadata_names_things_that_exist(chapter):
    fields = Chapter.at(chapter.path)
    assert fields.summary and fields.material.is_dir()
    assert set(fields.needs) <= set(CATALOGUE) and not (fields.core and fields.needs)
    homework = [item.id for item in fields.homework]
    exercises = [found.name for found in find_exercises(chapter.cells)]
    assert homework and set(homework) <= {*exercises, *find_questions(chapter.cells)}
    assert len(set(homework)) == len(homework)


def test_each_question_has_an_id_of_its_own(chapter):
    questions = chapter.prose.partition("## Questions")[2].partition("\n## ")[0]
    assert len(find_questions(chapter.cells)) == len(re.findall(r"^\d+\. ", questions, re.M)) > 0


def test_it_was_run_in_order(chapter):
    """nbval never compares a cell that has no execution count."""
    assert [cell.execution_count for cell in chapter.code] == [*range(1, len(chapter.code) + 1)]


def test_outputs_are_clean(chapter):
    assert chapter.path.stat().st_size < 700_000
    assert "widgets" not in chapter.notebook.metadata
    for output in chapter.outputs:
        assert output.output_type != "error" and output.get("name") != "stderr"
        data = {kind: v for kind, v in output.get("data", {}).items() if kind != "image/png"}
        text = output.get("text", "") + json.dumps(data)
        assert not re.search(r"/(work|root|tmp|home|Users|opt)/|\b[A-Z]:\\\\\w+\\", text)
        assert not re.search(r"\r|it/s|<Axes|<script|https?://|src=", text)


def test_prose_loads_nothing_from_the_network(chapter):
    assert not re.search(r"!\[[^]]*\]\(\s*http|<(img|script|iframe|link)\b", chapter.prose)


def test_an_assert_follows_each_ignored_output(chapter):
    lesson = [cell for cell in chapter.code if cell not in chapter.tagged("exercise", "check")]
    for place, cell in enumerate(lesson):
        assert "NBVAL_" not in cell.source
        assert not {"nbval-skip", "raises-exception"} & set(cell.metadata.get("tags", []))
        if cell in chapter.tagged("nbval-ignore-output"):
            assert any("assert" in near.source for near in lesson[place : place + 2]), cell.id


def test_it_uses_only_public_names(chapter):
    from tfm_helpers import plots

    public = {"tfm_helpers": [*tfm_helpers.__all__, "plots"], "tfm_helpers.plots": plots.__all__}
    for cell in chapter.code:
        for node in ast.walk(ast.parse(cell.source)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tfm_helpers"):
                assert {name.name for name in node.names} <= set(public.get(node.module, []))
    text = "\n".join(cell.source for cell in chapter.cells)
    assert set(re.findall(r"\btfm\.(\w+)", text)) <= set(public["tfm_helpers"])
    assert set(re.findall(r"\bplots\.(\w+)\(", text)) <= set(plots.__all__)


def test_answers_and_lesson_share_no_names(chapter):
    for cell in chapter.tagged("exercise"):
        for node in ast.parse(cell.source).body:
            targets = [t.id for t in node.targets] if isinstance(node, ast.Assign) else []
            names = [node.name] if isinstance(node, ast.FunctionDef | ast.ClassDef) else targets
            assert all(name.lower().startswith("my") for name in names), cell.id
    borrowed = {name for name, piece in all_pieces().items() if piece.notebook != chapter.path}
    for cell in chapter.code:
        if cell not in chapter.tagged("exercise", "check"):
            names = {n.id for n in ast.walk(ast.parse(cell.source)) if isinstance(n, ast.Name)}
            answers = {name for name in names if re.match("my_|My[A-Z]", name)}
            assert answers <= borrowed, cell.id


def test_asserts_stand_in_collapsed_guards_and_say_what_they_guard(chapter):
    assert chapter.tagged("guard")
    for cell in chapter.code:
        asserts = [n for n in ast.walk(ast.parse(cell.source)) if isinstance(n, ast.Assert)]
        if cell in chapter.tagged("guard"):
            assert cell.metadata.jupyter.source_hidden and not cell.outputs, cell.id
            assert cell.source.startswith("# Checks the text") and "assert" in cell.source, cell.id
            assert all(node.msg for node in asserts), cell.id
        else:  # only an equality that is itself the lesson, and never beside a figure
            assert all(EQUALITY.search(ast.unparse(node.test)) for node in asserts), cell.id
            assert not (asserts and "plt.show()" in cell.source), cell.id


def test_its_minutes_are_honest(chapter):
    stated = int(re.search(r"\*\*Time:\*\* about (\d+) minutes", chapter.cells[0].source)[1])
    sittings = minutes(chapter.cells).sittings
    assert abs(stated - sum(sittings)) <= 5.5 and max(sittings) < 60.5, sittings
    assert ("sittings" in chapter.cells[0].source) == (len(sittings) > 1)


def test_each_of_its_pieces_is_put_to_use(chapter):
    own = [name for name, piece in all_pieces().items() if piece.notebook == chapter.path]
    printed = "".join(output.get("text", "") for output in chapter.outputs)
    assert [name for name in own if f"{name} ({chapter.path.name[:2]})" not in printed] == []
    assert chapter.tagged("yours") or not own
