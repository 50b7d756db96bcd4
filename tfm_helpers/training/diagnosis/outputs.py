"""Two checks that only look at the output: does it repeat, and is it made of logits?"""

from ...language import say
from .report import CannotRun, Outcome
from .subject import Subject, gap


def eval_randomness(subject: Subject) -> Outcome:
    ids, runs = subject.ids, 0
    for grad in (False, True):
        first = subject.scored(subject.read(ids, grad=grad), ids)
        # A model that skips a layer now and then needs many runs to give itself away.
        for seed in range(1, 25 if subject.drew_random_numbers else 2):
            change = gap(first, subject.scored(subject.read(ids, grad=grad, seed=seed), ids))
            if change > subject.repeatable(first):
                return True, say(
                    "In eval mode, two runs on the same ids differ by {change:.2g}.", change=change
                )
            runs += 1
    return False, say("In eval mode, {runs} repeated runs gave the same logits.", runs=runs)


def output_is_probabilities(subject: Subject) -> Outcome:
    logits = subject.read(subject.ids)
    rows = subject.scored(logits, subject.ids)
    rows = rows[rows.isfinite().all(dim=-1)]
    if not len(rows):
        raise CannotRun(say("There is no finite output to look at."))
    if rows.min() >= 0:
        sums = {say("the classes"): rows.sum(dim=-1)} if logits.size(-1) > 1 else {}
        if logits.dim() == 3 and logits.size(1) > 1:
            sums[say("the length")] = logits.sum(dim=1)
        if len(logits) > 1:
            sums[say("the batch")] = logits.sum(dim=0)
        for axis, total in sums.items():
            if (total - 1).abs().max() < max(1e-4, 2 * subject.epsilon):
                return True, say("No output is negative, and they sum to 1 over {axis}.", axis=axis)
    return False, say(
        "The outputs run from {low:.2g} to {high:.2g}.", low=rows.min(), high=rows.max()
    )
