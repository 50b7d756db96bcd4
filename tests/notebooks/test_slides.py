"""The slide metadata, how it is chosen, and the lesson plans. tests/browser/ draws slides."""

import copy
import math
import random
import re
from itertools import filterfalse, pairwise
from pathlib import Path

import nbformat
import pytest

import tfm_helpers
from tfm_helpers.course.chapters import all_chapters
from tools.slides import cutting
from tools.slides.__main__ import cut_chapter, store
from tools.slides.cutting import LAYOUTS, ROOM, STYLES, Layout, Slide, cut, mark

ROOT = Path(__file__).parents[2]
TEACHING = (ROOT / "docs" / "teaching.md").read_text(encoding="utf-8")
PROJECT = (ROOT / "docs" / "final-project.md").read_text(encoding="utf-8")
text, code = nbformat.v4.new_markdown_cell, nbformat.v4.new_code_cell


def test_every_cell_is_on_a_slide(chapter):
    advice = f"python run.py slides {chapter.path.name[:2]}"
    kinds = [cell.metadata.get("slideshow", {}).get("slide_type") for cell in chapter.cells]
    assert kinds[0] == "slide" and set(kinds) - {"skip"} == {"slide", "fragment"}, advice
    assert [kind == "skip" for kind in kinds] == [*map(cutting.is_skipped, chapter.cells)], advice
    assert chapter.cells[0].metadata[STYLES]["styles"]["@import"] == "url(./slides.css)", advice
    for before, after in pairwise(filterfalse(cutting.is_skipped, chapter.cells)):
        if cutting.must_part(before, after):
            assert after.metadata.slideshow.slide_type == "slide", f"{after.id}: {advice}"


def heights_of(shares):
    """Cells that take these shares of a slide at full size. Columns gain nothing."""
    return {layout: [share * ROOM * layout.scale for share in shares] for layout in LAYOUTS}


def starts(*pairs):
    cells, shares = zip(*pairs, strict=True)
    return [slide.start for slide in cut(list(cells), heights_of(shares))]


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ([text("Text"), code("# a comment"), text("```python\n# a comment\n```")], [0]),
        ([code("x"), text("A remark.\n\n## Heading\n\nText"), code("y")], [0, 1]),
        ([code("x"), text("**Predict:** what?"), code("y")], [0, 2]),
        ([text("Text"), code("plots.explore(model)"), text("Text")], [0, 1, 2]),
        ([text("## Heading"), text("### Below it\n\nText"), code("x")], [0]),
    ],
)
def test_what_starts_a_slide(sources, expected):
    assert starts(*((cell, 0.1) for cell in sources)) == expected


def test_text_stays_with_the_code_that_it_introduces():
    assert starts((code("x"), 0.6), (text("Next:"), 0.1), (code("y"), 0.7)) == [0, 1]
    assert starts((text("Next:"), 0.2), (code("y"), 0.88)) == [0]  # a little smaller


def tagged(cell, tag):
    cell.metadata.tags = [tag]
    return cell


@pytest.mark.parametrize(("share", "expected"), [(0.1, [0, 3]), (0.8, [0, 2, 3])])
def test_a_solution_is_with_its_exercise_or_alone(share, expected):
    exercise = [(tagged(code("x"), "exercise"), 0.7), (tagged(code("y"), "check"), 0.1)]
    solution = tagged(text("<details></details>\n\n---"), "solution"), share
    assert starts(*exercise, solution, (text("Now another."), 0.1), (code("z"), 0.1)) == expected


def test_a_guard_is_skipped_and_takes_no_room():
    first, second = (tagged(code("assert x"), "guard") for _ in range(2))
    cells = [code("x"), first, text("**Predict:** what?"), second, code("y")]
    slides = cut(cells, heights_of([0.5, math.inf, 0.4, 2, 0.1]))
    assert slides == [Slide(0, 4, Layout()), Slide(4, 5, Layout())]
    mark(cells, slides)
    kinds = [cell.metadata.slideshow["slide_type"] for cell in cells]
    assert kinds == ["slide", "skip", "fragment", "skip", "slide"]


def test_no_heading_is_left_at_the_foot():
    assert starts((text("A remark.\n\n## Heading"), 0.3), (text("Text"), 0.9)) == [0]


def test_a_cell_that_is_too_large_shrinks_or_is_reported():
    slides = cut([code("x"), code("y"), code("z")], heights_of([1.3, 1.5, math.inf]))
    assert slides[0] == Slide(0, 1, Layout(0.75))
    assert [slide.fits for slide in slides] == [True, False, False]


