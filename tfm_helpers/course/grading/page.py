"""Plain HTML pages that load nothing. Every function here escapes the text that it is given."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from ...atomic import write_atomically
from ...language import current_language
from .notebook_file import Cell

MAX_TEXT = 20_000
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 58em; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.8em; font-size: 1.25em } h3, h4 { margin-bottom: .3em }
pre { background: #f4f5f7; padding: .6em; overflow-x: auto; font-size: 14px; line-height: 1.35 }
p, blockquote, td { white-space: pre-wrap; overflow-wrap: break-word } img { max-width: 100% }
blockquote { border-left: 4px solid #ccd; margin: .3em 0; padding: .2em .8em }
table { border-collapse: collapse; width: 100% } th { background: #e4eaf2 }
th, td { border: 1px solid #ccd; padding: .3em .6em; text-align: left; vertical-align: top }
.passed { color: #02734f } .failed, .note { color: #b34700 } .aside { color: #555 }
"""


def tag(name: str, text: object, style: str = "") -> str:
    opening = f'{name} class="{style}"' if style else name
    return f"<{opening}>{escape(_short(str(text)))}</{name}>"


def prose(markdown: str, style: str = "") -> str:
    """Formulas stay as their LaTeX, since drawing them would need a script."""
    return re.sub(
        r"`([^`\n]+)`|(?<![*a-zA-Z0-9)])\*\*(\w[^*`\n]*)\*\*", _marked, tag("p", markdown, style)
    )


def _marked(found: re.Match[str]) -> str:
    return f"<code>{found[1]}</code>" if found[1] else f"<b>{found[2]}</b>"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["".join(tag("th", text) for text in header)]
    lines += ["".join(tag("td", value) for value in row) for row in rows]
    return "<table>{}</table>".format("".join(f"<tr>{line}</tr>\n" for line in lines))


def quote(cells: list[Cell]) -> str:
    parts = []
    for cell in cells:
        parts.append(tag("blockquote", re.sub(r"!\[[^\]]*\]\(attachment:[^)]*\)", "", cell.text)))
        parts += [f'<img src="{escape(image)}" alt="">' for image in cell.images]
    return "".join(parts)


def write_page(path: Path, title: str, parts: list[str]) -> None:
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    lines = [
        f'<!DOCTYPE html><html lang="{current_language()}"><head>{head}{tag("title", title)}',
        f"<style>{STYLE}</style></head><body>{tag('h1', title)}",
        *parts,
        "</body></html>\n",
    ]
    write_atomically(path, "\n".join(lines).encode("utf-8", "replace"))


def _short(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]} […]"
