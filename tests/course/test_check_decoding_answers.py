"""Viterbi, the language model's loss, top-p and the sampling loop, written in other ways."""

import math

import pytest
import torch
import torch.nn.functional as F

import tfm_helpers as tfm


def scores_number_by_number(emissions, transitions):
    tags, steps = range(len(transitions)), transitions.tolist()
    best, came_from = [emissions[0].tolist()], [[0 for _ in tags]]
    for row in emissions[1:].tolist():
        ways = [max((best[-1][i] + steps[i][j] + row[j], i) for i in tags) for j in tags]
        best.append([score for score, _ in ways])
        came_from.append([i for _, i in ways])
    return torch.tensor(best), torch.tensor(came_from)


def viterbi_of_the_package(emissions, transitions):
    crf = tfm.CRF(len(transitions))
    crf.transitions.data = transitions
    return crf.decode(emissions[None])[0].tolist()


def loss_from_the_whole_text(model, ids):
    surprises = -model(ids)[:, :-1].log_softmax(-1).gather(2, ids[:, 1:, None])[..., 0]
    return surprises[ids[:, 1:] != 0].mean()


def top_p_in_a_loop(probabilities, p):
    kept = torch.zeros_like(probabilities)
    for row, chances in enumerate(probabilities.tolist()):
        mass = 0.0
        for token in sorted(range(len(chances)), key=chances.__getitem__, reverse=True):
            if mass < p:
                kept[row, token] = chances[token]
                mass += chances[token]
    return F.normalize(kept, p=1)


def sample_from_a_distribution(model, ids, steps, cache, banned, temperature=1.0, cut=None):
    text = ids
    for step in range(steps):
        logits = model(text[:, -1:] if step else text, cache=cache)[:, -1]
        logits = logits.index_fill(1, torch.tensor(banned), -math.inf)
        chances = (cut or torch.clone)((logits / temperature).softmax(-1))
        text = torch.column_stack([text, torch.distributions.Categorical(chances).sample()])
    return text[:, -steps:]


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("viterbi_scores", scores_number_by_number),
        ("viterbi", viterbi_of_the_package),
        ("language_model_loss", loss_from_the_whole_text),
        ("top_p", top_p_in_a_loop),
        ("top_p", lambda chances, p: tfm.sampling_probabilities(chances.log(), top_p=p - 1e-6)),
        ("sampling_loop", sample_from_a_distribution),
    ],
)
def test_another_right_answer_passes(name, answer):
    feedback = tfm.check(name, answer)
    assert feedback.passed, feedback.message
