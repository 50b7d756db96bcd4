"""For each kind of model, a function from a sentence to a Reading."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...applied.fast_classifier import FastClassifier
from ...applied.text_classifier import TextClassifier
from ...core.decoding import greedy_decode
from ...core.models import EncoderDecoder
from ...core.positions import LearnedPositions, PositionalEncoding
from ...core.text import PAD, UNK, Vocabulary
from ...support.devices import device_of
from ...support.language import say
from ...support.modes import evaluating
from .capture import capture
from .reading import MAX_TOKENS, NAMES, Reading, View, check_length, from_parts

Reader = Callable[[str], Reading]
MAX_WRITTEN = 128
SPECIAL = re.compile(r"<\S+>")
SMALLEST_PIECE = re.compile(r"[A-Za-z]+|\S")  # an English word is never cut


def reader_for(subject: Any, vocab: Any, target_vocab: Any) -> Reader:
    if isinstance(subject, EncoderDecoder):
        return _encoder_decoder(subject, vocab, target_vocab)
    if target_vocab is not None:
        raise ValueError("target_vocab is only for a tfm.EncoderDecoder.")
    if isinstance(subject, TextClassifier):
        return _text_classifier(subject)
    if vocab is not None:
        return _function_of_ids(subject, vocab)
    if isinstance(subject, nn.Module):
        raise ValueError("A model needs its vocabulary: plots.explore(model, text, vocab).")
    return _function_of_text(subject)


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
    spell = Speller(vocab, _longest(model), add_bos=True)

    def read(text: str) -> Reading:
        tokens, ids, unknown = spell(text)
        with nullcontext() if model is None else evaluating(model):
            result, layers = capture(function, ids if model is None else ids.to(device_of(model)))
        parts = result if model is None and isinstance(result, Mapping) else {}
        reading = from_parts({"tokens": tokens, **parts}, layers)
        return Reading(reading.views, reading.note, unknown)

    return read


def _text_classifier(classifier: TextClassifier) -> Reader:
    spell = Speller(classifier.vocab, min(classifier.max_len, _longest(classifier.model)))
    spell.longest = 1  # it reads characters, whatever its vocabulary holds

    def read(text: str) -> Reading:
        tokens, _, unknown = spell(text.lower() if classifier.lowercase else text)
        (probabilities,), layers = capture(classifier.probabilities, [text])
        label, share = classifier.labels[probabilities.argmax()], f"{probabilities.max():.0%}"
        note = say("The model's answer: {label} ({share})", label=label, share=share)
        return Reading([View(layers, tokens, tokens)], note, unknown)

    return read


def _encoder_decoder(model: EncoderDecoder, vocab: Any, target_vocab: Any) -> Reader:
    if not (
        isinstance(target_vocab, Vocabulary)
        and len(target_vocab) == model.head.out_features
        and all(special in target_vocab for special in ("<bos>", "<eos>"))
    ):
        raise ValueError(
            "An EncoderDecoder needs both its vocabularies, the target's with <bos> and <eos>: "
            "plots.explore(model, text, source_vocab, target_vocab)."
        )
    spell = Speller(vocab, _longest(model.source_embedding))
    bos, eos = target_vocab["<bos>"], target_vocab["<eos>"]
    most = min(MAX_WRITTEN, _longest(model.target_embedding))

    def read(text: str) -> Reading:
        source, ids, unknown = spell(text)
        ids = ids.to(device_of(model))
        (written,) = greedy_decode(model, ids, bos_id=bos, eos_id=eos, max_len=most)
        inputs = [bos, *written][:most]
        with evaluating(model):
            _, layers = capture(model, ids, torch.tensor([inputs], device=ids.device))
        target, writes = target_vocab.decode(inputs), target_vocab.decode([*written, eos][:most])
        depth = len(model.encoder.layers)  # then each decoder layer looks back, and across
        views = [
            View(layers[depth + 1 :: 2], target, source, say("cross-attention"), writes),
            View(layers[:depth], source, source, say("encoder")),
            View(layers[depth::2], target, target, say("decoder"), writes),
        ]
        gap = "" if Speller(target_vocab, most).longest == 1 else " "
        note = say("The model writes: {text}", text=gap.join(target_vocab.decode(written)))
        return Reading(views, note, unknown)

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
        check_length(len(tokens), self.limit)
        unknown = list(dict.fromkeys(token for token in tokens if token not in self.ids))
        if unknown and UNK not in self.ids:
            message = say("The model does not know: {unknown}. It knows: {known}")
            raise ValueError(message.format(unknown=some(unknown), known=some(self.words)))
        ids = [self.ids[token if token in self.ids else UNK] for token in tokens]
        return Typed(tokens, torch.tensor([ids]), unknown)

    def _words_in(self, text: str) -> list[str]:
        pieces, words, place = list(SMALLEST_PIECE.finditer(text)), [], 0
        while place < len(pieces):
            ahead = pieces[place : place + self.longest]
            choices = [text[ahead[0].start() : last.end()] for last in ahead]
            best = max((n for n, word in enumerate(choices) if word in self.ids), default=0)
            words.append(choices[best])
            place += best + 1
        return words


def some(tokens: list[str], most: int = 40) -> str:
    shown = [token if token.strip() else "␣" for token in tokens[:most]]
    return " ".join(shown + ["…"] * (len(tokens) > most))
