"""Exercises of chapter 04."""

import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from tfm_helpers import sinusoids
from tfm_helpers.course.exercise import Case, Exercise, Mistake, numbers, variant
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


Pair = tuple[str, str]
Angle = Callable[[Tensor, Tensor, int], Tensor]  # (position, column, d_model) -> angle


def _merge_cases() -> Iterator[tuple[list[str], Pair]]:
    yield list("打篮球"), ("篮", "球")
    yield list("篮球场"), ("篮", "球")
    yield list("篮球和篮球场"), ("篮", "球")
    yield list("球篮"), ("篮", "球")
    yield list("哈哈哈"), ("哈", "哈")
    yield ["篮", "球场", "篮球", "场"], ("篮球", "场")
    yield ["打篮", "球"], ("篮", "球")
    yield [], ("篮", "球")
    for _ in range(5):
        yield random.choices("ab", k=9), (random.choice("ab"), random.choice("ab"))


def _merge(
    tokens: list[str],
    pair: Pair,
    *,
    most: float = math.inf,
    jump: int = 2,
    spare: int = 0,
    same: Callable[[list[str], Pair], bool] = lambda two, pair: tuple(two) == pair,
) -> list[str]:
    """The right answer, unless an option brings in a mistake."""
    merged, i = [], 0
    while i < len(tokens) - spare:
        if most > 0 and same(tokens[i : i + 2], pair):
            merged.append("".join(tokens[i : i + 2]))
            i, most = i + jump, most - 1
        else:
            merged.append(tokens[i])
            i += 1
    return merged


def _past_the_end(lazily: bool) -> Callable[[list[str], Pair], list[str]]:
    """Reads the token after the last: always or, if `lazily`, when the last could start a pair."""

    def same(two: list[str], pair: Pair) -> bool:
        return (not lazily or two[0] == pair[0]) and (two[0], two[1]) == pair

    return lambda tokens, pair: _merge(tokens, pair, same=same)


def _table_cases() -> Iterator[tuple[int, int]]:
    # Where the table is long it is narrow. An answer that multiplies by the power of 10000 has
    # huge angles, and could not be recognised if float32 rounded them by much.
    yield from [(3, 4), (4, 2), (1, 16), (3, 6), (60, 2), (12, 4), (2, 8)]


def _table_with(angle: Angle) -> Callable[[int, int], Tensor]:
    """Sines in the even columns and cosines in the odd ones, of any angle."""

    def table(length: int, d_model: int) -> Tensor:
        position, column = torch.arange(length).double()[:, None], torch.arange(d_model).double()
        angles = angle(position, column, d_model)
        return torch.where(column % 2 == 0, angles.sin(), angles.cos()).float()

    return table


