"""Making changed copies of training texts that should keep their labels (chapter 09)."""

import random
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from ..support.rows import check_rows

Synonyms = Mapping[str, Sequence[str]] | Iterable[Sequence[str]]

# Words of news titles that can usually stand for each other. A language model wrote the table.
SYNONYMS = tuple(
    tuple(group.split())
    for group in (
        "击败 战胜 力克",  # defeat
        "不敌 负于 输给",  # lose to
        "夺冠 封王 折桂",  # win the title
        "主帅 主教练",  # head coach
        "球员 队员",  # player
        "比赛 赛事",  # match
        "加盟 加入",  # join
        "对手 敌手",  # opponent
        "上涨 走高 上扬",  # rise
        "下跌 走低 下挫",  # fall
        "大涨 飙升 暴涨",  # soar
        "大跌 重挫 暴跌",  # plunge
        "反弹 回升",  # rebound
        "震荡 波动",  # fluctuate
        "收益 回报",  # return
        "公司 企业",  # company
        "增长 增加",  # grow
        "收购 并购",  # acquire
        "发布 推出 公布",  # release
        "售价 报价",  # price
        "仅售 只卖",  # on sale for only
        "降价 减价",  # cut the price
        "促销 特卖",  # promotion
        "电脑 计算机",  # computer
        "网络 互联网",  # internet
        "用户 使用者",  # user
        "电影 影片",  # film
        "明星 艺人",  # celebrity
        "亮相 现身 露面",  # appear
        "曝光 披露",  # reveal
        "出演 参演",  # act in
        "上映 公映",  # be released in cinemas
        "结婚 成婚",  # marry
        "女友 女朋友",  # girlfriend
        "男友 男朋友",  # boyfriend
        "否认 不承认",  # deny
        "回应 答复",  # respond
        "有望 可望",  # be expected to
        "继续 持续",  # continue
        "首次 第一次",  # first time
        "全球 世界",  # world
        "今日 今天",  # today
        "组图 图集",  # photo gallery
    )
)
RATES = {"synonyms": 0.5, "delete": 0.2, "swap": 0.1}
_TOKEN = re.compile(r"([A-Za-z0-9]+|\S)")  # a character, or a whole Latin word or number


def augment(
    rows: Iterable[tuple[str, str]],
    method: str,
    *,
    copies: int = 1,
    rate: float | None = None,
    synonyms: Synonyms = SYNONYMS,
    seed: int = 0,
) -> list[tuple[str, str]]:
    """Return `copies` randomly changed copies of all the rows, one after another.

    "synonyms"  Replace each word that is in the table, with probability `rate` (0.5).
    "delete"    Drop each token with probability `rate` (0.2), but never all of them.
    "swap"      Exchange each token with another of its text, with probability `rate` (0.1).

    `synonyms` lists groups of words that can replace each other, or maps a word to its
    replacements. Augment training rows only, and after the split.
    """
    if method not in RATES:
        raise ValueError(f"method must be one of {list(RATES)}; got {method!r}.")
    rate = RATES[method] if rate is None else rate
    if not 0 <= rate <= 1:
        raise ValueError(f"rate is a probability between 0 and 1; got {rate}.")
    if not isinstance(copies, int) or copies < 1:
        raise ValueError(f"copies must be a whole number of at least 1; got {copies!r}.")
    rows, rng = check_rows(rows, "rows"), random.Random(seed)
    change: Callable[[str, float, random.Random], str] = _delete if method == "delete" else _swap
    if method == "synonyms":
        table = _table(synonyms)
        change = partial(_replace, table, _pattern(table))
    return [(change(text, rate, rng), label) for _ in range(copies) for text, label in rows]


def _delete(text: str, rate: float, rng: random.Random) -> str:
    kept = _TOKEN.sub(lambda token: "" if rng.random() < rate else token[0], text)
    return kept if kept.strip() else rng.choice(_TOKEN.findall(text) or [text])


def _swap(text: str, rate: float, rng: random.Random) -> str:
    parts = _TOKEN.split(text)  # the tokens, at the odd places, with the spaces between them
    places = range(1, len(parts), 2)
    for here in places:
        if rng.random() < rate:
            there = rng.choice(places)
            parts[here], parts[there] = parts[there], parts[here]
    return "".join(parts)


def _replace(
    table: dict[str, list[str]], words: re.Pattern[str], text: str, rate: float, rng: random.Random
) -> str:
    return words.sub(lambda w: rng.choice(table[w[0]]) if rng.random() < rate else w[0], text)


def _pattern(words: Iterable[str]) -> re.Pattern[str]:
    """The longest word wins, and no match starts or ends inside a Latin word."""
    edge = r"(?:(?<![A-Za-z0-9])|(?![A-Za-z0-9]))"
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.compile(f"{edge}(?:{choices}){edge}")


def _table(synonyms: Synonyms) -> dict[str, list[str]]:
    table: dict[str, list[str]] = {}
    if isinstance(synonyms, Mapping):
        entries = [(_words([word]), _words(others)) for word, others in synonyms.items()]
    else:
        entries = [(group, group) for group in map(_words, synonyms)]
    for words, replacements in entries:
        for word in words:
            if others := [other for other in replacements if other != word]:
                table.setdefault(word, []).extend(others)
    if not table:
        raise ValueError("synonyms holds no word that another could replace.")
    return table


def _words(group: Sequence[str]) -> Sequence[str]:
    if not isinstance(group, list | tuple) or not all(isinstance(w, str) and w for w in group):
        raise ValueError(
            'synonyms must hold lists of words, as in [["big", "large"]] or {"big": ["large"]}; '
            f"got {group!r:.60}."
        )
    return group
