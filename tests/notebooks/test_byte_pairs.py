"""Chapter 04 writes byte-pair encoding by hand. The tokenizers library is its second opinion."""

import random

import pytest

import tfm_helpers as tfm

tokenizers = pytest.importorskip("tokenizers")


def test_the_lesson_cuts_as_the_tokenizers_library_does(chapters):
    (chapter,) = (each for each in chapters if each.path.name.startswith("04_"))
    code = {cell.id: cell.source for cell in chapter.code}
    generator = random.Random(0)
    texts = ["".join(generator.choices("篮球场比赛足打哈", k=20)) for _ in range(330)]
    names = {"train_titles": texts[30:], "characters": tfm.Vocabulary.build(texts), "oil": ""}
    with pytest.importorskip("matplotlib").rc_context():
        for cell in ("set-up", "merge", "learn-merges", "real-merges"):
            exec(code[cell], names)

    numbered = {token: names["subwords"][token] for token in names["subwords"]}
    library = tokenizers.Tokenizer(tokenizers.models.BPE(numbered, list(names["merges"].values())))
    for text in texts[:30]:
        if hasattr(library, "compile"):  # version 1.0 and later
            assert names["bpe"](text) == library.compile().tokenize(text)
        else:
            assert names["bpe"](text) == library.encode(text).tokens
