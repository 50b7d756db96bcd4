import random

import pytest
import torch

from tfm_helpers.applied.user_files.vectors import read_vectors
from tfm_helpers.core.text import Vocabulary

BODY = "猫 0.5 -1\n狗 2e-1 3\n"
EXPECTED = {"猫": [0.5, -1.0], "狗": [0.2, 3.0]}


def read(tmp_path, text, saved_as="utf-8", **options):
    path = tmp_path / "vectors.txt"
    path.write_bytes(text.encode(saved_as))
    return read_vectors(path, **options)


def assert_vectors(actual, expected):
    assert list(actual) == list(expected)
    torch.testing.assert_close(actual, {token: torch.tensor(v) for token, v in expected.items()})


@pytest.mark.parametrize("header", ["", "2 2\n"])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", "\n \n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", "   "),
        lambda text: " " + text.replace("\n", "\n "),
        lambda text: text.rstrip(),
    ],
)
def test_the_ways_of_saving_a_file_agree(tmp_path, header, change):
    assert_vectors(read(tmp_path, change(header + BODY)), EXPECTED)


@pytest.mark.parametrize("seed", range(10))
def test_what_is_written_comes_back(tmp_path, seed):
    rng = random.Random(seed)
    tokens = ["猫", " ", "\u3000", "\xa0", "\u2028", "\x85", "2008", "nan", "New York", "#", '"']
    rng.shuffle(tokens)
    width = rng.randint(1, 5)
    expected = {token: [rng.gauss(0, 1) for _ in range(width)] for token in tokens}
    lines = [" ".join([token, *map(str, vector)]) for token, vector in expected.items()]
    assert_vectors(read(tmp_path, "\n".join([f"{len(tokens)} {width}", *lines])), expected)


@pytest.mark.parametrize("token", [" ", "2008", ".", "3.5"])
def test_an_odd_first_token_without_a_header(tmp_path, token):
    assert_vectors(read(tmp_path, f"{token} 0.1 0.2\n{BODY}"), {token: [0.1, 0.2]} | EXPECTED)


def test_only_keeps_the_tokens_of_a_vocabulary(tmp_path):
    vocab = Vocabulary.build(["狗鸟"], min_freq=1)
    assert_vectors(read(tmp_path, "2 2\n" + BODY, only=vocab), {"狗": [0.2, 3.0]})


def test_a_repeated_token_keeps_its_first_vector(tmp_path):
    assert_vectors(read(tmp_path, f"3 2\n{BODY}猫 9 9\n"), EXPECTED)


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    with pytest.raises(ValueError, match="Name its encoding"):
        read(tmp_path, BODY, encoding)
    assert_vectors(read(tmp_path, BODY, encoding, encoding=encoding), EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no vectors"),
        ("2 2\n", "holds no vectors"),
        ("3 2\n" + BODY, "promises 3 vectors, but 2 follow"),
        ("2 3\n" + BODY, "line 2: expected 3 numbers .* found 2"),
        (BODY + "\n鸟 1\n", "line 4: expected 2 numbers .* found 1"),
        (BODY + "鸟 1 2 3\n", "line 3: expected 2 numbers .* found 3"),
        (BODY + "鸟 0,5 2\n", "line 3: '0,5' is not a number"),
        ("猫 0,5 2\n" + BODY, "line 1: '0,5' is not a number"),
        ("猫 0,5 0,2\n", "line 1: '0,5' is not a number"),
        (BODY + "鸟 nan 2\n", "line 3: .* NaN"),
        (BODY + "鸟 1e99 2\n", "line 3: .* infinite"),
        ("猫,0.5,1\n", "line 1: expected a token and then its numbers"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_a_wrong_path_or_encoding_name(tmp_path):
    for path in (tmp_path, tmp_path / "missing.txt"):
        with pytest.raises(FileNotFoundError, match="There is no file"):
            read_vectors(path)
    with pytest.raises(ValueError, match="no encoding 'chinese-8'"):
        read(tmp_path, BODY, encoding="chinese-8")
