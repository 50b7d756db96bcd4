"""The explorer's half in the kernel. The browser asks for a sentence or a layer, and gets one."""

import asyncio
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from html import escape
from itertools import accumulate
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from ...support.language import current_language, say, speaking
from . import stored
from .readers import Reader, some
from .reading import Reading

HERE = Path(__file__).parent
MAX_CHARACTERS = 5000
MOST_SAVED = 20  # rows, and columns, of the table that a saved notebook keeps
# A live explorer hides the table, and the table hides a dead widget's "model not found".
EITHER = """<style>
.jp-OutputArea-child:has(.tfm-explorer) + :has(.tfm-saved-explorer),
.jp-OutputArea-child:has(+ * .tfm-saved-explorer):has(.jp-OutputArea-output.jupyter-widgets) {
  display: none;
}
</style>"""


def script() -> str:
    """A widget gets one module, so the files are joined and their imports dropped."""
    files = [HERE / f"{name}.js" for name in ("parts", "steps", "explorer")]
    joined = "\n".join(file.read_text(encoding="utf-8") for file in files)
    return re.sub(r"^import .*\n", "", joined, flags=re.MULTILINE)


class Explorer(anywidget.AnyWidget):
    """Made by `plots.explore`."""

    _esm = script()
    _css = (HERE / "explorer.css").read_text(encoding="utf-8")
    _setup = traitlets.Dict().tag(sync=True)  # what never changes
    _scene = traitlets.Dict().tag(sync=True)  # the tokens, and one layer's numbers as bytes
    _reply = traitlets.Dict().tag(sync=True)  # changes after every request

    def __init__(
        self,
        source: Reading | Reader,
        sentences: list[str],
        glosses: Mapping[str, str],
        layer: int,
        head: int | None,
        query: int,
    ):
        self._language, self._view = current_language(), 0
        self._glosses = dict.fromkeys(glosses, "") if self._language == "zh" else dict(glosses)
        self._read = None if isinstance(source, Reading) else source
        self._text = sentences[0] if sentences else ""
        self._reading = source if isinstance(source, Reading) else source(_checked(self._text))
        view = self._reading.views[0]
        self._layer = _index(layer, len(view.layers), "layer")
        heads = len(view.layers[self._layer].weights)
        setup = {
            "texts": texts(),
            "language": self._language,
            "sentences": list(dict.fromkeys(sentences)),
            "words": list(self._glosses.items()) if sentences else [],
            "head": None if head is None else _index(head, heads, "head"),
            "query": _index(query, len(view.tokens), "query"),
        }
        super().__init__(_setup=setup, _scene=self._make_scene(), _reply={"count": 0, "error": ""})
        self._loop = None
        with suppress(RuntimeError):
            self._loop = asyncio.get_running_loop()
        self.on_msg(self._receive)

    def __repr__(self) -> str:
        with speaking(self._language):
            return say("[The attention explorer appears here when you run the notebook.]")

    def _ipython_display_(self) -> None:
        """Show the widget and, hidden while the widget lives, a table that outlasts the kernel."""
        data, metadata = self._repr_mimebundle_() or ({}, {})
        if os.environ.get(stored.SWITCH):
            with speaking(self._language):
                metadata = {**metadata, stored.KEY: self._packed()}
        display(data, metadata=metadata, raw=True)
        if "JPY_SESSION_NAME" in os.environ:  # a notebook in Jupyter's own pages, which EITHER fits
            with speaking(self._language):
                display({"text/html": EITHER + self._as_table()}, raw=True)

    def _packed(self) -> str:
        """Every layer of every example. The one in view comes first, then that of the others."""
        readings = {self._text: self._reading}
        for text in self._setup["sentences"]:
            if self._read and text not in readings:
                readings[text] = self._read(text)
        scenes = [
            self._scene_of(text, reading, place, layer)
            for text, reading in readings.items()
            for place, view in enumerate(reading.views)
            for layer in range(len(view.layers))
        ]
        scenes.sort(key=lambda scene: (scene["view"], scene["layer"]) != (self._view, self._layer))
        return stored.pack(self._setup | {"texts": {}}, scenes)

    def _as_table(self) -> str:
        """HTML that needs no kernel, script or trust: the weights of the head that opens first."""
        view, head = self._reading.views[self._view], self._setup["head"]
        heads = view.layers[self._layer].weights
        weights = heads.mean(dim=0) if head is None else heads[head]
        queries, keys = weights.shape
        first = max(0, min(self._setup["query"] - MOST_SAVED // 2, queries - MOST_SAVED))
        weights = weights[first : first + MOST_SAVED]
        columns = sorted(weights.amax(dim=0).argsort(descending=True)[:MOST_SAVED].tolist())
        lines = [
            ["<th></th>", *(f"<th>{escape(some([view.key_tokens[j]]))}</th>" for j in columns)]
        ]
        for token, row in zip(view.tokens[first:], weights[:, columns].tolist(), strict=False):
            lines.append([f"<th>{escape(some([token]))}</th>", *map(_shaded, row)])
        rows = "".join(f"<tr>{''.join(line)}</tr>" for line in lines)

        about = [say("A row for each query, a column for each key"), view.name]
        if len(view.layers) > 1:
            about.append(f"{say('Layer')} {self._layer}")
        if len(heads) > 1:
            about.append(say("all heads") if head is None else say("head {head}", head=head))
        if max(queries, keys) > MOST_SAVED:
            part = say("{rows} of {queries} queries, and the {shown} strongest of {keys} keys")
            about.append(
                part.format(rows=len(weights), queries=queries, shown=len(columns), keys=keys)
            )
        caption = " · ".join(filter(None, [*about, self._reading.note]))
        way_back = say(
            "This table stands in for the attention explorer. To bring the explorer back, click "
            "this cell, choose Run → Run All Above Selected Cell, and then press Shift+Enter."
        )
        return (
            f'<div class="tfm-saved-explorer tex2jax_ignore mathjax_ignore"><p>{way_back}</p>'
            f"<table>{rows}</table><p>{escape(caption)}</p></div>"
        )

    def _receive(self, _: Any, request: dict[str, Any], buffers: Any) -> None:
        # A kernel may deliver this on a second thread while a cell trains the same model, or
        # draws random numbers. In the cells' own loop, it waits for its turn.
        if self._loop is not None and self._loop.is_running():
            self._loop.call_soon_threadsafe(self._answer, request)
        else:
            self._answer(request)

    def _answer(self, request: dict[str, Any]) -> None:
        error = ""
        with speaking(self._language), self.hold_sync():
            if "text" in request and self._read is not None:
                try:
                    self._reading = self._read(_checked(request["text"]))
                    self._text = request["text"]
                except ValueError as refusal:
                    error = str(refusal) or repr(refusal)
                except Exception as failure:  # raised here, it would reach only Jupyter's log
                    reason = f"{type(failure).__name__}: {failure}"
                    error = say("The model could not read this. {reason}", reason=reason)
            self._view = min(request.get("view", self._view), len(self._reading.views) - 1)
            layers = self._reading.views[self._view].layers
            self._layer = min(request.get("layer", self._layer), len(layers) - 1)
            self._scene = self._make_scene()
            self._reply = {"count": self._reply["count"] + 1, "error": error}

    def _make_scene(self) -> dict[str, Any]:
        return self._scene_of(self._text, self._reading, self._view, self._layer)

    def _scene_of(self, text: str, reading: Reading, place: int, layer: int) -> dict[str, Any]:
        view = reading.views[place]
        tensors = {name: x for name, x in vars(view.layers[layer]).items() if x is not None}
        warning = say("Not in the vocabulary, so read as the unknown token: {tokens}")
        if reading.left_out:
            warning = say("The model knows no such punctuation, so it was left out: {tokens}")
        strange = reading.left_out or reading.unknown
        return {
            "text": text,
            "note": reading.note,
            "unknown": reading.unknown,
            "warning": warning.format(tokens=some(strange)) if strange else "",
            "views": [other.name for other in reading.views],
            "view": place,
            "layers": len(view.layers),
            "layer": layer,
            "tokens": view.tokens,
            "keyTokens": view.key_tokens,
            "glosses": _glossed(view.tokens, self._glosses),
            "keyGlosses": _glossed(view.key_tokens, self._glosses),
            "writes": view.writes,
            "tensors": {
                name: {"shape": list(x.shape), "bytes": x.numpy().tobytes()}
                for name, x in tensors.items()
            },
        }


def _glossed(tokens: list[str], glosses: Mapping[str, str]) -> list[str]:
    """For each token, the gloss of the longest word that it is part of, from left to right."""
    found: list[str] = []
    longest = max(map(len, glosses), default=0)
    while (start := len(found)) < len(tokens):
        words = enumerate(accumulate(tokens[start : start + longest]), 1)
        count, gloss = max(((n, glosses[w]) for n, w in words if w in glosses), default=(1, ""))
        found += [gloss] * count
    return found


def _shaded(weight: float) -> str:
    depth = 0.7 * min(weight, 1) if weight > 0 else 0  # also for NaN
    return f'<td style="background-color: rgba(23, 128, 214, {depth:.2f})">{weight:.2f}</td>'


def _checked(text: str) -> str:
    if not text.strip():
        raise ValueError(say("Type a sentence first."))
    if len(text) > MAX_CHARACTERS:
        message = say("That is {n} characters, and the limit is {limit}. Shorten it.")
        raise ValueError(message.format(n=len(text), limit=MAX_CHARACTERS))
    return text


def _index(index: int, count: int, name: str) -> int:
    try:
        return range(count)[index]
    except (IndexError, TypeError):
        raise ValueError(f"{name} must be from 0 to {count - 1} here; got {index!r}.") from None


def texts() -> dict[str, str]:
    """The explorer's own words. The browser fills in their {fields}."""
    return {
        "title": say("Attention explorer"),
        "sentence": say("Sentence"),
        "show": say("Show"),
        "examples": say("Examples"),
        "words": say("Click to add a word"),
        "clear": say("Clear"),
        "waiting": say("Waiting for the kernel. If no cell is running, run this cell again."),
        "views": say("Kind of attention"),
        "layers": say("Layer"),
        "heads": say("Which head"),
        "allHeads": say("all heads"),
        "head": say("head {head}"),
        "queries": say("Queries: point at one, click to keep it, or use the arrow keys"),
        "keys": say("Keys, and the weight that each gets"),
        "keysMean": say("Keys, and the weight that each gets, as the mean of all heads"),
        "matrix": say("A row for each query, a column for each key"),
        "looks": say("“{query}” looks most at: {keys}"),
        "lookedAt": say("“{key}” ({weight})"),
        "comma": say(", "),
        "looksNowhere": say("“{query}” gives no key any weight."),
        "masked": say("masked"),
        "eachHead": say("Where “{query}” looks in each head. Choose a head to see the steps."),
        "strongest": say("These are the {shown} strongest of the {count} keys."),
        "onlyWeights": say(
            "Only the weights are known here, so there are no steps to show. The steps need the "
            "queries, keys and values of scaled dot-product attention."
        ),
        "steps": say("Step by step for “{query}”"),
        "allSteps": say("The steps of attention"),
        "stepScores": say("1 Scores"),
        "stepScale": say("2 Scale"),
        "stepMask": say("3 Mask"),
        "stepSoftmax": say("4 Softmax"),
        "stepSum": say("5 Weighted sum"),
        "aboutScores": say(
            "A score is the dot product of the query with one key: multiply their {width} numbers "
            "in pairs, and add up the products."
        ),
        "aboutScale": say(
            "Divide each score by √{width} = {root}, so that wider keys do not make larger scores."
        ),
        "aboutMask": say("The mask hides {hidden} of the {count} keys. Their scores become −∞."),
        "aboutNoMask": say("No key is hidden from this query, so the scores stay as they are."),
        "aboutSoftmax": say(
            "Raise e to the power of each score, and divide by the total. The weights sum to 1."
        ),
        "aboutEmpty": say("Every key is hidden, so all the weights are set to zero."),
        "aboutSum": say(
            "Multiply each value by its weight, and add them up. That is this head's output."
        ),
        "token": say("token"),
        "queryVector": say("the query"),
        "keyVector": say("key vector"),
        "score": say("dot product"),
        "scaled": say("scaled score"),
        "afterMask": say("after the mask"),
        "weight": say("weight"),
        "valueVector": say("value vector"),
        "product": say("weight × value"),
        "total": say("sum"),
        "part": say("numbers {first} to {last} of {width}"),
        "parts": say("Which numbers of the vectors to show"),
    }
