"""Chapters 13 to 16 with `FULL = True`: the real model sizes, for a few steps and on few texts.

They run in the Chinese edition, since nbval has run the English one. The guards are left out, for
scores mean nothing after a few steps.
"""

import pytest

from tfm_helpers.course import edition
from tfm_helpers.course.chapters import Chapter, chapter_files, tags_of

pytestmark = pytest.mark.slow

FEW_STEPS = """
from functools import partial
from itertools import islice
from types import SimpleNamespace

import tfm_helpers as tfm

_real = SimpleNamespace(**vars(tfm))  # under a name that no chapter uses

def short_fit(model, loss, *parts, **options):
    parts = [list(islice(batches, 1)) for batches in parts]
    return _real.fit(model, loss, *parts, **options | {"epochs": min(options["epochs"], 2)})

tfm.fit = short_fit
"""
LESS_WORK = {
    # The split is by place, so each paragraph stays, and all but one in 40 are emptied.
    "13": """
tfm.load_tagged_news = lambda: [
    words if place % 40 == 3 else [] for place, words in enumerate(_real.load_tagged_news())
]
""",
    # Every training poem stays, to fill the vocabulary. Only a small batch is written to its end.
    # Two steps at the real rate would give a poet of commas, with no runs of characters to count.
    "14": """
def short_split(*given):
    train, valid, test = _real.split(*given)
    return train, valid[:60], test[:16]

def short_sample(model, ids, steps, *rest):
    return _real.sample(model, ids, min(steps, max(6, 1500 // len(ids))), *rest)

_real.sample, _real.my_pieces = tfm.my_pieces("my_sample"), tfm.my_pieces
tfm.fit = lambda *given, **options: short_fit(*given, **options | {"lr": 1e-6})
tfm.split = short_split
tfm.my_pieces = lambda name: short_sample if name == "my_sample" else _real.my_pieces(name)
""",
    # The chapter reads its test translations at fixed ranks, up to 900.
    "15": """
tfm.grouped_split = lambda *given, held_out: _real.grouped_split(*given, held_out=(20, 901))
tfm.beam_search = lambda *given, **options: _real.beam_search(*given, **options | {"max_len": 8})
""",
    "16": """
def five_of_each_class(count):
    rows = _real.load_news(count)
    labels = sorted({label for _, label in rows})
    return [row for label in labels for row in [r for r in rows if r[1] == label][:5]]

tfm.load_news = five_of_each_class
tfm.train_classifier = partial(_real.train_classifier, epochs=1)
""",
}


@pytest.mark.parametrize(
    "further",
    [
        pytest.param(chapter, id=chapter.path.stem, marks=pytest.mark.needs(*chapter.needs))
        for chapter in map(Chapter.at, chapter_files())
        if chapter.number in LESS_WORK
    ],
)
def test_every_cell_runs_at_the_full_size(further):
    import nbformat

    from tools.refresh import execute

    notebook = nbformat.reads(edition.chapter_bytes(further.path, "zh").decode(), as_version=4)
    (size,) = (cell for cell in notebook.cells if cell.id == "size")
    size.source = size.source.replace("FULL = False", "FULL = True") + "\nassert FULL"
    notebook.cells = [
        nbformat.v4.new_code_cell(FEW_STEPS + LESS_WORK[further.number]),
        *(cell for cell in notebook.cells if "guard" not in tags_of(cell)),
    ]
    execute(notebook)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    # 15 and 16 print the error of the program that they start, and only a guard would stop them.
    assert "Traceback" not in "".join(output.get("text", "") for output in outputs)
