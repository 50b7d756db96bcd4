"""Answers with the right values on small inputs that would fail in use, and near misses."""

import copy
import dataclasses
import math
import re
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tfm_helpers import check
from tfm_helpers.course import checking
from tfm_helpers.course.exercise import Exercise
from tfm_helpers.course.finding_exercises import all_exercises
from tfm_helpers.course.modules import as_functions
from tfm_helpers.course.running import named, own_state
from tfm_helpers.support.language import chinese, speaking

EXERCISES = {name: e for name, e in all_exercises().items() if isinstance(e, Exercise)}
FUNCTIONS = {name: e for name, e in EXERCISES.items() if not isinstance(e.solution, type)}
DIRECT = [name for name in FUNCTIONS if name != "train_step"]  # its cases are whole runs
# Their statements are about reading, storing or sampling from a model, and not about training it.
NEVER_TRAINED = {
    "head_focus",
    "quantise_rows",
    "merge_lora_bug",
    "viterbi_scores",
    "top_p",
    "min_p",
    "repetition_penalty_bug",
    "beam_step",
    "beam_step_bug",
    "borrowed_weights_bug",
    "attention_rollout",
}


def solution(name):
    return FUNCTIONS[name].solution


def first_case(name):
    with own_state():
        return next(iter(FUNCTIONS[name].cases()))


def naive(s):
    return s.exp() / s.exp().sum(-1, keepdim=True)


def attention(q, k, v, mask=None, *, softmax=lambda s: s.softmax(-1), hidden=-math.inf):
    scores = q @ k.mT / math.sqrt(q.size(-1))
    weights = softmax(scores if mask is None else scores.masked_fill(~mask, hidden))
    return weights @ v, weights


def block_in_place(x, sublayer, norm):
    x += sublayer(norm(x))
    return x


def block_with_frozen_weights(x, sublayer, norm):
    return x + copy.deepcopy(sublayer)(norm(x))


def softmax_divided_in_place(s):
    e = (s - s.amax(-1, keepdim=True)).exp()
    e /= e.sum(-1, keepdim=True)
    return e


def states_read_from_their_table(x, w_x, w_h):
    states = torch.zeros(len(x) + 1, len(w_h))
    for t, token in enumerate(x):
        states[t + 1] = torch.tanh(token @ w_x + states[t] @ w_h)
    return states[1:]


def layer_norm(x, weight, bias, eps=1e-5, *, variance=lambda v: v, correction=0):
    spread = (variance(x.var(-1, correction=correction, keepdim=True)) + eps).sqrt()
    return (x - x.mean(-1, True)) / spread * weight + bias


def step_with_its_own_tanh(x, state, w_x, w_h, bias):
    e = (2 * (x @ w_x + state @ w_h + bias)).exp()
    return (e - 1) / (e + 1)


def step_with_a_saturating_tanh(x, state, w_x, w_h, bias):
    return 1 - 2 / ((2 * (x @ w_x + state @ w_h + bias)).exp() + 1)


def smoothed(log_softmax):
    def loss(logits, labels, epsilon):
        log_p = log_softmax(logits[labels != 0])
        return (1 - epsilon) * F.nll_loss(log_p, labels[labels != 0]) - epsilon * log_p.mean()

    return loss


def partition_in_probabilities(emissions, transitions, keep):
    alpha = emissions[:, 0].exp()
    for t in range(1, emissions.size(1)):
        alpha = (alpha @ transitions.exp() * emissions[:, t].exp()).where(keep[:, t, None], alpha)
    return alpha.sum(1).log()


def sign_test_in_floats(a, b):
    wins, n = int((a & ~b).sum()), int((a ^ b).sum())
    return sum(math.comb(n, k) * 0.5**n for k in range(wins, n + 1))


def cut_in_place(ids, max_len):
    ids[:] = solution("keep_both_ends")(ids, max_len)
    return ids


def gap_with_dropout_removed(model, ids, extra):
    model.dropout.p = 0
    return (model(ids) - model(F.pad(ids, (0, extra)))).abs().max().item()


def score_by_popping(valid, test):
    return solution("final_score_bug")(valid, {name: test.pop(name) for name in valid})


def rms_norm_through_a_root(x, weight, eps=1e-5):
    rms = x.square().mean(-1, keepdim=True).sqrt()
    return x / (rms**2 + eps).sqrt() * weight


