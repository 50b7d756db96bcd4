"""What each chapter sets as homework.

An exercise is left out if a function of the lesson solves it as it stands, or if it needs the
lesson's data. A question is left out if it is about one of the lesson's results.
"""

from typing import NamedTuple

from ...language import say

EXERCISE_POINTS, QUESTION_POINTS = 3, 2


class Homework(NamedTuple):
    exercises: tuple[str, ...]  # the names that `check` knows
    questions: tuple[int, ...]  # their numbers under the chapter's "Questions"


SELECTION = {
    "00": Homework(("sentence_vectors", "broadcasting_bug"), (1, 2)),
    "01": Homework(("forget_bias", "rnn_loop_bug"), (1, 3)),
    "02": Homework(("attention_pooling", "self_attention_bug"), (1, 2, 3)),
    "03": Homework(("head_focus", "multi_head_bug"), (1, 2)),
    "04": Homework(("grid_positions", "rope_bug"), (2, 3)),
    "05": Homework(("layer_parameters", "rms_norm"), (2, 3, 4)),
    "06": Homework(("window_mask", "combined_mask_bug"), (1, 2, 3)),
    "07": Homework(("target_log_probability", "greedy_bug"), (1, 3, 4)),
    "08": Homework(("confusion_matrix", "early_stopping_bug"), (2, 3)),
    "09": Homework(("stuck_loop", "keep_both_ends"), (1, 2)),
    "10": Homework(("training_bytes", "accumulation_bug", "cached_attention"), (2, 3)),
    "11": Homework(("sure_enough", "hold_out_bug"), (1, 2, 3)),
    "12": Homework(("sign_test", "final_score_bug"), (1, 2, 3)),
    "13": Homework(("entity_f1", "allowed_transitions"), (2, 3, 4)),
    "14": Homework(("min_p", "padded_positions", "repetition_penalty_bug"), (1, 2, 3)),
    "15": Homework(("linked_pairs", "beam_step_bug", "banned_tokens"), (1, 2)),
    "16": Homework(("borrowed_weights_bug", "spread_tags"), (1, 2)),
}

FIRST_PARAGRAPH_ONLY = {"sure_enough"}  # what follows it needs the lesson's variables


def background() -> dict[str | tuple[str, int], str]:
    """What the lesson had said just before an exercise, or a (chapter, question), that needs it."""
    return {
        "forget_bias": say(
            "An LSTM multiplies its cell by the forget gate at every step. The lesson opened "
            "that gate by starting its bias at 5."
        ),
        "self_attention_bug": say(
            "The lesson's self-attention is $\\operatorname{softmax}(QK^\\top / \\sqrt{d_k})\\,V$."
        ),
        "rope_bug": say(
            "RoPE turns a pair $(a, b)$ by the angle $\\theta$ into "
            "$(a\\cos\\theta - b\\sin\\theta,\\ a\\sin\\theta + b\\cos\\theta)$."
        ),
        "layer_parameters": say(
            "An `EncoderLayer` holds multi-head attention, a feed-forward network with `dim_ff` "
            "hidden units, and two LayerNorms."
        ),
        "rms_norm": say("LayerNorm adds `eps` to the variance, under the square root."),
        "window_mask": say(
            "A mask is boolean, with queries as rows and keys as columns. True means may attend."
        ),
        "combined_mask_bug": say(
            "`ids` is `(batch, length)`, and id 0 is padding. A combined mask is "
            "`(batch, queries, keys)`, and hides both the padding and the future."
        ),
        "accumulation_bug": say(
            "To accumulate a classifier's gradient, the lesson weighted the loss of each part of a "
            "batch by its share of the rows."
        ),
        "sign_test": say(
            "Models A and B are tested on the same texts, so their results come in pairs. A "
            "model's marks are True for the texts that it got right."
        ),
        "allowed_transitions": say(
            "In BIO tags, `B-X` begins an entity of kind X, `I-X` continues one, and `O` is "
            "outside any. The lesson's `legal` said which tag may follow which."
        ),
        "min_p": say("Top-k and top-p sampling sort the tokens, and drop the unlikely ones."),
        "padded_positions": say(
            "Prompts of different lengths share a batch by being padded on the left."
        ),
        "beam_step_bug": say(
            "A step of beam search extends each hypothesis by every token, keeps the `width` "
            "best, and gives each its parent's row of the cache."
        ),
        "spread_tags": say(
            "A tokeniser cuts words into pieces. `owners` gives each piece's word number, or "
            "`None` for a special token, as in `[None, 0, 1, 1, None]`."
        ),
        ("03", 1): say("At a fixed `d_model`, more heads add no parameters."),
        ("04", 2): say("A classifier takes the mean of the token vectors after its last layer."),
        ("10", 3): say("Our classifier is an encoder, in which every token sees every other."),
        ("13", 3): say(
            "In a CRF, a path's score adds up its emissions and transitions, and $Z$ sums the "
            "exponentials of all paths' scores."
        ),
        ("15", 1): say("A model translates Chinese into English, and some pairs share a sentence."),
        ("15", 2): say(
            "Label smoothing spreads a share $\\varepsilon$ of the target evenly over all tokens."
        ),
    }
