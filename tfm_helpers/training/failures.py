"""The two ways in which training stops with an error, and what to try."""

from functools import partial

from .history import History


class NonFiniteLossError(FloatingPointError):
    """Training met NaN or infinity. `step` says when, and `history` holds the run until then."""

    def __init__(self, what: str, step: int, history: History):
        super().__init__(
            f"{what} at step {step}. The likely causes, commonest first:\n"
            "  - The learning rate is too high: divide lr by 10, or lengthen the warm-up.\n"
            "  - A hand-written softmax met a fully masked row, such as an empty text.\n"
            "  - The inputs hold NaN, or the loss takes log(0) or averages over no targets.\n"
            "  - fp16 overflowed: use precision='bf16' or 'fp32'.\n"
            "diagnose(model, ids) names the first module that makes such a value."
        )
        self.what, self.step, self.history = what, step, history

    def __reduce__(self) -> tuple[type, tuple[str, int, History]]:
        return type(self), (self.what, self.step, self.history)


def interruption(message: str, **kept: object) -> KeyboardInterrupt:
    """Stop must reach the notebook, or the cell and those queued behind it would go on.

    What was `kept` goes along as attributes, and the notebook shows the message alone.
    """
    stop = KeyboardInterrupt(message)
    vars(stop).update(kept, _render_traceback_=partial(list, [message]))
    return stop


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA, MPS and the CPU each say it in their own way."""
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


OUT_OF_MEMORY = """Training ran out of memory at step {step}. The cures (chapter 10):
  - A smaller batch. With accumulate=N, N small batches give the gradient of one big one.
  - Shorter padding: a lower max_len, per-batch padding, and sort_by_length=True.
  - Mixed precision: precision='bf16' or 'fp16'.
  - Activation checkpointing: checkpoint_activations=True."""
