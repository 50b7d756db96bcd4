"""Exercises of chapter 07."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tfm_helpers import attention, padding_mask, subsequent_mask
from tfm_helpers.course.exercise import (
    LARGE_SCORES,
    SMALL_PROBABILITIES,
    Case,
    Exercise,
    Mistake,
    growing,
    numbers,
    real_tokens,
    realistic_projections,
    variant,
)
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


BOS, EOS = 2, 3


def _cross_attention_cases() -> Iterator[tuple[Tensor, ...]]:
    for *batch, targets, sources, d_model, d_k in [(2, 3, 2, 2), (3, 3, 4, 2), (2, 4, 3, 3, 5)]:
        x, memory = numbers(*batch, targets, d_model), numbers(*batch, sources, d_model)
        yield x, memory, *(numbers(d_model, d_k) / 2 for _ in range(3))


def _attend(
    x: Tensor, memory: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor, *, origins: str = "xmm"
) -> Tensor:
    """`origins` says where the queries, the keys and the values come from."""
    query, key, value = (x if origin == "x" else memory for origin in origins)
    return attention(query @ w_q, key @ w_k, value @ w_v)[0]


def _causal_cross_attention(
    x: Tensor, memory: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor
) -> Tensor:
    mask = subsequent_mask(max(x.size(-2), memory.size(-2)))[0, : x.size(-2), : memory.size(-2)]
    return attention(x @ w_q, memory @ w_k, memory @ w_v, mask)[0]


CROSS_ATTENTION = Exercise(
    "cross_attention",
    _cross_attention_cases,
    solved.my_cross_attention,
    (
        Mistake(
            "self_attention",
            "The memory is not used, so the decoder learns nothing about the source.",
            partial(_attend, origins="xxx"),
        ),
        Mistake(
            "memory_only",
            "x is not used, so the decoder has no say in what is fetched.",
            partial(_attend, origins="mmm"),
        ),
        Mistake(
            "sides_swapped",
            "You have one row for each source token. Which side asks, and which is looked into?",
            partial(_attend, origins="mxx"),
        ),
        Mistake(
            "values_from_target",
            "Your values come from the target. Each key needs a value from the same token.",
            partial(_attend, origins="xmx"),
        ),
        Mistake(
            "keys_from_target",
            "Your keys come from the target. Each value needs a key from the same token.",
            partial(_attend, origins="xxm"),
        ),
        Mistake(
            "queries_and_keys_from_memory",
            "Your queries and keys come from the source, and your values from the target. "
            "Which two of the three must describe the same tokens?",
            partial(_attend, origins="mmx"),
        ),
        Mistake(
            "causal_mask",
            "You hide later source tokens. The whole source is known before writing starts.",
            _causal_cross_attention,
        ),
        Mistake(
            "returned_both",
            "That is the output together with the weights. Return the output only.",
            lambda x, memory, w_q, w_k, w_v: attention(x @ w_q, memory @ w_k, memory @ w_v),
        ),
        Mistake(
            "returned_weights",
            "Those are the weights. The output is the sum of the values that they weigh.",
            lambda x, memory, w_q, w_k, w_v: attention(x @ w_q, memory @ w_k, memory @ w_v)[1],
        ),
        Mistake(
            "no_projections",
            "The sides are right, but the three matrices are not used.",
            lambda x, memory, w_q, w_k, w_v: attention(x, memory, memory)[0],
        ),
        Mistake(
            "scaled_by_d_model",
            "Your scale comes from the width of x. How wide are the vectors that make a score?",
            lambda x, memory, w_q, w_k, w_v: _attend(
                x, memory, w_q * math.sqrt(w_q.size(1) / w_q.size(0)), w_k, w_v
            ),
        ),
        Mistake(
            "no_scaling",
            "The sides are right, but the scores are not scaled as in chapter 02.",
            lambda x, memory, w_q, w_k, w_v: _attend(
                x, memory, w_q * math.sqrt(w_q.size(1)), w_k, w_v
            ),
        ),
    ),
    realistic=lambda: (torch.randn(2, 12, 64), torch.randn(2, 40, 64), *realistic_projections()),
    hazard=LARGE_SCORES,
)


Step = Callable[[Tensor], Tensor]


def _decoder_inputs(d_model: int, targets: int, *sources: int) -> Case:
    x, memory = (numbers(len(sources), length, d_model) for length in (targets, max(sources)))
    return x, memory, subsequent_mask(targets), real_tokens(*sources)[:, None]


def _decoder_cases(**more: int) -> Iterator[Case]:
    sizes = {"d_model": 4, "nhead": 2, "dim_ff": 6, "dropout": 0.25, **more}
    yield sizes, *_decoder_inputs(4, 2, 3)
    yield sizes, *_decoder_inputs(4, 3, 3, 2)  # with equal lengths, a wrong mask fits
    yield sizes | {"nhead": 1}, *_decoder_inputs(4, 3, 4, 2)


def _layer_cases() -> Iterator[Case]:
    cases = list(_decoder_cases())
    yield from cases
    yield cases[0][:3]  # without masks


def _realistic_decoder(**more: int) -> Case:
    return {"d_model": 64, "nhead": 4, "dim_ff": 128, **more}, *_decoder_inputs(64, 12, 20, 3, 11)


def _layer(
    *,
    block: Callable[[Tensor, Step, Step], Tensor] = lambda x, f, norm: x + f(norm(x)),
    norms: str = "123",
    back: str = "h h h mask",
    across: str = "h memory memory memory_mask",
    second: str = "cross_attention",
) -> type:
    """The decoder layer. `back` and `across` name the arguments of its two attentions."""

    def forward(
        self: Any, x: Tensor, memory: Tensor, mask: Any = None, memory_mask: Any = None
    ) -> Tensor:
        norm1, norm2, norm3 = (getattr(self, f"norm{number}") for number in norms)
        known = {"memory": memory, "normed": norm2(memory), "first": norm1(x)}
        known |= {"mask": mask, "memory_mask": memory_mask}

        def attend(layer: str, names: str, x: Tensor) -> Step:
            return lambda h: getattr(self, layer)(
                *({**known, "x": x, "h": h}[name] for name in names.split())
            )

        x = block(x, attend("self_attention", back, x), norm1)
        x = block(x, attend(second, across, x), norm2)
        return block(x, self.feed_forward, norm3)

    return variant(solved.MyDecoderLayer, forward=forward)


NO_CAUSAL_MASK = "Self-attention gets no mask, so each target token can read the answer beside it."
NO_MEMORY_MASK = "Cross-attention gets no mask, so it reads the padding of the source."
MASKS_MIXED_UP = "A mask belongs to the keys. Which attention has the source's tokens as its keys?"

DECODER_LAYER = Exercise(
    "decoder_layer",
    _layer_cases,
    solved.MyDecoderLayer,
    (
        Mistake("no_causal_mask", NO_CAUSAL_MASK, _layer(back="h h h")),
        Mistake("no_causal_mask", NO_CAUSAL_MASK, _layer(back="h h h", across="h memory memory")),
        Mistake("no_memory_mask", NO_MEMORY_MASK, _layer(across="h memory memory")),
        Mistake("masks_mixed_up", MASKS_MIXED_UP, _layer(across="h memory memory mask")),
        Mistake(
            "masks_mixed_up",
            MASKS_MIXED_UP,
            _layer(back="h h h memory_mask", across="h memory memory mask"),
        ),
        *(
            Mistake(
                "cross_attention_sides",
                "Cross-attention has its arguments mixed up. Only the query comes from the "
                "target, and a key and its value always describe the same token.",
                _layer(across=f"{sides} memory_mask"),
            )
            for sides in ("memory memory h", "memory h h", "h h memory", "h memory h", "h h h")
        ),
        Mistake(
            "memory_normalised",
            "You normalise the memory too. The encoder has done that, and norm2 is the target's.",
            _layer(across="h normed normed memory_mask"),
        ),
        Mistake(
            "query_not_normalised",
            "The query of cross-attention is x itself. Every sublayer reads a normalised copy.",
            _layer(across="x memory memory memory_mask"),
        ),
        Mistake(
            "stale_query",
            "Cross-attention asks with the vectors that self-attention read, so it does not know "
            "what self-attention found. Normalise the new x.",
            _layer(across="first memory memory memory_mask"),
        ),
        Mistake(
            "only_query_normalised",
            "In self-attention only your query is normalised. The key and the value are the same.",
            _layer(back="h x x mask"),
        ),
        Mistake(
            "one_attention_twice",
            "self_attention does both jobs, and cross_attention is never called.",
            _layer(second="self_attention"),
        ),
        *(
            Mistake(
                "one_norm_twice",
                "One norm is used twice, and another never. Each sublayer has its own.",
                _layer(norms=norms),
            )
            for norms in ("122", "112", "113", "111", "133", "121")
        ),
        Mistake(
            "residual_after_norm",
            "You add to the normalised x, so the stream itself passes through the norms. "
            "Only the sublayers should read normalised copies.",
            _layer(block=lambda x, f, norm: norm(x) + f(norm(x))),
        ),
        Mistake(
            "post_ln",
            "That is Post-LN. Here each norm stands before its sublayer.",
            _layer(block=lambda x, f, norm: norm(x + f(x))),
        ),
        Mistake(
            "no_residual",
            "The sublayer's output replaces x. It should be added to x.",
            _layer(block=lambda x, f, norm: f(norm(x))),
        ),
    ),
    realistic=_realistic_decoder,
)


def _stack(arguments: str = "h memory mask memory_mask", norm: str = "last") -> type:
    """The decoder. x is its input and h the latest output; `norm` says when the norm is used."""

    def forward(self: Any, x: Tensor, memory: Tensor, mask: Tensor, memory_mask: Tensor) -> Tensor:
        known = {"x": x, "h": x, "memory": memory, "mask": mask, "memory_mask": memory_mask}
        for layer in self.layers:
            h = layer(*(known[name] for name in arguments.split()))
            known["h"] = self.norm(h) if norm == "each" else h
        return self.norm(known["h"]) if norm == "last" else known["h"]

    return variant(solved.MyDecoder, forward=forward)


def _default_dropout(self: Any, **settings: Any) -> None:
    solved.MyDecoder.__init__(self, **settings | {"dropout": 0.1})


DECODER = Exercise(
    "decoder",
    partial(_decoder_cases, num_layers=2),
    solved.MyDecoder,
    (
        Mistake("no_last_norm", "The decoder's last norm is never applied.", _stack(norm="never")),
        Mistake(
            "norm_after_each_layer",
            "The norm is applied after every layer. It belongs after the loop.",
            _stack(norm="each"),
        ),
        Mistake(
            "layers_not_chained",
            "Every layer reads the decoder's input, so only the last one counts.",
            _stack("x memory mask memory_mask"),
        ),
        Mistake("no_causal_mask", NO_CAUSAL_MASK, _stack("h memory")),
        Mistake("no_memory_mask", NO_MEMORY_MASK, _stack("h memory mask")),
        Mistake("masks_mixed_up", MASKS_MIXED_UP, _stack("h memory memory_mask mask")),
        Mistake(
            "dropout_not_passed_on",
            "In training your decoder drops the wrong things. Hand dropout on to each layer.",
            variant(solved.MyDecoder, __init__=_default_dropout),
        ),
    ),
    realistic=partial(_realistic_decoder, num_layers=3),
)


def _ids(*lengths: int, vocab_size: int) -> Tensor:
    keep = real_tokens(*lengths)
    return torch.randint(4, vocab_size, keep.shape) * keep


def _translator_cases() -> Iterator[Case]:
    sizes = {"source_vocab_size": 7, "target_vocab_size": 8, "d_model": 4, "nhead": 2}
    sizes |= {"num_layers": 1, "dim_ff": 6}
    for sources, targets in [((3,), (2,)), ((3, 2), (2, 3)), ((2, 4), (3, 1))]:
        yield sizes, _ids(*sources, vocab_size=7), _ids(*targets, vocab_size=7)


def _realistic_translator() -> Case:
    sizes = {"source_vocab_size": 300, "target_vocab_size": 200, "d_model": 48, "nhead": 4}
    sizes |= {"num_layers": 2, "dim_ff": 96}
    return sizes, _ids(20, 3, 11, vocab_size=300), _ids(7, 15, 12, vocab_size=200)


def _decoding(
    combine: Callable[[Tensor, Tensor], Tensor] = torch.logical_and,
    *,
    embedding: str = "target_embedding",
    masks: Callable[[Tensor, Tensor], tuple[Any, Any]] = lambda own, source: (own, source),
    finish: Callable[[Step, Tensor], Tensor] = lambda head, x: head(x),
) -> type:
    """The translator. `combine` makes the target's mask from those of padding and future."""

    def decode(self: Any, target: Tensor, memory: Tensor, memory_mask: Tensor) -> Tensor:
        mask = combine(padding_mask(target), subsequent_mask(target.size(1)))
        x = getattr(self, embedding)(target)
        return finish(self.head, self.decoder(x, memory, *masks(mask, memory_mask)))

    return variant(solved.MyTranslator, decode=decode)


