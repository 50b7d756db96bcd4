"""The one table of faults: for the findings, for chapter 09 and for docs/troubleshooting.md."""

from typing import NamedTuple

from ..support.language import say
from ..support.tables import markdown_table


class Fault(NamedTuple):
    symptom: str
    cause: str
    test: str
    cure: str
    chapter: str
    hint: str = ""  # follows the cure in a finding, which has more room than a row of the table


# Chapter 09 shows these on two slides, so they are few and short.
TAUGHT = {
    "rate_too_low": Fault(
        "The loss hardly moves.",
        "The learning rate is too low.",
        "In a range test, the loss starts to fall only at a higher rate.",
        "Take a tenth of the rate at which the range test is lowest.",
        "09",
    ),
    "rate_too_high": Fault(
        "The loss leaps above its first value.",
        "The learning rate is too high.",
        "In a range test, the loss is already climbing at your rate.",
        "Lower the rate, warm up and clip the gradients.",
        "09",
    ),
    "misaligned_labels": Fault(
        "The loss stays at chance, yet one batch can be overfitted.",
        "Texts and labels were shuffled, sorted or filtered separately.",
        "In a decoded training batch, the labels do not fit the texts.",
        "Keep each text and its label in one pair.",
        "09",
    ),
    "empty_input": Fault(
        "The loss stays at chance, even on one batch.",
        "Every id is padding or unknown.",
        "A decoded batch has no text in it.",
        "Encode with the tokens that the vocabulary was built from.",
        "09",
    ),
    "bad_initialisation": Fault(
        "The first loss is far above ln(classes), or exactly that for ever.",
        "The first weights are too large, or all zero.",
        "The untrained logits are far from 0, or most gradients are exactly 0.",
        "Keep the default initialisation of the linear layers and norms.",
        "09",
        hint="An embedding that is tied to the head needs small values too, such as std=0.02.",
    ),
    "dead_parameters": Fault(
        "The loss falls slowly and stops early.",
        "`detach()`, `no_grad` or an unused layer cuts weights off from the loss.",
        "After `backward()`, some gradients are `None` or all zero.",
        "Reconnect those weights.",
        "09",
        hint="Remove those that you do not need, and set `requires_grad=False` on those that are "
        "meant to stay fixed. Two layers in a row must not both start at zero.",
    ),
    "output_is_probabilities": Fault(
        "Accuracy is fair, but the loss has a floor: 0.74 for four classes.",
        "The model applies a softmax, and cross-entropy applies another.",
        "The outputs are positive and sum to 1.",
        "Return the logits.",
        "09",
        hint="Take the softmax outside the model, when you want probabilities.",
    ),
    "sorted_rows": Fault(
        "The loss falls to 0 and leaps up, again and again.",
        "The rows are sorted by label and not shuffled.",
        "A training batch holds a single class.",
        "Shuffle in every epoch.",
        "09",
    ),
    "non_finite": Fault(
        "The loss becomes NaN.",
        "An empty row, a fully masked softmax, log(0) or an overflow.",
        "On the batch that failed, `diagnose` names the first module with NaN.",
        "Drop empty rows, clamp divisors, and lower the rate.",
        "06",
        hint="Give a query with nothing to attend to zero weights. If the weights are ruined, "
        "restart training.",
    ),
    "padding_leak": Fault(
        "Results depend on how far the rows are padded.",
        "The padding mask is missing or inverted, or the pooling counts padding.",
        "Appending padding changes the logits.",
        "Mask the padded keys, and pool over real tokens only.",
        "06",
        hint="Cross-attention needs the source's mask too. True means may attend in this course, "
        "but blocked in torch.nn's layers. Check that `pad_id` is the model's id of padding.",
    ),
    "batch_leak": Fault(
        "A text gets another result in another batch.",
        "No `batch_first`, a reshape for a transpose, or positions added along the batch.",
        "Replacing the other rows changes a row's logits.",
        "Follow the shapes, with sizes that all differ.",
        "03",
        hint="Look also for a softmax or a mean over axis 0, and for a mask whose batch axis "
        "lines up with the heads.",
    ),
    "eval_randomness": Fault(
        "A text gets another result each time.",
        "`eval()` was not called, or does not reach some dropout.",
        "In eval mode, two runs on the same batch differ.",
        "Use `nn.Dropout`, created in `__init__`, and call `eval()`.",
        "05",
        hint="`eval()` does not reach `F.dropout` without `training=self.training`, a fixed "
        "`dropout_p` in fused attention, or a module in a plain list.",
    ),
    "future_leak": Fault(
        "A next-token loss is near 0, but generated text is nonsense.",
        "The causal mask is missing or off by one, or the softmax runs over the queries.",
        "Replacing later tokens changes earlier logits.",
        "Use `subsequent_mask` in every layer.",
        "06",
        hint="Take the softmax over the keys. A mask of floats 0 and 1 hides nothing, and a "
        "convolution, a mean or a norm along the length sees the future too.",
    ),
    "unshifted_targets": Fault(
        "A next-token loss falls, but generated text repeats or skips.",
        "The targets are not shifted by one place.",
        "A target is not the token that follows its input.",
        "Feed `ids[:, :-1]`, and score against `ids[:, 1:]`.",
        "07",
    ),
    "order_blind": Fault(
        "A task that depends on order is not learned.",
        "No positions reach the model.",
        "Shuffling the tokens leaves the logits as they were.",
        "Add positions along the length axis.",
        "04",
        hint="Far larger embeddings can drown them. A bag of words is blind to order by design.",
    ),
    "model_too_small": Fault(
        "Accuracy is low on the training rows too.",
        "The model is too narrow.",
        "The data is sound, and a wider model does better.",
        "Widen it until the gain stops.",
        "09",
    ),
    "unknown_tokens": Fault(
        "Accuracy stays low, whatever the model.",
        "The vocabulary is too small.",
        "Many tokens become `<unk>`.",
        "Keep more tokens, or use characters or subwords.",
        "04",
        hint="Build the vocabulary from the training texts, with a lower `min_freq` or a higher "
        "`max_size`.",
    ),
    "truncation": Fault(
        "Accuracy stays low, above all on long texts.",
        "`max_len` cuts off the evidence.",
        "Many texts are longer than `max_len`, and what is left does not show the label.",
        "Raise `max_len`, remove boilerplate, or keep both ends.",
        "09",
    ),
    "label_numbering": Fault(
        "Training goes well, but validation is no better than chance.",
        "The splits number their classes differently.",
        "The labels fit the texts in a decoded training batch, but not in a validation batch.",
        "Make one list of labels, and use it for every split.",
        "09",
    ),
    "overfitting": Fault(
        "The training loss nears 0 while the validation loss stalls or climbs.",
        "There are too few rows, and the model learns them by heart.",
        "The gap between the two losses widens from epoch to epoch.",
        "Get more data, stop early, then try dropout, weight decay and augmentation.",
        "09",
    ),
    "overlap": Fault(
        "Validation is nearly perfect, and new texts do worse.",
        "Validation texts are among the training texts.",
        "`diagnose_data` finds texts that are in two splits.",
        "Remove repeats before the split, and augment after it.",
        "08",
    ),
    "shortcut": Fault(
        "Validation is good, and texts from another source fail.",
        "Something irrelevant, such as punctuation, gives a class away.",
        "Attention gathers on that token, and removing it changes the answer.",
        "Remove it, or put it into every class.",
        "09",
    ),
    "imbalance": Fault(
        "Accuracy looks fair, but a class is never predicted.",
        "That class is rare.",
        "The class counts differ widely, and the confusion matrix has an empty column.",
        "Collect, repeat or weight its rows, and watch its recall.",
        "11",
        hint="Check that no label is spelt in two ways.",
    ),
    "out_of_memory": Fault(
        "Training stops with an out-of-memory error.",
        "The activations grow with the batch and the length.",
        "It runs with a smaller batch or shorter rows.",
        "Accumulate gradients, pad less, or use mixed precision or checkpointing.",
        "10",
    ),
}

