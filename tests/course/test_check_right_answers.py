"""Right answers that look nothing like the folded solutions must pass."""

import math
import statistics
from collections import Counter
from fractions import Fraction
from functools import partial, reduce
from itertools import pairwise

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tfm_helpers import check
from tfm_helpers.course.checking import REALISTIC_TOLERANCE
from tfm_helpers.course.comparing import difference
from tfm_helpers.course.exercise import Exercise
from tfm_helpers.course.finding_exercises import all_exercises
from tfm_helpers.course.running import own_state

sdpa = F.scaled_dot_product_attention


def by_logsumexp(s):
    return (s - s.logsumexp(-1, keepdim=True)).exp()


def by_detached_maximum(s):
    e = (s - s.max(-1, keepdim=True).values.detach()).exp()
    return e * e.sum(-1, keepdim=True).reciprocal()


def naive_in_float64(s):
    return (s.double().exp() / s.double().exp().sum(-1, keepdim=True)).float()


def attention(q, k, v, mask=None, *, softmax=by_logsumexp, hidden=-math.inf):
    scores = torch.einsum("...qd,...kd->...qk", q, k * k.size(-1) ** -0.5)
    weights = softmax(scores if mask is None else torch.where(mask, scores, hidden))
    return torch.einsum("...qk,...kd->...qd", weights, v), weights


def attention_in_place_on_the_scores(q, k, v, mask=None):
    scores = q @ k.mT
    scores /= math.sqrt(q.size(-1))
    if mask is not None:
        scores.masked_fill_(mask == 0, torch.finfo(scores.dtype).min)
    return scores.softmax(-1) @ v, scores.softmax(-1)


def attention_by_loops(q, k, v):
    if q.dim() > 2:
        return tuple(map(torch.stack, zip(*map(attention_by_loops, q, k, v), strict=True)))
    weights = torch.zeros(len(q), len(k))
    for i in range(len(q)):
        scores = [sum(q[i, n] * k[j, n] for n in range(q.size(1))) for j in range(len(k))]
        weights[i] = (torch.stack(scores) / q.size(1) ** 0.5).softmax(0)
    return weights @ v, weights


def heads_one_by_one(q, k, v, nhead):
    pieces = (x.chunk(nhead, -1) for x in (q, k, v))
    return torch.cat([sdpa(*head) for head in zip(*pieces, strict=True)], -1)


def states_into_a_table(x, w_x, w_h):
    states, state = torch.zeros(len(x), len(w_h)), torch.zeros(len(w_h))
    for t, mixed in enumerate(x @ w_x):
        states[t] = state = torch.addmv(mixed, w_h.T, state).tanh()
    return states


def table_number_by_number(length, d_model):
    table = torch.zeros(length, d_model)
    for p in range(length):
        for i in range(0, d_model, 2):
            angle = p / 10000 ** (i / d_model)
            table[p, i], table[p, i + 1] = math.sin(angle), math.cos(angle)
    return table


def table_by_exp(length, d_model):
    speeds = (torch.arange(0, d_model, 2) * -(math.log(10000) / d_model)).exp()
    angles = torch.outer(torch.arange(length), speeds)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


def turn_both_at_once(x, angle):
    turned, cos, sin = x.clone(), angle.cos(), angle.sin()
    a, b = turned[:, 0::2], turned[:, 1::2]
    turned[:, 0::2], turned[:, 1::2] = a * cos - b * sin, a * sin + b * cos
    return turned


def turn_as_complex_numbers(x, angle):
    pairs = torch.complex(x[:, 0::2], x[:, 1::2])
    return torch.view_as_real(pairs * torch.polar(torch.ones_like(angle), angle)).flatten(1)


def feed_forward(relu):
    return lambda x, w_1, b_1, w_2, b_2: F.linear(relu(F.linear(x, w_1.T, b_1)), w_2.T, b_2)


def layer_norm(variance):
    def norm(x, gain, shift, epsilon=0.00001):
        return (x - x.mean(-1, True)) * torch.rsqrt(variance(x) + epsilon) * gain + shift

    return norm


def block_in_place_on_the_update(x, sublayer, norm):
    update = sublayer(norm(x)).clone()
    update += x
    return update


def mean_in_place_on_a_copy(x, keep):
    x = x.clone()
    x[~keep] = 0
    return x.sum(1) / (keep.sum(1, keepdim=True) + 1e-9)