def _unmasked_encode(self: Any, source: Tensor) -> tuple[Tensor, Tensor]:
    return self.encoder(self.source_embedding(source)), padding_mask(source)


def _memory_alone(self: Any, source: Tensor) -> Tensor:
    memory: Tensor = solved.MyTranslator.encode(self, source)[0]
    return memory


TRANSLATOR = Exercise(
    "translator",
    _translator_cases,
    solved.MyTranslator,
    (
        Mistake(
            "no_causal_mask",
            "Your target mask hides the padding but not the future, so the model could cheat.",
            _decoding(lambda padding, causal: padding),
        ),
        Mistake(
            "no_target_padding_mask",
            "Your target mask hides the future but not the padding. It needs both masks.",
            _decoding(lambda padding, causal: causal),
        ),
        Mistake(
            "masks_joined_by_or",
            "A token is visible if either of your masks allows it. Both must allow it.",
            _decoding(torch.logical_or),
        ),
        Mistake("masks_mixed_up", MASKS_MIXED_UP, _decoding(masks=lambda a, b: (b, a))),
        Mistake("no_memory_mask", NO_MEMORY_MASK, _decoding(masks=lambda a, b: (a, None))),
        Mistake(
            "encoder_unmasked",
            "encode returns the source's mask, but the encoder itself needs it too.",
            variant(solved.MyTranslator, encode=_unmasked_encode),
        ),
        Mistake(
            "mask_not_returned",
            "encode must return two things. The decoder needs the source's mask as well.",
            variant(solved.MyTranslator, encode=_memory_alone),
        ),
        Mistake(
            "wrong_embedding",
            "The target is embedded with the source's table, in which its ids mean other tokens.",
            _decoding(embedding="source_embedding"),
        ),
        Mistake(
            "no_head",
            "Those are the decoder's vectors. One more layer turns them into logits.",
            _decoding(finish=lambda head, x: x),
        ),
        Mistake(
            "probabilities",
            "Those are probabilities. Return the logits: the loss applies its own softmax.",
            _decoding(finish=lambda head, x: head(x).softmax(-1)),
        ),
    ),
    realistic=_realistic_translator,
)