def mean_that_counts_what_is_not_zero(x, keep):
    kept = x * keep[..., None]
    return kept.sum(1) / (kept != 0).sum(1).clamp(min=1)


def scores_of(logits, labels):
    return logits.softmax(-1).gather(2, labels[..., None])[..., 0].masked_fill(labels == 0, 1)


SMALL = "right on small inputs"
ZEROS = "fails on a vector of zeros"
UNFIT = [
    ("rms_norm", rms_norm_through_a_root, f"{ZEROS}.*gradient for x holds NaN"),
    ("broadcasting_bug", lambda p, t: ((p[:, 0] - t) ** 2).sqrt().square().mean(), f"{ZEROS}.*NaN"),
    ("attention", partial(attention, hidden=-100), f"{SMALL}.*a hidden key must still"),
    ("pre_ln_bug", block_in_place, "changes x in place.*backward pass"),
    ("masked_mean", lambda x, k: x.mul_(k[..., None]).sum(1) / k.sum(1, True), "x in place"),
    ("masked_mean", lambda x, k: (x * k.unsqueeze_(2)).sum(1) / k.sum(1), "keep in place"),
    ("keep_both_ends", cut_in_place, "changes its argument ids"),
    ("final_score_bug", score_by_popping, "changes its argument test"),
    ("standard_error", lambda s: s.sort() or solution("standard_error")(s), "argument scores"),
    ("padding_gap", gap_with_dropout_removed, "changes its argument model"),
    (
        "padding_gap",
        lambda model, *rest: solution("padding_gap")(model.requires_grad_(False), *rest),
        "changes its argument model",
    ),
    (
        "stuck_loop",
        lambda model, *rest: solution("stuck_loop")(copy.deepcopy(model), *rest),
        "model does not end up",
    ),
    ("pre_ln_bug", lambda x, f, norm: block_in_place(x.clone(), f, norm), "backward pass raises"),
    ("softmax", softmax_divided_in_place, "backward pass raises"),
    ("rnn_loop_bug", states_read_from_their_table, "backward pass raises"),
    ("softmax", lambda s: torch.from_numpy(s.softmax(-1).numpy()), "when its inputs need"),
    (
        "attention",
        partial(attention, softmax=lambda s: s.softmax(-1).detach()),
        'no gradient flows from your "output" back to query, key,',
    ),
    ("pre_ln_bug", block_with_frozen_weights, "no gradient.* to sublayer,"),
    ("sentence_vectors", lambda t, ids: nn.Embedding.from_pretrained(t)(ids).mean(1), "to table"),
    ("rms_norm", lambda x, w, eps=1e-5: F.rms_norm(x, w.shape, w.data, eps), "to weight"),
    ("layer_norm", partial(layer_norm, variance=torch.detach), "gradient .* for x is wrong"),
    ("pre_ln_bug", lambda x, f, norm: x.detach() + f(norm(x)), "gradient .* for x is wrong"),
    ("layer_norm", partial(layer_norm, variance=lambda v: v.sqrt() ** 2), "for x holds NaN"),
    ("rnn_step", step_with_a_saturating_tanh, f"{SMALL}.*gradient.*holds NaN"),
    ("rnn_step", step_with_its_own_tanh, f"{SMALL}.*NaN.*own tanh"),
    ("attention", partial(attention, softmax=naive), f"{SMALL}.*NaN.*exp overflows"),
    ("attention", partial(attention, hidden=-50), f"{SMALL}.*another result"),
    ("unmasked_attention", partial(attention, softmax=lambda s: naive(s - s.max())), "NaN"),
    ("unmasked_attention", partial(attention, softmax=lambda s: naive(s.clamp(-80, 80))), SMALL),
    ("soft_look_up", lambda q, k, v: naive(k @ q) @ v, f"{SMALL}.*NaN"),
    (
        "attention_pooling",
        lambda x, q: (naive(x @ q / len(q) ** 0.5)[..., None] * x).sum(1),
        f"{SMALL}.*NaN",
    ),
    (
        "self_attention_bug",
        lambda x, q, k, v: attention(x @ q, x @ k, x @ v, softmax=naive)[0],
        f"{SMALL}.*NaN",
    ),
    (
        "cross_attention",
        lambda x, m, q, k, v: attention(x @ q, m @ k, m @ v, softmax=naive)[0],
        f"{SMALL}.*NaN",
    ),
    (
        "cached_attention",
        lambda q, k, v: attention(
            q, k, v, torch.ones(len(k), len(k)).tril()[-len(q) :] > 0, softmax=naive
        )[0],
        f"{SMALL}.*NaN",
    ),
    (
        "multi_head_bug",
        lambda q, k, v, n: torch.cat(
            [attention(*(x.chunk(n, 2)[i] for x in (q, k, v)), softmax=naive)[0] for i in range(n)],
            dim=2,
        ),
        f"{SMALL}.*NaN",
    ),
    ("perplexity", lambda c, k: c[k].prod() ** (-1 / k.sum()), f"{SMALL}.*infinity.*underflows"),
    (
        "perplexity",
        lambda c, k: math.prod(c[k].tolist()) ** (-1 / int(k.sum())),
        f"{SMALL}.*ZeroDivisionError.*underflows",
    ),
    ("target_log_probability", lambda x, y: scores_of(x, y).prod(1).log(), f"{SMALL}.*infinity"),
    ("target_log_probability", lambda x, y: scores_of(x, y).log().sum(1), f"{SMALL}.*infinity"),
    ("smoothed_loss", smoothed(lambda x: x.softmax(-1).log()), f"{SMALL}.*infinity"),
    ("smoothed_loss", smoothed(lambda x: (x.softmax(-1) + 1e-9).log()), f"{SMALL}.*another"),
    ("blank_loss", lambda x, y, c: F.nll_loss(x[c].softmax(-1).log(), y[c]), f"{SMALL}.*infinity"),
    ("log_partition_bug", partition_in_probabilities, f"{SMALL}.*exp overflows"),
    ("sign_test", sign_test_in_floats, f"{SMALL}.*OverflowError.*thousand tosses"),
    ("subsequent_mask", lambda n: torch.ones(1, 64, 64).tril()[:, :n, :n] > 0, f"{SMALL}.*fixed"),
    ("confusion_matrix", lambda *case: solution("confusion_matrix")(*case).byte(), SMALL),
    ("shift_targets", lambda t: (t[:, :-1].byte(), t[:, 1:].byte()), SMALL),
    ("banned_tokens", lambda w, n: solution("banned_tokens")(w[-50:], n), SMALL),
]


