"""The course's pictures. Each function returns its Axes; end the cell with `plt.show()`."""

from .curves import bars, history, lines
from .diagrams import diagram
from .matrices import confusion, heads, heatmap
from .theme import COLOURS, use_theme

__all__ = [
    "COLOURS",
    "bars",
    "confusion",
    "diagram",
    "heads",
    "heatmap",
    "history",
    "lines",
    "use_theme",
]
