"""Progress bars. Setting TFM_PROGRESS=0 turns all of them off."""

import os
import sys
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


@contextmanager
def progress_bar(total: int | None, description: str) -> Iterator[tqdm]:
    """A plain text bar that clears itself. Text needs no widgets, and stdout is not red."""
    with tqdm(
        total=total,
        desc=description,
        disable=os.environ.get("TFM_PROGRESS") == "0",
        file=sys.stdout,
        leave=False,
        position=0,  # a notebook cannot move its cursor up, so an inner bar borrows the same line
        mininterval=0.25,
    ) as bar:
        yield bar


def progress(items: Iterable[Item], description: str = "") -> Iterator[Item]:
    """Loop over `items` under a progress bar."""
    with progress_bar(len(items) if isinstance(items, Sized) else None, description) as bar:
        for item in items:
            yield item
            bar.update()
