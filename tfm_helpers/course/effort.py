"""How much work a call does. It is counted and not timed, so that every machine agrees."""

import sys
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import FrameType

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .exercise import Case
from .running import Call, Function, run

OPERATION = 40  # a line of Python is one step, and a tensor operation takes about this many
PATIENCE = 50_000_000  # steps, which are enough for a loop over single numbers
LISTING = 100_000  # fewer than the possibilities of an exercise's `listable` case
# Their lines are not counted, since they differ between versions. Nor is a call stopped among them,
# which would leave a `with` half undone.
LIBRARIES = (
    "<frozen",
    str(Path(tracemalloc.__file__).parent),
    str(Path(torch.__file__).parents[1]),
    __file__,
)


class _Stopped(BaseException):
    """An answer's own `except Exception` must not catch this."""


class Effort(TorchFunctionMode):
    """Runs a function on a case, and stops it after `limit` steps."""

    def __init__(self, limit: int = PATIENCE) -> None:
        super().__init__()
        self.limit, self.steps, self.largest_tensor = limit, 0, 0

    @property
    def stopped(self) -> bool:
        return self.steps > self.limit

    def run(self, function: Function, case: Case) -> Call:
        def counted(*arguments: object) -> object:
            debugger = sys.gettrace()
            with self:
                sys.settrace(self._line)
                try:
                    return function(*arguments)
                finally:
                    sys.settrace(debugger)

        return run(counted, case)

    def _line(self, frame: FrameType, event: str, argument: object) -> Callable | None:
        if frame.f_code.co_filename.startswith(LIBRARIES):
            return None
        self.steps += 1
        if self.stopped and event == "line":
            raise _Stopped
        return self._line

    def __torch_function__(
        self,
        func: Function,
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        self.steps += OPERATION
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor):
            self.largest_tensor = max(self.largest_tensor, result.numel())
        return result


def lists_everything(answer: Function, case: Case) -> bool:
    """Whether it goes through a `listable` case's possibilities in a loop, a tensor or a list.

    This must be known beforehand: at real size such a list would fill the memory in one step.
    """
    effort, was_tracing = Effort(LISTING), tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        effort.run(answer, case)
        pointers = (tracemalloc.get_traced_memory()[1] - before) // 8
    finally:
        if not was_tracing:
            tracemalloc.stop()
    return max(effort.steps, effort.largest_tensor, pointers) > LISTING
