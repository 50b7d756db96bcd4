"""The diagrams of chapter 04."""

import math
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.patches import Circle, Wedge

from tfm_helpers.plots.canvas import Canvas, Point
from tfm_helpers.plots.theme import COLOURS


def draw_text_to_vectors() -> Axes:
    """From a text to the vectors that attention reads."""
    canvas = Canvas(9.4, 1.8)
    boxes = [
        canvas.box(0.55, 1.35, "text\n我打你", "grey", 0.9, 0.6),
        canvas.box(2.15, 1.35, "tokens\n我 | 打 | 你", "grey", 1.1, 0.6),
        canvas.box(3.8, 1.35, "ids\n(length,)", "grey", 1.0, 0.6),
        canvas.box(5.65, 1.35, "embeddings\n(length, d_model)", "purple", 1.45, 0.6),
        canvas.box(7.05, 1.35, "+", "purple", 0.4),
        canvas.box(8.55, 1.35, "x\n(length, d_model)", "grey", 1.45, 0.6),
    ]
    for before, after in pairwise(boxes):
        canvas.arrow(before.right, after.left)
    for box, label in zip(boxes, ("cut", "number", "look up"), strict=False):
        canvas.text(box.right[0] + 0.3, 1.52, label, fontsize=8)
    positions = canvas.box(7.05, 0.4, "positions\n(length, d_model)", "purple", 1.45, 0.6)
    canvas.arrow(positions.top, boxes[4].bottom)
    return canvas.ax


def draw_sinusoid_dials() -> Axes:
    """Three hands, each ten times slower than the one above, at eight positions."""
    canvas = Canvas(8.6, 3.0)
    canvas.text(0.1, 2.8, "position", ha="left")
    for column, position in enumerate([0, 1, 2, 3, 10, 20, 100, 200]):
        x = 1.9 + 0.85 * column + 0.25 * (column > 3)
        canvas.ax.text(x, 2.8, str(position), ha="center", va="center")
        for row, speed in enumerate([1, 0.1, 0.01]):
            centre, angle = (x, 2.2 - 0.85 * row), math.pi / 2 - position * speed
            _dial(canvas, centre, 0.36)
            _sector(canvas, centre, 0.36, angle, math.pi / 2, "purple")
            _hand(canvas, centre, 0.36, angle, "blue")
    for row, label in enumerate(["fast hand\nω = 1", "slower\nω = 0.1", "slowest\nω = 0.01"]):
        canvas.text(0.1, 2.2 - 0.85 * row, label, ha="left")
    return canvas.ax


def draw_rope_dials() -> Axes:
    """One pair of a query and one of a key, turned to four pairs of positions."""
    canvas, speed = Canvas(9.2, 2.9), 0.4
    dials = [
        (0, 0, "not turned"),
        (3, 1, "query at 3, key at 1"),
        (8, 6, "query at 8, key at 6"),
        (8, 3, "query at 8, key at 3"),
    ]
    for place, (query_at, key_at, title) in enumerate(dials):
        centre = (1.15 + 2.3 * place, 1.45)
        query, key = 0.6 + speed * query_at, 0.2 + speed * key_at
        _dial(canvas, centre, 0.75)
        _sector(canvas, centre, 0.4, key, query, "grey")
        for angle, name, colour in [(query, "$q$", "red"), (key, "$k$", "blue")]:
            _hand(canvas, centre, 0.75, angle, colour)
            canvas.ax.text(*_tip(centre, 0.9, angle), name, ha="center", va="center")
        canvas.text(centre[0], 2.7, title)
        score = f"$q · k = {math.cos(query - key):.2f}$"
        canvas.ax.text(centre[0], 0.2, score, ha="center", va="center")
    return canvas.ax


def _dial(canvas: Canvas, centre: Point, radius: float) -> None:
    canvas.ax.add_patch(Circle(centre, radius, fill=False, edgecolor=COLOURS["grey"]))


def _sector(
    canvas: Canvas, centre: Point, radius: float, start: float, end: float, colour: str
) -> None:
    """Shades the angle from `start` anticlockwise to `end`, less any whole turns."""
    degrees = math.degrees(start), math.degrees(start + (end - start) % math.tau)
    canvas.ax.add_patch(Wedge(centre, radius, *degrees, color=COLOURS[colour], alpha=0.25, lw=0))


def _hand(canvas: Canvas, centre: Point, length: float, angle: float, colour: str) -> None:
    canvas.arrow(centre, _tip(centre, length, angle), colour=colour)


def _tip(centre: Point, length: float, angle: float) -> Point:
    return centre[0] + length * math.cos(angle), centre[1] + length * math.sin(angle)
