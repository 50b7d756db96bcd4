"""For each kind of model, a function from a sentence to a Reading."""

import inspect
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...applied.fast_classifier import FastClassifier
from ...applied.text_classifier import TextClassifier
from ...core.positions import LearnedPositions, PositionalEncoding
from ...core.text import PAD, UNK, Vocabulary
from ...support.devices import device_of
from ...support.endings import check_finite
from ...support.language import say
from ...support.modes import evaluating
from .capture import capture
from .reading import MAX_TOKENS, NAMES, NO_ATTENTION, Reading, View, check_length, from_parts

Reader = Callable[[str], Reading]
MAX_WRITTEN = 128
SPECIAL = re.compile(r"<\S+>")
SMALLEST_PIECE = re.compile(r"[A-Za-z]+|\S")  # an English word is never cut
MOST_WORDS = 40  # a vocabulary up to this size is listed in full
BOTH_VOCABULARIES = (
    "An encoder-decoder needs both its vocabularies, the target's with <bos> and <eos>: "
    "plots.explore(model, text, source_vocab, target_vocab)."
)


def reader_for(subject: Any, vocab: Any, target_vocab: Any) -> Reader:
    if isinstance(subject, nn.Module) and (target_vocab is not None or _needs_a_target(subject)):
        return _encoder_decoder(subject, vocab, target_vocab)
    if target_vocab is not None:
        raise ValueError(
            "target_vocab is only for a module that is called as model(source, target)."
        )
    if isinstance(subject, TextClassifier):
        return _text_classifier(subject)
    if vocab is not None:
        return _function_of_ids(subject, vocab)
    if isinstance(subject, nn.Module):
        raise ValueError("A model needs its vocabulary: plots.explore(model, text, vocab).")
    return _function_of_text(subject)


def words_of(vocab: Iterable[str] | None) -> list[str]:
    """The words of a vocabulary, if they are few enough to offer as buttons."""
    words = [] if vocab is None or _is_tokeniser(vocab) else Speller(vocab, MAX_TOKENS).words
    return words if len(words) <= MOST_WORDS else []


def _needs_a_target(model: nn.Module) -> bool:
    parameters = inspect.signature(model.forward).parameters.values()
    return sum(p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD for p in parameters) == 2


def _function_of_text(function: Callable[[str], Any]) -> Reader:
    def read(text: str) -> Reading:
        result, layers = capture(function, text)
        if isinstance(result, list | tuple) and all(isinstance(token, str) for token in result):
            result = {"tokens": result}
        if not isinstance(result, Mapping):
            raise ValueError(
                "The function must return the list of tokens, or a dictionary with some of "
                f"{', '.join(NAMES)}; got a {type(result).__name__}."
            )
        return from_parts(result, layers)

    return read


def _function_of_ids(function: Callable[..., Any], vocab: Iterable[str]) -> Reader:
    model = function if isinstance(function, nn.Module) else None
    limit = _longest(model)
    spell = _cut_by(vocab, limit) if _is_tokeniser(vocab) else Speller(vocab, limit, add_bos=True)

    def read(text: str) -> Reading:
        tokens, ids, unknown, left_out = spell(text)
        with nullcontext() if model is None else evaluating(model):
            result, layers = capture(function, ids if model is None else ids.to(device_of(model)))
        parts = result if model is None and isinstance(result, Mapping) else {}
        reading = from_parts({"tokens": tokens, **parts}, layers)
        return Reading(reading.views, reading.note, unknown, left_out)

    return read


def _text_classifier(classifier: TextClassifier) -> Reader:
    spell = Speller(classifier.vocab, min(classifier.max_len, _longest(classifier.model)))
    spell.longest = 1  # it reads characters, whatever its vocabulary holds

    def read(text: str) -> Reading:
        tokens, _, unknown, _ = spell(text.lower() if classifier.lowercase else text)
        (probabilities,), layers = capture(classifier.probabilities, [text])
        label, share = classifier.labels[probabilities.argmax()], f"{probabilities.max():.0%}"
        note = say("The model's answer: {label} ({share})", label=label, share=share)
        return Reading([View(layers, tokens, tokens)], note, unknown)

    return read


def _encoder_decoder(model: nn.Module, vocab: Any, target_vocab: Any) -> Reader:
    """Any model(source, target) that gives the logits of each next token."""
    if not (
        isinstance(target_vocab, Vocabulary)
        and all(special in target_vocab for special in ("<bos>", "<eos>"))
    ):
        raise ValueError(BOTH_VOCABULARIES)
    spell = Speller(vocab, _longest(getattr(model, "source_embedding", model)))
    bos, eos = target_vocab["<bos>"], target_vocab["<eos>"]
    most = min(MAX_WRITTEN, _longest(getattr(model, "target_embedding", model)))

    def read(text: str) -> Reading:
        source, ids, unknown, left_out = spell(text)
        ids = ids.to(device_of(model))
        with evaluating(model):
            written: list[int] = []
            while len(written) < most and eos not in written:
                logits = check_finite(model(ids, ids.new_tensor([[bos, *written]]))[0, -1])
                if len(logits) != len(target_vocab):
                    raise ValueError(BOTH_VOCABULARIES)
                written.append(int(logits[1:].argmax()) + 1)  # never padding
            inputs = [bos, *written[:-1]]
            _, layers = capture(model, ids, ids.new_tensor([inputs]))
            # With a target of another length than the source, its shape tells each layer's kind.
            m, n = len(source), 1 if len(source) > 1 else 2
            _, probes = capture(model, ids, ids.new_full((1, n), bos))
        target, writes = target_vocab.decode(inputs), target_vocab.decode(written)
        kinds = {
            (n, m): View([], target, source, say("cross-attention"), writes),
            (m, m): View([], source, source, say("encoder")),
            (n, n): View([], target, target, say("decoder"), writes),
        }
        views = []
        for shape, view in kinds.items():
            found = [x for x, p in zip(layers, probes, strict=True) if p.weights.shape[1:] == shape]
            views += [replace(view, layers=found)] if found else []
        if not views:
            raise ValueError(NO_ATTENTION)
        gap = "" if Speller(target_vocab, most).longest == 1 else " "
        answer = gap.join(token for token in writes if token != "<eos>")
        return Reading(views, say("The model writes: {text}", text=answer), unknown, left_out)

    return read


