"""Boxes and arrows for the diagrams. One unit is one inch, and y points up."""

from dataclasses import dataclass
from typing import Any

from matplotlib.colors import to_rgb
from matplotlib.patches import FancyBboxPatch

from ..support.language import say
from .theme import COLOURS, axes

Point = tuple[float, float]


@dataclass(frozen=True)
class Box:
    """The middle of each side of a box, for arrows to start and end at."""

    top: Point
    bottom: Point
    left: Point
    right: Point


class Canvas:
    """Colours keep their meaning: orange attends, blue works per position, green normalises,
    purple embeds, and grey is data."""

    def __init__(self, width: float, height: float):
        self.ax = axes(None, (width, height))
        self.ax.set(xlim=(0, width), ylim=(0, height), aspect="equal")
        self.ax.set_axis_off()

    def box(
        self,
        x: float,
        y: float,
        label: str,
        colour: str = "grey",
        width: float = 1.6,
        height: float = 0.4,
    ) -> Box:
        """A labelled box with its centre at (x, y)."""
        red, green, blue = (0.78 + 0.22 * part for part in to_rgb(COLOURS[colour]))
        self._rectangle(
            x, y, width, height, facecolor=(red, green, blue), edgecolor=COLOURS[colour]
        )
        self.text(x, y, label)
        return Box((x, y + height / 2), (x, y - height / 2), (x - width / 2, y), (x + width / 2, y))

    def frame(self, x: float, y: float, width: float, height: float) -> None:
        """A dashed outline around a group of boxes."""
        self._rectangle(x, y, width, height, fill=False, edgecolor=COLOURS["grey"], linestyle="--")

    def arrow(self, *points: Point, colour: str = "grey") -> None:
        """A line through the points, with a head at the last one."""
        self.ax.plot(*zip(*points[:-1], strict=True), color=COLOURS[colour], linewidth=1.2)
        head = {
            "arrowstyle": "-|>",
            "color": COLOURS[colour],
            "lw": 1.2,
            "shrinkA": 0,
            "shrinkB": 0,
        }
        self.ax.annotate("", points[-1], points[-2], arrowprops=head)

    def text(self, x: float, y: float, label: str, **style: Any) -> None:
        style = {"ha": "center", "va": "center", "fontsize": 9.5, **style}
        self.ax.text(x, y, say(label), **style)

    def _rectangle(self, x: float, y: float, width: float, height: float, **style: Any) -> None:
        corner, shape = (x - width / 2, y - height / 2), "round,pad=0,rounding_size=0.06"
        self.ax.add_patch(FancyBboxPatch(corner, width, height, boxstyle=shape, **style))
