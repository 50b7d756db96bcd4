"""A generated task for the encoder-decoder: Chinese dates in five spellings, to ISO dates."""

import random
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import accumulate, pairwise

FIRST_DAY = date(1950, 1, 1)
DAYS = (date(2050, 1, 1) - FIRST_DAY).days
# Each lists the characters for 0 to 10.
WRITTEN, SPOKEN, FORMAL = (
    "〇一二三四五六七八九十",
    "零一二三四五六七八九十",
    "零壹贰叁肆伍陆柒捌玖拾",
)


def date_pairs(
    sizes: Sequence[int] = (4000, 100, 200), *, seed: int = 0
) -> list[list[tuple[str, str]]]:
    """One shuffled list of (Chinese date, ISO date) pairs for each of `sizes`.

    A size counts dates between 1950 and 2049, and each date gives five pairs. The dates are
    divided before they are spelt, so no date is in two lists, in any spelling.
    """
    if not (
        isinstance(sizes, Sequence)
        and sizes
        and all(isinstance(size, int) and size >= 0 for size in sizes)
    ):
        raise ValueError(
            f"sizes must list numbers of dates, such as (4000, 100, 200); got {sizes}."
        )
    if sum(sizes) > DAYS:
        raise ValueError(f"There are {DAYS} dates to share out, but the sizes sum to {sum(sizes)}.")
    rng = random.Random(seed)
    days = [FIRST_DAY + timedelta(offset) for offset in rng.sample(range(DAYS), sum(sizes))]
    parts = []
    for start, end in pairwise(accumulate(sizes, initial=0)):
        pairs = [(text, day.isoformat()) for day in days[start:end] for text in spellings(day)]
        rng.shuffle(pairs)
        parts.append(pairs)
    return parts


def spellings(day: date) -> list[str]:
    """年 is year, 月 is month, and 日 and 号 are day."""
    return [
        f"{day.year}年{day.month}月{day.day}日",  # 2024年3月25日
        f"{day.month}月{day.day}日（{day.year}年）",  # 3月25日（2024年）
        _in_numerals(day, WRITTEN) + "日",  # 二〇二四年三月二十五日
        _in_numerals(day, SPOKEN) + "号",  # 二零二四年三月二十五号
        _in_numerals(day, FORMAL) + "日",  # 贰零贰肆年叁月贰拾伍日
    ]


def _in_numerals(day: date, numerals: str) -> str:
    """A year is read digit by digit, and a month or a day as a number."""
    year = "".join(numerals[int(digit)] for digit in str(day.year))
    return f"{year}年{_number(day.month, numerals)}月{_number(day.day, numerals)}"


def _number(number: int, numerals: str) -> str:
    """25 is two-ten-five, 20 is two-ten, and 15 is ten-five (formally, one-ten-five)."""
    tens, ones = divmod(number, 10)
    text = numerals[tens] + numerals[10] if tens else ""
    return text.removeprefix("一") + (numerals[ones] if ones else "")
