import pickle
import random
from collections import Counter

import pytest
import torch

from tfm_helpers import Vocabulary

TEXTS = ["我爱你", "你爱猫", "你好"]


def test_tokens_seen_twice_follow_pad_and_unk_commonest_first():
    vocab = Vocabulary.build(TEXTS)
    assert list(vocab) == ["<pad>", "<unk>", "你", "爱"]
    assert vocab.encode("我爱你") == [1, 3, 2]
    assert "爱" in vocab and "我" not in vocab and len(vocab) == 4


def test_random_texts_come_back_and_their_order_does_not_matter():
    rng = random.Random(0)
    for _ in range(50):
        texts = ["".join(rng.choices("我你他a $\n𠀀", k=rng.randint(0, 6))) for _ in range(6)]
        min_freq, counts = rng.randint(1, 4), Counter("".join(texts))
        vocab = Vocabulary.build(iter(texts), min_freq)
        assert vocab.tokens == Vocabulary.build(texts[::-1], min_freq).tokens
        for text in texts:
            expected = [token if counts[token] >= min_freq else "<unk>" for token in text]
            assert vocab.decode(vocab.encode(text)) == expected


def test_specials_come_first_and_count_towards_max_size():
    words = [["<bos>", "苹果", "手机"], ["<unk>", "苹果"]]
    vocab = Vocabulary.build(words, 1, max_size=5, specials=["<bos>", "<eos>"])
    assert vocab.tokens == ["<pad>", "<unk>", "<bos>", "<eos>", "苹果"]
    assert vocab.encode(words[0]) == [2, 4, 1]


def test_decoding_takes_a_tensor_and_drops_the_padding():
    assert Vocabulary.build(TEXTS).decode(torch.tensor([0, 2, 1, 0])) == ["你", "<unk>"]


def test_it_survives_pickling_and_rebuilding_from_its_tokens():
    vocab = Vocabulary.build(TEXTS)
    for twin in (pickle.loads(pickle.dumps(vocab)), Vocabulary(vocab.tokens)):
        assert twin.encode("你爱狗") == [2, 3, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Vocabulary(TEXTS), r"Vocabulary\.build"),
        (lambda: Vocabulary(["<pad>", "<unk>", "a", "a"]), "none may repeat"),
        (lambda: Vocabulary.build("我爱你"), r"pass \[text\]"),
        (lambda: Vocabulary.build(TEXTS, specials="<bos>"), r"\['<bos>'\]"),
        (lambda: Vocabulary.build(TEXTS, max_size=1), "leave room"),
        (lambda: Vocabulary.build(TEXTS).decode([4]), "ids 0 to 3"),
        (lambda: Vocabulary.build(TEXTS).decode([-1]), "ids 0 to 3"),
        (lambda: Vocabulary.build(TEXTS).decode(torch.ones(2, 2).long()), "each row"),
        (lambda: Vocabulary.build(TEXTS)[2], r"tokens\[id\]"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
