import random
import re
from collections import Counter
from datetime import date

import pytest

from tfm_helpers.applied.public_data.dates import DAYS, date_pairs, spellings

DIGITS = {
    c: i for row in ("〇一二三四五六七八九", "零壹贰叁肆伍陆柒捌玖") for i, c in enumerate(row)
}


def read_number(text):
    text = "".join(str(DIGITS.get(c, c)) for c in text).replace("拾", "十")
    if "十" not in text:
        return int(text)
    tens, ones = text.split("十")
    return 10 * int(tens or 1) + int(ones or 0)


def read_date(text):
    """An independent reader, which shares nothing with the code that spells."""
    parts = (re.search(f"([^年月日号（]+)[{unit}]", text)[1] for unit in ("年", "月", "日号"))
    return date(*map(read_number, parts)).isoformat()


def test_the_five_spellings():
    assert spellings(date(2024, 3, 25)) == [
        "2024年3月25日",
        "3月25日（2024年）",
        "二〇二四年三月二十五日",
        "二零二四年三月二十五号",
        "贰零贰肆年叁月贰拾伍日",
    ]


@pytest.mark.parametrize(
    ("day", "written", "formal"),
    [
        (date(2010, 10, 10), "二〇一〇年十月十日", "贰零壹零年壹拾月壹拾日"),
        (date(1951, 1, 11), "一九五一年一月十一日", "壹玖伍壹年壹月壹拾壹日"),
        (date(2000, 12, 30), "二〇〇〇年十二月三十日", "贰零零零年壹拾贰月叁拾日"),
    ],
)
def test_ones_and_tens(day, written, formal):
    assert spellings(day)[2::2] == [written, formal]


@pytest.mark.parametrize("seed", range(3))
def test_every_source_means_its_target(seed):
    (pairs,) = date_pairs([400], seed=seed)
    assert [read_date(source) for source, _ in pairs] == [target for _, target in pairs]


@pytest.mark.parametrize("seed", range(3))
def test_a_date_is_in_one_part_only_with_all_its_spellings(seed):
    sizes = (3000, 500, 0, 500)
    parts = date_pairs(sizes, seed=seed)
    counts = [Counter(target for _, target in part) for part in parts]
    assert tuple(map(len, counts)) == sizes
    assert len(set().union(*counts)) == sum(sizes)
    assert {n for count in counts for n in count.values()} == {5}
    assert len({source for part in parts for source, _ in part}) == 5 * sum(sizes)


def test_the_whole_range_can_be_drawn():
    days = {target for _, target in date_pairs([DAYS])[0]}
    assert (min(days), max(days), len(days)) == ("1950-01-01", "2049-12-31", DAYS)


def test_spellings_of_one_date_do_not_stay_together():
    (pairs,) = date_pairs([200])
    assert len({target for _, target in pairs[:20]}) > 12


def test_the_seed_alone_decides():
    state = random.getstate()
    assert date_pairs([20], seed=1) == date_pairs([20], seed=1) != date_pairs([20], seed=2)
    assert random.getstate() == state


@pytest.mark.parametrize("sizes", [(), (10, -1), (0.8, 0.2), 100, "100", (DAYS, 1)])
def test_bad_sizes_are_refused(sizes):
    with pytest.raises(ValueError, match="sizes"):
        date_pairs(sizes)
