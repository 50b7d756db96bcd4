"""Scoring a tagger by whole entities, which the accuracy of its tags flatters."""

from collections.abc import Sequence

from ..data.bio import Entity, find_entities
from .metrics import ClassScores


def entity_scores(
    truth: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]], *, kind: str | None = None
) -> ClassScores:
    """Precision, recall, F1 and the number of true entities, given BIO tags for each text.

    An entity is right only if its start, its end and its kind are. `kind` scores that kind
    alone. A score that would be 0 / 0 is 0.
    """
    if len(truth) != len(predicted):
        raise ValueError(f"truth has {len(truth)} texts, but predicted has {len(predicted)}.")
    true, found = _entities(truth, kind), _entities(predicted, kind)
    for row, (tags, guesses) in enumerate(zip(truth, predicted, strict=True)):
        if len(tags) != len(guesses):
            raise ValueError(
                f"Text {row} has {len(tags)} true tags but {len(guesses)} predicted ones. "
                "Cut the padding off first."
            )
    right = len(true & found)
    f1 = 2 * right / max(len(true) + len(found), 1)
    return ClassScores(right / max(len(found), 1), right / max(len(true), 1), f1, len(true))


def _entities(texts: Sequence[Sequence[str]], kind: str | None) -> set[tuple[int, Entity]]:
    if any(isinstance(tags, str) for tags in texts):
        raise ValueError("Pass a list of tags for each text. For a single text, pass [tags].")
    return {
        (row, entity)
        for row, tags in enumerate(texts)
        for entity in find_entities(tags)
        if kind in (None, entity[2])
    }
