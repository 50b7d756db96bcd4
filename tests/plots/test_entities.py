import pytest

from tfm_helpers import plots


def test_entities_are_marked_and_no_character_is_lost():
    marked = plots.highlight("李明在南京。", ["B-PER", "I-PER", "I-LOC", "B-LOC", "I-LOC", "O"])
    assert repr(marked) == "[李明 PER]在[南京 LOC]。"
    assert marked._repr_html_().count("<span") == 2
    assert repr(plots.highlight(["在", "南京"], ["O", "B-LOC"])) == "在[南京 LOC]"
    assert repr(plots.highlight("", [])) == ""


@pytest.mark.parametrize(
    ("tags", "iob1", "expected"),
    [
        ("I-PER I-PER O I-LOC I-LOC", None, "[李明 PER]在[南京 LOC]"),
        ("I-PER B-PER O I-LOC I-LOC", None, "[李 PER][明 PER]在[南京 LOC]"),
        ("I-PER I-PER O I-LOC I-LOC", False, "李明在南京"),
        ("B-PER I-PER O I-LOC I-LOC", None, "[李明 PER]在南京"),
        ("B-PER I-PER O I-LOC I-LOC", True, "[李明 PER]在[南京 LOC]"),
    ],
)
def test_tags_that_are_valid_only_in_iob1_are_read_so(tags, iob1, expected):
    assert repr(plots.highlight("李明在南京", tags.split(), iob1=iob1)) == expected


def test_text_and_kinds_stay_text():
    page = plots.highlight(["<b>", "<i>", "$x$"], ["O", "B-<u>", "O"])._repr_html_()
    assert all(f"&lt;{name}&gt;" in page and f"<{name}>" not in page for name in "biu")
    assert "mathjax_ignore" in page


def test_each_token_needs_a_tag():
    with pytest.raises(ValueError, match="2 tokens; got 1"):
        plots.highlight("南京", ["O"])