def _targets(*lengths: int, vocab_size: int = 7) -> Tensor:
    """Rows of <bos>, that many ordinary tokens, <eos> and padding."""
    rows = [
        [BOS, *torch.randint(4, vocab_size, (n,)).tolist(), EOS, *[0] * (max(lengths) - n)]
        for n in lengths
    ]
    return torch.tensor(rows)


SHIFT_TARGETS = Exercise(
    "shift_targets",
    lambda: [(_targets(2),), (_targets(3, 1),), (_targets(1, 4, 2),)],
    solved.my_shift_targets,
    (
        Mistake(
            "not_shifted",
            "Each label is the token that the decoder has just read, so it would learn to copy.",
            lambda target: (target, target),
        ),
        Mistake(
            "shifted_backwards",
            "Each label is the token before the input. It should be the one that comes next.",
            lambda target: (target[:, 1:], target[:, :-1]),
        ),
        Mistake(
            "cut_the_batch",
            "You drop whole rows. Which axis lists the positions?",
            lambda target: (target[:-1], target[1:]),
        ),
        Mistake(
            "inputs_not_cut",
            "There is one input more than there are labels. Which token has nothing after it?",
            lambda target: (target, target[:, 1:]),
        ),
        Mistake(
            "wrapped_round",
            "Your last label is <bos>, which never comes next. Both results need to be shorter.",
            lambda target: (target, target.roll(-1, dims=1)),
        ),
        Mistake(
            "start_not_taught",
            "Your inputs have lost <bos>, so nothing teaches the first token.",
            lambda target: (target[:, 1:-1], target[:, 2:]),
        ),
        Mistake(
            "end_not_taught",
            "The longest row has lost <eos> from its labels, so it does not teach when to stop.",
            lambda target: (target[:, :-2], target[:, 1:-1]),
        ),
    ),
    outputs=("inputs", "labels"),
    realistic=lambda: (_targets(*range(1, 129, 4), vocab_size=30_000),),
)