@pytest.mark.parametrize(("name", "answer", "words"), UNFIT)
def test_an_answer_that_would_fail_in_use_is_told_why_briefly_and_in_chinese(name, answer, words):
    feedback = check(name, answer)
    verdict, _, evidence = feedback.message.partition("\n\n")
    assert feedback.status == "wrong" and re.search(words, verdict), feedback.message
    assert len(evidence.splitlines()) <= 10 and len(feedback.message) < 900
    with speaking("zh"):
        verdict = check(name, answer).message.partition("\n\n")[0]
    assert not re.search(r"[a-z]+ [a-z]+ [a-z]+", verdict), verdict


def test_the_first_bad_number_is_shown_and_not_the_whole_input():
    message = check("attention", partial(attention, softmax=naive)).message
    assert "query = tensor of shape (2, 12, 64), from -" in message
    assert re.search(r'"output"\[\d+, \d+, \d+\]:\nexpected +\|  actual\n\S+ +\|  nan$', message)


# ---- Every exercise


def size(value):
    if torch.is_tensor(value):
        return value.numel()
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return sum(map(size, items))
    return value if isinstance(value, int) else 1


@pytest.mark.parametrize("name", EXERCISES)
def test_every_exercise_has_a_realistic_case_which_its_solution_survives(name):
    exercise, _ = as_functions(EXERCISES[name], EXERCISES[name].solution)
    with own_state():
        largest, case = max(map(size, exercise.cases())), exercise.realistic()
    assert size(case) >= max(32, 3 * largest)
    result = exercise.solution(*case)
    for part in result if exercise.outputs else [result]:
        assert not isinstance(part, torch.Tensor | float) or torch.as_tensor(part).isfinite().all()
    assert set(exercise.constants) <= named(exercise.solution, case).keys()
    assert not exercise.hazard or exercise.hazard in chinese()
    assert check(name, EXERCISES[name].solution)


