"""Gather the chapters' verdicts into docs/rules-of-thumb.md."""

import re
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "rules-of-thumb.md"
KINDS = "holds|did not hold here|needs a GPU and was not tested here"
VERDICT = re.compile(rf"\*\*Rule of thumb:\*\* (.+?) \*\*Verdict: ((?:{KINDS}).*?)\*\* (.+)")
HEADER = """# Rules of thumb

Advice about Transformers is often repeated and seldom tested. Each rule here is put to an
experiment in its chapter, with small models on a CPU, so a verdict says what happens at that scale.
`python run.py refresh` makes this page from the notebooks.
"""


def parse(cell: str) -> tuple[str, ...]:
    """The rule, the verdict and the evidence in a cell tagged `verdict`."""
    found = VERDICT.fullmatch(" ".join(re.sub(r"^>", "", cell, flags=re.MULTILINE).split()))
    if not found:
        raise ValueError(f"Not a verdict in the form of docs/adding-a-chapter.md:\n{cell}")
    return found.groups()


def page() -> str:
    lines = [HEADER]
    for path in sorted((ROOT / "notebooks").glob("*.ipynb")):
        cells = nbformat.read(path, as_version=4).cells
        verdicts = [parse(c.source) for c in cells if "verdict" in c.metadata.get("tags", [])]
        if not verdicts:
            continue
        title = cells[0].source.splitlines()[0].removeprefix("# ")
        lines += [f"## [{title}](../notebooks/{path.name})\n"]
        lines += ["| Rule | Verdict | Evidence |", "|---|---|---|"]
        for rule, verdict, evidence in verdicts:
            parts = (rule, verdict[0].upper() + verdict[1:], evidence)
            lines.append("| " + " | ".join(part.replace("|", r"\|") for part in parts) + " |")
        lines.append("")
    return "\n".join(lines)


def write() -> None:
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
