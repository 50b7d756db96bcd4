"""The explorer's half in the kernel. The browser asks for a sentence or a layer, and gets one."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from ...language import current_language, say, speaking
from .readers import Reader
from .reading import Reading
from .texts import texts
from .typed import some

HERE = Path(__file__).parent
MAX_CHARACTERS = 5000


def _script() -> str:
    """A widget gets one module, so the files are joined and their imports dropped."""
    files = [HERE / f"{name}.js" for name in ("parts", "pictures", "steps", "explorer")]
    joined = "\n".join(file.read_text(encoding="utf-8") for file in files)
    return re.sub(r"^import .*\n", "", joined, flags=re.MULTILINE)


class Explorer(anywidget.AnyWidget):
    """Made by `plots.explore`."""

    _esm = _script()
    _css = (HERE / "explorer.css").read_text(encoding="utf-8")
    _setup = traitlets.Dict().tag(sync=True)  # what never changes
    _scene = traitlets.Dict().tag(sync=True)  # the tokens, and one layer's numbers as bytes
    _reply = traitlets.Dict().tag(sync=True)  # changes after every request

    def __init__(
        self,
        source: Reading | Reader,
        sentences: list[str],
        layer: int,
        head: int | None,
        query: int,
    ):
        self._language, self._view = current_language(), 0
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
        reading = self._reading
        view = reading.views[self._view]
        tensors = {name: x for name, x in vars(view.layers[self._layer]).items() if x is not None}
        warning = say("Not in the vocabulary, so read as the unknown token: {tokens}")
        return {
            "text": self._text,
            "note": reading.note,
            "unknown": reading.unknown,
            "warning": warning.format(tokens=some(reading.unknown)) if reading.unknown else "",
            "views": [other.name for other in reading.views],
            "view": self._view,
            "layers": len(view.layers),
            "layer": self._layer,
            "tokens": view.tokens,
            "keyTokens": view.key_tokens,
            "writes": view.writes,
            "tensors": {
                name: {"shape": list(x.shape), "bytes": x.numpy().tobytes()}
                for name, x in tensors.items()
            },
        }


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
