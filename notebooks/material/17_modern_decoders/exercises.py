"""Exercises of chapter 17."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tfm_helpers.core.attention import join_heads, split_heads
from tfm_helpers.course.exercise import Case, Exercise, Mistake, growing, numbers, variant
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)

BIASES = "A linear layer has a bias unless it is told otherwise, and this one should have none."


def _rebuilt(module: Any, change: Callable[[Any], object]) -> type:
    """The solution, with something changed at the end of its __init__."""

    def build(self: Any, *args: Any, **settings: Any) -> None:
        module.__init__(self, *args, **settings)
        change(self)

    return variant(module, __init__=build)


def _add_biases(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            layer.bias = nn.Parameter(torch.zeros(layer.out_features))


def _without_qkv_bias(module: Any) -> Mistake:
    def drop(self: nn.Module) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                layer.register_parameter("bias", None)

    advice = "qkv_bias is not used, so w_q, w_k and w_v never get a bias."
    return Mistake("qkv_bias_unused", advice, _rebuilt(module, drop))


# ---- SwiGLU


def _gated(hidden: Callable[[Tensor, Tensor], Tensor]) -> type:
    return variant(
        solved.MySwiGLU, forward=lambda self, x: self.down(hidden(self.gate(x), self.up(x)))
    )


SWIGLU = Exercise(
    "swiglu",
    lambda: [
        ({"d_model": 2, "dim_ff": 3}, numbers(1, 3, 2)),
        ({"d_model": 4, "dim_ff": 6}, numbers(2, 3, 4)),
    ],
    solved.MySwiGLU,
    (
        Mistake("biases", BIASES, _rebuilt(solved.MySwiGLU, _add_biases)),
        Mistake(
            "silu_on_up",
            "gate and up have changed places. Published weights know which one meets SiLU.",
            _gated(lambda gate, up: gate * F.silu(up)),
        ),
        Mistake(
            "silu_on_product",
            "Your SiLU acts on the product. Look at where its bracket closes in the formula.",
            _gated(lambda gate, up: F.silu(gate * up)),
        ),
        Mistake(
            "silu_on_both",
            "Both branches go through SiLU. What the gate lets through should stay as it is.",
            _gated(lambda gate, up: F.silu(gate) * F.silu(up)),
        ),
        Mistake(
            "sigmoid_gate",
            "Your gate is a plain sigmoid, as in an LSTM. SiLU has one more factor.",
            _gated(lambda gate, up: gate.sigmoid() * up),
        ),
        Mistake(
            "relu_gate",
            "Your gate goes through ReLU, and the formula has SiLU.",
            _gated(lambda gate, up: gate.relu() * up),
        ),
        Mistake(
            "added",
            "You add the two branches. A gate multiplies.",
            _gated(lambda gate, up: F.silu(gate) + up),
        ),
    ),
    realistic=lambda: ({"d_model": 48, "dim_ff": 128}, growing(2, 8, 48, spread=10)),
)


# ---- RoPE on halves


def _rope(x: Tensor, base: float, start: int = 0, *, slip: str = "") -> Tensor:
    length, d_k = x.shape[-2:]
    base = 10_000 if slip == "fixed_base" else base
    start = 0 if slip == "start_unused" else start + (slip == "counted_from_one")
    exponents = torch.arange(d_k // 2) * (1 if slip == "i_for_two_i" else 2) / d_k
    speeds = base ** (exponents if slip == "multiplied_by_base" else -exponents)
    angles = torch.arange(start, start + length)[:, None] * speeds
    cos, sin = angles.cos(), angles.sin() * (-1 if slip == "turned_backwards" else 1)
    neighbours = slip in ("neighbours", "read_as_neighbours")
    a, b = (x[..., 0::2], x[..., 1::2]) if neighbours else x.chunk(2, dim=-1)
    first = a * cos - b * sin
    second = (first if slip == "first_half_overwritten" else a) * sin + b * cos
    if slip in ("neighbours", "joined_as_neighbours"):
        return torch.stack([first, second], dim=-1).flatten(-2)
    return torch.cat([first, second], dim=-1)


ROPE_SLIPS = {
    "neighbours": "That is chapter 04's layout. Here a column's partner is half a head away.",
    "read_as_neighbours": "You write two halves, but you still read even and odd columns.",
    "joined_as_neighbours": "You read two halves, but you write the results as neighbours.",
    "fixed_base": "Your base is always 10,000, whatever the caller passes.",
    "start_unused": "Your first row is always at position 0. With a cache it is at start.",
    "counted_from_one": "Your positions are one too high. The first row is at start itself.",
    "i_for_two_i": "Your hands slow down too little. The exponent has 2i, and not i.",
    "multiplied_by_base": "Your later hands turn faster. The position is divided by the power.",
    "turned_backwards": "Your hands turn the other way. Look at which sine has the minus sign.",
    "first_half_overwritten": "Your second half is made from a first half that is already turned.",
}

ROPE = Exercise(
    "rope_halves",
    lambda: [
        (numbers(3, 4), 100),
        (numbers(2, 4), 100, 3),
        (numbers(2, 3, 6), 10_000.0, 1),
        (numbers(2, 2, 3, 8), 500, 2),
    ],
    solved.my_rope_halves,
    tuple(Mistake(slip, advice, partial(_rope, slip=slip)) for slip, advice in ROPE_SLIPS.items()),
    realistic=lambda: (torch.randn(1, 3, 20, 64), 100_000, 200),
)


# ---- Grouped queries

SHARED_HEADS = Exercise(
    "shared_heads_bug",
    lambda: [(numbers(1, 2, 1, 2), 4), (numbers(1, 2, 2, 2), 6), (numbers(2, 3, 2, 2), 6)],
    solved.my_share_heads,
    (
        Mistake(
            "no_axis",
            "Without dim, the tensor is flattened first. Name the axis of the heads.",
            lambda x, nhead: x.repeat_interleave(nhead // x.size(1)),
        ),
        Mistake(
            "tokens_copied",
            "You copy the tokens. Which axis lists the heads?",
            lambda x, nhead: x.repeat_interleave(nhead // x.size(1), dim=2),
        ),
        Mistake(
            "too_many_copies",
            "Each head is copied nhead times. It needs one copy for each query head of its group.",
            lambda x, nhead: x.repeat_interleave(nhead, dim=1),
        ),
    ),
    planted=lambda x, nhead: x.repeat(1, nhead // x.size(1), 1, 1),
    realistic=lambda: (torch.randn(2, 8, 20, 16), 32),
)


def _cache(batch: int, kv_heads: int, tokens: int, d_k: int) -> dict[str, Tensor]:
    return {name: numbers(batch, kv_heads, tokens, d_k) for name in ("key", "value")}


def _attention_cases() -> Iterator[Case]:
    yield {"d_model": 4, "nhead": 2, "kv_heads": 1, "base": 100}, numbers(1, 3, 4), None
    settings = {"d_model": 24, "nhead": 6, "kv_heads": 2, "base": 100}
    yield settings, numbers(2, 3, 24), None
    yield settings, numbers(1, 2, 24), {}
    yield settings, numbers(1, 1, 24), _cache(1, 2, 3, 4)
    yield {**settings, "base": 9, "qkv_bias": True}, numbers(2, 2, 24), _cache(2, 2, 3, 4)


def _with_cache(forward: Callable[..., Tensor]) -> Callable[..., object]:
    """What is left in the cache is part of the answer."""

    def both(settings: dict, parameters: nn.Module, x: Tensor, cache: dict | None) -> object:
        cache = None if cache is None else dict(cache)
        return forward(settings, parameters, x, cache), cache

    return both


def _attending(slip: str) -> type:
    def forward(self: Any, x: Tensor, cache: dict | None = None) -> Tensor:
        start, length = cache["key"].size(2) if cache else 0, x.size(1)
        start = cache["key"].size(1) if cache and slip == "start_from_heads" else start
        first = 0 if slip == "positions_restart" else start
        turn = partial(_rope, base=10_000 if slip == "fixed_base" else self.base, start=first)
        q = split_heads(self.w_q(x), self.nhead)
        k, v = (split_heads(w(x), self.kv_heads) for w in (self.w_k, self.w_v))
        q = q if slip in ("no_rope", "queries_not_turned") else turn(q)
        k = k if slip in ("no_rope", "keys_not_turned") else turn(k)
        v = turn(v) if slip == "values_turned" else v
        group = self.nhead // self.kv_heads
        if slip == "copies_cached":
            k, v, group = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1), 1
        new = {"key": k, "value": v}
        if cache or (slip == "empty_cache_read" and cache is not None):
            order = -1 if slip == "cache_last" else 1
            k, v = (torch.cat([cache[name], new[name]][::order], dim=2) for name in new)
        stores = bool(cache) if slip == "empty_cache_skipped" else slip != "nothing_stored"
        if cache is not None and stores:
            cache.update(new if slip == "only_new_stored" else {"key": k, "value": v})
        if slip == "groups_interleaved":
            k, v = k.repeat(1, group, 1, 1), v.repeat(1, group, 1, 1)
        else:
            k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
        mask = torch.ones(1, length, start + length, dtype=torch.bool)
        mask = mask if slip == "no_mask" else mask.tril(0 if slip == "first_rows" else start)
        mask = solved.my_subsequent_mask(start + length) if slip == "whole_mask" else mask
        joined = join_heads(solved.my_attention(q, k, v, mask)[0])
        return joined if slip == "no_output_projection" else self.w_o(joined)

    return variant(solved.MyGroupedAttention, forward=forward)


ATTENTION_SLIPS = {
    "no_rope": "Nothing tells your attention where a token stands. Step 5 is missing.",
    "queries_not_turned": "Only your keys are turned. A distance needs the queries turned too.",
    "keys_not_turned": "Only your queries are turned. A distance needs the keys turned too.",
    "values_turned": "You turn the values too. RoPE is for the queries and keys alone.",
    "fixed_base": "Your base is always 10,000, whatever the caller passes.",
    "no_mask": "Your tokens see those that come after them. This attention makes its own mask.",
    "no_output_projection": "The joined heads do not pass through w_o.",
    "groups_interleaved": "Your query heads get the wrong shared heads: it is Exercise 3's bug.",
    "positions_restart": "It is right without a cache. With one, RoPE must go on from start.",
    "start_from_heads": "Your start is not the number of cached tokens. Which axis lists them?",
    "first_rows": "With a cache, your mask is that of the first tokens. The new ones are the last.",
    "whole_mask": "Your mask has a row for each cached token too. Only the new tokens ask.",
    "empty_cache_read": "You read from a cache that is still empty. It has nothing to put first.",
    "cache_last": "Your new keys and values stand before the cached ones, which are older.",
    "copies_cached": "You copy the heads before you cache them, so the cache saves nothing.",
    "nothing_stored": "The caller's cache is never changed. Store into that very dictionary.",
    "empty_cache_skipped": "An empty dictionary counts as false, so your cache is never filled.",
    "only_new_stored": "Your cache keeps only the new tokens, and forgets the earlier ones.",
}


ATTENTION = Exercise(
    "grouped_attention",
    _attention_cases,
    solved.MyGroupedAttention,
    (
        Mistake("biases", BIASES, _rebuilt(solved.MyGroupedAttention, _add_biases)),
        _without_qkv_bias(solved.MyGroupedAttention),
        *(Mistake(slip, advice, _attending(slip)) for slip, advice in ATTENTION_SLIPS.items()),
    ),
    outputs=("output", "cache"),
    through=_with_cache,
    realistic=lambda: (
        {"d_model": 144, "nhead": 9, "kv_heads": 3, "base": 100_000},
        growing(1, 8, 144, spread=5),
        _cache(1, 3, 40, 16),
    ),
)


# ---- The layer and the model

LAYER = {"d_model": 8, "nhead": 2, "kv_heads": 1, "dim_ff": 6, "base": 100, "eps": 1e-5}
UNUSUAL = {**LAYER, "base": 9, "eps": 0.5, "qkv_bias": True}
REAL = {"d_model": 48, "nhead": 6, "kv_heads": 2, "dim_ff": 128, "base": 100_000, "eps": 1e-5}
OWN_EPS = "A norm has an eps of its own. Pass on the one that __init__ is given."


def _default_eps(norm: nn.RMSNorm) -> None:
    norm.eps = None


def _layering(slip: str) -> type:
    def forward(self: Any, x: Tensor, cache: dict | None = None) -> Tensor:
        attend = partial(self.self_attention, cache=None if slip == "cache_unused" else cache)
        second = self.norm1 if slip == "one_norm_twice" else self.norm2
        if slip == "result_indexed":
            x = x + attend(self.norm1(x))[0]
            return x + self.feed_forward(second(x))
        if slip == "result_unpacked":
            output, _ = attend(self.norm1(x))
            x = x + output
            return x + self.feed_forward(second(x))
        if slip == "side_by_side":
            return x + attend(self.norm1(x)) + self.feed_forward(second(x))
        for sublayer, norm in [(attend, self.norm1), (self.feed_forward, second)]:
            if slip == "post_ln":
                x = norm(x + sublayer(x))
            else:
                stream = {"no_residuals": 0, "stream_normed": norm(x)}.get(slip, x)
                x = stream + sublayer(norm(x))
        return x

    return variant(solved.MyLlamaLayer, forward=forward)


NO_PAIR = "This attention returns only its output, and not (output, weights)."
LAYER_SLIPS = {
    "result_indexed": NO_PAIR,
    "result_unpacked": NO_PAIR,
    "cache_unused": "Your attention does not get the cache, so it forgets the earlier tokens.",
    "one_norm_twice": "norm1 is used twice. Each sublayer has a norm of its own.",
    "side_by_side": "Both sublayers read the same x. The second should read what the first made.",
    "post_ln": "That is Post-LN. Llama's norms stand before the sublayers.",
    "no_residuals": "Each sublayer's output replaces x. It should be added to x.",
    "stream_normed": "You add to the normalised x. The stream itself passes through no norm.",
}

LLAMA_LAYER = Exercise(
    "llama_layer",
    lambda: [
        (LAYER, numbers(1, 2, 8)),
        (UNUSUAL, numbers(2, 3, 8)),
        (LAYER, numbers(1, 1, 8), _cache(1, 1, 2, 4)),
    ],
    solved.MyLlamaLayer,
    (
        *(Mistake(slip, advice, _layering(slip)) for slip, advice in LAYER_SLIPS.items()),
        _without_qkv_bias(solved.MyLlamaLayer),
        Mistake(
            "default_eps",
            OWN_EPS,
            _rebuilt(solved.MyLlamaLayer, lambda m: [*map(_default_eps, (m.norm1, m.norm2))]),
        ),
    ),
    realistic=lambda: (REAL, growing(2, 8, 48, spread=20)),
)


def _decoding(slip: str) -> type:
    def forward(self: Any, ids: Tensor, cache: list[dict] | None = None) -> Tensor:
        x = self.tokens(ids) * (self.tokens.embedding_dim**0.5 if slip == "scaled" else 1)
        for n, layer in enumerate(self.layers):
            if slip == "whole_list":
                x = layer(x, cache)
            elif cache is None or slip == "cache_unused":
                x = layer(x)
            else:
                x = layer(x, cache[0 if slip == "one_cache" else n])
        x = x if slip == "no_last_norm" else self.norm(x)
        logits = x if slip == "no_head" else x @ self.tokens.weight.T
        return logits.softmax(dim=-1) if slip == "probabilities" else logits

    return variant(solved.MyLlama, forward=forward)


MODEL_SLIPS = {
    "scaled": "You multiply the embeddings by √d_model, as in chapter 04. Llama does not.",
    "cache_unused": "Your layers do not get their caches, so they forget the earlier tokens.",
    "one_cache": "All your layers use the first cache. Each has keys and values of its own.",
    "whole_list": "Each layer gets the whole list. It needs only its own dictionary.",
    "no_last_norm": "The stream reaches the head without passing through the last norm.",
    "no_head": "You return the last vectors. The logits are their dot products with the tokens.",
    "probabilities": "You return probabilities. Logits come before the softmax.",
}


def _model_cases() -> Iterator[Case]:
    sizes, ids = {"vocab_size": 5, "num_layers": 2}, torch.tensor([[3, 0, 1], [0, 4, 2]])
    yield {**sizes, **LAYER, "num_layers": 1}, ids[:1]
    yield {**sizes, **UNUSUAL}, ids
    yield {**sizes, **LAYER}, ids[:1, :2], [_cache(1, 1, 2, 4), _cache(1, 1, 2, 4)]


LLAMA = Exercise(
    "llama",
    _model_cases,
    solved.MyLlama,
    (
        *(Mistake(slip, advice, _decoding(slip)) for slip, advice in MODEL_SLIPS.items()),
        Mistake("default_eps", OWN_EPS, _rebuilt(solved.MyLlama, lambda m: _default_eps(m.norm))),
    ),
    realistic=lambda: ({"vocab_size": 300, "num_layers": 3, **REAL}, torch.randint(300, (2, 12))),
)


# ---- Bytes


def _tokens(text: str, *cuts: int) -> tuple[list[bytes]]:
    data = text.encode()
    return ([data[start:end] for start, end in pairwise([0, *cuts, len(data)])],)


def _streaming(slip: str) -> Callable[[list[bytes]], list[str]]:
    def stream(tokens: list[bytes]) -> list[str]:
        parts, waiting = [], b""
        for token in tokens:
            waiting += token
            text = waiting.decode(errors="ignore")
            whole = text.encode() == waiting
            parts.append("" if slip == "shown_late" and not whole else text)
            if slip != "all_so_far" and parts[-1]:
                waiting = b""
        return parts

    return stream


def _with_stand_ins(tokens: list[bytes]) -> list[str]:
    texts = [data.decode(errors="replace") for data in accumulate(tokens, initial=b"")]
    return [text[len(shown) :] for shown, text in pairwise(texts)]


STREAM = Exercise(
    "streamed_text",
    lambda: [
        _tokens("小猫", 2, 3, 4, 5),
        _tokens("a cat", 1),
        _tokens("太累了", 2, 4, 6),
        _tokens("é🐈!猫", 1, 3, 8),
    ],
    solved.my_streamed_text,
    (
        *(
            Mistake(
                "each_token_alone",
                "You decode each token alone. A character's first bytes must wait for the rest.",
                partial(lambda how, tokens: [token.decode(errors=how) for token in tokens], how),
            )
            for how in ("ignore", "replace")
        ),
        Mistake(
            "half_decoded",
            "You decode bytes that stop inside a character, which must wait for the rest.",
            lambda tokens: [token.decode() for token in tokens],
        ),
        Mistake(
            "stand_in_shown",
            "You show a stand-in sign for an unfinished character. Show nothing until it is whole.",
            _with_stand_ins,
        ),
        Mistake(
            "shown_late",
            "A finished character is held back when the same token begins another. Show it now.",
            _streaming("shown_late"),
        ),
        Mistake(
            "beginning_lost",
            "When a token ends one character and begins the next, you throw that beginning away.",
            _streaming("beginning_lost"),
        ),
        Mistake(
            "all_so_far",
            "Each of your strings is the whole text so far. Return only what is new.",
            _streaming("all_so_far"),
        ),
        Mistake(
            "empty_strings_dropped",
            "Your list is too short. A token that finishes no character gets an empty string.",
            lambda tokens: [part for part in solved.my_streamed_text(tokens) if part],
        ),
    ),
    realistic=lambda: _tokens("小猫 (kitten) 没跳上桌子。🐈\n" * 10, *range(2, 380, 2)),
)


# ---- Counting


def _counting(slip: str) -> Callable[..., int]:
    def count(*sizes: Any) -> int:
        vocab_size, num_layers, d_model, nhead, kv_heads, dim_ff, tied = sizes
        shared = d_model if slip == "keys_not_shared" else d_model // nhead * kv_heads
        layer = (1 if slip == "no_w_o" else 2) * d_model**2 + 2 * d_model * shared
        layer += (2 if slip == "two_matrices" else 3) * d_model * dim_ff
        each = {"no_norms": 0, "no_layer_norms": 0, "one_norm_each": 1}.get(slip, 2)
        norms = each * num_layers + (slip not in ("no_norms", "no_last_norm"))
        tables = {"always_tied": 1, "never_tied": 2}.get(slip, 2 - tied)
        width = 2 * d_model if slip == "norms_with_biases" else d_model
        return tables * vocab_size * d_model + num_layers * layer + norms * width

    return count


FEW_NORMS = "Some norms are missing. Each layer has two, and one follows them all."
COUNT_SLIPS = {
    "keys_not_shared": "You count w_k and w_v at full width. They have only kv_heads heads.",
    "no_w_o": "Your attention has three matrices. A fourth follows the joined heads.",
    "two_matrices": "Your feed-forward network has two matrices, and SwiGLU has three.",
    "no_norms": "Only the norms are missing. Each has one weight for each column.",
    "no_layer_norms": FEW_NORMS,
    "one_norm_each": FEW_NORMS,
    "no_last_norm": "You are short by d_model. One norm stands after the last layer.",
    "norms_with_biases": "You count two vectors for each norm. RMSNorm has no bias.",
    "always_tied": "It is right for a tied model. Otherwise the head has weights of its own.",
    "never_tied": "You count the head even when it is the embeddings' own matrix.",
}

COUNT = Exercise(
    "llama_parameters",
    lambda: [(10, 1, 4, 2, 1, 5, True), (10, 3, 12, 6, 2, 7, False), (50, 2, 8, 2, 2, 20, True)],
    solved.my_llama_parameters,
    tuple(Mistake(slip, advice, _counting(slip)) for slip, advice in COUNT_SLIPS.items()),
    realistic=lambda: (128_256, 32, 4096, 32, 8, 14_336, False),
)

EXERCISES = [SWIGLU, ROPE, SHARED_HEADS, ATTENTION, LLAMA_LAYER, LLAMA, STREAM, COUNT]
