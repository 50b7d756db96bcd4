"""The ways in which a run ends early: Stop, NaN, or too little memory. Each says what to do."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from .history import Best, History
from .language import say

OUT_OF_MEMORY = """Training ran out of memory at step {step}. The cures (chapter 10):
  - A smaller batch. With accumulate=N, N small batches give the gradient of one big one.
  - Shorter padding: a lower max_len, per-batch padding, and sort_by_length=True.
  - Mixed precision: precision='bf16' or 'fp16'.
  - Activation checkpointing: checkpoint_activations=True."""


class NonFiniteLossError(FloatingPointError):
    """Training met NaN or infinity. `step` says when, and `history` holds the run until then."""

    def __init__(self, what: str, step: int, history: History):
        super().__init__(
            say(
                "{what} at step {step}. The likely causes, commonest first:\n"
                "  - The learning rate is too high: divide lr by 10, or lengthen the warm-up.\n"
                "  - A hand-written softmax met a fully masked row, such as an empty text.\n"
                "  - The inputs hold NaN, or the loss takes log(0) or averages over no targets.\n"
                "  - fp16 overflowed: use precision='bf16' or 'fp32'.\n"
                "diagnose(model, ids) names the first module that makes such a value.",
                what=what,
                step=step,
            )
        )
        self.what, self.step, self.history = what, step, history

    def __reduce__(self) -> tuple[type, tuple[str, int, History]]:
        return type(self), (self.what, self.step, self.history)


class NotFinite(Exception):
    """A step met NaN or infinity. `ending_well` adds the step's number and the likely causes."""


@contextmanager
def ending_well(model: nn.Module, history: History, best: Best) -> Iterator[None]:
    """However the block ends, the model is left in eval mode, with its best weights."""
    try:
        yield
    except KeyboardInterrupt:
        history.stopped = "interrupted"
        if best.epoch:
            message = say(
                "Stopped after {steps} steps. The model holds the weights of its best epoch, "
                "{epoch}. Its training is not finished: run the cell again before you go on."
            )
        else:
            message = say(
                "Stopped after {steps} steps. The model holds its latest weights. "
                "Its training is not finished: run the cell again before you go on."
            )
        message = message.format(steps=len(history.step_loss), epoch=best.epoch)
        raise interruption(message, history=history) from None
    except NotFinite as error:
        history.stopped = "non_finite"
        raise NonFiniteLossError(str(error), len(history.step_loss) + 1, history) from None
    except (RuntimeError, MemoryError) as error:
        if not _is_out_of_memory(error):
            raise
        raise torch.OutOfMemoryError(say(OUT_OF_MEMORY, step=len(history.step_loss) + 1)) from error
    finally:
        if best.epoch:
            model.load_state_dict(best.weights)
            history.best_epoch = best.epoch
        model.zero_grad()
        model.eval()


def interruption(message: str, **kept: object) -> KeyboardInterrupt:
    """Stop must reach the notebook, or the cell and those queued behind it would go on.

    What was `kept` goes along as attributes, and the notebook shows the message alone.
    """
    stop = KeyboardInterrupt(message)
    vars(stop).update(kept, _render_traceback_=partial(list, [message]))
    return stop


def check_number(number: float, name: str) -> None:
    if not math.isfinite(number):
        raise NotFinite(say("The {name} became {number}", name=say(name), number=number))


def check_finite(logits: Tensor) -> Tensor:
    """An argmax over NaN would pass for an answer. −∞ only rules a choice out, and may stay."""
    if logits.numel() and not logits.is_meta and not logits.amax(dim=-1).isfinite().all():
        raise ValueError("The model's logits are not finite. Check it with diagnose().")
    return logits


def _is_out_of_memory(error: BaseException) -> bool:
    """CUDA, MPS and the CPU each say it in their own way."""
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)
