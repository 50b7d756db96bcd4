"""Every slide of every chapter, in both languages, in real JupyterLab at 1280 x 720.

`visit` fails the run if a request leaves localhost. No kernel is started.
"""

import json
import re

import nbformat
import pytest

from tfm_helpers.course.edition import chapter_bytes, prose_file
from tools.browser import screenshot, visit
from tools.refresh import chapters
from tools.slides.__main__ import cut_chapter
from tools.slides.cutting import Layout, Slide, is_skipped, mark, prose
from tools.slides.deck import SCREEN, Deck

pytestmark = pytest.mark.slow
pytest.importorskip("jupyterlab_slideshow")


@pytest.fixture(scope="module")
def deck(browser, server):
    with visit(browser, viewport=SCREEN) as page:
        yield Deck(page, server)


def count_formulas(cell):
    text = re.sub(r"`[^`]*`|\\\$", "", prose(cell))
    return len(re.findall(r"\$\$.+?\$\$|\$[^$]+\$", text, re.DOTALL))


@pytest.mark.parametrize("path", chapters([]), ids=lambda path: path.stem)
@pytest.mark.parametrize("server", ["en", "zh"], indirect=True, scope="module")
def test_every_slide_fits_and_has_its_formulas(deck, server, path, request):
    cells = json.loads((server.folder / path.name).read_text(encoding="utf-8"))["cells"]
    assert all("slideshow" in cell["metadata"] for cell in cells), "python run.py slides"
    deck.open(path.name)
    slides = []
    for slide in deck.slides():
        slides.append(slide)
        screenshot(deck.page, f"slide-{request.node.callspec.id}-{len(slides):02}")
    faults = {slide.cells[0]: slide.faults() for slide in slides if slide.faults()}
    assert faults == {}, f"Cut it again: python run.py slides {path.name[:2]}"
    lesson = [cell["id"] for cell in cells if not is_skipped(cell)]
    assert [name for slide in slides for name in slide.cells] == lesson
    assert sum(slide.formulas for slide in slides) == sum(map(count_formulas, cells))
    assert deck.page.request.get(server.url("api/kernels")).json() == []


def write(path, cells):
    for name, cell in cells.items():
        cell.id = name
    notebook = nbformat.v4.new_notebook(cells=list(cells.values()))
    nbformat.write(notebook, path)
    return notebook


def test_each_fault_is_noticed(browser, server):
    text, code = nbformat.v4.new_markdown_cell, nbformat.v4.new_code_cell
    lines = "A line.\n\n" * 20
    cells = {
        "good": text("# Title\n\nA formula ends the last line: $x_0^2$"),
        "tall": text(lines),
        "tall-once-open": text(f"<details><summary>Answer</summary>\n\n{lines}</details>"),
        "wide-code": code(f"x = '{'x' * 150}'"),
        "wide-formula": text(f"$${'x + ' * 60} x$$"),
        "scrolled": code(
            "print(lines)",
            metadata={"scrolled": True},
            outputs=[nbformat.v4.new_output("stream", text=lines)],
        ),
        "bad-formula": text(r"$x^$"),
        "unknown-command": text(r"$\nosuchcommand$"),
        "tiny": text("A line."),
        # This server under another name, which the browser blocks like any other host.
        "remote": text(f"![A picture](http://elsewhere.localhost:{server.port}/api)"),
    }
    path = server.folder / "faulty.ipynb"
    notebook = write(path, cells)
    layouts = [Layout(0.5 if name == "tiny" else 1) for name in cells]
    mark(notebook.cells, [Slide(i, i + 1, layout) for i, layout in enumerate(layouts)])
    nbformat.write(notebook, path)

    with (
        pytest.raises(AssertionError, match="tried to leave localhost.*elsewhere"),
        visit(browser, viewport=SCREEN) as page,
    ):
        deck = Deck(page, server)
        deck.open(path.name)
        found = {slide.cells[0]: " ".join(slide.faults()) for slide in deck.slides()}
    assert found["good"] == ""
    for fault, names in {
        "too tall": ["tall", "tall-once-open"],
        "too wide, or partly behind a scrollbar": ["wide-code", "wide-formula", "scrolled"],
        "not typeset": ["bad-formula", "unknown-command"],
        "too small": ["tiny"],
    }.items():
        assert [name for name in names if fault not in found[name]] == []


def test_the_tool_cuts_what_can_fit_and_names_the_rest(browser, server, tmp_path, capsys):
    text, code = nbformat.v4.new_markdown_cell, nbformat.v4.new_code_cell
    path = tmp_path / "99_trial.ipynb"
    cells = {name: text("A line.") for name in ("opening", "longer-in-chinese", "next")}
    write(
        path,
        {
            **cells,
            "guard": code("assert x\n" * 60, execution_count=3, metadata={"tags": ["guard"]}),
            "shrunk": code("x = 1\n" * 35, execution_count=1),
            "hopeless": code("x = 1\n" * 60, execution_count=2),
        },
    )
    prose_file(path).parent.mkdir(parents=True)
    chinese = "<!-- longer-in-chinese -->\n" + "一行。\n\n" * 21
    prose_file(path).write_text(chinese, encoding="utf-8")

    with visit(browser, viewport=SCREEN) as page:
        deck = Deck(page, server)
        assert not cut_chapter(deck, path)
        (server.folder / "cut.ipynb").write_bytes(chapter_bytes(path, "zh"))
        deck.open("cut.ipynb")
        slides = list(deck.slides())
    assert re.findall(r"DOES NOT FIT: (\S+)", capsys.readouterr().out) == ["hopeless"]
    assert [slide.cells for slide in slides if slide.faults()] == [["hopeless"]]
    assert "guard" not in [name for slide in slides for name in slide.cells]
    assert "shrunk" in slides[-2].cells and slides[-2].scale < 1


def test_a_teacher_s_keys_answers_and_larger_screen(browser, server):
    text = nbformat.v4.new_markdown_cell
    folds = "<details><summary>{0}</summary>\n\nInside {0}\n\n</details>\n\n".format
    path = server.folder / "keys.ipynb"
    notebook = write(path, {"one": text(folds("Hint") + folds("Solution")), "two": text("Two")})
    mark(notebook.cells, [Slide(0, 1, Layout()), Slide(1, 2, Layout())])
    nbformat.write(notebook, path)
    expect = pytest.importorskip("playwright.sync_api").expect

    with visit(browser, viewport=SCREEN) as page:
        Deck(page, server).open(path.name)
        shown = page.locator(".jp-deck-mod-onscreen .jp-RenderedMarkdown")
        for name in ("Hint", "Solution"):
            shown.get_by_text(name, exact=True).click()
            expect(shown.get_by_text(f"Inside {name}")).to_be_visible()
        expect(shown.get_by_text("Inside Hint")).to_be_hidden()
        for key in ("Space", "ArrowLeft", "ArrowRight", "Shift+Space"):
            page.keyboard.press(key)
            expect(shown).to_contain_text("Two" if key in ("Space", "ArrowRight") else "Hint")

        small = shown.bounding_box()
        page.set_viewport_size({"width": 1920, "height": 1080})
        page.wait_for_function("document.querySelector('.jp-Deck').clientWidth > 1700")
        large = shown.bounding_box()
        assert large["height"] == pytest.approx(1.5 * small["height"], rel=0.02)
        assert large["x"] + large["width"] < 1920
        page.keyboard.press("Escape")
        expect(page.locator(".jp-Deck")).to_have_count(0)
