"""BIO tags, and scoring them by whole entities (chapter 13).

"B-PER" begins a person's name, "I-PER" goes on with it, and "O" is outside any.
"""

from collections.abc import Iterable, Mapping, Sequence

from .metrics import ClassScores

Entity = tuple[int, int, str]  # start, end, kind: its tokens are text[start:end]


def bio_tags(words: Iterable[tuple[str, str]], kinds: Mapping[str, str]) -> list[str]:
    """(word, tag) pairs -> one BIO tag for each character.

    `kinds` names the word tags that are entities, as in {"nr": "PER", "ns": "LOC"}.
    """
    tags = []
    for pair in words:
        if isinstance(pair, str) or len(pair) != 2:
            raise ValueError(f'words must be pairs such as ("北京", "ns"); got {pair!r:.60}.')
        word, tag = pair
        if tag not in kinds:
            tags += ["O"] * len(word)
        elif word:
            tags += [f"B-{kinds[tag]}"] + [f"I-{kinds[tag]}"] * (len(word) - 1)
    return tags


def find_entities(tags: Sequence[str], *, iob1: bool = False) -> list[Entity]:
    """The (start, end, kind) of each entity: a B tag, and the I tags of its kind that follow.

    An I tag that continues nothing belongs to no entity. With `iob1` it begins one, as in the
    older scheme that uses B only between two entities of one kind.
    """
    if isinstance(tags, str):
        raise ValueError(f'tags must be a list such as ["B-PER", "I-PER", "O"]; got {tags!r:.60}.')
    found: list[Entity] = []
    for place, tag in enumerate(tags):
        if tag == "O":
            continue
        if not isinstance(tag, str) or tag[:2] not in ("B-", "I-") or not tag[2:]:
            raise ValueError(
                f'A BIO tag is "O", "B-KIND" or "I-KIND"; got {tag!r:.60} at position {place}. '
                "If these are numbers, look up their names first."
            )
        if tag[0] == "I" and found and found[-1][1:] == (place, tag[2:]):
            found[-1] = (found[-1][0], place + 1, tag[2:])
        elif tag[0] == "B" or iob1:
            found.append((place, place + 1, tag[2:]))
    return found


def entity_scores(
    truth: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]], *, kind: str | None = None
) -> ClassScores:
    """Precision, recall, F1 and the number of true entities, given BIO tags for each text.

    An entity is right only if its start, its end and its kind are. `kind` scores that kind
    alone. A score that would be 0 / 0 is 0. Both sides are read as IOB1 if the true tags are
    written in it.
    """
    if len(truth) != len(predicted):
        raise ValueError(f"truth has {len(truth)} texts, but predicted has {len(predicted)}.")
    iob1 = _is_iob1(truth)
    true, found = _entities(truth, kind, iob1), _entities(predicted, kind, iob1)
    for row, (tags, guesses) in enumerate(zip(truth, predicted, strict=True)):
        if len(tags) != len(guesses):
            raise ValueError(
                f"Text {row} has {len(tags)} true tags but {len(guesses)} predicted ones. "
                "Cut the padding off first."
            )
    right = len(true & found)
    f1 = 2 * right / max(len(true) + len(found), 1)
    return ClassScores(right / max(len(found), 1), right / max(len(true), 1), f1, len(true))


def _is_iob1(texts: Sequence[Sequence[str]]) -> bool:
    """Entities that touch none of their kind begin with I in IOB1. One stray I proves nothing."""
    found = _entities(texts, None, iob1=True)
    ends = {(row, end, kind) for row, (_, end, kind) in found}
    starts = {(row, start, kind) for row, (start, _, kind) in found}
    with_b = {(row, start, kind) for row, (start, _, kind) in _entities(texts, None, iob1=False)}
    return len(starts - with_b) >= max(1, len(with_b - ends))


def _entities(
    texts: Sequence[Sequence[str]], kind: str | None, iob1: bool
) -> set[tuple[int, Entity]]:
    if any(isinstance(tags, str) for tags in texts):
        raise ValueError("Pass a list of tags for each text. For a single text, pass [tags].")
    return {
        (row, entity)
        for row, tags in enumerate(texts)
        for entity in find_entities(tags, iob1=iob1)
        if kind in (None, entity[2])
    }