def log_probability_by_loops(logits, labels):
    totals = torch.zeros(len(labels))
    for i, row in enumerate(labels):
        for t, label in enumerate(row):
            if label != 0:
                totals[i] += logits[i, t, label] - logits[i, t].logsumexp(0)
    return totals


def greedy_on_one_list(decode, bos_id, eos_id, max_len):
    target = [bos_id]
    while len(target) <= max_len and (token := decode(target)[-1].argmax().item()) != eos_id:
        target.append(token)
    return target[1:]


@torch.no_grad()
def gap_with_the_mode_put_back(model, ids, extra):
    was_training = model.training
    padded = torch.cat([ids, ids.new_zeros(len(ids), extra)], 1)
    gap = (model.eval()(padded) - model(ids)).abs().max()
    model.train(was_training)
    return gap


def loop_that_clears_last(model, batches, lr):
    losses = []
    for x, classes in batches:
        losses.append(F.cross_entropy(model(x), classes))
        losses[-1].backward()
        for parameter in model.parameters():
            parameter.data -= lr * parameter.grad
        model.zero_grad()
    return torch.stack(losses)


def summed_parts(logits, targets, size):
    total = torch.tensor(0.0)
    for scores, part in zip(logits.split(size), targets.split(size), strict=True):
        total += F.cross_entropy(scores.mT, part, ignore_index=0, reduction="sum")
    return total / targets.count_nonzero()


def quantise_in_numpy(weight):
    largest = np.abs(weight.numpy()).max(1, keepdims=True) + 1e-8
    integers = np.rint(weight.numpy() * 127 / largest).astype(np.int8)
    return torch.from_numpy(integers), torch.from_numpy(largest / 127)


def cached_one_by_one(q, k, v):
    ends = range(len(k) - len(q) + 1, len(k) + 1)
    return torch.cat([sdpa(q[i, None], k[:end], v[:end]) for i, end in enumerate(ends)])


def sign_test(chance):
    def test(a, b):
        wins, tosses = int((a & ~b).sum()), int((a ^ b).sum())
        return float(sum(chance(tosses, k) for k in range(wins, tosses + 1)))

    return test


def chance_by_lgamma(n, k):
    return math.exp(
        math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) - n * math.log(2)
    )


def partition_row_by_row(emissions, transitions, keep):
    def step(alpha, emitted):
        return torch.stack([(alpha + column).logsumexp(0) for column in transitions.T]) + emitted

    rows = zip(emissions, keep, strict=True)
    return torch.stack([reduce(step, row[real]).logsumexp(0) for row, real in rows])


def min_p_in_numpy(p, ratio):
    kept = p.numpy().copy()
    kept[kept < ratio * kept.max(1, keepdims=True)] = 0
    return torch.tensor(kept / kept.sum(1, keepdims=True))


def penalise_in_a_list(logits, written, penalty):
    pairs = enumerate(logits.tolist())
    return torch.tensor([min(x / penalty, x * penalty) if i in written else x for i, x in pairs])


def linked_by_recursion(pairs, start):
    def visit(i):
        group.add(i)
        for j, pair in enumerate(pairs):
            if j not in group and set(pair) & set(pairs[i]):
                visit(j)

    group = set()
    visit(start)
    return sorted(group)


def smoothed_with_q(logits, labels, epsilon):
    q = torch.full_like(logits, epsilon / logits.size(1))
    q[range(len(q)), labels] += 1 - epsilon
    return (-(q * logits.log_softmax(-1)).sum(-1) * (labels != 0)).sum() / (labels != 0).sum()


def matches_by_removal(written, reference, n):
    ours, theirs = (
        [" ".join(s[i - n : i]) for i in range(n, len(s) + 1)] for s in (written, reference)
    )
    return len(ours) - (Counter(ours) - Counter(theirs)).total(), len(ours)


