"""How much room a text takes in fixed-width characters, and where its lines may break."""

import re
import unicodedata

# A line may break around a Chinese character and at a space, but keeps punctuation with its text.
PIECE = re.compile(r"\s*[（“]*(?:[^\s\u2e80-\uffef“”]+|\S)[，。、；：？！）”]*")


def text_width(text: str) -> int:
    """In columns, of which a Chinese character takes two."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def wrap_chinese(text: str, width: int, first_indent: str = "", later_indent: str = "") -> str:
    """Like textwrap.fill, which counts characters and not columns, and breaks only at spaces."""
    lines = [first_indent]
    for piece in PIECE.findall(re.sub(r"\s", " ", text)):
        if lines[-1].strip() and text_width(lines[-1] + piece) > width:
            lines.append(later_indent + piece.lstrip())
        else:
            lines[-1] += piece
    return "\n".join(lines)