def _scoring_cases() -> Iterator[tuple[Tensor, Tensor]]:
    for lengths in [(1,), (2, 0), (1, 3, 2)]:
        labels = _targets(*lengths)[:, 1:]
        yield numbers(*labels.shape, 7), labels


def _realistic_scoring() -> Case:
    labels = _targets(59, 20, vocab_size=2000)[:, 1:]
    return growing(*labels.shape, 2000, spread=40), labels


def _picked(scores: Tensor, labels: Tensor) -> Tensor:
    return scores.gather(-1, labels[..., None])[..., 0]


def _total(scores: Tensor, labels: Tensor) -> Tensor:
    return (_picked(scores, labels) * (labels != 0)).sum(-1)


def _target_log_probability(logits: Tensor, labels: Tensor) -> Tensor:
    return _picked(logits.log_softmax(-1), labels).masked_fill(labels == 0, 0).sum(dim=1)


TARGET_LOG_PROBABILITY = Exercise(
    "target_log_probability",
    _scoring_cases,
    _target_log_probability,
    (
        Mistake(
            "padding_counted",
            "A short row pays for its padding, which is no part of the target.",
            lambda logits, labels: _picked(logits.log_softmax(-1), labels).sum(-1),
        ),
        Mistake(
            "averaged",
            "You average over the tokens. Probabilities multiply, so what do their logarithms do?",
            lambda logits, labels: _target_log_probability(logits, labels) / (labels != 0).sum(-1),
        ),
        Mistake(
            "wrong_sign",
            "That is the loss. The logarithm of a probability is never positive.",
            lambda logits, labels: -_target_log_probability(logits, labels),
        ),
        Mistake("no_softmax", "You add up logits, which are not yet log-probabilities.", _total),
        Mistake(
            "no_logarithm",
            "You add up probabilities. It is their logarithms that add.",
            lambda logits, labels: _total(logits.softmax(-1), labels),
        ),
        Mistake(
            "softmax_over_positions",
            "Your softmax runs along the target. Which axis lists the possible tokens?",
            lambda logits, labels: _total(logits.log_softmax(1), labels),
        ),
        Mistake(
            "likeliest_token",
            "You score the model's own favourite at each position, and not the given label.",
            lambda logits, labels: (logits.log_softmax(-1).amax(-1) * (labels != 0)).sum(-1),
        ),
        Mistake(
            "probability",
            "That is the probability itself. Return its logarithm.",
            lambda logits, labels: _target_log_probability(logits, labels).exp(),
        ),
        Mistake(
            "not_summed",
            "You have one number for each token. A row needs one for its whole target.",
            lambda logits, labels: _picked(logits.log_softmax(-1), labels) * (labels != 0),
        ),
        Mistake(
            "averaged_over_length",
            "You divide by the length. The logarithm of a product is a plain sum.",
            lambda logits, labels: _target_log_probability(logits, labels) / labels.size(1),
        ),
        Mistake(
            "logarithms_multiplied",
            "You multiply the logarithms. It is the probabilities that multiply.",
            lambda logits, labels: (
                _picked(logits.log_softmax(-1), labels).masked_fill(labels == 0, 1).prod(-1)
            ),
        ),
        Mistake(
            "padding_impossible",
            "Your padding has probability 0, which makes its whole row impossible.",
            lambda logits, labels: (
                (_picked(logits.softmax(-1), labels) * (labels != 0)).log().sum(-1)
            ),
        ),
        Mistake(
            "summed_over_batch",
            "You return one number for the whole batch. Each row needs its own.",
            lambda logits, labels: _target_log_probability(logits, labels).sum(),
        ),
    ),
    realistic=_realistic_scoring,
    hazard=SMALL_PROBABILITIES,
    retired=True,
)


