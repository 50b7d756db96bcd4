"""Lists of texts and of (text, label) pairs, as users hand them to a classifier."""

import unicodedata
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Rows = list[tuple[str, str]]


def same_text_key(text: str) -> str:
    """Copies of a text share this, even if they differ in case, width or spacing."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def refuse_table(items: object, name: str) -> None:
    """A loop over a DataFrame or a dict gives the names of its columns, and not its rows."""
    if hasattr(type(items), "columns"):
        raise ValueError(
            f"{name} is a whole {type(items).__name__}. Pass one column, such as df['text'], "
            "or pairs, such as list(zip(df['text'], df['label']))."
        )
    if isinstance(items, Mapping):
        raise ValueError(
            f"{name} is a dict, of which only the keys would be read. Pass a list: one of its "
            "values, or list(d.items()), or list(d)."
        )


def listed(items: Iterable[Item], name: str, limit: int | None = None) -> list[Item]:
    refuse_table(items, name)
    return list(islice(items, limit))


def check_texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise ValueError("texts must be a list of strings. For a single text, pass [text].")
    texts = listed(texts, "texts")
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(f"texts[{number}] must be a string; got {text!r:.60}.")
    return texts


def check_rows(
    rows: Iterable[tuple[str, str]], name: str, min_classes: int = 1, max_rows: int | None = None
) -> Rows:
    if isinstance(rows, str | bytes) or not isinstance(rows, Iterable):
        raise ValueError(f"{name} must be a list of (text, label) pairs; got {rows!r:.60}.")
    rows = listed(rows, name, None if max_rows is None else max_rows + 1)
    if max_rows is not None and len(rows) > max_rows:
        raise ValueError(
            f"{name} has more than {max_rows:,} rows, which is the limit. "
            "Take a sample, such as random.sample(rows, 100_000)."
        )
    checked = []
    for number, row in enumerate(rows):
        if not (
            isinstance(row, tuple | list) and len(row) == 2 and all(isinstance(x, str) for x in row)
        ):
            raise ValueError(
                f"{name}[{number}] must be a (text, label) pair of two strings; got {row!r:.60}. "
                "Turn a numeric label into a string with str(label)."
            )
        checked.append((row[0], row[1]))
    if not checked:
        raise ValueError(f"{name} is empty. It needs (text, label) pairs.")
    if len({label for _, label in checked}) < min_classes:
        raise ValueError(
            f"Every row of {name} has the label {checked[0][1]!r}. "
            "A classifier needs two classes or more."
        )
    return checked


def share_right(guesses: list[str], rows: Rows) -> float:
    return sum(guess == label for guess, (_, label) in zip(guesses, rows, strict=True)) / len(rows)