# The code of every finding is a name here.
FAULTS = TAUGHT | {
    "source_ignored": Fault(
        "The output is fluent, but unrelated to the source.",
        "Cross-attention is skipped, fully masked, or given the target as its keys and values.",
        "Replacing the source leaves the logits as they were.",
        "Take its keys and values from the encoder's output, and add its result to the decoder's.",
        "07",
    ),
    "cannot_overfit": Fault(
        "The loss stays high, even on one batch.",
        "The input does not reach the output, the logits are squashed or normalised, the "
        "initialisation is bad, or too little is trainable.",
        "A few hundred steps on one batch do not bring the loss near 0.",
        "Take parts out until what is left can learn this batch by heart, then put them back one "
        "at a time.",
        "09",
    ),
    "duplicates": Fault(
        "Some texts count more than others.",
        "The same source was collected twice, or rows were copied on purpose.",
        "A row occurs twice in one split.",
        "Keep one of each before you split, unless you repeated them to balance the classes.",
        "11",
    ),
    "conflicting_labels": Fault(
        "Some training rows are never learned.",
        "The classes overlap, or the labels have slipped against the texts.",
        "One text has two labels.",
        "Read these rows, and give each text one label. No model can get both right.",
        "11",
    ),
    "unseen_labels": Fault(
        "One class is always wrong in validation.",
        "A rare class fell wholly outside the training rows, or its label is spelt in two ways.",
        "Its label is not among the training labels.",
        "Unify the spelling, and split each class separately.",
        "11",
    ),
    "empty_rows": Fault(
        "A few batches give NaN.",
        "Blank cells in the file, the wrong column, or cleaning that removed every character.",
        "Some texts are empty, blank or all padding.",
        "Drop them. They become rows of padding, which teach nothing and can give NaN.",
        "06",
    ),
    "diverging": Fault(
        "The loss climbs, or becomes NaN.",
        "The learning rate is too high, the rows are sorted by label, or some step divides by "
        "zero or overflows.",
        "The loss ends far above its lowest value.",
        "Divide the rate by 10, warm up, clip and shuffle. If NaN stays, call diagnose.",
        "09",
    ),
    "oscillating": Fault(
        "The loss swings up and down.",
        "The learning rate is too high, or the rows are sorted by label and never shuffled.",
        "Late in the run, the losses still differ widely.",
        "Lower the rate and let it decay, and shuffle the rows in every epoch.",
        "09",
    ),
    "flat": Fault(
        "The loss does not fall.",
        "The learning rate is far too low or too high, the inputs are empty, the labels do not "
        "belong to the texts, or no gradient arrives.",
        "The last losses are about as high as the first.",
        "Decode one batch and read it, overfit that batch, then run a range test.",
        "09",
    ),
}


def troubleshooting_table(half: int | None = None) -> str:
    """Symptom, cause, test and cure, as a Markdown table of every fault.

    Half 1 and half 2 are the two slides of chapter 09, which leave out the last few rows.
    """
    names, middle = list(TAUGHT), (len(TAUGHT) + 1) // 2
    if half not in (None, 1, 2):
        raise ValueError(f"half must be 1, 2 or None; got {half!r}.")
    shown = {None: list(FAULTS), 1: names[:middle], 2: names[middle:]}[half]
    header = [say("Name"), say("Symptom"), say("Cause"), say("Test"), say("Cure"), say("Chapter")]
    return markdown_table(header, ([f"`{name}`", *map(say, FAULTS[name][:5])] for name in shown))