@torch.inference_mode()
def beam_step_by_sorting(scores, log_probs, cache):
    (batch, width), size = scores.shape, log_probs.size(1)
    best, index = (scores.view(-1, 1) + log_probs).view(batch, -1).sort(descending=True)
    index = index[:, :width] + torch.arange(batch)[:, None] * width * size
    return best[:, :width], index % size, cache[index.flatten() // size]


def beam_step_in_python(scores, log_probs, width):
    rows = enumerate((scores[:, None] + log_probs).tolist())
    ranked = sorted(((x, i, j) for i, row in rows for j, x in enumerate(row)), reverse=True)
    return tuple(map(torch.tensor, zip(*ranked[:width], strict=True)))


def rollout_in_numpy(weights):
    steps = (weights.numpy().mean(1) + np.eye(weights.size(-1))) / 2
    return torch.from_numpy(reduce(np.matmul, steps[::-1]))


RIGHT = {
    "softmax": [by_logsumexp, by_detached_maximum, lambda s: s.double().log_softmax(-1).exp()],
    "sentence_vectors": [
        lambda table, ids: F.embedding_bag(ids, table),
        lambda table, ids: F.embedding(ids, table, sparse=True).mean(1),
        lambda table, ids: F.one_hot(ids, len(table)).float().mean(1) @ table,
        lambda table, ids: torch.stack([sum(table[i] for i in row) / len(row) for row in ids]),
    ],
    "broadcasting_bug": [
        lambda p, t: F.mse_loss(p, t.detach()[:, None]),
        lambda p, t: (p.flatten() - t).norm() ** 2 / len(t),
    ],
    "rnn_step": [
        lambda x, h, w_x, w_h, b: (torch.cat([x, h], 1) @ torch.cat([w_x, w_h]) + b).tanh(),
        lambda x, h, w_x, w_h, b: 2 * (2 * (b + h @ w_h + x @ w_x)).sigmoid() - 1,
    ],
    "forget_bias": [
        lambda share, distance: torch.tensor(share ** (1 / distance)).logit(),
        lambda share, distance: -np.log(np.expm1(-np.log(share) / distance)),
    ],
    "rnn_loop_bug": [states_into_a_table],
    "soft_look_up": [
        lambda q, k, v: sum(w * row for w, row in zip(by_logsumexp(k @ q), v, strict=True)),
        lambda q, k, v: sdpa(q[None], k, v, scale=1)[0],
    ],
    "unmasked_attention": [
        attention,
        attention_in_place_on_the_scores,
        partial(attention, softmax=naive_in_float64),
    ],
    "attention_pooling": [
        lambda x, q: sdpa(q.expand(len(x), 1, -1), x, x)[:, 0],
        lambda x, q: torch.stack([attention(q[None], row, row)[0][0] for row in x]),
    ],
    "self_attention_bug": [
        lambda x, q, k, v: ((x @ k @ q.T @ x.T) / k.size(1) ** 0.5).softmax(0).T @ x @ v
    ],
    "split_heads": [lambda x, nhead: torch.stack(x.chunk(nhead, -1), 1)],
    "head_focus": [
        lambda w: torch.tensor(w.numpy().max(-1).mean((0, 2))),
        lambda w: torch.tensor([head.max(-1).values.mean().item() for head in w.unbind(1)]),
    ],
    "multi_head_bug": [heads_one_by_one],
    "positional_encoding": [table_number_by_number, table_by_exp],
    "rope_bug": [turn_both_at_once, turn_as_complex_numbers],
    "feed_forward": [
        feed_forward(lambda h: h.clamp(min=0)),
        feed_forward(lambda h: torch.maximum(h, torch.zeros(()))),
        feed_forward(lambda h: (h + h.abs()) / 2),
        feed_forward(lambda h: h * (h >= 0)),
        feed_forward(torch.relu_),
    ],
    "layer_norm": [
        layer_norm(lambda x: x.std(-1, correction=0, keepdim=True) ** 2),
        layer_norm(lambda x: (x * x).mean(-1, True) - x.mean(-1, True) ** 2),
        lambda x, w, b, eps=1e-5: F.layer_norm(x.double(), w.shape, eps=eps) * w + b,
    ],
    "rms_norm": [
        lambda x, w, eps=1e-5: w * x / (x.norm(dim=-1, keepdim=True) ** 2 / len(w) + eps) ** 0.5
    ],
    "pre_ln_bug": [block_in_place_on_the_update, lambda x, f, norm: torch.add(f(norm(x)), x)],
    "attention": [
        attention,
        attention_in_place_on_the_scores,
        partial(attention, hidden=-1e4, softmax=by_detached_maximum),
        partial(attention, hidden=-1e9, softmax=naive_in_float64),
        lambda q, k, v, mask=None: (sdpa(q, k, v, mask), attention(q, k, v, mask)[1]),
    ],
    "masked_mean": [
        mean_in_place_on_a_copy,
        lambda x, keep: torch.stack([row[real].mean(0) for row, real in zip(x, keep, strict=True)]),
        lambda x, keep: x.masked_fill(~keep[..., None], math.nan).nanmean(1),
        lambda x, keep: torch.einsum("bld,bl->bd", x, keep / keep.sum(1, keepdim=True)),
    ],
    "subsequent_mask": [lambda n: torch.from_numpy(np.tri(n, dtype=bool))[None]],
    "window_mask": [
        lambda n, w: torch.tensor([[[0 <= i - j < w for j in range(n)] for i in range(n)]])
    ],
    "cross_attention": [lambda x, m, q, k, v: sdpa(x @ q, m @ k, m @ v)],
    "target_log_probability": [
        log_probability_by_loops,
        lambda x, y: -F.cross_entropy(x.mT, y, ignore_index=0, reduction="none").sum(1),
        lambda x, y: (torch.distributions.Categorical(logits=x).log_prob(y) * (y > 0)).sum(1),
    ],
    "greedy_bug": [greedy_on_one_list],
    "confusion_matrix": [lambda t, p, n: F.one_hot(t, n).T @ F.one_hot(p, n)],
    "padding_gap": [gap_with_the_mode_put_back],
    "stuck_loop": [loop_that_clears_last],
    "training_bytes": [lambda shapes: 16.0 * sum(np.prod(shape) for shape in shapes)],
    "accumulation_bug": [summed_parts],
    "quantise_rows": [quantise_in_numpy],
    "cached_attention": [cached_one_by_one],
    "standard_error": [
        lambda s: torch.tensor(s).std() / len(s) ** 0.5,
        lambda s: ((sum(x * x for x in s) - sum(s) ** 2 / len(s)) / (len(s) - 1) / len(s)) ** 0.5,
    ],
    "sign_test": [
        sign_test(chance_by_lgamma),
        sign_test(lambda n, k: math.comb(n, k) / 2**n),
        sign_test(lambda n, k: Fraction(math.comb(n, k), 2**n)),
    ],
    "path_score": [
        lambda e, t, path: (
            e[0, path[0]] + sum(t[i, j] + e[n, j] for n, (i, j) in enumerate(pairwise(path), 1))
        )
    ],
    "log_partition_bug": [partition_row_by_row],
    "perplexity": [
        lambda c, keep: 1 / statistics.geometric_mean(c[keep].tolist()),
        lambda c, keep: (c[keep] ** (-1 / keep.sum())).prod(),
        lambda c, keep: 2 ** -np.log2(c.numpy()[keep.numpy()]).mean(),
        lambda c, keep: (-(c[keep] + 1e-12).log().mean()).exp(),
    ],
    "min_p": [min_p_in_numpy],
    "repetition_penalty_bug": [penalise_in_a_list],
    "linked_pairs": [linked_by_recursion],
    "smoothed_loss": [smoothed_with_q],
    "ngram_matches": [matches_by_removal],
    "beam_step": [beam_step_in_python],
    "beam_step_bug": [beam_step_by_sorting],
    "blank_loss": [
        lambda x, ids, chosen: F.cross_entropy(x.mT, ids.masked_fill(~chosen, -100)),
        lambda x, ids, chosen: (x.logsumexp(-1) - x.gather(2, ids[..., None])[..., 0])[
            chosen
        ].mean(),
    ],
    "borrowed_weights_bug": [lambda w: [part.T.detach().clone() for part in w.chunk(3, 1)]],
    "attention_rollout": [rollout_in_numpy],
}


@pytest.mark.slow
def test_a_loop_over_single_numbers_passes():
    assert check("unmasked_attention", attention_by_loops)


@pytest.mark.parametrize(("name", "answer"), [(name, f) for name in RIGHT for f in RIGHT[name]])
def test_an_unusual_right_answer_passes(name, answer):
    feedback = check(name, answer)
    assert feedback.passed, feedback.message


@pytest.mark.parametrize("relu", [lambda h: h.clamp(min=0), lambda h: (h + h.abs()) / 2])
def test_a_kink_fails_no_right_answer(relu, monkeypatch):
    exercise = Exercise("relu", lambda: [(torch.tensor([0.0, 1.0, -1.0]),)], lambda h: h.relu())
    monkeypatch.setitem(all_exercises(), "relu", exercise)
    assert check("relu", relu)


@pytest.mark.parametrize("name", [name for name in RIGHT if all_exercises()[name].hazard])
def test_rounding_uses_little_of_the_tolerance_where_the_numbers_are_large(name):
    exercise = all_exercises()[name]
    with own_state():
        case = exercise.realistic()
    precise = [x.double() if torch.is_tensor(x) and x.is_floating_point() else x for x in case]
    results = exercise.solution(*precise), exercise.solution(*case)
    assert difference(*results, REALISTIC_TOLERANCE / 5) is None
