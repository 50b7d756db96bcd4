"""The course's diagrams. A chapter's diagrams.py has a function `draw_NAME` for each of its own."""

from collections.abc import Callable

from matplotlib.axes import Axes

from ..support.material import load, material_files


def diagram(name: str) -> Axes:
    """Draw one of the course's diagrams, such as "transformer"."""
    if name not in diagram_names():
        raise ValueError(f"There is no diagram {name!r}. Choose from {diagram_names()}.")
    return _drawings()[name]()


def diagram_names() -> list[str]:
    return sorted(_drawings())


def _drawings() -> dict[str, Callable[[], Axes]]:
    found: dict[str, Callable[[], Axes]] = {}
    for file in material_files("diagrams.py"):
        for name, draw in vars(load(file)).items():
            if name.startswith("draw_") and found.setdefault(name[5:], draw) is not draw:
                raise ValueError(f"{file} has {name}, and so has an earlier chapter. Rename it.")
    return found
