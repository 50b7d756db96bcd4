"""`diagnose_data`: the faults that can be seen in the rows, before any model is trained."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

from ..core.text import PAD, Vocabulary
from ..support.language import say
from ..support.rows import refuse_table, same_text_key
from .report import CannotRun, Outcome, Report, listed, run_checks, sentences

Row = tuple[Sequence[str], str]
Splits = dict[str, list[Row]]

IMBALANCE = 3  # the largest class over the smallest
UNKNOWN_SHARE = 0.05  # of a split's tokens
TRUNCATED_SHARE = 0.05  # of a split's texts


def diagnose_data(
    train: Iterable[Row],
    valid: Iterable[Row] | None = None,
    test: Iterable[Row] | None = None,
    *,
    vocab: Vocabulary | None = None,
    max_len: int | None = None,
) -> Report:
    """Check (text, label) pairs for leaks, repeats, rare classes and text that will be lost.

    A text is a string, whose tokens are its characters, or a list of tokens. Two texts count as
    the same if they differ only in case, in spacing or in full-width against half-width forms.
    """
    if max_len is not None and not (isinstance(max_len, int) and max_len >= 1):
        raise ValueError(f"max_len must be a whole number of at least 1; got {max_len!r}.")
    if vocab is not None and (isinstance(vocab, str) or not hasattr(vocab, "__contains__")):
        raise ValueError(f"vocab must be a Vocabulary; got a {type(vocab).__name__}.")
    splits = {"train": _checked(train, "train")}
    if not splits["train"]:
        raise ValueError("train is empty. It needs (text, label) pairs.")
    for name, given in (("valid", valid), ("test", test)):
        if given is not None and (rows := _checked(given, name)):
            splits[name] = rows
    keys = {name: [_key(text) for text, _ in rows] for name, rows in splits.items()}
    return run_checks(
        say("Data"),
        {
            "overlap": lambda: _overlap(splits, keys),
            "duplicates": lambda: _duplicates(splits, keys),
            "conflicting_labels": lambda: _conflicts(splits, keys),
            "imbalance": lambda: _imbalance(splits["train"]),
            "unseen_labels": lambda: _unseen_labels(splits),
            "empty_rows": lambda: _empty_rows(keys),
            "unknown_tokens": lambda: _unknown_tokens(splits, vocab, max_len),
            "truncation": lambda: _truncation(splits, max_len),
        },
    )


def _overlap(splits: Splits, keys: dict[str, list[str]]) -> Outcome:
    _need_two(splits)
    found = []
    for first, second in combinations(splits, 2):
        known = set(keys[first]) - {""}
        if shared := [i for i, key in enumerate(keys[second]) if key in known]:
            found.append(
                say(
                    "{count:,} of the {total:,} texts of {second} are also in {first}, "
                    "such as {text}.",
                    count=len(shared),
                    total=len(keys[second]),
                    second=second,
                    first=first,
                    text=_quote(splits[second][shared[0]][0]),
                )
            )
    return bool(found), sentences(*found) or say("No text is in two splits.")


def _duplicates(splits: Splits, keys: dict[str, list[str]]) -> Outcome:
    found = []
    for name, rows in splits.items():
        seen, repeats = set(), []
        for key, (text, label) in zip(keys[name], rows, strict=True):
            if key and (key, label) in seen:
                repeats.append(text)
            seen.add((key, label))
        if repeats:
            found.append(
                say(
                    "{count:,} of the {total:,} rows of {name} repeat an earlier row, "
                    "such as {text}.",
                    count=len(repeats),
                    total=len(rows),
                    name=name,
                    text=_quote(repeats[0]),
                )
            )
    return bool(found), sentences(*found) or say("No row is repeated within its split.")


def _conflicts(splits: Splits, keys: dict[str, list[str]]) -> Outcome:
    labels: dict[str, dict[str, Sequence[str]]] = defaultdict(dict)  # key -> label -> text
    for name, rows in splits.items():
        for key, (text, label) in zip(keys[name], rows, strict=True):
            labels[key].setdefault(label, text)
    torn = [found for key, found in labels.items() if key and len(found) > 1]
    if not torn:
        return False, say("Each text has one label.")
    (first, text), (second, _), *_ = torn[0].items()
    return True, say(
        "Texts with more than one label: {count:,}. {text} is both {first} and {second}.",
        count=len(torn),
        text=_quote(text),
        first=_quote(first),
        second=_quote(second),
    )


def _imbalance(train: list[Row]) -> Outcome:
    counts = Counter(label for _, label in train).most_common()
    (large, most), (small, fewest) = counts[0], counts[-1]
    if len(counts) == 1:
        return True, say("Every row of train has the label {label}.", label=_quote(large))
    return most >= IMBALANCE * fewest, say(
        "In train, {large} has {most:,} rows and {small} has {fewest:,}. "
        "Always answering {large} scores {share:.1%}.",
        large=_quote(large),
        most=most,
        small=_quote(small),
        fewest=fewest,
        share=most / len(train),
    )


def _unseen_labels(splits: Splits) -> Outcome:
    _need_two(splits)
    known, found = {label for _, label in splits["train"]}, []
    for name, rows in splits.items():
        if unseen := [label for _, label in rows if label not in known]:
            found.append(
                say(
                    "{count:,} of the {total:,} rows of {name} have a label that train lacks, "
                    "such as {label}.",
                    count=len(unseen),
                    total=len(rows),
                    name=name,
                    label=_quote(unseen[0]),
                )
            )
    return bool(found), sentences(*found) or say("Every label occurs in train.")


def _empty_rows(keys: dict[str, list[str]]) -> Outcome:
    found = [
        say(
            "{count:,} of the {total:,} texts of {name} are empty, blank or all padding; "
            "the first is {name}[{first}].",
            count=texts.count(""),
            total=len(texts),
            name=name,
            first=texts.index(""),
        )
        for name, texts in keys.items()
        if "" in texts
    ]
    return bool(found), sentences(*found) or say("No text is empty.")


def _unknown_tokens(splits: Splits, vocab: Vocabulary | None, max_len: int | None) -> Outcome:
    if vocab is None:
        raise CannotRun(say("It needs vocab=."))
    shares, unknown = {}, Counter[str]()
    for name, rows in splits.items():
        counts = Counter(token for text, _ in rows for token in text[:max_len] if token != PAD)
        missing = {token: count for token, count in counts.items() if token not in vocab}
        shares[name] = sum(missing.values()) / max(1, counts.total())
        unknown.update(missing)
    evidence = say("Tokens that become <unk>: {shares}.", shares=_by_split(shares))
    if unknown:
        tokens = listed(_quote(token) for token, _ in unknown.most_common(3))
        evidence = sentences(evidence, say("The commonest: {tokens}.", tokens=tokens))
    return max(shares.values()) > UNKNOWN_SHARE, evidence


def _truncation(splits: Splits, max_len: int | None) -> Outcome:
    if max_len is None:
        raise CannotRun(say("It needs max_len=."))
    lengths = {name: [len(text) for text, _ in rows] for name, rows in splits.items()}
    shares = {name: sum(n > max_len for n in ns) / len(ns) for name, ns in lengths.items()}
    every = [n for ns in lengths.values() for n in ns]
    lost = sum(max(0, n - max_len) for n in every) / max(1, sum(every))
    return max(shares.values()) > TRUNCATED_SHARE, say(
        "Texts longer than {max_len:,} tokens: {shares}. "
        "The longest has {longest:,}, and {lost:.1%} of all tokens are cut off.",
        max_len=max_len,
        shares=_by_split(shares),
        longest=max(every),
        lost=lost,
    )


def _checked(rows: Iterable[Row], name: str) -> list[Row]:
    if isinstance(rows, str | bytes) or not isinstance(rows, Iterable):
        raise ValueError(f"{name} must be a list of (text, label) pairs; got {rows!r:.60}.")
    refuse_table(rows, name)
    checked = []
    for number, row in enumerate(rows):
        text, label = row if isinstance(row, tuple | list) and len(row) == 2 else (None, None)
        tokens = isinstance(text, tuple | list) and all(isinstance(token, str) for token in text)
        if not ((tokens or isinstance(text, str)) and isinstance(label, str)):
            raise ValueError(
                f"{name}[{number}] must be a (text, label) pair; got {row!r:.60}. The text is a "
                "string or a list of tokens. Turn a numeric label into a string with str(label)."
            )
        checked.append((row[0], label))
    return checked


def _key(text: Sequence[str]) -> str:
    """What is left of a text without its case, its spaces, its padding and its width."""
    joined = text if isinstance(text, str) else "".join(token for token in text if token != PAD)
    return same_text_key(joined)


def _need_two(splits: Splits) -> None:
    if len(splits) < 2:
        raise CannotRun(say("It needs valid or test rows too."))


def _by_split(shares: dict[str, float]) -> str:
    return listed(
        say("{share:.1%} in {name}", share=share, name=name) for name, share in shares.items()
    )


def _quote(text: Sequence[str]) -> str:
    """repr() also disarms the control characters that a terminal would obey."""
    joined = text if isinstance(text, str) else " ".join(text)
    return repr(joined if len(joined) <= 40 else f"{joined[:40]}…")