def _decoder_of(answer: list[int], vocab_size: int = 10) -> Callable[[list[int]], Tensor]:
    """A stand-in for a decoder, which writes `answer` if it is shown all that it has written.

    Otherwise it writes 8 or 9, so that different ways of going astray can be told apart.
    """
    right = [BOS, *answer, EOS]

    def decode(target: list[int]) -> Tensor:
        astray = 9 if len(target) == 1 else 8
        chosen = [
            right[end] if target[:end] == right[: min(end, len(right) - 1)] else astray
            for end in range(1, len(target) + 1)
        ]
        return torch.zeros(len(chosen), vocab_size).scatter(
            1, torch.tensor(chosen).long()[:, None], 1
        )

    return decode


def _greedy_cases() -> Iterator[tuple[Any, ...]]:
    for answer, max_len in [([5, 7], 4), ([], 3), ([4, 4, 8, 4], 6), ([6, 5, 4, 7], 3)]:
        yield _decoder_of(answer), BOS, EOS, max_len


def _greedy(
    decode: Callable[[list[int]], Tensor],
    bos_id: int,
    eos_id: int,
    max_len: int,
    *,
    shown: Callable[[list[int]], list[int]] = lambda target: target,
    row: int = -1,
) -> list[int]:
    target = [bos_id]
    for _ in range(max_len):
        if (token := int(decode(shown(target))[row].argmax())) == eos_id:
            break
        target.append(token)
    return target[1:]


