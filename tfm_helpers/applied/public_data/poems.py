"""Tang poems, downloaded on first use. docs/data.md gives their origin and terms."""

import json
import re
from collections.abc import Iterable

from .download import fetch, on_github

_HASHES = (
    "8fa293b4debdd0ba54d5991caf3310540436b2ef33ad035a900cba3a90654949",
    "1a6a6116ece093c18a380f213c21bf11668cf376042ac52a2a0f6b5194c59d3f",
    "c7a38a3914c749005a71a5cb19042b8422bd69c2933724100bbdc4be4cd36dae",
    "515f5e694833d148e1a17ac30bba56bc33d85c9719cbbdbc8a3f1c8a1ecc2f53",
    "c4f0896d8aed085932533b9f224c9c5821024d457185e5dc9fdf9696449cb448",
    "d762210b793517ff66593caa7a8461fb392d9ca8fb11acc2ff60cd66e12ef468",
    "a87fcc4f2c68e49caf7f4b757fcbf0b3da38f466fbbbf04490f8de623ec00d8a",
    "d4814d72fee542f8fcea88d324d4727ded063b425f95d0a7a4cad7b73917e136",
    "c1a71da5312eb8d6f7068ccb9716a0a20aaef6f3a7d95088dc03036f7745531b",
    "39412ed49e7707a6cf1bdacc43d77f8dfaca186e45f9c8c2dffa8d867777c1ef",
    "ba9c185ed0716f8eb25f8d171e3c7ce03efa7c50317b99282c8c18fe8aa867eb",
    "406240862c02ae92f90533452601da3214fa906aed5e56d5a3eed18a59c0a1b1",
    "967c38e79f95642d692f84c2f7bf84d8f8398d6c8179f728c03c47d551b4b632",
    "e80cc6bd65f2a12c83271a0599e08a24c76899f576ad9618be35fc0192c27510",
    "61235a92cf3e7f02a788cdb90eb3080108e074bfd25276ae6fd10a3afafdaa0c",
    "6449571bce34cd1a4f58688d119d2c4be4291631992c7fe350655aadf7586c61",
    "21fb2c833b0f56a5217f8dcb4e813db40fdec95dd9017172f48aef3605491d90",
    "d9718631d1b1ebaaa2c5a9d85b1b07a8d22bdfefaa7d5d74e70e579af76302f3",
    "d72ead021c5494e73d566857ecb6d830dbacc50c40bead176701a1707ce40cc8",
    "3d898f3a91dcc06afe2963b9ddf707553885e09b878384fb88ae5dd038301a9f",
)
POEMS = tuple(
    on_github(
        f"poems/poet.tang.{1000 * number}.json",
        "chinese-poetry/chinese-poetry-zhCN",
        "61dd34ea89b2f7d2a40f948a0460180951ba561f",
        f"poetry/poet.tang.{1000 * number}.json",
        sha256,
    )
    for number, sha256 in enumerate(_HASHES)
)

_MARKS = str.maketrans("？！", "。。", "[]")  # the editors put restored characters in brackets
_WHOLE = re.compile("([\u3400-\u9fff\U00020000-\U0003ffff]+[，。])+")


def load_poems() -> list[str]:
    """Return Tang poems in simplified characters. The first call downloads 13 MB from GitHub.

    A poem is one string, in which each line ends with ， or 。. Poems with gaps or notes are left
    out. So is one that shares a line of four or more characters with an earlier one: many are
    printed twice with small changes, and would end up on both sides of a split.
    No poem is left out for its length or its form.
    """
    entries = (entry for file in POEMS for entry in json.loads(fetch(file)))
    return _clean("".join(entry["paragraphs"]) for entry in entries)


def _clean(texts: Iterable[str]) -> list[str]:
    poems: list[str] = []
    seen: set[str] = set()
    for text in texts:
        poem = text.translate(_MARKS)
        parts = {poem, *re.findall("[^，。]{4,}", poem)}
        if _WHOLE.fullmatch(poem) and seen.isdisjoint(parts):
            poems.append(poem)
            seen |= parts
    return poems
