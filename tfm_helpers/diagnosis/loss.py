"""What goes into the loss: the outputs, the shift of the targets, and the first weights."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..support.language import say
from .report import CannotRun, Outcome, sentences
from .subject import BANNED, Subject

IGNORE = -100  # the target that cross-entropy skips


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(_counted(logits, targets), targets[targets != IGNORE])


def _counted(logits: Tensor, targets: Tensor) -> Tensor:
    """The logits of the targets that count. A single logit is that of class 1 against class 0."""
    logits = logits[targets != IGNORE].float()
    return F.pad(logits, (1, 0)) if logits.size(-1) == 1 else logits


def need_targets(subject: Subject, targets: Tensor | None) -> Tensor:
    if subject.caller.headless:
        raise CannotRun(say("The model has no head: it returns hidden states, and no logits."))
    if targets is None or (targets == IGNORE).all():
        raise CannotRun(say("It needs targets."))
    return targets


def output_is_probabilities(subject: Subject) -> Outcome:
    logits = subject.read(subject.batch)
    rows = subject.scored(logits, subject.batch)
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


# ---- The targets of a next-token model


def tokens_ahead(subject: Subject, shift: int) -> Tensor:
    """For each place, the token that stands `shift` places later, if both are real."""
    ids, real = subject.batch["ids"].long(), subject.real(subject.batch)
    tokens = F.pad(ids.masked_fill(~real, IGNORE), (abs(shift), abs(shift)), value=IGNORE)
    return tokens.narrow(1, abs(shift) + shift, ids.size(1)).masked_fill(~real, IGNORE)


def shift_of(subject: Subject, targets: Tensor) -> tuple[int | None, float]:
    """How far ahead in the ids the targets stand, if they are its tokens, and what share do."""
    shares = {}
    for shift in (1, 0, -1, 2):  # of equals, the first wins
        tokens = tokens_ahead(subject, shift)
        both = (tokens != IGNORE) & (targets >= 0)
        if both.sum() >= (1 if shift == 1 else 3):  # fewer could agree by chance
            shares[shift] = (tokens == targets)[both].float().mean().item()
    best = max(shares, key=shares.__getitem__, default=1)
    return best if shares.get(best, 0) >= 0.8 else None, shares.get(best, 0)


def asks_for_next_token(subject: Subject, targets: Tensor) -> bool:
    """Whether the targets are the next tokens, at too many different ones to be so by chance."""
    if targets.shape != subject.batch["ids"].shape or len(targets[targets >= 0].unique()) < 5:
        return False
    return shift_of(subject, targets) == (1, 1.0)


def unshifted_targets(subject: Subject, targets: Tensor | None) -> Outcome:
    shift, share = shift_of(subject, need_targets(subject, targets))
    if shift is None:
        raise CannotRun(say("The targets are not tokens of ids, so their shift cannot be told."))
    evidence = {
        1: say("{share:.0%} of the targets are the next token.", share=share),
        0: say("The targets are not shifted: {share:.0%} are the input itself.", share=share),
        -1: say(
            "The targets are shifted the wrong way: {share:.0%} are the token before.", share=share
        ),
        2: say("The targets are shifted twice: {share:.0%} are the token after next.", share=share),
    }[shift]
    if shift == 0 and subject.caller.shifts_labels:
        remark = say(
            "Only labels= in transformers takes them so, because it shifts them itself. "
            "For a loss of your own, and for diagnose, shift them."
        )
        return True, sentences(evidence, remark)
    return shift != 1, evidence


# ---- The first loss


def bad_initialisation(subject: Subject, targets: Tensor | None, causal: bool) -> Outcome:
    if "non_finite" in subject.found:
        raise CannotRun(say("Training would meet NaN or infinity. Mend non_finite first."))
    if causal and len(subject.shape) == 3 and subject.batch["ids"].max() < subject.shape[-1]:
        copied = targets is not None and (targets == tokens_ahead(subject, 0)).all()
        if targets is None or copied or "unshifted_targets" in subject.found:
            targets = tokens_ahead(subject, 1)  # a tied head is good at repeating its input
    targets = need_targets(subject, targets)
    logits = subject.run(subject.batch, grad=False)
    loss, logits = cross_entropy(logits, targets).item(), _counted(logits, targets)
    logits = logits[:, (logits > BANNED).any(dim=0)]
    chance = math.log(max(2, logits.size(-1)))
    evidence = say(
        "The loss is {loss:.3g}, where equal odds for {classes:,} classes give {chance:.3g}.",
        loss=loss,
        classes=logits.size(-1),
        chance=chance,
    )
    # The mean loss over all possible targets shows whether these few were just unlucky.
    typical = -logits.log_softmax(dim=-1).mean().item()
    if min(loss, typical) <= chance + min(max(chance, 1), 3):
        return False, evidence
    if not _untrained(
        subject.model, subject.shape[-1]
    ):  # a trained model can be sure and wrong on strange data
        raise CannotRun(
            sentences(evidence, say("But the weights look trained, so this is no first loss."))
        )
    return True, evidence


def _untrained(model: nn.Module, classes: int) -> bool:
    """A norm's gains all start equal, and any training parts them but leaves them positive."""
    norms = [module for module in model.modules() if "norm" in type(module).__name__.lower()]
    gains = [gain for norm in norms for gain in list(norm.parameters())[:1] if gain.requires_grad]
    if gains:
        redrawn = 0.3 < torch.cat([gain.flatten() < 0 for gain in gains]).float().mean() < 0.7
        return bool(redrawn) or all(gain.min() == gain.max() for gain in gains)
    # With no norm to go by: some layer magnifies its input, and no matrix has a learned direction.
    linear = [module.weight for module in model.modules() if isinstance(module, nn.Linear)]
    matrices = [p.detach().float() for p in model.parameters() if p.dim() == 2 and p.requires_grad]
    if all(len(weight) != classes for weight in linear):  # the head is x @ embedding.weight.T
        linear += [matrix for matrix in matrices if len(matrix) == classes]
    large = any(weight.std() * weight.size(1) ** 0.5 > 2.5 for weight in linear)
    return large and all(map(_is_noise, matrices))


def _is_noise(matrix: Tensor) -> bool:
    """The largest singular value of random numbers is about std · (√rows + √columns)."""
    edge = matrix.square().mean().sqrt() * sum(size**0.5 for size in matrix.shape)
    return bool(torch.linalg.matrix_norm(matrix, 2) <= 1.15 * edge)