def _greedy_with_eos(
    decode: Callable[[list[int]], Tensor], bos_id: int, eos_id: int, max_len: int
) -> list[int]:
    return [*_greedy(decode, bos_id, eos_id, max_len), eos_id][:max_len]


GREEDY_BUG = Exercise(
    "greedy_bug",
    _greedy_cases,
    solved.my_greedy,
    (
        Mistake(
            "first_position",
            "You read the prediction that follows <bos> every time. Which row is the new one?",
            partial(_greedy, row=0),
        ),
        Mistake(
            "kept_bos",
            "The tokens are right, but <bos> is still in front of them.",
            lambda decode, bos_id, *rest: [bos_id, *_greedy(decode, bos_id, *rest)],
        ),
        Mistake(
            "bos_forgotten",
            "The decoder sees what it has written, but not the token that came first in training.",
            partial(_greedy, shown=lambda target: target[1:] or target),
        ),
        Mistake(
            "empty_start",
            "At the first step the decoder gets no token. What does every target start with?",
            partial(_greedy, shown=lambda target: target[1:]),
        ),
        Mistake(
            "kept_eos",
            "The tokens are right, but <eos> is still behind them.",
            _greedy_with_eos,
        ),
        Mistake(
            "never_stops",
            "Your loop writes on after <eos>.",
            lambda decode, bos_id, eos_id, max_len: _greedy(decode, bos_id, -1, max_len),
        ),
    ),
    planted=partial(_greedy, shown=lambda target: target[-1:]),
    realistic=lambda: (_decoder_of(torch.randint(4, 2000, (70,)).tolist(), 2000), BOS, EOS, 128),
)