@pytest.mark.parametrize("name", DIRECT)
def test_the_solution_under_no_grad_passes_only_where_nothing_is_trained(name):
    if name == "stuck_loop":  # which calls backward itself
        return
    case = first_case(name)
    result = solution(name)(*case)
    trainable = any(torch.is_tensor(x) and x.is_floating_point() for x in case) and any(
        torch.is_tensor(y) and y.is_floating_point()
        for y in (result if isinstance(result, tuple) else [result])
    )
    trainable |= name == "language_model_loss"  # through the model that it is given
    feedback = check(name, torch.no_grad()(lambda *case: solution(name)(*case)))
    assert ("no gradient" in feedback.message) == (trainable and name not in NEVER_TRAINED)
    assert feedback.passed == ("no gradient" not in feedback.message)


def changeable(name):
    return [i for i, x in enumerate(first_case(name)) if isinstance(x, torch.Tensor | list | dict)]


@pytest.mark.parametrize(("name", "place"), [(n, i) for n in DIRECT for i in changeable(n)])
def test_a_change_to_any_argument_is_noticed(name, place):
    def answer(*case):
        result = solution(name)(
            *(x if isinstance(x, nn.Module) else copy.deepcopy(x) for x in case)
        )
        if place < len(case) and case[place] is not None:
            case[place].zero_() if torch.is_tensor(case[place]) else case[place].clear()
        return result

    argument = list(named(solution(name), first_case(name)))[place]
    assert re.search(f"changes (its argument )?{argument}", check(name, answer).message)


# ---- Near misses


def over_queries(s):
    return s.softmax(-2)


def cached(diagonal, **options):
    def attend(q, k, v):
        mask = torch.ones(len(q), len(k)).tril(len(k) - len(q) + diagonal) > 0
        return attention(q, k, v, mask, **options)[0]

    return attend


def recall(truth, predicted):
    right = sum(len(set(a) & set(b)) for a, b in zip(truth, predicted, strict=True))
    return right / sum(map(len, truth))


def norm_without_eps(x, weight, bias, eps=1e-5):
    return ((x - x.mean(-1, True)) / x.std(-1, False, True)).nan_to_num() * weight + bias


def last_token_twice(tokens, pair):
    (example,) = (m.example for m in FUNCTIONS["merge_pair"].mistakes if "twice" in m.code)
    return [*example(tokens, pair)[:-1], tokens[-1]]


@pytest.mark.parametrize(
    ("name", "answer", "code"),
    [
        (
            "attention",
            partial(attention, softmax=lambda s: over_queries(s).nan_to_num()),
            "softmax_over_queries",
        ),
        (
            "attention",
            partial(attention, softmax=over_queries, hidden=-1e9),
            "softmax_over_queries",
        ),
        ("cached_attention", cached(-1), "blind_to_itself"),
        ("cached_attention", cached(-1, hidden=-1e9), "blind_to_itself"),
        (
            "cached_attention",
            cached(-1, softmax=lambda s: naive(s).nan_to_num()),
            "blind_to_itself",
        ),
        ("layer_norm", norm_without_eps, "no_eps"),
        ("entity_f1", recall, "recall_only"),
        ("merge_pair", last_token_twice, "last_token_twice"),
        ("attention", partial(attention, softmax=lambda s: s * math.nan), None),
        ("attention", partial(attention, softmax=lambda s: naive(2 * s).nan_to_num()), None),
        ("attention", partial(attention, softmax=lambda s: s.sigmoid()), None),
        ("attention", partial(attention, hidden=-3), None),
        ("entity_f1", lambda truth, predicted: 1 / 0, None),
        ("min_p", lambda p, ratio: p * math.nan, None),
        ("perplexity", lambda chances, keep: math.nan, None),
    ],
)
def test_a_mistake_is_named_whatever_it_does_with_a_degenerate_input(name, answer, code):
    feedback = check(name, answer)
    assert (feedback.passed, feedback.mistake) == (False, code)


def without_nan(function):
    def guarded(*case):
        result = function(*case)
        if isinstance(result, tuple):
            return tuple(x.nan_to_num() if torch.is_tensor(x) else x for x in result)
        return result.nan_to_num() if torch.is_tensor(result) else result

    return guarded


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_mistake_is_taken_for_another(name, monkeypatch):
    exercise = FUNCTIONS[name]
    for mistake in exercise.mistakes:
        others = tuple(other for other in exercise.mistakes if other.code != mistake.code)
        without = {name: dataclasses.replace(exercise, mistakes=others)}
        monkeypatch.setattr(checking, "find_exercise", without.get)
        assert check(name, mistake.example).mistake is None, mistake.code
        assert check(name, without_nan(mistake.example)).mistake is None, mistake.code


