"""What `check` returns, and how it looks."""

import html
import re
from dataclasses import dataclass

COLOURS = {"passed": "#029e73", "not_attempted": "#949494", "wrong": "#d55e00", "error": "#d55e00"}
FORMULA = re.compile(r"\$|\\[(\[]|\\begin")  # how the formulas of a notebook start


@dataclass(frozen=True, repr=False)
class Feedback:
    """`status` is "passed", "not_attempted", "wrong" or "error".

    `mistake` is the code of the usual mistake that the answer makes, or None.
    """

    status: str
    message: str
    mistake: str | None = None

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.message

    def _repr_html_(self) -> str:
        verdict, _, evidence = self.message.partition("\n\n")
        details = f'<pre style="white-space: pre">{html.escape(evidence)}</pre>' if evidence else ""
        style = f"border-left: 4px solid {COLOURS[self.status]}; padding: 4px 10px"
        # The two classes stop a notebook from typesetting a learner's "$x$".
        classes = ' class="tex2jax_ignore mathjax_ignore"' if FORMULA.search(self.message) else ""
        return f'<div{classes} style="{style}">{html.escape(verdict)}{details}</div>'
