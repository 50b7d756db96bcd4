"""Precision, recall and F1 for each class, which show what accuracy hides."""

import html
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from ..support.language import say, wanted_glosses
from ..support.rows import refuse_table


class ClassScores(NamedTuple):
    precision: float  # of the texts given this label, the share that truly have it
    recall: float  # of the texts that truly have it, the share given it
    f1: float
    support: int  # how many texts truly have it


@dataclass(frozen=True, repr=False)
class ClassReport:
    """What `class_report` returns. It shows as a table, in a notebook or a terminal."""

    classes: dict[str, ClassScores]
    accuracy: float
    gloss: Mapping[str, str]

    @property
    def macro_f1(self) -> float:
        """The plain mean of the classes' F1, in which a rare class counts as much as any."""
        return fmean(scores.f1 for scores in self.classes.values())

    def _cells(self) -> list[list[str]]:
        cells = [[say("class"), *map(say, ("precision", "recall", "f1", "support"))]]
        gloss = wanted_glosses(self.gloss)
        for label, (*shares, support) in self.classes.items():
            name = f"{label} ({gloss[label]})" if label in gloss else label
            shown = name if name.isprintable() else repr(name)
            cells.append([shown, *(f"{share:.3f}" for share in shares), str(support)])
        *columns, supports = zip(*self.classes.values(), strict=True)
        cells.append(
            [say("macro average"), *(f"{fmean(c):.3f}" for c in columns), str(sum(supports))]
        )
        return cells

    def __repr__(self) -> str:
        from wcwidth import ljust, rjust, width

        cells = self._cells()
        widest = max(width(row[0]) for row in cells)
        lines = [
            ljust(name, widest) + "".join(rjust(cell, 11) for cell in rest) for name, *rest in cells
        ]
        return "\n".join([*lines, say("accuracy {share:.3f}", share=self.accuracy)])

    def _repr_html_(self) -> str:
        def line(tag: str, row: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in row) + "</tr>"

        head, *body = self._cells()
        rows = "\n".join([line("th", head), *(line("td", row) for row in body)])
        # The two classes stop a notebook from reading a label such as "$5-$10" as a formula.
        table = f'<table class="tex2jax_ignore mathjax_ignore">\n{rows}\n</table>'
        return f"{table}\n<p>{say('accuracy {share:.3f}', share=self.accuracy)}</p>"


def class_report(
    truth: Iterable[str], predicted: Iterable[str], *, gloss: Mapping[str, str] | None = None
) -> ClassReport:
    """Score each class that occurs in `truth` or `predicted`, the commonest first.

    A score that would be 0 / 0 is 0. `gloss` adds a translation to each label in the table.
    """
    from sklearn.metrics import accuracy_score, precision_recall_fscore_support

    truth, predicted = _check_labels(truth, "truth"), _check_labels(predicted, "predicted")
    if len(truth) != len(predicted):
        raise ValueError(f"There are {len(truth)} true labels but {len(predicted)} predictions.")
    sizes = Counter(truth)
    labels = sorted({*truth, *predicted}, key=lambda label: (-sizes[label], label))
    scores = precision_recall_fscore_support(truth, predicted, labels=labels, zero_division=0)
    classes = {
        label: ClassScores(float(precision), float(recall), float(f1), int(support))
        for label, precision, recall, f1, support in zip(labels, *scores, strict=True)
    }
    return ClassReport(classes, float(accuracy_score(truth, predicted)), dict(gloss or {}))


def _check_labels(labels: Iterable[str], name: str) -> list[str]:
    refuse_table(labels, name)
    listed = list(labels) if isinstance(labels, Iterable) and not isinstance(labels, str) else []
    if not listed or not all(isinstance(label, str) for label in listed):
        raise ValueError(
            f"{name} must be a list of one label or more, each a string; got {labels!r:.60}."
        )
    return listed
