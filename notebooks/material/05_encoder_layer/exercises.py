"""Exercises of chapter 05."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tfm_helpers.course.exercise import (
    Case,
    Exercise,
    Mistake,
    growing,
    matrix,
    numbers,
    real_tokens,
    variant,
)
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)

Step = Callable[[Tensor], Tensor]  # a sublayer or a norm
Block = Callable[[Tensor, Step, Step], Tensor]


def _feed_forward_cases() -> Iterator[tuple[Tensor, ...]]:
    for *batch, d_model, dim_ff in [(2, 2, 3), (3, 4, 4), (2, 3, 2, 8)]:
        up, down = numbers(d_model, dim_ff), numbers(dim_ff, d_model)
        yield numbers(*batch, d_model), up, numbers(dim_ff), down, numbers(d_model)


def _realistic_feed_forward() -> Case:
    x = growing(8, 64, spread=50)
    return x, matrix(64, 256), torch.randn(256), matrix(256, 64), torch.randn(64)


def _feed_forward(x: Tensor, w_1: Tensor, b_1: Tensor, w_2: Tensor, b_2: Tensor) -> Tensor:
    return (x @ w_1 + b_1).relu() @ w_2 + b_2


FEED_FORWARD = Exercise(
    "feed_forward",
    _feed_forward_cases,
    _feed_forward,
    (
        Mistake(
            "no_relu",
            "Nothing stands between your two linear layers, so together they are only one.",
            lambda x, w_1, b_1, w_2, b_2: (x @ w_1 + b_1) @ w_2 + b_2,
        ),
        Mistake(
            "relu_last",
            "Your ReLU comes after both layers. It belongs where the vector is wide.",
            lambda x, w_1, b_1, w_2, b_2: ((x @ w_1 + b_1) @ w_2 + b_2).relu(),
        ),
        Mistake(
            "relu_twice",
            "Your output is never negative. How many times does the formula take a maximum?",
            lambda x, w_1, b_1, w_2, b_2: ((x @ w_1 + b_1).relu() @ w_2 + b_2).relu(),
        ),
        Mistake(
            "bias_after_relu",
            "The first bias comes too late to decide which numbers the ReLU lets through.",
            lambda x, w_1, b_1, w_2, b_2: ((x @ w_1).relu() + b_1) @ w_2 + b_2,
        ),
        Mistake(
            "python_max",
            "Python's max compares two whole things. You need a maximum for each number.",
            lambda x, w_1, b_1, w_2, b_2: max(0, x @ w_1 + b_1) @ w_2 + b_2,
        ),
        Mistake(
            "elementwise_product",
            "* multiplies number by number. A linear layer is a matrix product.",
            lambda x, w_1, b_1, w_2, b_2: (x * w_1 + b_1).relu() * w_2 + b_2,
        ),
        Mistake(
            "matrix_first",
            "Your matrix stands on the left. Tokens are rows here, so look at the formula's order.",
            lambda x, w_1, b_1, w_2, b_2: w_2 @ (w_1 @ x + b_1).relu() + b_2,
        ),
        Mistake(
            "no_biases",
            "The two biases are not used.",
            lambda x, w_1, b_1, w_2, b_2: (x @ w_1).relu() @ w_2,
        ),
        Mistake(
            "no_last_bias",
            "Every row is off by the same vector. Which argument have you not used?",
            lambda x, w_1, b_1, w_2, b_2: (x @ w_1 + b_1).relu() @ w_2,
        ),
        Mistake(
            "added_residual",
            "You are ahead of the lesson: the input is added back outside this network.",
            lambda x, w_1, b_1, w_2, b_2: x + (x @ w_1 + b_1).relu() @ w_2 + b_2,
        ),
    ),
    realistic=_realistic_feed_forward,
    retired=True,
)


def _network_cases() -> Iterator[Case]:
    yield {"d_model": 2, "dim_ff": 3}, numbers(1, 3, 2)
    yield {"d_model": 4, "dim_ff": 8}, numbers(2, 3, 4)
    yield {"d_model": 4, "dim_ff": 6, "activation": F.gelu}, numbers(3, 4)


def _network(forward: Callable[[Any, Tensor], Tensor]) -> Any:
    return variant(solved.MyFeedForward, forward=forward)


NETWORK = Exercise(
    "feed_forward_network",
    _network_cases,
    solved.MyFeedForward,
    (
        Mistake(
            "no_activation",
            "Nothing stands between your two linear layers, so together they are only one.",
            _network(lambda self, x: self.down(self.up(x))),
        ),
        Mistake(
            "activation_last",
            "Your ReLU comes after both layers. It belongs where the vector is wide.",
            _network(lambda self, x: self.activation(self.down(self.up(x)))),
        ),
        Mistake(
            "activation_first",
            "Your ReLU comes before both layers. It belongs where the vector is wide.",
            _network(lambda self, x: self.down(self.up(self.activation(x)))),
        ),
        Mistake(
            "activation_twice",
            "Your output is never negative. How many times does the formula take a maximum?",
            _network(lambda self, x: self.activation(self.down(self.activation(self.up(x))))),
        ),
        Mistake(
            "always_relu",
            "You always use ReLU, whatever activation the caller passes.",
            _network(lambda self, x: self.down(self.up(x).relu())),
        ),
        Mistake(
            "added_residual",
            "You are ahead of the lesson: the input is added back outside this network.",
            _network(lambda self, x: x + self.down(self.activation(self.up(x)))),
        ),
    ),
    realistic=lambda: ({"d_model": 64, "dim_ff": 256}, growing(2, 8, 64, spread=50)),
)


def _norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    eps: float = 1e-5,
    *,
    axes: Callable[[Tensor], Any] = lambda x: -1,
    keepdim: bool = True,
    correction: int = 0,
    centre: bool = True,
    spread: Callable[[Tensor, float], Any] = lambda variance, eps: (variance + eps).sqrt(),
    finish: Callable[[Tensor, Tensor, Tensor], Tensor] = lambda y, weight, bias: y * weight + bias,
) -> Tensor:
    """LayerNorm, with a keyword for each step that can go wrong."""
    mean = x.mean(axes(x), keepdim)
    variance = x.var(axes(x), correction=correction, keepdim=keepdim)
    return finish((x - mean if centre else x) / spread(variance, eps), weight, bias)


OTHER_DEFAULT = "It is right when eps is given, but your default for eps is not 1e-5."
UNBIASED = "Your variance divides by d_model - 1, as .var() and .std() do unless told otherwise."
WRONG_NORMS: dict[str, tuple[str, dict[str, Any]]] = {
    "eps_outside_root": (
        "eps is added to the standard deviation. Look at what stands under the root.",
        {"spread": lambda variance, eps: variance.sqrt() + eps},
    ),
    "no_eps": (
        "eps is not used, so a token whose numbers are all equal is divided by zero.",
        {"spread": lambda variance, eps: variance.sqrt()},
    ),
    "eps_hard_coded": (
        "Your eps is always 1e-5, whatever the caller passes.",
        {"spread": lambda variance, eps: (variance + 1e-5).sqrt()},
    ),
    "other_eps_hard_coded": (
        "Your eps is always 1e-6. Use the one that the caller passes.",
        {"spread": lambda variance, eps: (variance + 1e-6).sqrt()},
    ),
    "eps_as_floor": (
        "You use eps as a lower limit of the variance. The formula adds it.",
        {"spread": lambda variance, eps: variance.clamp(min=eps).sqrt()},
    ),
    "no_square_root": (
        "You divide by the variance. What must you divide by, to be left with a spread of 1?",
        {"spread": lambda variance, eps: variance + eps},
    ),
    "root_of_std": (
        "You take the root of the standard deviation, which is a root already.",
        {"spread": lambda variance, eps: (variance.sqrt() + eps).sqrt()},
    ),
    "multiplied_by_spread": (
        "You multiply by the spread, so a large vector grows even larger.",
        {"spread": lambda variance, eps: (variance + eps).rsqrt()},
    ),
    "no_centring": (
        "The mean is not subtracted from x before you divide.",
        {"centre": False},
    ),
    "over_batch": (
        "Your statistics run along the first axis, across tokens. Each token needs its own.",
        {"axes": lambda x: 0},
    ),
    "over_positions": (
        "Your statistics run along the sentence, across tokens. Each token needs its own.",
        {"axes": lambda x: -2},
    ),
    "over_axis_1": (
        "Axis 1 is d_model only when x has two axes. Count the axes from the end.",
        {"axes": lambda x: 1},
    ),
    "over_everything": (
        "You take one mean and one variance for the whole tensor. Each token needs its own.",
        {"axes": lambda x: tuple(range(x.dim()))},
    ),
    "over_sentence": (
        "The tokens of a sentence share one mean and one variance. Each needs its own.",
        {"axes": lambda x: (-2, -1)},
    ),
    "batch_norm": (
        "That is BatchNorm: each column is normalised across all the tokens. Turn it round.",
        {"axes": lambda x: tuple(range(x.dim() - 1))},
    ),
    "no_keepdim": (
        "Your statistics lost an axis, so they line up with the wrong axis of x. See keepdim.",
        {"keepdim": False},
    ),
    "no_weight_or_bias": (
        "You stop after normalising: weight and bias are not used.",
        {"finish": lambda y, weight, bias: y},
    ),
    "no_weight": (
        "The normalised numbers are not multiplied by weight.",
        {"finish": lambda y, weight, bias: y + bias},
    ),
    "no_bias": (
        "Every token is off by the same vector: bias is not added.",
        {"finish": lambda y, weight, bias: y * weight},
    ),
    "bias_before_weight": (
        "Your bias is multiplied by weight too. Look at the order of the last two steps.",
        {"finish": lambda y, weight, bias: (y + bias) * weight},
    ),
    "weight_and_bias_swapped": (
        "weight and bias have changed places. One stretches, and the other shifts.",
        {"finish": lambda y, weight, bias: y * bias + weight},
    ),
}


def _norm_mistakes() -> Iterator[Mistake]:
    yield Mistake("unbiased_variance", UNBIASED, partial(_norm, correction=1))
    for code, (advice, steps) in WRONG_NORMS.items():
        yield Mistake(code, advice, partial(_norm, **steps))
        # That variance is PyTorch's default, so it often comes with a second mistake.
        both = partial(_norm, correction=1, **steps)
        yield Mistake(f"{code}_and_unbiased", f"Two things are wrong. {advice} {UNBIASED}", both)
    yield Mistake(
        "no_division",
        "You subtract the mean, but do not divide by the spread.",
        partial(_norm, spread=lambda variance, eps: 1),
    )
    yield Mistake(
        "sum_of_squares",
        "You sum the squared distances from the mean. The variance is their average.",
        lambda x, weight, bias, eps=1e-5: _norm(
            x, weight, bias, eps, spread=lambda variance, eps: (variance * x.size(-1) + eps).sqrt()
        ),
    )
    yield Mistake(
        "variance_not_centred",
        "Your variance is the mean square of x itself. It should measure distances from the mean.",
        lambda x, weight, bias, eps=1e-5: _norm(
            x, weight, bias, eps, spread=lambda _, eps: (x.square().mean(-1, True) + eps).sqrt()
        ),
    )
    yield Mistake(
        "python_square_root",
        "math.sqrt takes a single number. A tensor has a square root of its own.",
        partial(_norm, spread=lambda variance, eps: math.sqrt(variance + eps)),
    )
    yield Mistake(
        "rms_norm",
        "That is RMSNorm, which never takes the mean away. LayerNorm centres x first.",
        lambda x, weight, bias, eps=1e-5: solved.my_rms_norm(x, weight, eps) + bias,
    )
    yield Mistake(
        "weight_before_normalising",
        "weight and bias come first, so normalising undoes much of what they do.",
        lambda x, weight, bias, eps=1e-5: F.layer_norm(x * weight + bias, bias.shape, eps=eps),
    )
    yield Mistake(
        "other_default_eps",
        OTHER_DEFAULT,
        lambda x, weight, bias, eps=1e-6: _norm(x, weight, bias, eps),
    )


def _norm_inputs() -> Iterator[tuple[Tensor, tuple[float, ...]]]:
    """x, and eps if it is passed. eps shows only where it is large or the variance is tiny."""
    yield numbers(2, 3), ()
    yield numbers(2, 3, 4), ()
    yield numbers(4, 4, 4), ()  # a wrong axis raises no error here
    yield numbers(2, 3, 4), (0.5,)
    yield numbers(2, 3, 5) / 500, ()
    yield torch.stack([torch.full((4,), 0.125), numbers(4)]).repeat(2, 1, 1), ()  # no variance


def _residual_stream() -> Tensor:
    """As in a trained model, a few columns are hundreds of times larger than the others."""
    x = growing(2, 24, 512, spread=10)
    x[..., ::200] *= 300
    return x


def _layer_norm_cases() -> Iterator[tuple[Any, ...]]:
    for x, eps in _norm_inputs():
        yield x, numbers(x.size(-1)), numbers(x.size(-1)), *eps


def _rms_norm_cases() -> Iterator[tuple[Any, ...]]:
    for x, eps in _norm_inputs():
        yield x, numbers(x.size(-1)), *eps


def _divided_by(size: Callable[[Tensor, float], Tensor]) -> Callable[..., Tensor]:
    return lambda x, weight, eps=1e-5: x / size(x, eps) * weight


RMS_NORM = Exercise(
    "rms_norm",
    _rms_norm_cases,
    solved.my_rms_norm,
    (
        Mistake(
            "centred",
            "You subtract the mean, as LayerNorm does. RMSNorm leaves it in.",
            lambda x, weight, eps=1e-5: F.layer_norm(x, weight.shape, weight, eps=eps),
        ),
        Mistake(
            "used_variance",
            "A variance measures distances from the mean. RMSNorm measures them from zero.",
            _divided_by(lambda x, eps: (x.var(-1, correction=0, keepdim=True) + eps).sqrt()),
        ),
        Mistake(
            "used_unbiased_variance",
            ".var() measures distances from the mean. RMSNorm measures them from zero.",
            _divided_by(lambda x, eps: (x.var(-1, keepdim=True) + eps).sqrt()),
        ),
        Mistake(
            "squared_the_mean",
            "You square the mean. Square first, so that the signs cannot cancel.",
            _divided_by(lambda x, eps: (x.mean(-1, keepdim=True).square() + eps).sqrt()),
        ),
        Mistake(
            "over_everything",
            "You take one mean for the whole tensor. Each token needs its own.",
            _divided_by(lambda x, eps: (x.square().mean() + eps).sqrt()),
        ),
        Mistake(
            "no_keepdim",
            "Your mean lost an axis, so it lines up with the wrong axis of x. See keepdim.",
            _divided_by(lambda x, eps: (x.square().mean(-1) + eps).sqrt()),
        ),
        Mistake(
            "eps_hard_coded",
            "Your eps is always 1e-5, whatever the caller passes.",
            _divided_by(lambda x, eps: (x.square().mean(-1, keepdim=True) + 1e-5).sqrt()),
        ),
        Mistake(
            "other_eps_hard_coded",
            WRONG_NORMS["other_eps_hard_coded"][0],
            lambda x, weight, eps=1e-5: solved.my_rms_norm(x, weight, 1e-6),
        ),
        Mistake(
            "eps_not_passed_on",
            "eps is not passed on, so PyTorch uses its own default, which is far smaller.",
            lambda x, weight, eps=1e-5: F.rms_norm(x, weight.shape, weight),
        ),
        Mistake(
            "other_default_eps",
            OTHER_DEFAULT,
            lambda x, weight, eps=1e-6: solved.my_rms_norm(x, weight, eps),
        ),
        Mistake(
            "sum_of_squares",
            "You sum the squares, so the wider the vector, the smaller your numbers.",
            _divided_by(lambda x, eps: (x.square().sum(-1, keepdim=True) + eps).sqrt()),
        ),
        Mistake(
            "no_square_root",
            "You divide by the mean square. The R of RMS is still to be done.",
            _divided_by(lambda x, eps: x.square().mean(-1, keepdim=True) + eps),
        ),
        Mistake(
            "eps_outside_root",
            "eps is added after the root. It goes in the same place as in LayerNorm.",
            _divided_by(lambda x, eps: x.square().mean(-1, keepdim=True).sqrt() + eps),
        ),
        Mistake(
            "no_eps",
            "eps is not used, so a token of zeros would be divided by zero.",
            _divided_by(lambda x, eps: x.square().mean(-1, keepdim=True).sqrt()),
        ),
        Mistake(
            "no_weight",
            "The normalised numbers are not multiplied by weight.",
            lambda x, weight, eps=1e-5: F.rms_norm(x, weight.shape, eps=eps),
        ),
    ),
    realistic=lambda: (_residual_stream(), torch.randn(512)),
)


def _parameters(
    d_model: int,
    nhead: int,
    dim_ff: int,
    *,
    projections: int = 4,
    biases: bool = True,
    norm_vectors: int = 4,
) -> int:
    attention = projections * (d_model * d_model + biases * d_model)
    feed_forward = 2 * d_model * dim_ff + biases * (dim_ff + d_model)
    return attention + feed_forward + norm_vectors * d_model


LAYER_PARAMETERS = Exercise(
    "layer_parameters",
    lambda: [(2, 2, 3), (6, 3, 10), (512, 8, 2048)],
    solved.my_layer_parameters,
    (
        Mistake(
            "no_output_projection",
            "Attention has one more linear layer, which comes after the heads are joined.",
            partial(_parameters, projections=3),
        ),
        Mistake(
            "counted_per_head",
            "The heads share out the columns of each matrix. They do not each get a whole one.",
            lambda d_model, nhead, dim_ff: _parameters(
                d_model, nhead, dim_ff, projections=3 * nhead + 1
            ),
        ),
        Mistake(
            "no_biases",
            "You count the matrices of the linear layers, but not their biases.",
            partial(_parameters, biases=False),
        ),
        Mistake(
            "matrices_only",
            "You count the matrices only. The biases and the norms are parameters too.",
            partial(_parameters, biases=False, norm_vectors=0),
        ),
        Mistake(
            "no_norms_or_attention_biases",
            "Four vectors are missing: either those of the two norms, or attention's biases.",
            partial(_parameters, norm_vectors=0),
        ),
        Mistake(
            "half_the_norms",
            "You have half of the norms' share. How many norms are there, with how many vectors?",
            partial(_parameters, norm_vectors=2),
        ),
        Mistake(
            "whole_attention_per_head",
            "You count a whole attention for each head. The heads share out one between them.",
            lambda d_model, nhead, dim_ff: _parameters(
                d_model, nhead, dim_ff, projections=4 * nhead
            ),
        ),
        Mistake(
            "both_biases_wide",
            "Both feed-forward biases are dim_ff long. Each should fit its layer's output.",
            lambda d_model, nhead, dim_ff: _parameters(d_model, nhead, dim_ff) + dim_ff - d_model,
        ),
        Mistake(
            "both_biases_narrow",
            "Both feed-forward biases are d_model long. Each should fit its layer's output.",
            lambda d_model, nhead, dim_ff: _parameters(d_model, nhead, dim_ff) + d_model - dim_ff,
        ),
        Mistake(
            "one_feed_forward_layer",
            "Your feed-forward network widens the vector, but never narrows it again.",
            lambda d_model, nhead, dim_ff: (
                _parameters(d_model, nhead, dim_ff) - (dim_ff + 1) * d_model
            ),
        ),
        Mistake(
            "norms_as_numbers",
            "You count a norm's weight and bias as one number each. There is one for each column.",
            lambda d_model, nhead, dim_ff: _parameters(d_model, nhead, dim_ff, norm_vectors=0) + 4,
        ),
        Mistake(
            "dim_ff_ignored",
            "You assume that dim_ff is four times d_model. It usually is, but it need not be.",
            lambda d_model, nhead, dim_ff: _parameters(d_model, nhead, 4 * d_model),
        ),
    ),
    realistic=lambda: (2048, 16, 8192),
)


def _block_cases() -> Iterator[tuple[Any, ...]]:
    def sublayer(x: Tensor) -> Tensor:
        return x.flip(-2).relu()

    def norm(x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:])

    for shape in [(2, 3), (2, 3, 4)]:
        yield numbers(*shape), sublayer, norm
    yield numbers(2, 3), nn.Linear(3, 3), nn.LayerNorm(3)


def _realistic_block() -> Case:
    sublayer = nn.Sequential(nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 128))
    return growing(2, 24, 128, spread=50), sublayer, nn.LayerNorm(128)


PRE_LN_BUG = Exercise(
    "pre_ln_bug",
    _block_cases,
    solved.my_pre_ln_block,
    (
        Mistake(
            "post_ln",
            "That is a right Post-LN block. In Pre-LN the sum is not normalised.",
            lambda x, sublayer, norm: norm(x + sublayer(x)),
        ),
        Mistake(
            "no_norm",
            "The residual connection is right now, but the sublayer's input is not normalised.",
            lambda x, sublayer, norm: x + sublayer(x),
        ),
        Mistake(
            "no_residual",
            "The sublayer's output now replaces x. It should be a correction to x.",
            lambda x, sublayer, norm: sublayer(norm(x)),
        ),
        Mistake(
            "norm_on_the_stream",
            "The norm is on the wrong branch: on the stream, and not on the sublayer's input.",
            lambda x, sublayer, norm: norm(x) + sublayer(x),
        ),
        Mistake(
            "norm_in_both_places",
            "The sum is right, but then you normalise it. In Pre-LN the stream meets no norm.",
            lambda x, sublayer, norm: norm(x + sublayer(norm(x))),
        ),
        Mistake(
            "normalised_output",
            "You normalise what the sublayer writes. Pre-LN normalises what it reads.",
            lambda x, sublayer, norm: x + norm(sublayer(x)),
        ),
    ),
    planted=lambda x, sublayer, norm: norm(x) + sublayer(norm(x)),
    realistic=_realistic_block,
)


def _layer_cases(**more: int) -> Iterator[Case]:
    sizes = {"d_model": 4, "nhead": 2, "dim_ff": 6, "dropout": 0.25, **more}
    mask = real_tokens(3, 2, 1)[:, None]
    yield sizes, numbers(1, 2, 4)
    yield sizes | {"norm_first": False}, numbers(1, 2, 4)
    yield sizes, numbers(3, 3, 4), mask
    yield sizes | {"norm_first": False}, numbers(3, 3, 4), mask
    yield sizes | {"nhead": 1, "dropout": 0.0, "activation": F.gelu}, numbers(2, 3, 4)


def _realistic_layer(**more: int) -> Case:
    sizes = {"d_model": 64, "nhead": 4, "dim_ff": 128, **more}
    return sizes, growing(3, 20, 64, spread=10), real_tokens(20, 3, 11)[:, None]


def _pre_ln(x: Tensor, sublayer: Step, norm: Step) -> Tensor:
    return x + sublayer(norm(x))


def _post_ln(x: Tensor, sublayer: Step, norm: Step) -> Tensor:
    return norm(x + sublayer(x))


def _layer(
    *,
    pre: Block = _pre_ln,
    post: Block = _post_ln,
    norms: tuple[str, str] = ("norm1", "norm2"),
    attend: Callable[..., Tensor] = lambda attention, h, x, mask: attention(h, h, h, mask),
    second: Callable[..., Tensor] = lambda block, x, h, network, norm: block(h, network, norm),
    only: bool | None = None,
) -> Any:
    """The encoder layer, with a keyword for each step that can go wrong.

    x is its input, and h a later value. With `only`, the other placement of the norms is right.
    """

    def forward(self: Any, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if only not in (None, self.norm_first):
            return solved.MyEncoderLayer.forward(self, x, mask)
        block = pre if self.norm_first else post
        norm1, norm2 = (getattr(self, name) for name in norms)
        h = block(x, lambda h: self.dropout(attend(self.self_attention, h, x, mask)), norm1)
        return second(block, x, h, lambda h: self.dropout(self.feed_forward(h)), norm2)

    return variant(solved.MyEncoderLayer, forward=forward)


def _without(module: Any, setting: str) -> Any:
    """The module, built as if that argument had not been given."""

    def build(self: Any, **settings: Any) -> None:
        module.__init__(self, **{name: v for name, v in settings.items() if name != setting})

    return variant(module, __init__=build)


ONE_NORM = "One norm is used twice, and the other never. Each sublayer has its own."
NO_MASK = "The mask never reaches the attention. Hand it on, whichever way the norms are placed."
NO_ACTIVATION = "The activation is not handed on, so the feed-forward network always uses ReLU."

# Each of these can be made in one placement of the norms, or in both.
WRONG_STEPS: list[tuple[str, str, dict[str, Any]]] = [
    ("one_norm_twice", ONE_NORM, {"norms": ("norm1", "norm1")}),
    ("one_norm_twice", ONE_NORM, {"norms": ("norm2", "norm2")}),
    (
        "norms_swapped",
        "The norms have changed places. norm1 belongs to attention.",
        {"norms": ("norm2", "norm1")},
    ),
    ("mask_not_passed_on", NO_MASK, {"attend": lambda attention, h, x, mask: attention(h, h, h)}),
    (
        "attention_indexed",
        "Your attention returns one tensor, not a pair, so [0] picks the first sentence.",
        {"attend": lambda attention, h, x, mask: attention(h, h, h, mask)[0]},
    ),
    (
        "no_residual",
        "The sublayer's output replaces x. It should be added to x.",
        {"pre": lambda x, f, norm: f(norm(x)), "post": lambda x, f, norm: norm(f(x))},
    ),
    (
        "no_second_residual",
        "The feed-forward network's output replaces the stream. It too should be added.",
        {"second": lambda block, x, h, f, norm: block(h, lambda y: f(y) - h, norm)},
    ),
    (
        "second_residual_from_input",
        "The second addition starts from the layer's input, so what attention added is lost.",
        {"second": lambda block, x, h, f, norm: block(h, lambda y: f(y) - h + x, norm)},
    ),
]


def _layer_mistakes() -> Iterator[Mistake]:
    for code, advice, steps in WRONG_STEPS:
        for only in (None, True, False):
            yield Mistake(code, advice, _layer(only=only, **steps))
    yield Mistake(
        "residual_after_norm",
        "In Pre-LN you add to the normalised x, so the stream itself passes through the norm. "
        "Only the sublayer should read the normalised copy.",
        _layer(pre=lambda x, sublayer, norm: norm(x) + sublayer(norm(x))),
    )
    yield Mistake(
        "only_query_normalised",
        "In Pre-LN only your query is normalised. The key and the value are the same tensor.",
        _layer(attend=lambda attention, h, x, mask: attention(h, x, x, mask)),
    )
    yield Mistake(
        "norm_before_addition",
        "In Post-LN you normalise the sublayer's output alone. The norm comes after the addition.",
        _layer(post=lambda x, sublayer, norm: x + norm(sublayer(x))),
    )
    yield Mistake(
        "always_pre_ln",
        "Your Pre-LN is right, but you use it with norm_first=False too.",
        _layer(post=_pre_ln),
    )
    yield Mistake(
        "always_post_ln",
        "Your Post-LN is right, but you use it with norm_first=True too.",
        _layer(pre=_post_ln),
    )
    yield Mistake(
        "placements_swapped",
        "Both placements are right, but norm_first=True means Pre-LN.",
        _layer(pre=_post_ln, post=_pre_ln),
    )
    yield Mistake("always_relu", NO_ACTIVATION, _without(solved.MyEncoderLayer, "activation"))


def _stack(
    step: Callable[..., Tensor] = lambda layer, h, x, mask, norm: layer(h, mask),
    finish: Callable[[Tensor, Step], Tensor] = lambda h, norm: norm(h),
) -> Any:
    """The encoder, with either step replaced. x is its input, and h the latest layer's output."""

    def forward(self: Any, x: Tensor, mask: Tensor | None = None) -> Tensor:
        h = x
        for layer in self.layers:
            h = step(layer, h, x, mask, self.norm)
        return finish(h, self.norm)

    return variant(solved.MyEncoder, forward=forward)


