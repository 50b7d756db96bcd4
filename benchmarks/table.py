"""The form in which the benchmarks report."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]]


def target(text: str, met: bool) -> str:
    return f"{text}: {'met' if met else 'missed'}"