def _longest(model: nn.Module | None) -> int:
    """The most tokens that both the model and the explorer can take."""
    limits = [MAX_TOKENS]
    for module in [] if model is None else model.modules():
        if isinstance(module, PositionalEncoding | LearnedPositions):
            limits.append(len(module.table))
        elif isinstance(module, FastClassifier):
            limits.append(module.config["max_len"])
    return min(limits)


class Typed(NamedTuple):
    tokens: list[str]
    ids: Tensor  # (1, length)
    unknown: list[str]
    left_out: list[str]


class Speller:
    """Cuts a text into characters or, if the vocabulary has words, into its longest words."""

    def __init__(self, vocab: Iterable[str], limit: int, *, add_bos: bool = False):
        tokens = list(vocab) if isinstance(vocab, Iterable) else []
        if isinstance(vocab, dict) or not tokens or not all(isinstance(t, str) for t in tokens):
            raise ValueError(
                f"vocab must be a Vocabulary, or the tokens in the order of their ids; got "
                f"{vocab!r:.60}. With another tokeniser, explore a function of the text."
            )
        self.ids = {token: i for i, token in enumerate(tokens) if token != PAD}
        self.words = [token for token in self.ids if not SPECIAL.fullmatch(token)]
        self.longest, self.limit = max(map(len, self.words), default=1), limit
        self.start = ["<bos>"] if add_bos and "<bos>" in self.ids else []

    def __call__(self, text: str) -> Typed:
        tokens = self.start + (list(text) if self.longest == 1 else self._words_in(text))
        unknown = list(dict.fromkeys(token for token in tokens if token not in self.ids))
        left_out: list[str] = []
        if UNK not in self.ids:  # such a model can do without punctuation, but not without a word
            tokens = [token for token in tokens if token in self.ids]
            if (missing := [t for t in unknown if not _is_punctuation(t)]) or not tokens:
                message = say("The model does not know: {unknown}. It knows: {known}")
                raise ValueError(
                    message.format(unknown=some(missing or unknown), known=some(self.words))
                )
            unknown, left_out = [], unknown
        check_length(len(tokens), self.limit)
        ids = [self.ids[token if token in self.ids else UNK] for token in tokens]
        return Typed(tokens, torch.tensor([ids]), unknown, left_out)

    def _words_in(self, text: str) -> list[str]:
        pieces, words, place = list(SMALLEST_PIECE.finditer(text)), [], 0
        while place < len(pieces):
            ahead = pieces[place : place + self.longest]
            choices = [text[ahead[0].start() : last.end()] for last in ahead]
            best = max((n for n, word in enumerate(choices) if word in self.ids), default=0)
            words.append(choices[best])
            place += best + 1
        return words


def _is_tokeniser(vocab: object) -> bool:
    """One of transformers' that can say which characters each token came from."""
    return getattr(vocab, "is_fast", False) is True


def _cut_by(tokeniser: Any, limit: int) -> Callable[[str], Typed]:
    """Tokens are named by their part of the text, since a byte-level one may hold a part of a
    character, which no font can show. The three tokens of 猫 are 猫 1/3, 猫 2/3 and 猫 3/3."""

    def cut(text: str) -> Typed:
        encoded = tokeniser(text, return_offsets_mapping=True, verbose=False)
        ids, spans = encoded["input_ids"], encoded["offset_mapping"]
        check_length(len(ids), limit)
        runs: list[list[str]] = []  # tokens that overlap in the text
        reached = 0
        for id_, (start, end) in zip(ids, spans, strict=True):
            if not start < min(end, reached):
                runs.append([])
            special = id_ in tokeniser.all_special_ids or start == end
            runs[-1].append(tokeniser.decode([id_]) if special else text[start:end])
            reached = end
        tokens = [
            f"{name} {n}/{len(run)}" if len(run) > 1 else name
            for run in runs
            for n, name in enumerate(run, 1)
        ]
        unknown = [
            text[start:end]
            for id_, (start, end) in zip(ids, spans, strict=True)
            if id_ == tokeniser.unk_token_id and text[start:end] != tokeniser.unk_token
        ]
        return Typed(tokens, torch.tensor([ids]), list(dict.fromkeys(unknown)), [])

    return cut


def _is_punctuation(token: str) -> bool:
    return unicodedata.category(token[0]).startswith("P")


def some(tokens: list[str], most: int = MOST_WORDS) -> str:
    shown = [token if token.strip() else "␣" for token in tokens[:most]]
    return " ".join(shown + ["…"] * (len(tokens) > most))
