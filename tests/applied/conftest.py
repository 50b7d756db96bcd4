import random

import pytest

WORDS = {"体育": "球赛队冠", "科技": "机网芯屏", "财经": "股金银债"}


@pytest.fixture(scope="session")
def make_rows():
    def make(sizes, seed=0, words=WORDS, length=6):
        """Half of each text is its class's characters. The rows come sorted by label."""
        rng = random.Random(seed)
        return [
            ("".join(rng.choices(own + "的了在是", k=length)) + rng.choice(own), label)
            for (label, own), size in zip(words.items(), sizes, strict=False)
            for _ in range(size)
        ]

    return make
