"""How long a chapter takes to work through: python run.py minutes [02 08 ...]

Minutes = words / 150 + lines of code / 10 + the minutes in the exercises' headings. Collapsed
guards, stubs and folded solutions are not read, and so are not counted.
"""

import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

from tfm_helpers.course.chapters import Cell, tags_of, text_of
from tfm_helpers.course.edition import read_chapter

EXERCISE = re.compile(r"(?m)^### .*?(\d+) minutes.*$")
UNREAD = {"guard", "exercise", "check", "solution"}


class Minutes(NamedTuple):
    sittings: list[float]  # of the main path. A cell tagged `pause` ends each but the last.
    optional: float


def minutes(cells: Sequence[Cell]) -> Minutes:
    sittings, optional, on_main_path = [0.0], 0.0, True
    for cell in (cell for cell in cells if not UNREAD & set(tags_of(cell))):
        is_code = cell["cell_type"] == "code"
        for part in [text_of(cell)] if is_code else re.split("(?m)^(?=## )", text_of(cell)):
            if is_code:
                time = sum(bool(line.strip()) for line in part.splitlines()) / 10
            else:
                time = len(part.split()) / 150 + sum(map(int, EXERCISE.findall(part)))
                if part.startswith("## "):
                    on_main_path = "(optional)" not in part.partition("\n")[0]
            if on_main_path:
                sittings[-1] += time
            else:
                optional += time
        if "pause" in tags_of(cell):
            sittings.append(0.0)
    return Minutes(sittings, optional)


if __name__ == "__main__":
    from .refresh import chapters

    for path in chapters(sys.argv[1:]):
        sittings, optional = minutes(read_chapter(path)["cells"])
        each = " + ".join(f"{sitting:.0f}" for sitting in sittings)
        print(f"{path.stem}: {sum(sittings):.0f} minutes ({each}), and {optional:.0f} optional")
