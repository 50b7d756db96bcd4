"""The attention explorer: point at a token to see where it looks, and step through the sums."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...applied.text_classifier import TextClassifier
from .readers import reader_for, words_of
from .reading import from_parts

if TYPE_CHECKING:
    from .widget import Explorer


def explore(
    subject: Any,
    text: Sequence[object] | None = None,
    vocab: Iterable[str] | None = None,
    target_vocab: Iterable[str] | None = None,
    *,
    key_tokens: Sequence[object] | None = None,
    examples: Sequence[str] = (),
    glosses: Mapping[str, str] | None = None,
    layer: int = 0,
    head: int | None = None,
    query: int = 0,
) -> "Explorer":
    """An interactive view of attention. Make it the last line of a cell.

    explore(weights, tokens)           (queries, keys), perhaps after axes for layers and heads
    explore(numbers, tokens)           a dictionary of "query", "key", "value" and perhaps "mask"
    explore(classifier, text)          a TextClassifier
    explore(model, text, vocab)        a model, or a function, that takes (1, length) ids
    explore(model, text, tokeniser)    the same, with a tokeniser of transformers
    explore(model, text, vocab, target_vocab)          a model that takes (source, target)
    explore(function, text)            it runs a model on a text, and returns the tokens

    A function may also return such a dictionary. `key_tokens` name the keys of cross-attention
    weights, and `examples` are further sentences, one click away. `layer`, `head` and `query` are
    shown first, and count from the end if negative. Without a `head`, all heads are shown.

    `glosses`, such as {"小猫": "kitten"}, stand under the tokens, except in the Chinese edition.
    Their words, or else those of a small vocabulary, can be clicked to build a sentence.
    """
    from .widget import Explorer  # anywidget is slow to import

    glosses = {} if glosses is None else glosses
    if not isinstance(glosses, Mapping) or not all(
        isinstance(word, str) and word and isinstance(gloss, str) for word, gloss in glosses.items()
    ):
        raise ValueError(f'glosses must be like {{"小猫": "kitten"}}; got {glosses!r:.60}.')
    if callable(subject) or isinstance(subject, TextClassifier):
        if isinstance(examples, str) or not all(isinstance(s, str) for s in (text, *examples)):
            raise ValueError(
                "A model or a function needs a sentence, as one string, and examples must be a "
                f"list of sentences; got {text!r:.60} and {examples!r:.60}."
            )
        if key_tokens is not None:
            raise ValueError('key_tokens is for weights. A function can return "key_tokens".')
        vocab = list(vocab) if isinstance(vocab, Iterator) else vocab  # it is read twice
        read = reader_for(subject, vocab, target_vocab)
        glosses = glosses or dict.fromkeys(words_of(vocab), "")
        return Explorer(read, [str(text), *examples], glosses, layer, head, query)
    if vocab is not None or target_vocab is not None or examples:
        raise ValueError(
            "vocab and examples need a model or a function. "
            "For cross-attention weights, name the keys with key_tokens=."
        )
    parts = subject if isinstance(subject, Mapping) else {"weights": subject}
    reading = from_parts({"tokens": text, "key_tokens": key_tokens, **parts})
    return Explorer(reading, [], glosses, layer, head, query)
