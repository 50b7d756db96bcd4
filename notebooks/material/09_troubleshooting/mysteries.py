"""The mystery cases of chapter 09. Reading this file gives their answers away."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tfm_helpers import (
    LABEL_GLOSS,
    Encoder,
    TextDataset,
    TokenEmbedding,
    Vocabulary,
    load_news,
    make_batches,
    masked_mean,
    split,
)
from tfm_helpers.course.mysteries import Mystery
from tfm_helpers.support.modes import seeded

# For each case: its fault, which is a name in FAULTS, and what to say once it has been found.
ANSWERS = {
    1: (
        "output_is_probabilities",
        "The model ends in a softmax. The best that it can hand to cross-entropy is (1, 0, 0, 0), "
        "whose loss is ln(1 + 3/e) = 0.74.",
    ),
    2: (
        "sorted_rows",
        "The classes arrive one after another. The model learns to name the class that it saw "
        "last, and is surprised whenever that changes.",
    ),
    3: (
        "dead_parameters",
        "The embeddings are detached, so the encoder has to make do with their random start.",
    ),
    4: (
        "label_numbering",
        "The validation batches number the classes in another order. The model is fine, and is "
        "marked against the wrong answers.",
    ),
    5: (
        "batch_leak",
        "The encoder takes the batch axis for the length, so each token attends to the tokens at "
        "its own place in the other titles. The residual connections let it learn all the same.",
    ),
    6: (
        "overlap",
        "Each title was collected three times before the split, so nearly every validation title "
        "has been trained on.",
    ),
    7: (
        "eval_randomness",
        "The model calls F.dropout without training=self.training, so eval() does not stop it.",
    ),
}


def mystery(number: int) -> Mystery:
    if not isinstance(number, int) or number not in ANSWERS:
        raise ValueError(f"The mysteries are numbered 1 to {len(ANSWERS)}; got {number!r}.")
    fault, labels = ANSWERS[number][0], list(LABEL_GLOSS)[:4]
    rows = list(dict(load_news()).items())
    if fault == "overlap":
        rows = rows[::3] * 3
    train, valid, _ = split(rows)
    if fault == "sorted_rows":
        train.sort(key=lambda row: row[1])
    valid_labels = labels[1:] + labels[:1] if fault == "label_numbering" else labels
    vocab = Vocabulary.build([text for text, _ in train])
    with seeded(0, torch.device("cpu")):
        model = Classifier(len(vocab), number)
    return Mystery(
        model,
        train,
        valid,
        vocab,
        make_batches(TextDataset(train, vocab, labels), shuffle=fault != "sorted_rows"),
        make_batches(TextDataset(valid, vocab, valid_labels)),
    )


class Classifier(nn.Module):
    """Every case has the same layers, so that printing the model tells nothing."""

    def __init__(self, vocab_size: int, number: int):
        super().__init__()
        self.number = number
        self.embedding = TokenEmbedding(vocab_size, 32)
        self.encoder = Encoder(32, 2, 1, 64, dropout=0.0)
        self.head = nn.Linear(32, 4)

    def forward(self, ids: Tensor) -> Tensor:
        fault, x, keep = ANSWERS[self.number][0], self.embedding(ids), ids != 0
        if fault == "dead_parameters":
            x = x.detach()
        if fault == "eval_randomness":
            x = F.dropout(x, 0.3)
        if fault == "batch_leak":
            x = self.encoder(x.transpose(0, 1), keep.T[:, None]).transpose(0, 1)
        else:
            x = self.encoder(x, keep[:, None])
        logits = self.head(masked_mean(x, keep))
        return logits.softmax(dim=-1) if fault == "output_is_probabilities" else logits
