import random
import re
from collections import Counter

import pytest

from tfm_helpers import Subwords

TEXTS = ["i don't like tea.", 'he said, "i like it."', "我喜欢茶，你喜欢吗？"] * 2


def plain_merges(words, count):
    """Counts everything again before each merge. A word is a string of pieces between bars."""
    words, merges = [f"|{'||'.join(' ' + word)}|" for word in words], []
    for _ in range(count):
        pairs = Counter(p for w in words for p in re.findall(r"(?=\|([^|]+)\|\|([^|]+)\|)", w))
        a, b = min(pairs, key=lambda pair: (-pairs[pair], pair))
        words = [word.replace(f"|{a}||{b}|", f"|{a}{b}|") for word in words]
        merges.append((a, b))
    return merges, [word[1:-1].split("||") for word in words]


@pytest.mark.parametrize("seed", range(5))
def test_it_equals_counting_everything_again(seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices("aabc", k=rng.randint(1, 8))) for _ in range(100)]
    subwords = Subwords.learn(words, 30)
    merges, pieces = plain_merges(words, len(subwords.merges))
    assert len(subwords.vocab) == 30 and subwords.merges == merges
    assert [subwords.cut(word) for word in words] == pieces


@pytest.mark.parametrize("size", [30, 40, 1000])
def test_decoding_gives_the_text_back(size):
    subwords = Subwords.learn(TEXTS, size, specials=["<bos>", "<eos>"])
    assert subwords.vocab["<eos>"] == 3 and len(subwords.vocab) <= size
    for text in [*TEXTS, "", "said it, 你 like 茶's", '"tea"']:
        assert subwords.decode(subwords.encode(text)) == text


def test_chunks_spaces_and_unknown_characters():
    subwords = Subwords.learn(TEXTS, 1000, specials=["<eos>"])
    assert subwords.cut(" i  don't\n like.") == [" i", " don", "'t", " like", "."]
    assert subwords.decode(subwords.encode("我喜欢🍵")) == "我喜欢<unk>"
    assert subwords.vocab["<eos>"] not in subwords.encode("<eos>")
    assert Subwords.learn([], 10).encode("茶") == [1]


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="list of texts"):
        Subwords.learn("tea", 100)
    with pytest.raises(ValueError, match="need a size of"):
        Subwords.learn(TEXTS, 5)
    with pytest.raises(ValueError, match="one string"):
        Subwords.learn(TEXTS, 100).encode(["tea"])


@pytest.mark.parametrize("size", ["9", None])
def test_a_size_that_is_no_number_is_refused(size):
    with pytest.raises(ValueError, match="number of tokens"):
        Subwords.learn(["aa"], size)