@pytest.mark.parametrize(
    ("name", "answer", "words"),
    [
        ("layer_norm", lambda x, w, b, eps=1e-6: layer_norm(x, w, b, eps), "eps=1e-05"),
        ("layer_norm", lambda x, w, b, eps=0: layer_norm(x, w, b, eps), "eps=1e-05"),
        ("layer_norm", lambda x, w, b, tiny=1e-12: layer_norm(x, w, b, tiny), "tiny=1e-05"),
        ("layer_norm", lambda x, w, b, eps: layer_norm(x, w, b, eps), "eps=1e-05"),
        ("rms_norm", lambda x, w, eps=1e-8: F.rms_norm(x, w.shape, w, eps), "eps=1e-05"),
        ("rms_norm", lambda x, w, eps=None: F.rms_norm(x, w.shape, w, eps), "eps=1e-05"),
        ("attention", lambda q, k, v, mask: attention(q, k, v, mask), "mask=None"),
        ("softmax", lambda s, dim=0: s.softmax(dim), "dim=-1"),
        ("softmax", lambda s, *, temperature=2.0: (s / temperature).softmax(-1), "temperature=1"),
        (
            "masked_mean",
            lambda x, k, eps=0.01: (x * k[..., None]).sum(1) / (k.sum(1, True) + eps),
            "eps=0",
        ),
    ],
)
def test_it_says_when_the_only_difference_is_a_default(name, answer, words):
    feedback = check(name, answer)
    assert not feedback and "only difference is a default" in feedback.message
    assert words in feedback.message


def test_another_default_does_not_hide_a_mistake():
    feedback = check("layer_norm", lambda x, w, b, eps=1e-6: layer_norm(x, w, b, eps, correction=1))
    assert feedback.mistake == "unbiased_variance"
    assert "Also, the default for eps should be 1e-05." in feedback.message
    assert "only difference" not in feedback.message


def test_a_librarys_own_default_is_named():
    feedback = check("rms_norm", lambda x, w, eps=1e-5: F.rms_norm(x, w.shape) * w)
    assert feedback.mistake == "eps_not_passed_on"


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (lambda s: naive(s).nan_to_num(), "overflow"),
        (lambda s: naive(s - s.max()).nan_to_num(), "one_maximum_for_all"),
        (lambda s: naive(s.clamp(max=80)), "clamped"),
        (lambda s: naive(s.clamp(-20, 20)), "clamped"),
    ],
)
def test_a_mistake_that_shows_only_as_nan_is_named_when_the_nan_is_covered_up(answer, code):
    assert check("softmax", answer).mistake == code


def test_a_default_that_remembers_earlier_calls_is_named():
    def drop_copies(rows, seen=set()):  # noqa: B006
        keys = ["".join(text.lower().split()) for text, _ in rows]
        return [
            row for row, key in zip(rows, keys, strict=True) if not (key in seen or seen.add(key))
        ]

    def cut(ids, max_len, kept=[]):  # noqa: B006
        kept += solution("keep_both_ends")(ids, max_len)
        return kept

    for _ in range(2):
        assert "The default for seen is made once" in check("drop_copies", drop_copies).message
        assert "The default for kept is made once" in check("keep_both_ends", cut).message
    assert "default" not in check("keep_both_ends", lambda ids, n, spare=[]: ids[:n]).message


def test_results_that_print_alike_are_shown_where_they_differ():
    *_, place, _, row = check(
        "softmax", lambda s: s.half().softmax(-1).float()
    ).message.splitlines()
    expected, actual = map(float, row.split("|"))
    assert re.fullmatch(r"result\[\d\]:", place) and 0 < abs(expected - actual) < 1e-3


@pytest.mark.parametrize(("name", "told"), [("broadcasting_bug", True), ("head_focus", False)])
def test_plain_numbers_are_said_to_lose_the_gradient_only_where_one_is_needed(name, told):
    feedback = check(name, lambda *case: solution(name)(*case).tolist())
    assert not feedback and ("carry the gradient" in feedback.message) == told


def test_a_real_token_of_zeros_is_not_padding():
    feedback = check("masked_mean", mean_that_counts_what_is_not_zero)
    assert not feedback and re.search(f"{ZEROS}.*other values", feedback.message)


def test_covered_up_nan_is_named_in_a_result_of_several_parts():
    answer = partial(attention, hidden=math.inf, softmax=lambda s: s.softmax(-1).nan_to_num())
    assert check("attention", answer).mistake == "masked_with_plus_infinity"
