"""The form in which the benchmarks report."""

from collections.abc import Iterable, Sequence

from tfm_helpers.support.tables import markdown_table


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return markdown_table(header, rows).splitlines()


def target(text: str, met: bool) -> str:
    return f"{text}: {'met' if met else 'missed'}"
