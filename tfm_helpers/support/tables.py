"""Tables as Markdown, for notebooks and docs, and as aligned columns, for a terminal."""

from collections.abc import Iterable, Sequence


class Markdown(str):
    """Text that a notebook renders, and a terminal prints as it is."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return str(self)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Markdown:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return Markdown("\n".join(f"| {' | '.join(line)} |" for line in cells))


def aligned(rows: Sequence[Sequence[str]], gap: str = "  ") -> str:
    """Columns flush left, where a Chinese character is two columns wide."""
    from wcwidth import ljust, width

    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    return "\n".join(gap.join(map(ljust, row, widths)).rstrip() for row in rows)
