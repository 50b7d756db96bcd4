from collections import Counter

import pytest

from tfm_helpers.applied.public_data import news_and_reviews as public


def test_the_headlines_are_whole():
    four, ten = public.load_news(), public.load_news(10)
    assert (len(four), len(ten)) == (3949, 10_000)
    assert {label for _, label in four} == {"体育", "科技", "财经", "娱乐"}
    assert {label for _, label in ten} == set(public.LABEL_GLOSS)
    assert all(title and "\t" not in title for title, _ in ten)


def test_other_class_counts_are_refused():
    with pytest.raises(ValueError, match="4 .* or 10"):
        public.load_news(5)


@pytest.mark.parametrize("load", [public.load_news, public.load_reviews, public.load_news_large])
def test_no_other_data_is_swapped_in(offline, monkeypatch, load):
    def unreachable(*_):
        raise ConnectionError("no network")

    monkeypatch.setattr("tfm_helpers.applied.public_data.package_index.read_url", unreachable)
    with pytest.raises(FileNotFoundError, match="(?s)Tried.*put it"):
        load()


@pytest.mark.slow
@pytest.mark.needs("news_large")
def test_the_large_set_keeps_its_parts_and_agrees_with_the_small_one():
    train, valid, test = public.load_news_large()
    assert (len(train), len(valid), len(test)) == (33_590, 10_000, 10_000)
    assert not any("\ufffd" in title for title, _ in valid + test)
    small = dict(public.load_news(10))
    agree = [small[title] == label for title, label in train if title in small]
    assert len(agree) > 1000 and sum(agree) / len(agree) > 0.99


@pytest.mark.slow
@pytest.mark.needs("reviews")
def test_the_reviews_are_whole():
    counts = Counter(label for _, label in public.load_reviews())
    assert counts == {"positive": 5322, "negative": 2443}