def _layers_without(*forgotten: str) -> Any:
    """The encoder, whose layers are built without those arguments."""

    def build(self: Any, **settings: Any) -> None:
        solved.MyEncoder.__init__(self, **settings)
        handed_on = {name: v for name, v in settings.items() if name not in forgotten}
        self.layers = solved.MyEncoder(**handed_on).layers

    return variant(solved.MyEncoder, __init__=build)


ENCODER = Exercise(
    "encoder",
    partial(_layer_cases, num_layers=2),
    solved.MyEncoder,
    (
        Mistake(
            "no_last_norm",
            "The last norm is never applied, so a Pre-LN stream leaves without meeting any.",
            _stack(finish=lambda h, norm: h),
        ),
        Mistake(
            "norm_after_each_layer",
            "The norm is applied after every layer. It belongs after the loop.",
            _stack(lambda layer, h, x, mask, norm: norm(layer(h, mask)), lambda h, norm: h),
        ),
        Mistake("mask_not_passed_on", NO_MASK, _stack(lambda layer, h, x, mask, norm: layer(h))),
        Mistake(
            "layers_not_chained",
            "Every layer reads the encoder's input, so only the last one counts.",
            _stack(lambda layer, h, x, mask, norm: layer(x, mask)),
        ),
        Mistake(
            "residual_twice",
            "You add each layer's output to x, but the layer has made that addition already.",
            _stack(lambda layer, h, x, mask, norm: h + layer(h, mask)),
        ),
        Mistake(
            "placement_not_passed_on",
            "norm_first is not handed on, so the layers are always Pre-LN.",
            _layers_without("norm_first"),
        ),
        Mistake("always_relu", NO_ACTIVATION, _layers_without("activation")),
        Mistake(
            "settings_not_passed_on",
            "Your layers are always Pre-LN with ReLU. Hand dropout, norm_first and activation on "
            "to each MyEncoderLayer.",
            _layers_without("norm_first", "activation"),
        ),
        Mistake(
            "dropout_not_passed_on",
            "dropout is not handed on, so the layers do not use the probability that was given.",
            _layers_without("dropout"),
        ),
    ),
    realistic=partial(_realistic_layer, num_layers=3),
)

EXERCISES = [
    FEED_FORWARD,
    NETWORK,
    Exercise(
        "layer_norm",
        _layer_norm_cases,
        solved.my_layer_norm,
        tuple(_norm_mistakes()),
        realistic=lambda: (_residual_stream(), torch.randn(512), torch.randn(512)),
    ),
    LAYER_PARAMETERS,
    RMS_NORM,
    PRE_LN_BUG,
    Exercise(
        "encoder_layer",
        _layer_cases,
        solved.MyEncoderLayer,
        tuple(_layer_mistakes()),
        realistic=_realistic_layer,
    ),
    ENCODER,
]
