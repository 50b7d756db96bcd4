"""Pretrained token vectors, in the text format of word2vec, fastText and GloVe."""

import os
import re
from collections.abc import Container, Iterable
from pathlib import Path

import torch
from torch import Tensor

from ...support.language import say

# Not str.split: an ideographic or a non-breaking space is a token in many Chinese files.
_GAP = re.compile(r"[ \t]+")


def read_vectors(
    path: str | os.PathLike[str], *, only: Container[str] | None = None, encoding: str = "utf-8"
) -> dict[str, Tensor]:
    """Read lines of a token and its numbers, such as `猫 0.12 -0.4`, into {token: vector}.

    A first line of two whole numbers is the header: the count of vectors, and their width.
    `only`, such as a Vocabulary, names the tokens to keep, which saves memory on a large file.
    A token that comes twice keeps its first vector.
    """
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(
            say("There is no file {file}. Give the path of the vectors' file.", file=file)
        )
    try:
        with file.open(encoding=encoding) as lines:
            return _parse(lines, only, file.name)
    except UnicodeError:
        raise ValueError(
            say(
                "{name} is not {encoding} text. Name its encoding, as in encoding='gb18030' or "
                "encoding='utf-16'. If it is compressed or binary, unpack it or save it as text.",
                name=file.name,
                encoding=encoding,
            )
        ) from None
    except LookupError:
        raise ValueError(
            say("There is no encoding {encoding!r}. Try 'utf-8' or 'gb18030'.", encoding=encoding)
        ) from None


def _parse(lines: Iterable[str], only: Container[str] | None, name: str) -> dict[str, Tensor]:
    vectors: dict[str, Tensor] = {}
    promised, width, found = None, None, 0
    for number, raw in enumerate(lines, start=1):
        line = (raw.removeprefix("\ufeff") if number == 1 else raw).rstrip(" \t\n")
        if not line:
            continue
        fields = _GAP.split(line.lstrip(" \t"))
        if width is None and len(fields) == 2 and all(field.isdecimal() for field in fields):
            promised, width = map(int, fields)
            continue
        if line[0] == " " and (len(fields) == width or (width is None and "." in fields[0])):
            fields.insert(0, " ")  # the token is itself a space
        width = len(fields) - 1 if width is None else width
        found += 1
        try:
            token = _token(fields, width)
            if token not in vectors and (only is None or token in only):
                vectors[token] = _vector(fields[-width:])
        except ValueError as error:
            raise ValueError(
                say("{name}, line {number}: {error}", name=name, number=number, error=error)
            ) from None
    if not found:
        raise ValueError(
            say("{name} holds no vectors. Each line must be a token and its numbers.", name=name)
        )
    if promised is not None and promised != found:
        raise ValueError(
            say(
                "The header of {name} promises {promised} vectors, but {found} follow. Download "
                "the file again or, if you changed it on purpose, delete its first line.",
                name=name,
                promised=promised,
                found=found,
            )
        )
    return vectors


def _token(fields: list[str], width: int) -> str:
    """All that stands before the numbers. A token may hold spaces, as "New York" does."""
    if width < 1:
        raise ValueError(say("expected a token and then its numbers, with spaces between them."))
    if len(fields) <= width or (len(fields) > width + 1 and _is_number(fields[-width - 1])):
        raise ValueError(
            say(
                "expected {width} numbers after the token, as the first line sets out, but found "
                "{found}. Mend or delete one of the two lines.",
                width=width,
                found=len(fields) - 1,
            )
        )
    return " ".join(fields[:-width])


def _vector(fields: list[str]) -> Tensor:
    try:
        vector = torch.tensor([float(field) for field in fields])
    except ValueError:
        wrong = next(field for field in fields if not _is_number(field))
        raise ValueError(
            say("{wrong!r:.40} is not a number such as -0.25. Mend the line.", wrong=wrong)
        ) from None
    if not vector.isfinite().all():
        raise ValueError(
            say("the vector holds NaN or an infinite number. Mend or delete the line.")
        )
    return vector


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
