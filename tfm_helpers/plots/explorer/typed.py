"""From a typed sentence to tokens and ids."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from ...data.vocabulary import PAD, UNK
from ...language import say
from .reading import check_length

SPECIAL = re.compile(r"<\S+>")
SMALLEST_PIECE = re.compile(r"[A-Za-z]+|\S")  # an English word is never cut


class Typed(NamedTuple):
    tokens: list[str]
    ids: Tensor  # (1, length)
    unknown: list[str]


class Speller:
    """Cuts a text into characters or, if the vocabulary has words, into its longest words."""

    def __init__(self, vocab: Iterable[str], limit: int, *, add_bos: bool = False):
        tokens = list(vocab) if isinstance(vocab, Iterable) else []
        if isinstance(vocab, dict) or not tokens or not all(isinstance(t, str) for t in tokens):
            raise ValueError(
                f"vocab must be a Vocabulary, or the tokens in the order of their ids; got "
                f"{vocab!r:.60}. With another tokeniser, explore a function of the text."
            )
        self.ids = {token: i for i, token in enumerate(tokens) if token != PAD}
        self.words = [token for token in self.ids if not SPECIAL.fullmatch(token)]
        self.longest, self.limit = max(map(len, self.words), default=1), limit
        self.start = ["<bos>"] if add_bos and "<bos>" in self.ids else []

    def __call__(self, text: str) -> Typed:
        tokens = self.start + (list(text) if self.longest == 1 else self._words_in(text))
        check_length(len(tokens), self.limit)
        unknown = list(dict.fromkeys(token for token in tokens if token not in self.ids))
        if unknown and UNK not in self.ids:
            message = say("The model does not know: {unknown}. It knows: {known}")
            raise ValueError(message.format(unknown=some(unknown), known=some(self.words)))
        ids = [self.ids[token if token in self.ids else UNK] for token in tokens]
        return Typed(tokens, torch.tensor([ids]), unknown)

    def _words_in(self, text: str) -> list[str]:
        pieces, words, place = list(SMALLEST_PIECE.finditer(text)), [], 0
        while place < len(pieces):
            ahead = pieces[place : place + self.longest]
            choices = [text[ahead[0].start() : last.end()] for last in ahead]
            best = max((n for n, word in enumerate(choices) if word in self.ids), default=0)
            words.append(choices[best])
            place += best + 1
        return words


def some(tokens: list[str], most: int = 40) -> str:
    shown = [token if token.strip() else "␣" for token in tokens[:most]]
    return " ".join(shown + ["…"] * (len(tokens) > most))
