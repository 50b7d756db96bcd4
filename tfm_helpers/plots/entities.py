"""A text with its entities marked. It is plain HTML, which an untrusted notebook shows too."""

import html
from collections.abc import Sequence
from dataclasses import dataclass

from ..applied.entities import find_entities
from .theme import COLOURS

KIND_COLOURS = {"PER": "orange", "LOC": "sky", "ORG": "green"}  # any other kind is purple


@dataclass(frozen=True, repr=False)
class Highlighted:
    """Pieces of text, each with its kind of entity or with "". A terminal shows brackets."""

    pieces: list[tuple[str, str]]

    def __repr__(self) -> str:
        return "".join(f"[{text} {kind}]" if kind else text for text, kind in self.pieces)

    def _repr_html_(self) -> str:
        body = "".join(_mark(text, kind) for text, kind in self.pieces)
        # The two classes stop a notebook from reading "$5-$10" as a formula.
        style = "line-height: 2; white-space: pre-wrap"
        return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{body}</div>'


def highlight(text: Sequence[str], tags: Sequence[str], *, iob1: bool | None = None) -> Highlighted:
    """Mark the entities of a text, given one BIO tag for each token. End the cell with it.

    An I tag that continues nothing is left unmarked or, with `iob1`, begins an entity. By default
    the tags are read as IOB1 if they are valid in it: every B follows an entity of its own kind.
    """
    if len(text) != len(tags):
        raise ValueError(f"Give one tag for each of the {len(text)} tokens; got {len(tags)} tags.")
    if iob1 is None:
        ends = {(end, kind) for _, end, kind in find_entities(tags, iob1=True)}
        iob1 = all((start, kind) in ends for start, _, kind in find_entities(tags))
    pieces, done = [], 0
    for start, end, kind in find_entities(tags, iob1=iob1):
        pieces += [("".join(text[done:start]), ""), ("".join(text[start:end]), kind)]
        done = end
    return Highlighted([*pieces, ("".join(text[done:]), "")])


def _mark(text: str, kind: str) -> str:
    if not kind:
        return html.escape(text)
    colour = COLOURS[KIND_COLOURS.get(kind, "purple")]
    style = f"background-color: {colour}; color: black; padding: 2px 4px; margin: 0 2px"
    return f'<span style="{style}">{html.escape(text)} <small>{html.escape(kind)}</small></span>'
