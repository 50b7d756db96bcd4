"""The language in which the helpers give feedback and label their diagrams.

The code holds the English. The files in zh/, and each chapter's *.zh.toml, map it to Chinese.
"""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from .material import material_files

LANGUAGES = ("en", "zh")
_language = "en"


def set_language(language: str) -> None:
    """Choose "en" or "zh" for all that the helpers print and draw."""
    global _language
    if language not in LANGUAGES:
        raise ValueError(f'The language must be "en" or "zh", not {language!r}.')
    _language = language


def current_language() -> str:
    return _language


@contextmanager
def speaking(language: str) -> Iterator[None]:
    before = _language
    set_language(language)
    try:
        yield
    finally:
        set_language(before)


def say(english: str, /, **fields: object) -> str:
    """The text in the chosen language, with its {fields} filled in."""
    text = chinese().get(english, english) if _language == "zh" else english
    return text.format(**fields) if fields else text


def wanted_glosses(gloss: Mapping[str, str]) -> dict[str, str]:
    """All of them, except that a reader of Chinese needs no English under a Chinese label."""
    return {
        label: text
        for label, text in gloss.items()
        if _language == "en" or str(label).isascii() or not str(text).isascii()
    }


@cache
def chinese() -> dict[str, str]:
    texts: dict[str, str] = {}
    for file in translation_files():
        texts |= tomllib.loads(file.read_text(encoding="utf-8"))
    return texts


def translation_files() -> list[Path]:
    return [*sorted(Path(__file__).parents[1].glob("zh/*.toml")), *material_files("*.zh.toml")]
