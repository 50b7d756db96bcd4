"""Chinese sentences with English translations, written by the contributors to tatoeba.org.

They come through www.manythings.org/anki (the file of 2022-09-06), under CC BY 2.0 FR.
"""

import io
import zipfile
from typing import NamedTuple

from .download import fetch, on_github

SENTENCE_PAIRS = on_github(
    "sentence_pairs/cmn-eng.zip",
    "fslongjin/seq2seq-Translate",
    "1b445570186b01d2e565a7622c7d7dbeb1330841",
    "data/cmn-eng.zip",
    "c7feef5f7d4c57bf2a917c1f29a769df71d2530cb86761914cad39b7626a4d5a",
)


class SentencePair(NamedTuple):
    """`credit` names the licence, and each sentence's number and owner, the English first."""

    chinese: str
    english: str
    credit: str


def load_sentence_pairs() -> list[SentencePair]:
    """Return 29,371 pairs as published: short ones first, simplified and traditional mixed.

    A sentence can stand in several pairs, so divide them with `grouped_split`. The licence asks
    that a pair's `credit` goes with it wherever you publish it. Downloads 1.3 MB from GitHub.
    """
    with zipfile.ZipFile(io.BytesIO(fetch(SENTENCE_PAIRS))) as archive:
        lines = archive.read("cmn.txt").decode("utf-8").splitlines()
    rows = (line.split("\t") for line in lines)
    return [SentencePair(chinese, english, credit) for english, chinese, credit in rows]
