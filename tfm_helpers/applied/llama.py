"""The decoder of today's language models: Llama, SmolLM2, Qwen2 and Qwen3 (chapter 17).

    layer:  x + attention(RMSNorm(x)),  then  x + down(silu(gate(h)) · up(h)) with h = RMSNorm(x)

Unlike in `LanguageModel`, several query heads share a key and a value, RoPE pairs the two halves
of a vector, the embeddings are not scaled, and no id is padding.
"""

from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.attention import (
    KeyValueCache,
    attention,
    fused_attention,
    join_heads,
    split_heads,
    subsequent_mask,
)
from ..core.positions import look_up
from ..core.transformer import Weights
from ..support.blueprints import first_names, settings
from .one_token import is_one_token, is_plain, project, through_layers

Turn = tuple[Tensor, Tensor]  # (cos θ, cos θ) and (−sin θ, sin θ) for RoPE, each (length, d_k)


class Llama(nn.Module):
    """(batch, length) ids -> (batch, length, vocab_size) logits. Id 0 is a token like any other.

    To batch texts, pad them on the right with any id: no earlier position can see it.

    kv_heads  How many keys and values the `nhead` queries share. Unless given, each has its own.
    d_k       The width of a head: d_model / nhead unless given.
    qkv_bias  Queries, keys and values get a bias, as in Qwen2.
    qk_norm   Queries and keys get an RMSNorm, as in Qwen3.
    """

    pad_id = None

    def __init__(
        self,
        vocab_size: int,
        d_model: int = 256,
        nhead: int = 8,
        num_layers: int = 4,
        dim_ff: int = 688,
        *,
        kv_heads: int | None = None,
        d_k: int | None = None,
        rope_base: float = 10_000,
        eps: float = 1e-5,
        tie_embeddings: bool = False,
        qkv_bias: bool = False,
        qk_norm: bool = False,
    ):
        super().__init__()
        self.config = settings(locals())
        kv_heads, d_k = _head_sizes(self.config)
        self.d_k, self.rope_base = d_k, rope_base
        self.tokens = nn.Embedding(vocab_size, d_model)
        nn.init.normal_(self.tokens.weight, std=0.02)
        self.layers = nn.ModuleList(
            LlamaLayer(d_model, nhead, kv_heads, d_k, dim_ff, eps, qkv_bias, qk_norm)
            for _ in range(num_layers)
        )
        self.norm = nn.RMSNorm(d_model, eps)
        self.head = nn.Linear(d_model, vocab_size, bias=False)
        if tie_embeddings:
            self.head.weight = self.tokens.weight

    def forward(
        self,
        ids: Tensor,
        *,
        cache: KeyValueCache | None = None,
        return_weights: bool = False,
        last_only: bool = False,
    ) -> Tensor | tuple[Tensor, Weights]:
        """With a `cache`, ids holds only the tokens that follow those already read.

        With `last_only`, the logits are (batch, 1, vocab_size): all that writing needs.
        """
        x, weights = self._read(ids, cache, return_weights)
        x = x[:, -1:] if last_only else x
        logits = project(self.head, x) if cache and is_one_token(x) else self.head(x)
        return (logits, weights) if return_weights else logits

    def hidden(self, ids: Tensor) -> Tensor:
        """What the head reads, (batch, length, d_model), for a loss on a few positions only."""
        return self._read(ids, None, False)[0]

    def _read(
        self, ids: Tensor, cache: KeyValueCache | None, return_weights: bool
    ) -> tuple[Tensor, Weights]:
        x = look_up(self.tokens, ids)
        past, length = 0 if cache is None else cache.length, ids.size(1)
        if cache is not None:
            cache.extend_ids(ids)
        mask = subsequent_mask(length, past=past, device=ids.device)
        # θ(p, i) = p / base^(2i / d_k), and not in bf16, which cannot tell 256 from 257
        two_i = torch.arange(0, self.d_k, 2, device=ids.device, dtype=torch.float32)
        places = torch.arange(past, past + length, device=ids.device)
        angles = places[:, None] * (1 / self.rope_base ** (two_i / self.d_k))
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        turn = torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)
        plain = not return_weights and all(is_plain(layer, LlamaLayer) for layer in self.layers)
        if cache and plain and is_one_token(x):  # only a short cut, through one_token.py
            rotation = _rotate(torch.eye(self.d_k).to(x), turn)
            return self.norm(through_layers(self.layers, x, rotation, cache)), []
        weights = []
        for layer in self.layers:
            x, layer_weights = layer(x, turn, mask, cache, return_weights)
            weights.append(layer_weights)
        return self.norm(x), weights

    @classmethod
    def from_transformers(cls, model: nn.Module) -> Self:
        """A copy of a `LlamaForCausalLM`, `Qwen2ForCausalLM` or `Qwen3ForCausalLM`."""
        config = _plain_config(model)
        theirs, tied = model.state_dict(), first_names(model)["lm_head.weight"] != "lm_head.weight"
        with torch.device("meta"):  # shapes only: every number is about to be replaced
            ours = cls(
                config.vocab_size,
                config.hidden_size,
                config.num_attention_heads,
                config.num_hidden_layers,
                config.intermediate_size,
                kv_heads=config.num_key_value_heads,
                d_k=getattr(config, "head_dim", None),
                rope_base=config.rope_parameters["rope_theta"],
                eps=config.rms_norm_eps,
                tie_embeddings=tied,
                qkv_bias=config.model_type == "qwen2",
                qk_norm=config.model_type == "qwen3",
            )
        names = {name: _their_name(name) for name in ours.state_dict()}
        if odd := sorted(set(names.values()) ^ set(theirs)):
            raise ValueError(f"The model's layers are not those of its config: see {odd[0]}.")
        ours.load_state_dict({name: theirs[names[name]].clone() for name in names}, assign=True)
        if tied:
            ours.head.weight = ours.tokens.weight
        return ours.train(model.training)


