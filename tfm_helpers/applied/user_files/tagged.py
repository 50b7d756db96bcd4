"""Files with a token and its tag on each line, and an empty line after each sentence."""

import os
import re
from collections import Counter

from ...support.language import say
from .opening import opened, to_text

Sentence = tuple[list[str], list[str]]  # its tokens, and their tags

TAG = re.compile(r"O|[BIMELSU][-_].+")


def read_tagged(
    path: str | os.PathLike[str], *, token: int = 0, tag: int = -1, encoding: str | None = None
) -> list[Sentence]:
    """Read a CoNLL-style file as one (tokens, BIO tags) pair for each sentence.

    `token` and `tag` are columns, counted from 0, or back from -1. Tags in the schemes BIO, IOB1,
    BIOES, BMES and BILOU all come back as BIO. A line that cannot be read is an error.
    """
    if type(token) is not int or type(tag) is not int:
        raise ValueError(f"token and tag must be column numbers; got {token!r:.30}, {tag!r:.30}.")
    with opened(path) as (_, data):
        sentences = _sentences(to_text(data, encoding).split("\n"), token, tag)
    return [(tokens, _as_bio(tags)) for tokens, tags in sentences]


def _as_bio(tags: list[str]) -> list[str]:
    """Inside, Middle, End and Last go on with an open entity of their kind. All else begins one."""
    bio, open_kind = [], None
    for tag in tags:
        place, kind = tag[0], tag[2:]
        goes_on = place in "IMEL" and kind == open_kind
        bio.append("O" if tag == "O" else f"{'I' if goes_on else 'B'}-{kind}")
        open_kind = kind if place in "BIM" else None
    return bio


def _sentences(lines: list[str], token: int, tag: int) -> list[Sentence]:
    lines = [line.removeprefix("\ufeff") if line[1:2] not in " \t" else line for line in lines]
    widths = Counter(len(_cells(line)) for line in lines if line.strip() and line[0] != "#")
    width = max(widths, key=lambda width: (widths[width], width), default=2)
    if not (-width <= token < width and -width <= tag < width) or token % width == tag % width:
        raise ValueError(
            say(
                "token={token} and tag={tag} must be two of its columns, and its lines have "
                "{width}. Each line needs a token and a tag, with spaces or a tab between them.",
                token=token,
                tag=tag,
                width=width,
            )
        )
    sentences: list[Sentence] = [([], [])]
    for number, line in enumerate(lines, 1):
        cells, (tokens, tags) = _cells(line), sentences[-1]
        if not line.strip() or "-DOCSTART-" in cells:
            sentences.append(([], []))
            continue
        if len(cells) == width - 1 and ("   " in line if token % width else line[0] == " "):
            cells.insert(token % width, " ")  # the token is itself a space
        if len(cells) == width and TAG.fullmatch(cells[tag]):
            tokens.append(cells[token])
            tags.append(cells[tag])
        elif not tokens and line[0] == "#" and (cells[0] == "#" or len(cells) != width):
            continue  # a comment above a sentence
        elif len(cells) != width:
            raise ValueError(
                say(
                    "Line {number}, {line!r}, does not have the {width} columns of most lines. "
                    "Repair it. If tokens hold spaces, put tabs between the columns.",
                    number=number,
                    line=line[:60],
                    width=width,
                )
            )
        else:
            raise ValueError(
                say(
                    'Line {number} has {found!r} where a tag such as "O" or "B-PER" should be. '
                    "Repair or delete the line, or name the column of tags with tag=.",
                    number=number,
                    found=cells[tag][:30],
                )
            )
    if not any(tokens for tokens, _ in sentences):
        raise ValueError(say("It has no tokens."))
    return [sentence for sentence in sentences if sentence[0]]


def _cells(line: str) -> list[str]:
    """Not str.split: an ideographic or a non-breaking space can be a token."""
    line = line.rstrip()
    if "\t" in line:
        return [cell.strip(" ") or " " for cell in re.split("\t+", line)]
    return re.findall("[^ ]+", line)
