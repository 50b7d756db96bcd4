"""Diagrams drawn by code. Each module here has a `draw()`, and gives the diagram its name."""

import importlib
import pkgutil

from matplotlib.axes import Axes


def diagram(name: str) -> Axes:
    """Draw one of the course's diagrams, such as "transformer"."""
    names = diagram_names()
    if name not in names:
        raise ValueError(f"There is no diagram {name!r}. Choose from {names}.")
    return importlib.import_module(f"{__name__}.{name}").draw()


def diagram_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]
