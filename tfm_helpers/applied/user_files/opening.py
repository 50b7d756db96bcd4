"""From a path to bytes, and from bytes to text."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...support.language import say

MAX_BYTES = 200_000_000
NOT_TEXT = "It is not a text file, or it is damaged. Save the data as .csv or .xlsx."
OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "It is an old .xls workbook, or has a password. Save it as plain .xlsx.",
    b"\x1f\x8b": "It is compressed with gzip. Unpack it first.",
    b"%PDF-": NOT_TEXT,
    b"{\\rtf": "It is rich text. Save it as plain text.",
    b"PAR1\x15": "It is a Parquet file. Convert it with pandas, as in "
    'pandas.read_parquet(path).to_csv("data.csv", index=False).',
}
# Files in these say what they are, by a byte-order mark or their zero bytes.
SELF_EVIDENT = ("utf-8-sig", "utf-16", "utf-32")
# Of chardet's other answers only these are acted on. It must still choose among all encodings:
# offered only these, it calls Korean GBK, and French Big5. Big5 is read as Windows writes it.
TRUSTED = {"gb18030": "gb18030", "big5hkscs": "cp950"}
MIN_CONFIDENCE = 0.06  # Big5 with a sign such as € comes back as GBK, at up to 0.02


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[tuple[Path, bytes]]:
    """The file and its bytes. A ValueError raised meanwhile gets the file's name in front."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f'path must name a file, such as "reviews.csv"; got {path!r:.60}.')
    file = Path(path).expanduser()
    if not file.exists():
        raise FileNotFoundError(
            say(
                "There is no file '{file}'. A relative path starts from '{folder}'.",
                file=file,
                folder=Path.cwd(),
            )
        )
    try:
        yield file, _read_bytes(file)
    except ValueError as error:
        raise ValueError(
            say("Cannot read '{name}'. {error}", name=file.name or file, error=error)
        ) from error.__cause__


def _read_bytes(file: Path) -> bytes:
    if file.is_dir() and any(file.glob("*/[!.]*")):
        raise ValueError(
            say(
                "It is a folder of folders. If there is a folder for each class and a file for "
                "each text, make the rows yourself:\n"
                '  [(f.read_text("utf-8"), f.parent.name) for f in '
                'sorted(Path({folder!r}).glob("*/*.txt"))]\n'
                "Otherwise name one file.",
                folder=str(file),
            )
        )
    if not file.is_file():
        raise ValueError(
            say("It is a folder, or something else that is not a file. Name one file.")
        )
    if (size := file.stat().st_size) > MAX_BYTES:
        raise ValueError(
            say(
                "It has {size:,} bytes, and the limit is {limit} MB. Save a random sample of its "
                "rows, or only the text and label columns.",
                size=size,
                limit=MAX_BYTES // 10**6,
            )
        )
    data = file.read_bytes()
    for start, advice in OTHER_FORMATS.items():
        if data.startswith(start):
            raise ValueError(say(advice))
    return data


def to_text(data: bytes, encoding: str | None) -> str:
    """The text, with \\n for every line ending."""
    import chardet

    if not isinstance(encoding, str | None):
        raise ValueError(f'encoding must be a name, such as "gb18030"; got {encoding!r:.60}.')
    found = chardet.detect(
        data, max_bytes=len(data) + 1, compat_names=False, no_match_encoding=None
    )
    guess = found["encoding"] or ""
    trusted = TRUSTED.get(guess) if found["confidence"] >= MIN_CONFIDENCE else None
    chosen = guess if guess.startswith(SELF_EVIDENT) else encoding or trusted or "utf-8"
    try:
        text = data.decode(chosen)
    except LookupError:
        raise ValueError(
            say('There is no encoding={encoding!r}. Try "gb18030" or "big5".', encoding=encoding)
        ) from None
    except UnicodeDecodeError as error:
        if not guess and b"\0" in data:
            raise ValueError(
                say("{not_text} If it is text, name its encoding=.", not_text=say(NOT_TEXT))
            ) from None
        line = _unix_lines(data[: error.start].decode(chosen, "replace")).count("\n") + 1
        raise ValueError(
            say(
                "Line {line} is not valid {chosen}, so the file has another encoding or is "
                'damaged there. Repair the line, or name the encoding: encoding="gb18030" for '
                'GBK, "cp950" for Big5, "cp1252" for Western European, or "cp932" for Shift-JIS.',
                line=line,
                chosen=chosen,
            )
        ) from None
    if 10 * text.count("\0") > len(text):
        raise ValueError(
            say("{not_text} If it is text, name its encoding=.", not_text=say(NOT_TEXT))
        )
    return _unix_lines(text.lstrip("\ufeff").rstrip("\x1a"))  # DOS ends a file with Ctrl-Z


def _unix_lines(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
