"""The quick-reference table. Chapter 09, its mystery cases and docs/troubleshooting.md use it."""

from typing import NamedTuple

from ...language import say
from ...tables import markdown_table


class Fault(NamedTuple):
    symptom: str
    cause: str
    test: str
    cure: str
    chapter: str


# Where one of the three diagnose functions can find a fault, its name here is the code there.
FAULTS = {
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
    ),
    "dead_parameters": Fault(
        "The loss falls slowly and stops early.",
        "`detach()`, `no_grad` or an unused layer cuts weights off from the loss.",
        "After `backward()`, some gradients are `None` or all zero.",
        "Reconnect those weights.",
        "09",
    ),
    "output_is_probabilities": Fault(
        "Accuracy is fair, but the loss has a floor: 0.74 for four classes.",
        "The model applies a softmax, and cross-entropy applies another.",
        "The outputs are positive and sum to 1.",
        "Return the logits.",
        "09",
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
    ),
    "padding_leak": Fault(
        "Results depend on how far the rows are padded.",
        "The padding mask is missing or inverted, or the pooling counts padding.",
        "Appending padding changes the logits.",
        "Mask the padded keys, and pool over real tokens only.",
        "06",
    ),
    "batch_leak": Fault(
        "A text gets another result in another batch.",
        "`batch_first` is missing, or a reshape stands for a transpose.",
        "Replacing the other rows changes a row's logits.",
        "Follow the shapes, with sizes that all differ.",
        "03",
    ),
    "eval_randomness": Fault(
        "A text gets another result each time.",
        "`eval()` was not called, or does not reach some dropout.",
        "In eval mode, two runs on the same batch differ.",
        "Use `nn.Dropout`, created in `__init__`, and call `eval()`.",
        "05",
    ),
    "future_leak": Fault(
        "A next-token loss is near 0, but generated text is nonsense.",
        "The causal mask is missing or off by one.",
        "Replacing later tokens changes earlier logits.",
        "Use `subsequent_mask` in every layer.",
        "06",
    ),
    "order_blind": Fault(
        "A task that depends on order is not learned.",
        "No positions reach the model.",
        "Shuffling the tokens leaves the logits as they were.",
        "Add positions along the length axis.",
        "04",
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
    ),
    "out_of_memory": Fault(
        "Training stops with an out-of-memory error.",
        "The activations grow with the batch and the length.",
        "It runs with a smaller batch or shorter rows.",
        "Accumulate gradients, pad less, or use mixed precision or checkpointing.",
        "10",
    ),
}


def troubleshooting_table(half: int | None = None) -> str:
    """Symptom, cause, test and cure for each fault, as a Markdown table: whole, or half 1 or 2."""
    faults, middle = list(FAULTS.items()), (len(FAULTS) + 1) // 2
    if half not in (None, 1, 2):
        raise ValueError(f"half must be 1, 2 or None; got {half!r}.")
    if half is not None:
        faults = faults[:middle] if half == 1 else faults[middle:]
    header = [say("Name"), say("Symptom"), say("Cause"), say("Test"), say("Cure"), say("Chapter")]
    return markdown_table(header, ([f"`{name}`", *map(say, fault)] for name, fault in faults))
