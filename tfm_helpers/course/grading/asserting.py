"""`check` in the form that an nbgrader test cell needs."""

import sys
from contextlib import redirect_stderr

from ..checking import check


class NotYet(AssertionError):
    """To nbgrader this is a failed test. The student sees only the advice."""

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


def assert_passes(name: str, answer: object) -> None:
    """Print the feedback if `answer` passes the exercise `name`; else raise AssertionError with it.

    Warnings go to stdout, since nbgrader gives no points to a cell that writes to stderr.
    """
    with redirect_stderr(sys.stdout):
        feedback = check(name, answer)
    if not feedback.passed:
        raise NotYet(feedback.message)
    print(feedback.message)
