"""For each code: the likely cause, the cure and the chapter that explains it."""

ADVICE: dict[str, tuple[str, str, str]] = {
    # ---- diagnose
    "non_finite": (
        "A softmax over a fully masked row, a mean over no tokens, log(0), an overflow in fp16, "
        "or weights that a high learning rate has already ruined.",
        "Give a query with nothing to attend to zero weights, clamp divisors and the arguments of "
        "log and sqrt, and drop empty rows. If the weights are ruined, restart with a lower rate.",
        "06",
    ),
    "eval_randomness": (
        "F.dropout without training=self.training, a fixed dropout_p in fused attention, or a "
        "module kept in a plain list or built inside forward, where eval() cannot reach it.",
        "Create nn.Dropout in __init__, or let the probability depend on self.training.",
        "05",
    ),
    "output_is_probabilities": (
        "The model ends in a softmax. Cross-entropy applies another, so the loss has a floor well "
        "above 0 and its gradients are weak.",
        "Return the logits. Take the softmax outside the model, when you want probabilities.",
        "09",
    ),
    "batch_leak": (
        "A torch.nn layer without batch_first=True, a view or reshape where a transpose is "
        "needed, a softmax or mean over axis 0, or a mask that lines up with the heads.",
        "Set batch_first=True, and follow the shapes with a batch size, a length and a number of "
        "heads that all differ.",
        "03",
    ),
    "padding_leak": (
        "The padding mask is missing or inverted, or the pooling counts padded places. Or the "
        "model pads with another id than pad_id.",
        "Mask the padded keys, and pool over the real tokens only. True means may attend here, "
        "but blocked in torch.nn's layers.",
        "06",
    ),
    "future_leak": (
        "The causal mask is missing, inverted, off by one or made of floats 0 and 1. Or a "
        "convolution, a mean or a normalisation reaches along the length.",
        "Let each place see only itself and the places before it, in every layer.",
        "06",
    ),
    "order_blind": (
        "No positions reach the model: they are left out, added along the batch axis, or drowned "
        "by far larger embeddings. A bag of words is like this by design.",
        "Add a positional encoding along the length axis, on the scale of the embeddings.",
        "04",
    ),
    "dead_parameters": (
        "A layer is never called or its result is dropped, detach() or no_grad cuts the graph, or "
        "two layers in a row start at zero.",
        "Connect these parameters to the output and initialise them at random, or remove them. "
        "If they are meant to stay fixed, set requires_grad=False.",
        "09",
    ),
    "cannot_overfit": (
        "The input does not reach the output, the logits are squashed or normalised, the "
        "initialisation is bad, or too little is trainable.",
        "Take parts out until what is left can learn this batch by heart, then put them back "
        "one at a time.",
        "09",
    ),
    # ---- diagnose_data
    "overlap": (
        "The rows were split before repeated texts were removed, or augmented before the split.",
        "Remove these texts from the training rows. Scores on them measure memory.",
        "08",
    ),
    "duplicates": (
        "The same source was collected twice, or rows were copied on purpose.",
        "Keep one of each before you split, unless you repeated them to balance the classes.",
        "11",
    ),
    "conflicting_labels": (
        "The classes overlap, or the labels have slipped against the texts.",
        "Read these rows, and give each text one label. No model can get both right.",
        "11",
    ),
    "imbalance": (
        "Some classes are rare, or one label is spelt in two ways.",
        "Judge by each class's recall, not by accuracy alone. Collect, repeat or weight the rows "
        "of the rare classes.",
        "11",
    ),
    "unseen_labels": (
        "A rare class fell wholly outside the training rows, or its label is spelt in two ways.",
        "Unify the spelling, and split each class separately.",
        "11",
    ),
    "empty_rows": (
        "Blank cells in the file, the wrong column, or cleaning that removed every character.",
        "Drop them. They become rows of padding, which teach nothing and can give NaN.",
        "06",
    ),
    "unknown_tokens": (
        "The vocabulary is too small, or it was built from other texts or other tokens.",
        "Build it from the training texts, with a lower min_freq or a higher max_size. Use "
        "characters or subwords in place of words.",
        "04",
    ),
    "truncation": (
        "max_len is shorter than many of the texts.",
        "Raise max_len, or make sure that the part that is kept holds the evidence.",
        "09",
    ),
    # ---- diagnose_history
    "diverging": (
        "The learning rate is too high, the rows are sorted by label, or some step divides by "
        "zero or overflows.",
        "Divide the rate by 10, warm up, clip and shuffle. If NaN stays, call diagnose.",
        "09",
    ),
    "oscillating": (
        "The learning rate is too high, or the rows are sorted by label and never shuffled.",
        "Lower the rate and let it decay, and shuffle the rows in every epoch.",
        "09",
    ),
    "flat": (
        "The learning rate is far too low or too high, the inputs are empty, the labels do not "
        "belong to the texts, or no gradient arrives.",
        "Decode one batch and read it, overfit that batch, then run a range test.",
        "09",
    ),
    "overfitting": (
        "The model is learning the training rows by heart.",
        "Keep the best epoch, and get more data if you can. Then try dropout, a smaller model, "
        "weight decay and augmentation.",
        "09",
    ),
}
