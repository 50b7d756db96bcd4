"""BIO tags: "B-PER" begins a person's name, "I-PER" goes on with it, and "O" is outside any."""

from collections.abc import Iterable, Mapping, Sequence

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


def find_entities(tags: Sequence[str]) -> list[Entity]:
    """The (start, end, kind) of each entity: a B tag, and the I tags of its kind that follow.

    An I tag that continues nothing belongs to no entity.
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
        if tag[0] == "B":
            found.append((place, place + 1, tag[2:]))
        elif found and found[-1][1:] == (place, tag[2:]):
            found[-1] = (found[-1][0], place + 1, tag[2:])
    return found
