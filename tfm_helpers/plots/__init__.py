"""The course's pictures. Each function returns its Axes; end the cell with `plt.show()`."""

from .curves import bars, history, lines
from .diagrams import diagram
from .entities import highlight
from .explorer import explore
from .matrices import confusion, heads, heatmap
from .theme import COLOURS, use_theme

__all__ = [
    "COLOURS",
    "bars",
    "confusion",
    "diagram",
    "explore",
    "heads",
    "heatmap",
    "highlight",
    "history",
    "lines",
    "use_theme",
]