@pytest.mark.parametrize("seed", range(20))
def test_any_chapter_is_cut_into_slides_that_fit(seed):
    rng = random.Random(seed)
    kinds = [text("Text"), text("## Heading\n\nText"), text("**Predict:** what?"), code("x")]
    cells = rng.choices(kinds, [3, 1, 1, 5], k=30)
    heights = heights_of([1.4 * rng.random() ** 2 for _ in cells])
    slides = cut(cells, heights)
    assert [i for slide in slides for i in range(slide.start, slide.stop)] == [*range(30)]
    for start, stop, layout, fits in slides:
        assert fits and sum(heights[layout][start:stop]) <= ROOM
        assert not any(cutting.must_part(*pair) for pair in pairwise(cells[start:stop]))


def test_storing_changes_only_the_slide_metadata(tmp_path):
    path = tmp_path / "chapter.ipynb"
    cells = [text("# 标题"), code("x", metadata={"tags": ["trains"]})]
    mark(cells, [Slide(0, 2, Layout(0.8))])  # An earlier cut must leave no trace.
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    measured = nbformat.read(path, as_version=4).cells
    store(path, copy.deepcopy(measured), [Slide(0, 1, Layout()), Slide(1, 2, Layout())])

    stored = nbformat.read(path, as_version=4)
    assert path.read_bytes() == f"{nbformat.writes(stored)}\n".encode()
    assert stored.cells[1].metadata == {"tags": ["trains"], "slideshow": {"slide_type": "slide"}}
    assert [cell.source for cell in stored.cells] == ["# 标题", "x"]

    before = path.read_bytes()
    with pytest.raises(SystemExit, match="changed while it was measured"):
        store(path, measured, [Slide(0, 2, Layout())])
    assert path.read_bytes() == before


def test_a_chapter_that_was_not_run_is_left_alone(tmp_path, capsys):
    path = tmp_path / "chapter.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[code("x")]), path)
    before = path.read_bytes()
    assert not cut_chapter(None, path)
    assert "run.py refresh" in capsys.readouterr().out and path.read_bytes() == before


def table(page, heading):
    """The rows of the first table under a heading."""
    lines = re.search(rf"^#+ {heading}\n.*?^(\|.*?)\n\n", page, re.DOTALL | re.MULTILINE)[1]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines.splitlines()[2:]]


@pytest.mark.parametrize(
    ("plan", "minutes"),
    [("A 90-minute taster", 90), ("A one-day workshop", 7 * 60), ("Each session", 90)],
)
def test_the_minutes_of_a_plan_add_up(plan, minutes):
    assert sum(int(row[0]) for row in table(TEACHING, plan)) == minutes


def test_the_course_has_two_sessions_a_week_and_reaches_every_core_chapter():
    sessions = table(TEACHING, "The sessions")
    assert [int(row[0]) for row in sessions] == sorted([*range(1, 9)] * 2)
    taught = re.findall(r"\*\*(\d\d)\*\*", str(sessions))
    read = re.findall(r"Chapter (\d\d)", str(table(TEACHING, "At home")))
    numbers = {chapter.number: chapter.core for chapter in all_chapters()}
    assert set(filter(numbers.get, numbers)) <= {*taught, *read} <= set(numbers)


def test_the_plans_name_sections_that_exist(chapters):
    headings = {
        chapter.path.name[:2]: re.findall(
            r"^#+ (.*)", "\n".join(map(cutting.prose, chapter.cells)), re.MULTILINE
        )
        for chapter in chapters
    }
    named = []
    for row in re.findall(r"^\|.*", TEACHING, re.MULTILINE):
        for number, rest in re.findall(r"\*\*(\d\d)\*\*((?:(?!\*\*).)*)", row):
            named += [(number, name) for name in re.findall(r"\*(.+?)\*", rest)]
    assert len(named) > 100
    for number, name in named:
        found = [h for h in headings[number] if re.match(rf"{re.escape(name)}(?!\w)", h)]
        assert found, f"Chapter {number} has no section {name!r}."


def test_the_project_adds_up_and_names_public_things():
    assert sum(int(row[1]) for row in table(PROJECT, "Marking rubric")) == 100
    names = re.findall(r"`(\w+)`", str(table(PROJECT, "Choose a claim")))
    assert names and set(names) <= set(tfm_helpers.__all__)


@pytest.mark.slow
def test_the_start_of_the_project_runs_and_learns():
    names = {}
    exec(re.search(r"```python\n(.*?)```", PROJECT, re.DOTALL)[1], names)
    assert [len(scores) for scores in names["results"].values()] == [3, 3]
    assert min(map(min, names["results"].values())) > 0.7
