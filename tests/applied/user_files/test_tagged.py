"""CoNLL-style files, in every scheme of tags, come back as the same BIO."""

import random

import pytest

from tfm_helpers import read_tagged

SCHEMES = {"BIO": "BIIB", "BIOES": "BIES", "BMES": "BMES", "BILOU": "BILU", "IOB1": "IIII"}
TOKENS = ["林", "#", "#tag", " ", "\u3000", "\xa0", "\u2028", "O", '"', ",", "7", "word"]


def read(tmp_path, text, saved_as="utf-8", **options):
    (tmp_path / "a.txt").write_bytes(text.encode(saved_as))
    return read_tagged(tmp_path / "a.txt", **options)


def tags_of(spans, scheme):
    tags, (begin, inside, end, single) = [], SCHEMES[scheme]
    for kind, size in spans:
        places = single if size == 1 else begin + inside * (size - 2) + end
        if scheme == "IOB1" and tags and tags[-1][2:] == kind:
            places = "B" + places[1:]
        tags += [f"{place}-{kind}" if kind else "O" for place in places]
    return tags


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("pattern", "columns"),
    [
        ("{token} {tag}", {}),
        ("{token}\t{tag}\t", {}),
        ("{token} NN B-NP {tag} ", {}),
        ("1\t{token}\t{tag}\t_", {"token": 1, "tag": 2}),
        ("1 {token} {tag}", {"token": -2}),
    ],
)
def test_what_is_written_comes_back_as_bio(tmp_path, scheme, pattern, columns):
    rng, text, expected = random.Random(scheme), "-DOCSTART- -X- -X- O\n\n", []
    for number in range(30):
        spans = [(rng.choice(["", "PER", "WORK-OF-ART"]), rng.randint(1, 3)) for _ in range(4)]
        tags = tags_of(spans, scheme)
        tokens = rng.choices(TOKENS, k=len(tags))
        text += f"# sent_id = {number}\n" * (number % 2)
        for token, tag in zip(tokens, tags, strict=True):
            text += pattern.format(token=token, tag=tag) + "\n"
        text += rng.choice(["\n", " \n", "\n\n", "\t\n"])
        expected.append((tokens, tags_of(spans, "BIO")))
    text = text.rstrip("\n").replace("\n", rng.choice(["\n", "\r\n"]))
    assert read(tmp_path, text, rng.choice(["utf-8", "utf-8-sig", "utf-16"]), **columns) == expected


def test_tabs_let_a_token_hold_a_space(tmp_path):
    assert read(tmp_path, "in\tO\nNew York\tU-LOC\n") == [(["in", "New York"], ["O", "B-LOC"])]


def test_an_encoding_can_be_named(tmp_path):
    assert read(tmp_path, "José B-PER\n", "cp1252", encoding="cp1252") == [(["José"], ["B-PER"])]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("\n-DOCSTART- O\n", {}, "no tokens"),
        ("a O\nb\nc O\n", {}, "Line 2, 'b', does not have the 2 columns"),
        ("a O\nNew York B-LOC\nc O\n", {}, "Line 2.*tabs"),
        ("a O\n# PER\n", {}, "Line 2 has 'PER'"),
        ("a O NN\n", {}, "Line 1 has 'NN'.*tag="),
        ("a,O\nb,O\n", {}, "its lines have 1"),
        ("a O\n", {"tag": 2}, "its lines have 2"),
        ("a O\n", {"token": "word"}, "column numbers"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(tmp_path, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text, **options)
