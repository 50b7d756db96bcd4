"""Choose where slides start and how large they are drawn, from the heights of the cells.

Every way to cut a chapter has a cost, and the cheapest wins. Only guards are skipped: Shift+Enter
passes over a skipped cell without running it, and no lesson needs what a guard defines.
"""

import math
import re
from typing import Any, NamedTuple

Cell = dict[str, Any]

TOP, FLOOR = 20, 704  # of a slide, in pixels. The last 14 are padding; below lies the toolbar.
ROOM = 0.97 * (FLOOR - TOP)  # The rest is for other fonts.
# The cost of each scale. At 0.7, prose is 14 px high and code 12 px.
SCALES = {1.0: 0, 0.9: 5, 0.85: 10, 0.8: 17, 0.75: 26, 0.7: 36}
SMALLEST_SHARED = 0.8  # Only a cell that is alone may be drawn smaller.
PER_SLIDE, PER_EMPTY_SLIDE = 6, 6

STYLES = "@deathbeds/jupyterlab-fonts"  # where the extension keeps a cell's style
PRESENTING = "body[data-jp-deck-mode='presenting'] &"
STYLE_SHEET = "url(./slides.css)"
COLUMNS = {"& .jp-MarkdownOutput": {"columns": "2", "column-gap": "2em"}}
PICTURE_ONLY = {"& .jp-Cell-inputWrapper:has(~ .jp-Cell-outputWrapper img)": {"display": "none"}}


class Layout(NamedTuple):
    scale: float = 1.0
    columns: bool = False


class Slide(NamedTuple):
    start: int
    stop: int
    layout: Layout
    fits: bool = True


LAYOUTS = [Layout(scale, columns) for scale in SCALES for columns in (False, True)]
Heights = dict[Layout, list[float]]  # of each cell; infinite where it is too wide


def source(cell: Cell) -> str:
    return "".join(cell["source"])


def prose(cell: Cell) -> str:
    text = source(cell) if cell["cell_type"] == "markdown" else ""
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def tags(cell: Cell) -> list[str]:
    return cell["metadata"].get("tags", [])


def is_skipped(cell: Cell) -> bool:
    return "guard" in tags(cell)


def is_explorer(cell: Cell) -> bool:
    return cell["cell_type"] == "code" and "plots.explore(" in source(cell)


def is_diagram(cell: Cell) -> bool:
    return bool(re.fullmatch(r"plots\.diagram\(.*\)\nplt\.show\(\)", source(cell)))


def must_part(before: Cell, after: Cell) -> bool:
    """A heading starts a slide, a prediction or solution ends one, and the explorer has its own."""
    if re.fullmatch(r"#+ .*", prose(before).strip()):  # A bare heading needs what follows.
        return is_explorer(after)
    heading = re.search(r"^#+ ", prose(after), re.MULTILINE)
    ends = "**Predict" in prose(before) or "solution" in tags(before)
    return bool(heading) or ends or any(map(is_explorer, (before, after)))


def cost_of_parting(before: Cell, after: Cell) -> float:
    if re.fullmatch(r"#+ .*", prose(before).strip().rpartition("\n")[2]):
        return 1000  # The heading would stand alone at the foot.
    if "check" in tags(after) or "exercise" in tags(after):
        return 16
    if after["id"] == "set-up":
        return -PER_SLIDE - PER_EMPTY_SLIDE  # Let the title have its slide.
    if after["cell_type"] == "code":
        return 12 if before["cell_type"] == "markdown" else 3  # Text introduces the code.
    return 3 if {"finding", "solution", "pause"} & {*tags(after)} else 0


def cut(cells: list[Cell], heights: Heights) -> list[Slide]:
    """The best slides. A cell that fits in no layout gets a slide that says so."""
    shown = [place for place, cell in enumerate(cells) if not is_skipped(cell)]
    heights = {layout: [each[place] for place in shown] for layout, each in heights.items()}
    places = [*shown, len(cells)]  # A skipped cell counts towards the slide before it.
    return [
        slide._replace(start=places[slide.start], stop=places[slide.stop])
        for slide in _cheapest([cells[place] for place in shown], heights)
    ]


def _cheapest(cells: list[Cell], heights: Heights) -> list[Slide]:
    best: list[tuple[float, list[Slide]]] = [(0, [])]  # for the first 0, 1, 2 ... cells
    for stop in range(1, len(cells) + 1):
        choices = []
        for start in reversed(range(stop)):
            cost, slide = _lay_out(cells, heights, start, stop)
            if start:
                cost += cost_of_parting(cells[start - 1], cells[start])
            if slide.fits or stop - start == 1:
                choices.append((best[start][0] + cost, [*best[start][1], slide]))
            if not slide.fits or (start and must_part(cells[start - 1], cells[start])):
                break
        best.append(min(choices))
    return best[-1][1]


def _lay_out(cells: list[Cell], heights: Heights, start: int, stop: int) -> tuple[float, Slide]:
    """The largest layout in which these cells fit one slide, and its cost."""
    alone = stop - start == 1
    for layout in LAYOUTS:
        if not alone and (layout.columns or layout.scale < SMALLEST_SHARED):
            continue
        if (height := math.fsum(heights[layout][start:stop])) <= ROOM:
            cost = PER_SLIDE + SCALES[layout.scale] + PER_EMPTY_SLIDE * (1 - height / ROOM) ** 2
            return cost, Slide(start, stop, layout)
    return 0, Slide(start, stop, min(LAYOUTS, key=lambda each: heights[each][start]), fits=False)


def style(layout: Layout) -> dict[str, object]:
    zoom = {"zoom": str(layout.scale)} if layout.scale != 1 else {}
    return {**zoom, **(COLUMNS if layout.columns else {})}


def mark(cells: list[Cell], slides: list[Slide]) -> None:
    """Write the slides into the cells' metadata. Each cell after a slide's first is a fragment."""
    for slide in slides:
        for place in range(slide.start, slide.stop):
            cell = cells[place]
            kind = "slide" if place == slide.start else "fragment"
            cell["metadata"]["slideshow"] = {"slide_type": "skip" if is_skipped(cell) else kind}
            rules = style(slide.layout) | (PICTURE_ONLY if is_diagram(cell) else {})
            styles: dict[str, object] = {"": {PRESENTING: rules}} if rules else {}
            if place == 0:
                styles["@import"] = STYLE_SHEET
            cell["metadata"].pop(STYLES, None)
            if styles:
                cell["metadata"][STYLES] = {"styles": styles}