class LlamaLayer(nn.Module):
    def __init__(
        self,
        d_model: int,
        nhead: int,
        kv_heads: int,
        d_k: int,
        dim_ff: int,
        eps: float,
        qkv_bias: bool,
        qk_norm: bool,
    ):
        super().__init__()
        self.nhead, self.kv_heads = nhead, kv_heads
        self.norm1, self.norm2 = nn.RMSNorm(d_model, eps), nn.RMSNorm(d_model, eps)
        self.w_q = nn.Linear(d_model, nhead * d_k, bias=qkv_bias)
        self.w_k = nn.Linear(d_model, kv_heads * d_k, bias=qkv_bias)
        self.w_v = nn.Linear(d_model, kv_heads * d_k, bias=qkv_bias)
        self.w_o = nn.Linear(nhead * d_k, d_model, bias=False)
        self.q_norm = nn.RMSNorm(d_k, eps) if qk_norm else nn.Identity()
        self.k_norm = nn.RMSNorm(d_k, eps) if qk_norm else nn.Identity()
        self.gate = nn.Linear(d_model, dim_ff, bias=False)
        self.up = nn.Linear(d_model, dim_ff, bias=False)
        self.down = nn.Linear(dim_ff, d_model, bias=False)

    def forward(
        self, x: Tensor, turn: Turn, mask: Tensor, cache: KeyValueCache | None, return_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        h = self.norm1(x)
        q = _rotate(self.q_norm(split_heads(self.w_q(h), self.nhead)), turn)
        k = _rotate(self.k_norm(split_heads(self.w_k(h), self.kv_heads)), turn)
        v = split_heads(self.w_v(h), self.kv_heads)
        if cache is not None:  # It holds kv_heads and not nhead, which is the point of sharing.
            k, v = cache.extend(self, k, v)
        if x.size(1) == 1 and not return_weights:  # It sees every key, and none need be repeated.
            heads, weights = F.scaled_dot_product_attention(q, k, v, enable_gqa=True), None
        else:
            k, v = (part.repeat_interleave(self.nhead // self.kv_heads, dim=1) for part in (k, v))
            if return_weights:
                heads, weights = attention(q, k, v, mask)
            else:
                heads, weights = fused_attention(q, k, v, mask), None
        x = x + self.w_o(join_heads(heads))
        h = self.norm2(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h)), weights


def _rotate(x: Tensor, turn: Turn) -> Tensor:
    """RoPE on the pairs of columns (i, i + d_k / 2), where the core's `rope` has (2i, 2i + 1)."""
    cos, signed_sin = turn
    # (a, b) -> (a cos θ − b sin θ, b cos θ + a sin θ), where rolling by a half gives (b, a)
    return x * cos + x.roll(x.size(-1) // 2, dims=-1) * signed_sin


# ---- Names and guards: they hold no maths.

THEIR_NAMES = {
    "tokens": "model.embed_tokens",
    "layers": "model.layers",
    "norm": "model.norm",
    "head": "lm_head",
    "norm1": "input_layernorm",
    "norm2": "post_attention_layernorm",
    **{f"w_{part}": f"self_attn.{part}_proj" for part in "qkvo"},
    **{f"{part}_norm": f"self_attn.{part}_norm" for part in "qk"},
    **{part: f"mlp.{part}_proj" for part in ("gate", "up", "down")},
}


def _their_name(name: str) -> str:
    return ".".join(THEIR_NAMES.get(part, part) for part in name.split("."))


def _head_sizes(config: dict[str, Any]) -> tuple[int, int]:
    for name, size in config.items():
        if not (isinstance(size, bool | None) or size > 0):
            raise ValueError(f"{name} must be above 0; got {size}.")
    nhead, kv_heads = config["nhead"], config["kv_heads"] or config["nhead"]
    if nhead % kv_heads:
        raise ValueError(f"nhead={nhead} queries cannot be shared equally by kv_heads={kv_heads}.")
    if (d_k := config["d_k"] or config["d_model"] / nhead) % 2:
        raise ValueError(
            f"RoPE turns pairs of numbers, so d_k, by default d_model / nhead, must be even; "
            f"got {d_k:g}."
        )
    return kv_heads, int(d_k)


def _plain_config(model: Any) -> Any:
    """Relatives such as Mistral have the same names for their weights, and compute otherwise."""
    config: Any = getattr(model, "config", None)
    known = getattr(config, "model_type", None) in ("llama", "qwen2", "qwen3")
    if not (known and "lm_head.weight" in model.state_dict()):
        raise ValueError(
            f"A {type(model).__name__} cannot be copied. Pass a LlamaForCausalLM, Qwen2ForCausalLM "
            "or Qwen3ForCausalLM of transformers, such as the model that load_decoder() returns."
        )
    needed = {
        "hidden_act": "silu",
        "attention_bias": False,
        "mlp_bias": False,
        "attention_dropout": 0,
        "is_causal": True,
        "rope_type": "default",
        "partial_rotary_factor": 1,
        "sliding_window": None,
        "quantization_config": None,
    }
    found = config.to_dict() | config.rope_parameters
    if "sliding_attention" not in found.get("layer_types", ["sliding_attention"]):
        found["sliding_window"] = None  # no layer uses it
    for setting, value in needed.items():
        if found.get(setting, value) != value:
            raise ValueError(
                f"Only a model with {setting}={value!r} can be copied; this one has "
                f"{found[setting]!r:.60}. Use it through transformers instead."
            )
    return config
