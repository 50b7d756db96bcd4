"""The baseline that a neural classifier has to beat: counts of characters and of their pairs."""

from collections.abc import Iterable

from ..support.rows import check_rows, check_texts, share_right


class NgramBaseline:
    """TF-IDF of single characters and neighbouring pairs, and a linear SVM. Trains when created.

    `c` is the SVM's one setting: the larger it is, the more closely it fits the training rows.
    """

    def __init__(self, train: Iterable[tuple[str, str]], *, c: float = 1.0):
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.pipeline import make_pipeline
        from sklearn.svm import LinearSVC

        rows = check_rows(train, "train", min_classes=2)
        self.pipeline = make_pipeline(
            TfidfVectorizer(analyzer="char", ngram_range=(1, 2), sublinear_tf=True),
            LinearSVC(C=c, dual="auto", random_state=0),
        ).fit([text for text, _ in rows], [label for _, label in rows])

    def predict(self, texts: Iterable[str]) -> list[str]:
        """One label for each text."""
        texts = check_texts(texts)
        return self.pipeline.predict(texts).tolist() if texts else []

    def accuracy(self, rows: Iterable[tuple[str, str]]) -> float:
        """The share of (text, label) pairs that it gets right."""
        rows = check_rows(rows, "rows")
        return share_right(self.predict(text for text, _ in rows), rows)
