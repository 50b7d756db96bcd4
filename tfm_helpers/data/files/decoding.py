"""From bytes to text.

Most GBK is also valid Big5, and the other way round, so "it decodes" proves nothing, and a general
detector goes wrong when only the labels are Chinese. But the wrong reading gives rare characters.
Both standards list their everyday characters in one block, and the right reading stays inside it.
"""

import codecs
import re
from functools import cache
from itertools import islice

MARKS = {  # UTF-32 comes first because its mark starts with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
NOT_TEXT = "It is not a text file, or it is damaged. Save the data as .csv or .xlsx."


def decode(data: bytes, encoding: str | None) -> tuple[str, list[str]]:
    """The text, with \\n for every line ending, and any notes for the user."""
    marked = next((name for mark, name in MARKS.items() if data.startswith(mark)), None)
    unordered = encoding is not None and re.fullmatch(r"(?i)utf[-_]?16", encoding)
    named = marked or (_utf16(data[:100_000]) if unordered else None) or encoding
    chosen, sure = (named, True) if named else _detect(data)
    try:
        text = data.decode(chosen).lstrip("\ufeff").rstrip("\x1a")  # DOS ends a file with Ctrl-Z
    except LookupError:
        raise ValueError(f'There is no encoding={encoding!r}. Try "gb18030" or "big5".') from None
    except UnicodeDecodeError as error:
        line = _unix_lines(data[: error.start].decode(chosen, "replace")).count("\n") + 1
        raise ValueError(
            f"Line {line} is not valid {chosen}. The file may be cut short or mix two encodings: "
            "repair that line, or name the right encoding with encoding=."
        ) from None
    if _is_binary(text):
        raise ValueError(f"{NOT_TEXT} If it is text, name its encoding with encoding=.")
    note = f"It is not UTF-8, and was read as {chosen}. If characters look wrong, set encoding=."
    return _unix_lines(text), [] if sure else [note]


def _unix_lines(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _is_binary(text: str) -> bool:
    return len(CONTROL.findall(text[:100_000])) > 2 + min(len(text), 100_000) // 50


def _detect(data: bytes) -> tuple[str, bool]:
    """The encoding, and whether that is certain."""
    try:
        data.decode("utf-8")
        valid = True
    except UnicodeDecodeError:
        valid = False
    zeros = data.count(b"\0")  # UTF-16 has one in every ASCII character
    if valid and 10 * zeros <= len(data):
        return "utf-8", True
    if zeros and (wide := _utf16(data[:100_000])):
        return wide, True
    return _older_encoding(data)


def _utf16(data: bytes) -> str | None:
    """In the right byte order line breaks and delimiters appear, and in the wrong one none do."""
    texts = {name: data.decode(name, "replace") for name in ("utf-16-le", "utf-16-be")}
    counts = {name: len(re.findall(r"[\n\r\t,; ]", text)) for name, text in texts.items()}
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] > texts[best][:-1].count("\ufffd") // 2 else None


def _older_encoding(data: bytes) -> tuple[str, bool]:
    if _is_binary(data[:100_000].decode("latin-1")):
        raise ValueError(NOT_TEXT)
    # No byte of a character is below 0x30 in these encodings, so none is cut in two.
    runs = islice(re.finditer(rb"[\x80-\xff][\x30-\xff]*", data), 2000)
    sample = b" ".join(run[0][:600] for run in runs)
    # Korean is here because it would pass for everyday Chinese, and UTF-8 in case it is damaged.
    names = ("gb18030", "cp950", "cp1252", "cp949", "utf-8")
    rare = {name: _rare_share(sample.decode(name, "replace"), name) for name in names}
    best = min(names, key=rare.__getitem__)
    close = [name for name in names if rare[name] <= 2 * rare[best] + 0.08]
    if rare[best] > 0.25:
        raise ValueError(
            f"It is not in UTF-8, UTF-16, GBK or Big5. Name its encoding{_suggestion(data)}."
        )
    if close == ["gb18030", "cp949"] and len(set(sample.decode("gb18030", "replace"))) < 20:
        return "gb18030", False  # a few labels are too little to rule Korean out
    if len(close) > 1:
        starts = {name: sample.decode(name, "replace")[:20] for name in close}
        readings = "; ".join(f'encoding="{name}" gives {text!r}' for name, text in starts.items())
        raise ValueError(f"Its encoding is ambiguous: {readings}. Pass the right one.")
    return best, best != "cp1252"  # its Central European and Mac cousins look much the same


def _rare_share(text: str, encoding: str) -> float:
    """The share of the characters beyond ASCII that would be unusual in this encoding."""
    if encoding == "cp1252":  # accented letters seldom come three in a row
        text = re.sub(r"[^\x00-\x7f]{3,}", lambda run: "\ufffd" * len(run[0]), text)
    characters = [c for c in text if not c.isascii()]
    different = "".join(set(characters)).encode("cp950", "ignore")
    if encoding == "cp950" and len(different) >= 24 and min(different) >= 0x80:
        return 1.0  # two in five Big5 characters end in an ASCII byte; in Japanese EUC none does
    if encoding == "utf-8":
        rare = sum("\u00ff" < c < "\u0800" or c == "\ufffd" for c in characters)
    else:
        everyday = _everyday()[encoding]
        rare = sum(c not in everyday and not "\U0001f000" <= c <= "\U0001faff" for c in characters)
    return rare / max(1, len(characters))


@cache
def _everyday() -> dict[str, set[str]]:
    def block(encoding: str, first: int, last: int) -> set[str]:
        codes = (code.to_bytes(2).decode(encoding, "ignore") for code in range(first, last + 1))
        return set("".join(codes))

    punctuation = block("gb2312", 0xA1A1, 0xA1BF) | block("gb2312", 0xA3A1, 0xA3FE) | set("·—€")
    traditional = block("cp950", 0xA440, 0xC67E) | punctuation
    return {
        "gb18030": block("gb2312", 0xB0A1, 0xD7F9) | traditional,
        "cp950": traditional | block("cp950", 0xA140, 0xA1AC),
        "cp949": block("euc_kr", 0xB0A1, 0xC8FE),
        "cp1252": set("àáâãäåæçèéêëìíîïñòóôõöøùúûüßœÀÁÄÅÇÈÉÍÑÓÖØÚÜ‘’“”–—…•£€¥°©®™«»¿¡½×´\xa0"),
    }


def _suggestion(data: bytes) -> str:
    from charset_normalizer import from_bytes

    guess = from_bytes(data[:100_000].rsplit(b"\n", 1)[0]).best()
    return f', which may be encoding="{guess.encoding}"' if guess else " with encoding="
