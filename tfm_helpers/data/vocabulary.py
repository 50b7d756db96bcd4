"""The table between tokens and ids."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

PAD_ID, UNK_ID = 0, 1
PAD, UNK = "<pad>", "<unk>"


class Vocabulary:
    """`<pad>` is 0 and `<unk>` is 1. A text is a string of characters, or a list of tokens."""

    def __init__(self, tokens: Iterable[str]):
        self.tokens = list(tokens)
        self._ids = {token: i for i, token in enumerate(self.tokens)}
        if self.tokens[:2] != [PAD, UNK] or len(self._ids) != len(self.tokens):
            raise ValueError(
                f"The tokens must start with {PAD} and {UNK}, and none may repeat. "
                "To make a vocabulary from texts, use Vocabulary.build(texts)."
            )

    @classmethod
    def build(
        cls,
        texts: Iterable[Sequence[str]],
        min_freq: int = 2,
        *,
        max_size: int | None = None,
        specials: Sequence[str] = (),
    ) -> Self:
        """Keep the tokens seen `min_freq` times or more, commonest first. Pass training texts only.

        `specials`, such as "<bos>", take the ids from 2 on. `max_size` counts every entry.
        """
        if isinstance(texts, str):
            raise ValueError("texts must be a list of texts. For a single one, pass [text].")
        if isinstance(specials, str):
            raise ValueError(f"specials must be a list of tokens, such as [{specials!r}].")
        reserved = [PAD, UNK, *specials]
        if max_size is not None and max_size < len(reserved):
            raise ValueError(f"max_size must leave room for {reserved}; got {max_size}.")
        counts = Counter(token for text in texts for token in text)
        common = [token for token, n in counts.items() if n >= min_freq and token not in reserved]
        common.sort(key=lambda token: (-counts[token], token))
        return cls((reserved + common)[:max_size])

    def encode(self, text: Sequence[str]) -> list[int]:
        return [self[token] for token in text]

    def decode(self, ids: Iterable[int]) -> list[str]:
        """The tokens for a list or a one-dimensional tensor of ids, without the padding."""
        if getattr(ids, "ndim", 1) != 1:
            raise ValueError("decode takes one sequence of ids. For a batch, decode each row.")
        numbers = [int(i) for i in ids]
        if any(not 0 <= i < len(self) for i in numbers):
            raise ValueError(f"This vocabulary has the ids 0 to {len(self) - 1}; got {numbers}.")
        return [self.tokens[i] for i in numbers if i != PAD_ID]

    def __getitem__(self, token: str) -> int:
        if not isinstance(token, str):
            raise ValueError(
                f"A token is a string; got {token!r:.60}. For the token of an id, use tokens[id]."
            )
        return self._ids.get(token, UNK_ID)

    def __contains__(self, token: object) -> bool:
        return token in self._ids

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __len__(self) -> int:
        return len(self.tokens)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self)} tokens: {' '.join(self.tokens[:8])} ...)"