class Copier(nn.Module):
    """Stands in for a trained translator. After <eos>, or a wrong beginning, it writes 9."""

    def __init__(self, vocab_size: int = 10):
        super().__init__()
        self.vocab_size = vocab_size
        self.eval()

    def extra_repr(self) -> str:
        return "writes its source, and then <eos>"

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        return self.decode(target, *self.encode(source))

    def encode(self, source: Tensor) -> tuple[Tensor, Tensor]:
        return source[..., None].float(), padding_mask(source)

    def decode(self, target: Tensor, memory: Tensor, memory_mask: Tensor) -> Tensor:
        length, ends = target.size(1), memory_mask.sum(-1)
        copied = F.pad(memory[..., 0].long(), (0, length + 1)).scatter(1, ends, EOS)[:, :length]
        on_track = (target == F.pad(copied, (1, -1), value=BOS)).cummin(dim=1).values
        return F.one_hot(copied.where(on_track & (copied != 0), 9), self.vocab_size).float()


def _batch_cases() -> Iterator[Case]:
    for lengths, max_len in [((2,), 4), ((1, 3), 6), ((5, 2, 3), 3)]:
        yield Copier(), _ids(*lengths, vocab_size=9), BOS, EOS, max_len


def _before(row: list[int], eos_id: int) -> list[int]:
    return row[: row.index(eos_id)] if eos_id in row else row


def _batch_greedy(
    model: Any,
    source: Tensor,
    bos_id: int,
    eos_id: int,
    max_len: int,
    *,
    shown: slice = slice(None),
    position: int = -1,
    done: Callable[[Tensor], object] = lambda ended: ended.all(),
    cut: Callable[[list[int], int], list[int]] = lambda row, eos_id: _before(row[1:], eos_id),
    more: int = 0,
) -> list[list[int]]:
    target = torch.full((len(source), 1), bos_id)
    for _ in range(max_len + more):
        token = model(source, target[:, shown])[:, position].argmax(-1, keepdim=True)
        target = torch.cat([target, token], dim=1)
        if done((target == eos_id).any(dim=1)):
            break
    return [cut(row, eos_id) for row in target.tolist()]


NOT_CUT = "The rows still hold <eos> and what was written after it. Cut each at its own <eos>."

GREEDY_DECODE = Exercise(
    "greedy_decode",
    _batch_cases,
    solved.my_greedy_decode,
    (
        Mistake(
            "newest_token_only",
            "The decoder sees only the newest token. It remembers nothing between two calls.",
            partial(_batch_greedy, shown=slice(-1, None)),
        ),
        Mistake(
            "first_position",
            "You read the prediction that follows <bos> every time. Which row is the new one?",
            partial(_batch_greedy, position=0),
        ),
        Mistake(
            "stops_at_first_eos",
            "The loop ends as soon as any row has finished, which cuts the longer rows short.",
            partial(_batch_greedy, done=lambda ended: ended.any()),
        ),
        Mistake(
            "kept_bos",
            "The tokens are right, but <bos> is still in front of them.",
            partial(_batch_greedy, cut=_before),
        ),
        Mistake(
            "kept_eos",
            "The tokens are right, but <eos> is still behind them.",
            partial(_batch_greedy, cut=lambda row, eos: row[1 : len(_before(row, eos)) + 1]),
        ),
        Mistake("not_cut", NOT_CUT, partial(_batch_greedy, cut=lambda row, eos: row[1:])),
        Mistake(
            "not_cut",
            NOT_CUT,
            partial(_batch_greedy, cut=lambda row, eos: row[1:], done=lambda ended: False),
        ),
        Mistake(
            "eos_always_expected",
            "A row that ran into max_len has no <eos> to cut at. It is returned whole.",
            partial(_batch_greedy, cut=lambda row, eos: row[1 : row.index(eos)]),
        ),
        Mistake(
            "bos_counted",
            "A long row ends one token early. <bos> does not count towards max_len.",
            partial(_batch_greedy, more=-1),
        ),
        Mistake(
            "one_token_too_many",
            "A long row gets one token more than max_len.",
            partial(_batch_greedy, more=1),
        ),
    ),
    realistic=lambda: (Copier(200), _ids(*range(1, 60, 8), vocab_size=200), BOS, EOS, 128),
)

EXERCISES = [
    CROSS_ATTENTION,
    DECODER_LAYER,
    DECODER,
    TRANSLATOR,
    SHIFT_TARGETS,
    GREEDY_BUG,
    GREEDY_DECODE,
    TARGET_LOG_PROBABILITY,
]