def _with_base(base: float) -> Callable[[int, int], Tensor]:
    return _table_with(lambda p, j, d: p / base ** (2 * (j // 2) / d))


def _rearranged(arrange: Callable[[Tensor, Tensor], Tensor]) -> Callable[[int, int], Tensor]:
    """The right sines and cosines, each (length, d_model / 2), put together by `arrange`."""

    def table(length: int, d_model: int) -> Tensor:
        right = sinusoids(length, d_model)
        return arrange(right[:, 0::2], right[:, 1::2])

    return table


def _interleave(even: Tensor, odd: Tensor) -> Tensor:
    return torch.stack([even, odd], dim=-1).flatten(-2)


def _by_row(sin: Tensor, cos: Tensor) -> Tensor:
    even_row = torch.arange(len(sin))[:, None] % 2 == 0
    return torch.where(even_row, sin, cos).repeat_interleave(2, dim=1)


WRONG_TABLES: dict[str, tuple[str, Callable[[int, int], Tensor]]] = {
    "sin_cos_swapped": (
        "The sines and the cosines have changed places. What should column 0 hold at position 0?",
        _rearranged(lambda sin, cos: _interleave(cos, sin)),
    ),
    "halves_concatenated": (
        "All the sines come first and all the cosines after them. Some models do that, but in "
        "this formula they take turns.",
        _rearranged(lambda sin, cos: torch.cat([sin, cos], dim=1)),
    ),
    "halves_concatenated_and_swapped": (
        "All the cosines come first and all the sines after them. They should take turns; see "
        "which of them column 0 holds.",
        _rearranged(lambda sin, cos: torch.cat([cos, sin], dim=1)),
    ),
    "only_sines": (
        "The odd columns hold sines too. Each pair needs one of each function.",
        _rearranged(lambda sin, cos: _interleave(sin, sin)),
    ),
    "only_cosines": (
        "The even columns hold cosines too. Each pair needs one of each function.",
        _rearranged(lambda sin, cos: _interleave(cos, cos)),
    ),
    "odd_columns_empty": (
        "The sines are right, but the odd columns are never filled.",
        _rearranged(lambda sin, cos: _interleave(sin, 0 * cos)),
    ),
    "cosines_overwrite_sines": (
        "The cosines are written over the sines, and the odd columns stay empty. Check the slices.",
        _rearranged(lambda sin, cos: _interleave(cos, 0 * cos)),
    ),
    "alternates_by_position": (
        "Sine and cosine take turns from row to row. It is the column that chooses between them.",
        _rearranged(_by_row),
    ),
    "exponent_halved": (
        "Your slow columns turn too fast: the exponent is half of what it should be (a base of "
        "100 does the same). Is it i or 2i?",
        _table_with(lambda p, j, d: p / 10_000 ** (j // 2 / d)),
    ),
    "exponent_doubled": (
        "The exponent is twice what it should be. If you count 0, 2, 4 and so on, is that i or 2i?",
        _table_with(lambda p, j, d: p / 10_000 ** (4 * (j // 2) / d)),
    ),
    "frequency_per_column": (
        "Each cosine turns at another speed than the sine before it. A pair shares one angle.",
        _table_with(lambda p, j, d: p / 10_000 ** (j / d)),
    ),
    "column_as_i": (
        "You take i to be the number of the column. It is the number of the pair of columns.",
        _table_with(lambda p, j, d: p / 10_000 ** (2 * j / d)),
    ),
    "pairs_from_one": (
        "Your first pair is already slowed down. Where does i start?",
        _table_with(lambda p, j, d: p / 10_000 ** (2 * (j // 2 + 1) / d)),
    ),
    "positions_from_one": (
        "Every row holds the position after its own. Where do positions start?",
        _table_with(lambda p, j, d: (p + 1) / 10_000 ** (2 * (j // 2) / d)),
    ),
    "wrong_base": ("The base is too small. Count its zeros.", _with_base(1000)),
    "base_too_large": ("The base is too large. Count its zeros.", _with_base(100_000)),
    "base_ten": ("The base is far too small. Compare it with the formula.", _with_base(10)),
    "wrong_logarithm": (
        "The base comes out too small. Which logarithm does exp undo?",
        _with_base(math.exp(math.log10(10_000))),
    ),
    "frequency_inverted": (
        "Your later columns turn faster, and they should turn more slowly. Look for a product "
        "that should be a division, or a lost minus sign.",
        _table_with(lambda p, j, d: p * 10_000 ** (2 * (j // 2) / d)),
    ),
    "one_frequency": (
        "All your pairs turn at the same speed. Does // round the exponent down to 0?",
        _with_base(1),
    ),
    "exponent_not_divided": (
        "The later columns hardly move: the exponent is never divided by the width.",
        _table_with(lambda p, j, d: p / 10_000 ** (2 * (j // 2))),
    ),
    "exponent_brackets": (
        "The whole angle is divided by d_model, and only the exponent should be. Check the "
        "brackets after **.",
        _table_with(lambda p, j, d: p / 10_000 ** (2 * (j // 2)) / d),
    ),
    "divided_by_length": (
        "Your speeds depend on the length. A position must get the same vector in any sentence.",
        lambda length, d_model: _table_with(lambda p, j, d: p / 10_000 ** (2 * (j // 2) / length))(
            length, d_model
        ),
    ),
    "scaled_table": (
        "The table is multiplied by √d_model. That factor belongs to the token embeddings.",
        lambda length, d_model: sinusoids(length, d_model) * math.sqrt(d_model),
    ),
    "transposed": (
        "The numbers are right, but each position should be a row.",
        lambda length, d_model: sinusoids(length, d_model).T,
    ),
    "batch_axis": (
        "The numbers are right, but there is an extra axis in front. Return the table alone.",
        lambda length, d_model: sinusoids(length, d_model)[None],
    ),
    "middle_axis": (
        "The numbers are right, but there is an extra axis in the middle. Return the table alone.",
        lambda length, d_model: sinusoids(length, d_model)[:, None],
    ),
}


def _embedding_cases() -> Iterator[Case]:
    yield {"vocab_size": 5, "d_model": 2}, torch.tensor([[3, 1, 3]])
    yield {"vocab_size": 5, "d_model": 4}, torch.tensor([[3, 1, 4], [2, 4, 0]])
    yield {"vocab_size": 60, "d_model": 8, "max_len": 4, "std": 0.3}, torch.randint(60, (4, 4))
    yield {"vocab_size": 9, "d_model": 2, "max_len": 600}, torch.randint(9, (1, 520))


def _embedding(join: Callable[[Tensor, Tensor, float], Tensor]) -> Any:
    """An embedding that returns `join(the tokens' rows, the whole table, √d_model)`."""
    return variant(
        solved.MyEmbedding, forward=lambda self, ids: join(self.tokens(ids), self.table, self.scale)
    )


def _fixed_std(self: Any, **settings: Any) -> None:
    solved.MyEmbedding.__init__(self, **settings | {"std": 0.02})


def _realistic_embedding() -> Case:
    """Its std is far both from the default and from the 1 of a new nn.Embedding."""
    return {"vocab_size": 3000, "d_model": 64, "std": 0.15}, torch.randint(3000, (4, 300))


EMBEDDING = Exercise(
    "embedding",
    _embedding_cases,
    solved.MyEmbedding,
    (
        Mistake(
            "std_ignored",
            "Your rows always start at 0.02, whatever the argument std says.",
            variant(solved.MyEmbedding, __init__=_fixed_std),
        ),
        Mistake(
            "not_scaled",
            "The tokens' vectors are not multiplied by √d_model.",
            _embedding(lambda x, table, scale: x + table[: x.size(1)]),
        ),
        Mistake(
            "scaled_by_d_model",
            "The tokens' vectors are multiplied by d_model, and not by its root.",
            _embedding(lambda x, table, scale: x * scale**2 + table[: x.size(1)]),
        ),
        Mistake(
            "divided_by_scale",
            "Attention divides by a root, but the embedding multiplies by one.",
            _embedding(lambda x, table, scale: x / scale + table[: x.size(1)]),
        ),
        Mistake(
            "sum_scaled",
            "The positions are multiplied by √d_model too. Add them afterwards.",
            _embedding(lambda x, table, scale: (x + table[: x.size(1)]) * scale),
        ),
        Mistake(
            "no_positions",
            "The table is never added, so a token gets the same vector wherever it stands.",
            _embedding(lambda x, table, scale: x * scale),
        ),
        Mistake(
            "sliced_by_batch",
            "You take a row of the table for each text of the batch. Which axis is the length?",
            _embedding(lambda x, table, scale: x * scale + table[: x.size(0)]),
        ),
        Mistake(
            "whole_table",
            "You add all max_len rows of the table, but the texts may be shorter.",
            _embedding(lambda x, table, scale: x * scale + table),
        ),
        Mistake(
            "one_row",
            "Every token gets the same row of the table. Is a colon missing from your slice?",
            _embedding(lambda x, table, scale: x * scale + table[x.size(1)]),
        ),
        Mistake(
            "table_read_by_id",
            "You look the ids up in the table. Its rows belong to positions, and not to tokens.",
            variant(
                solved.MyEmbedding,
                forward=lambda self, ids: self.tokens(ids) * self.scale + self.table[ids],
            ),
        ),
    ),
    tolerance=1e-3,
    realistic=_realistic_embedding,
)


def _rope_with(
    turn: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor], axis: int = -2
) -> Callable[[Tensor], Tensor]:
    """`turn` takes the even columns, the odd ones, the sines and the cosines."""

    def rope(x: Tensor) -> Tensor:
        table = sinusoids(x.size(axis), x.size(-1))
        return turn(x[..., 0::2], x[..., 1::2], table[:, 0::2], table[:, 1::2])

    return rope


def _turned(a: Tensor, b: Tensor, sin: Tensor, cos: Tensor) -> Tensor:
    return _interleave(a * cos - b * sin, a * sin + b * cos)


def _halves(x: Tensor) -> Tensor:
    """The even columns, and then the odd ones."""
    return torch.cat([x[..., 0::2], x[..., 1::2]], dim=-1)


ROPE = Exercise(
    "rope",
    lambda: [(numbers(*shape),) for shape in [(2, 2), (3, 4), (2, 3, 4), (2, 3, 5, 6)]],
    solved.my_rope,
    (
        Mistake(
            "turned_backwards",
            "The pairs turn the other way. Which of the two results has the minus sign?",
            _rope_with(lambda a, b, sin, cos: _turned(a, b, -sin, cos)),
        ),
        Mistake(
            "sin_cos_swapped",
            "The sines and the cosines have changed places. Position 0 should not turn at all.",
            _rope_with(lambda a, b, sin, cos: _turned(a, b, cos, sin)),
        ),
        Mistake(
            "no_minus",
            "Both results are sums, so the pairs change their size. One is a difference.",
            _rope_with(lambda a, b, sin, cos: _interleave(a * cos + b * sin, a * sin + b * cos)),
        ),
        Mistake(
            "turned_over_itself",
            "The odd columns are computed from even ones that you have already turned.",
            _rope_with(
                lambda a, b, sin, cos: _interleave(
                    a * cos - b * sin, (a * cos - b * sin) * sin + b * cos
                )
            ),
        ),
        Mistake(
            "pairs_torn_apart",
            "The numbers are right, but the two of a pair must stay side by side.",
            lambda x: _halves(solved.my_rope(x)),
        ),
        Mistake(
            "pairs_left_stacked",
            "The numbers are right, but the pairs still have an axis of their own.",
            lambda x: solved.my_rope(x).unflatten(-1, (-1, 2)),
        ),
        Mistake(
            "halves_paired",
            "You pair the first half of the columns with the second, as Llama does. "
            "Here a pair is two neighbouring columns.",
            lambda x: _halves(solved.my_rope(_interleave(*x.chunk(2, dim=-1)))),
        ),
        *(
            Mistake(
                "axes_from_the_front",
                "You count the axes from the front, but x may have any number before the length.",
                wrong,
            )
            for wrong in (_rope_with(_turned, axis=0), _rope_with(_turned, axis=1))
        ),
        Mistake(
            "table_added",
            "You add the table. RoPE adds nothing: it uses the sines and cosines to turn x.",
            lambda x: x + sinusoids(x.size(-2), x.size(-1)),
        ),
    ),
    realistic=lambda: (torch.randn(2, 2, 128, 32),),
)


def _grid_cases() -> Iterator[tuple[int, int, int]]:
    yield from [(2, 2, 4), (2, 3, 4), (4, 3, 8), (5, 5, 16)]


def _grid_with(join: Callable[[Tensor, Tensor], Tensor], parts: int = 2) -> Callable[..., Tensor]:
    def grid(rows: int, columns: int, d_model: int) -> Tensor:
        down, across = sinusoids(rows, d_model // parts), sinusoids(columns, d_model // parts)
        return join(*torch.broadcast_tensors(down[:, None], across[None]))

    return grid


def _grid_positions(rows: int, columns: int, d_model: int) -> Tensor:
    down = sinusoids(rows, d_model // 2)[:, None].expand(rows, columns, -1)
    across = sinusoids(columns, d_model // 2)[None].expand(rows, columns, -1)
    return torch.cat([down, across], dim=-1)


def _half(x: Tensor, which: int) -> Tensor:
    return x.chunk(2, dim=-1)[which]


def _turn_cases() -> Iterator[tuple[Tensor, Tensor]]:
    for length, d_k in [(1, 2), (3, 2), (2, 4), (5, 8)]:
        yield numbers(length, d_k), numbers(length, d_k // 2)


def _turn_over_itself(x: Tensor, angle: Tensor) -> Tensor:
    a = solved.my_turn(x, angle)[:, 0::2]
    return _interleave(a, a * angle.sin() + x[:, 1::2] * angle.cos())


def _turn_over_itself_reordered(x: Tensor, angle: Tensor) -> Tensor:
    b = solved.my_turn(x, angle)[:, 1::2]
    return _interleave(x[:, 0::2] * angle.cos() - b * angle.sin(), b)


EXERCISES = [
    Exercise(
        "merge_pair",
        _merge_cases,
        solved.my_merge,
        (
            Mistake(
                "first_only",
                "You stop after the first match. The pair can occur again.",
                lambda tokens, pair: _merge(tokens, pair, most=1),
            ),
            Mistake(
                "second_half_kept",
                "After a merge, the second token of the pair is read again. Step over it.",
                lambda tokens, pair: _merge(tokens, pair, jump=1),
            ),
            Mistake(
                "last_token_lost",
                "The last token is lost unless it is part of a merge. Where does your loop end?",
                lambda tokens, pair: _merge(tokens, pair, spare=1),
            ),
            Mistake(
                "index_not_skipped",
                "The second token of a merged pair is read again, and the last token can be lost. "
                "Note that i += 1 skips nothing in a for loop.",
                lambda tokens, pair: _merge(tokens, pair, jump=1, spare=1),
            ),
            Mistake(
                "last_token_twice",
                "The last token is added even when it was part of a merge.",
                lambda tokens, pair: _merge(tokens, pair, spare=1) + tokens[-1:],
            ),
            *(
                Mistake(
                    "past_the_end",
                    "The last token has no right-hand neighbour, but you ask for it.",
                    _past_the_end(lazily),
                )
                for lazily in (True, False)
            ),
            Mistake(
                "replaced_in_text",
                "You also merge tokens that merely end and begin like the pair. "
                "Compare whole tokens.",
                lambda tokens, pair: (
                    " ".join(tokens).replace(" ".join(pair), "".join(pair)).split()
                ),
            ),
            Mistake(
                "either_order",
                "You merge the pair in reverse too. The order of its two tokens matters.",
                lambda tokens, pair: _merge(
                    tokens, pair, same=lambda two, pair: sorted(two) == sorted(pair)
                ),
            ),
            Mistake(
                "compared_joined_text",
                "You merge any neighbours that spell the same text. Compare the tokens themselves.",
                lambda tokens, pair: _merge(
                    tokens, pair, same=lambda two, pair: "".join(two) == "".join(pair)
                ),
            ),
            Mistake(
                "nothing_merged",
                "Nothing is ever merged. Note that a list never equals a tuple.",
                lambda tokens, pair: tokens,
            ),
        ),
        realistic=lambda: (random.choices(["打", "篮", "球", "场", "篮球"], k=3000), ("篮", "球")),
    ),
    Exercise(
        "positional_encoding",
        _table_cases,
        solved.my_positional_encoding,
        tuple(Mistake(code, advice, table) for code, (advice, table) in WRONG_TABLES.items()),
        tolerance=2e-3,
        realistic=lambda: (1024, 64),
    ),
    EMBEDDING,
    ROPE,
    Exercise(
        "grid_positions",
        _grid_cases,
        _grid_positions,
        (
            Mistake(
                "halves_swapped",
                "Both halves are right, but the row's should come first.",
                _grid_with(lambda down, across: torch.cat([across, down], dim=-1)),
            ),
            Mistake(
                "added",
                "Adding the two vectors gives (1, 2) and (2, 1) the same one. Keep them apart.",
                _grid_with(torch.add, parts=1),
            ),
            Mistake(
                "numbered_in_a_line",
                "You number the cells along one line, which hides that two share a column.",
                lambda rows, columns, d_model: sinusoids(rows * columns, d_model).view(
                    rows, columns, d_model
                ),
            ),
            *(
                Mistake(
                    "cut_from_wide_table",
                    "Half of a wide table has other speeds than a table of half the width.",
                    _grid_with(join, parts=1),
                )
                for join in (
                    lambda down, across: torch.cat([_half(down, 0), _half(across, 0)], dim=-1),
                    lambda down, across: torch.cat([_half(down, 0), _half(across, 1)], dim=-1),
                )
            ),
            Mistake(
                "axes_swapped",
                "The vectors are right, but the grid is transposed. The rows' axis comes first.",
                _grid_with(lambda down, across: torch.cat([down, across], dim=-1).transpose(0, 1)),
            ),
            Mistake(
                "too_wide",
                "The result is twice as wide as it should be. The two tables share d_model.",
                _grid_with(lambda down, across: torch.cat([down, across], dim=-1), parts=1),
            ),
        ),
        realistic=lambda: (14, 20, 128),
        retired=True,
    ),
    Exercise(
        "rope_bug",
        _turn_cases,
        solved.my_turn,
        (
            Mistake(
                "lines_reordered",
                "Now the other column is wrong. Both lines need the numbers from before the turn.",
                _turn_over_itself_reordered,
            ),
            Mistake(
                "turned_backwards",
                "The sizes are now kept, but the pairs turn the other way. The signs were right.",
                lambda x, angle: solved.my_turn(x, -angle),
            ),
            Mistake(
                "pairs_torn_apart",
                "The numbers are now right, but the two of a pair must stay side by side.",
                lambda x, angle: solved.my_turn(x, angle).unflatten(1, (-1, 2)).mT.flatten(1),
            ),
        ),
        planted=_turn_over_itself,
        realistic=lambda: (
            torch.randn(256, 64),
            torch.arange(256)[:, None] * torch.logspace(0, -4, 32),
        ),
        constants=("angle",),
    ),
]
