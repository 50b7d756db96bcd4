"""How much room a text takes in a table of fixed-width characters."""

import unicodedata


def text_width(text: str) -> int:
    """In columns, of which a Chinese character takes two."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)
