"""`check` in the form that an nbgrader test cell needs."""

import sys
from contextlib import redirect_stderr
from typing import Any

from ..checking import check


def assert_passes(name: str, answer: Any) -> None:
    """Print the feedback if `answer` passes the exercise `name`; else raise AssertionError with it.

    Warnings go to stdout, since nbgrader gives no points to a cell that writes to stderr.
    """
    with redirect_stderr(sys.stdout):
        feedback = check(name, answer)
    if not feedback.passed:
        raise AssertionError(feedback.message)
    print(feedback.message)
