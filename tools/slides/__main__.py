"""Cut chapters into slides, kept in cell metadata: python run.py slides [02 08 ...]"""

import argparse
import json
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat

from tfm_helpers.course.edition import read_chapter
from tfm_helpers.support.atomic import write_atomically

from .. import pages
from ..browser import chromium, serve, visit, why_no_browser
from ..refresh import chapters
from .cutting import LAYOUTS, ROOM, Cell, Heights, Layout, Slide, cut, mark, style
from .deck import SCREEN, Deck


def css(rules: Mapping[str, object]) -> str:
    return " ".join(
        f"{name} {{ {css(value)} }}" if isinstance(value, dict) else f"{name}: {value};"
        for name, value in rules.items()
    )


def measure(deck: Deck, path: Path) -> Heights:
    """The greater of the two editions' heights."""
    notebook = read_chapter(path)
    cells = notebook["cells"]
    places = list(range(len(cells)))
    for place, chinese in enumerate(read_chapter(path, "zh")["cells"]):
        if chinese != cells[place]:  # Both editions go into one notebook, which opens sooner.
            cells.append({**chinese, "id": f"zh-{place}"})
            places.append(place)
    mark(cells, [Slide(0, len(cells), Layout())])
    (deck.lab.server.folder / path.name).write_text(json.dumps(notebook), encoding="utf-8")
    deck.open(path.name)
    heights = {layout: [0.0] * len(set(places)) for layout in LAYOUTS}
    measured = deck.measure([css(style(layout)) for layout in LAYOUTS])
    for greatest, found in zip(heights.values(), measured, strict=True):
        for place, height in zip(places, found, strict=True):
            greatest[place] = max(greatest[place], height)
    return heights


def store(path: Path, measured: list[Cell], slides: list[Slide]) -> None:
    """Change the slide metadata and nothing else, unless the cells are no longer those measured."""
    notebook = nbformat.read(path, as_version=4)
    if notebook.cells != measured:
        raise SystemExit(f"{path.name} changed while it was measured. Run the command again.")
    mark(notebook.cells, slides)
    content = f"{nbformat.writes(notebook)}\n".encode()
    if content != path.read_bytes():
        write_atomically(path, content)


def cut_chapter(deck: Deck, path: Path) -> bool:
    """Report the slides, and return whether they all fit."""
    cells = nbformat.read(path, as_version=4).cells
    if any(cell.cell_type == "code" and not cell.execution_count for cell in cells):
        print(f"{path.name} was left alone: it lacks outputs. Run `python run.py refresh` first.")
        return False
    heights = measure(deck, path)
    slides = cut(cells, heights)
    store(path, cells, slides)
    small = [
        f"{cells[s.start].id} {s.layout.scale:.0%}"
        for s in slides
        if s.fits and s.layout.scale < 0.8
    ]
    print(f"{path.name}: {len(slides)} slides", *small, sep="; ", flush=True)
    for slide in (slide for slide in slides if not slide.fits):
        excess = heights[slide.layout][slide.start] / ROOM - 1
        fault = "too wide" if excess == float("inf") else f"{excess:.0%} too tall"
        print(f"  DOES NOT FIT: {cells[slide.start].id} is {fault} at any scale. Split it.")
    return all(slide.fits for slide in slides)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chapters", nargs="*", help="chapter numbers; all chapters if none")
    paths = chapters(parser.parse_args().chapters)
    if find_spec("jupyterlab_slideshow") is None:
        raise SystemExit("The slide extension is missing: python run.py install teaching")
    if reason := why_no_browser():
        raise SystemExit(reason)
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as home,
        chromium() as browser,
        serve(Path(home)) as server,
        visit(browser, viewport=SCREEN) as page,
    ):
        deck = Deck(page, server)
        fits = [cut_chapter(deck, path) for path in paths]
    pages.write()  # The stored Chinese notebooks have the same marks.
    if not all(fits):
        raise SystemExit("Mend what is named above, and run the command again.")


if __name__ == "__main__":
    main()
