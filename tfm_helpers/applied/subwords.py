"""Byte-pair encoding (chapter 04), quick enough for a corpus, and with a way back to the text."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from numbers import Real
from typing import Self

from ..core.text import Vocabulary
from ..support.rows import refuse_table

Pair = tuple[str, str]

# No subword crosses one of these chunks: an ending such as 's, a run of letters, or another sign.
_CHUNK = re.compile(r"'\w+| ?\w+| ?\S")


class Subwords:
    """Cuts texts into subwords. A space belongs to the subword after it, so joining is exact."""

    def __init__(self, vocab: Vocabulary, merges: Iterable[Pair]):
        self.vocab, self.merges = vocab, list(merges)
        self._rank = {pair: rank for rank, pair in enumerate(self.merges)}

    @classmethod
    def learn(cls, texts: Iterable[str], size: int, *, specials: Sequence[str] = ()) -> Self:
        """Start from the characters, and merge the commonest pair until there are `size` tokens.

        What occurs only once gets no token. Pass training texts only.
        """
        refuse_table(texts, "texts")
        if isinstance(texts, str):
            raise ValueError("texts must be a list of texts. For a single one, pass [text].")
        if not isinstance(size, Real):
            raise ValueError(f"size must be a number of tokens, such as 4000; got {size!r}.")
        chunks = Counter(chunk for text in texts for chunk in _chunks(text))
        tokens = dict.fromkeys(Vocabulary.build(chunks.elements(), specials=specials))
        if size < len(tokens):
            raise ValueError(
                f"The characters and special tokens alone need a size of {len(tokens)}; got {size}."
            )
        merges, pairs = [], _PairCounts(chunks)
        while len(tokens) < size and (pair := pairs.merge_commonest()):
            merges.append(pair)
            tokens["".join(pair)] = None
        return cls(Vocabulary(tokens), merges)

    def cut(self, text: str) -> list[str]:
        """The subwords of a text. Any run of white space counts as one space."""
        result: list[str] = []
        for chunk in _chunks(text):
            pieces = list(chunk)
            while known := [pair for pair in pairwise(pieces) if pair in self._rank]:
                pieces = _merge(pieces, min(known, key=self._rank.__getitem__))
            result += pieces
        return result

    def encode(self, text: str) -> list[int]:
        """The ids of the subwords. An unknown character becomes <unk>."""
        return self.vocab.encode(self.cut(text))

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(self.vocab.decode(ids)).strip()


class _PairCounts:
    """Counts neighbouring pairs. After a merge, only the chunks that held it are counted again."""

    def __init__(self, chunks: Counter[str]):
        self.pieces, self.times = [list(chunk) for chunk in chunks], list(chunks.values())
        self.counts: Counter[Pair] = Counter()
        self.holders: dict[Pair, set[int]] = defaultdict(set)
        for i, pieces in enumerate(self.pieces):
            for pair in pairwise(pieces):
                self.counts[pair] += self.times[i]
                self.holders[pair].add(i)
        self.heap = sorted((-count, pair) for pair, count in self.counts.items() if count > 1)

    def merge_commonest(self) -> Pair | None:
        """Ties go to the first in alphabetical order. None if no pair occurs twice."""
        while self.heap:
            negated, pair = heapq.heappop(self.heap)
            if self.counts[pair] == -negated:  # otherwise the entry is out of date
                self._merge_everywhere(pair)
                return pair
        return None

    def _merge_everywhere(self, merged: Pair) -> None:
        changes: Counter[Pair] = Counter()
        for i in self.holders.pop(merged):
            for pair in pairwise(self.pieces[i]):
                changes[pair] -= self.times[i]
            self.pieces[i] = _merge(self.pieces[i], merged)
            for pair in pairwise(self.pieces[i]):
                changes[pair] += self.times[i]
                self.holders[pair].add(i)
        for pair, change in changes.items():
            self.counts[pair] += change
            if change and self.counts[pair] > 1:
                heapq.heappush(self.heap, (-self.counts[pair], pair))


def _chunks(text: str) -> list[str]:
    if not isinstance(text, str):
        raise ValueError(f"A text must be one string; got {text!r:.60}.")
    text = " ".join(text.split())
    # An English word then has the same subwords at the start as anywhere else.
    return _CHUNK.findall(f" {text}" if text[:1].isascii() else text)


def _merge(pieces: list[str], pair: Pair) -> list[str]:
    merged: list[str] = []
    for piece in pieces:
        if piece == pair[1] and merged and merged[-1] == pair[0]:
            merged[-1] += piece
        else:
            merged.append(piece)
    return merged
