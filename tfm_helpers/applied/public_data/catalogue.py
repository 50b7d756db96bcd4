"""Everything that the course downloads: what it is, whether it is here, and copying it."""

from dataclasses import dataclass
from pathlib import Path

from ...support.atomic import write_atomically
from .download import PublicFile, cache_folder, fetch, mirror_folder
from .news_and_reviews import NEWS, NEWS_LARGE, REVIEWS
from .poems import POEMS
from .pretrained import BERT, SMOLLM, HubModel, find, local
from .sentence_pairs import SENTENCE_PAIRS
from .tagged_news import TAGGED_NEWS


@dataclass(frozen=True)
class Download:
    files: tuple[PublicFile, ...]
    megabytes: float
    used_in: str
    terms: str  # in short; docs/data.md has the credit and the terms as stated
    model: HubModel | None = None  # if it comes from the hub, and needs transformers


_THUCNEWS = "THUCNews: free for research; commercial use needs an agreement"
CATALOGUE = {
    "news": Download((NEWS,), 0.4, "04, 08-12, 16", _THUCNEWS),
    "reviews": Download((REVIEWS,), 2.9, "12", "ChnSentiCorp: none stated"),
    "news_large": Download(NEWS_LARGE, 3.0, "benchmarks", _THUCNEWS),
    "tagged_news": Download((TAGGED_NEWS,), 37.6, "13", "People's Daily corpus: none stated"),
    "poems": Download(POEMS, 12.7, "14", "Tang poems: public domain"),
    "sentence_pairs": Download((SENTENCE_PAIRS,), 1.3, "15", "Tatoeba: CC BY 2.0 FR"),
    "bert": Download(BERT.files, BERT.megabytes, "16", "Google's BERT: Apache 2.0", BERT),
    "smollm2": Download(SMOLLM.files, SMOLLM.megabytes, "17, 18", "SmolLM2: Apache 2.0", SMOLLM),
}


def state(name: str) -> str:
    """Where it is on this machine, if anywhere. This never uses the network."""
    places = {"in the cache": cache_folder()}
    if mirror := mirror_folder():
        places["in the mirror"] = mirror
    files, model = CATALOGUE[name].files, CATALOGUE[name].model
    for description, place in places.items():
        if all(file.is_at(place / file.path) for file in files):
            return description
    if any((place / file.path).exists() for place in places.values() for file in files):
        return "incomplete or damaged"
    return "in the hub's cache" if model and local(model) else "not downloaded"


def obtain(name: str) -> None:
    """Make sure that it is on this machine, or raise FileNotFoundError with what to do."""
    if model := CATALOGUE[name].model:
        find(model)
    else:
        for file in CATALOGUE[name].files:
            fetch(file)


def copy_to(folder: Path, name: str) -> None:
    """Put it in `folder`, laid out as `TFM_DATA_MIRROR` expects. Whole files there are kept."""
    wanted = [file for file in CATALOGUE[name].files if not file.is_at(folder / file.path)]
    model = CATALOGUE[name].model
    found = find(model) if wanted and model else None
    for file in wanted:
        write_atomically(
            folder / file.path, (found / file.name).read_bytes() if found else fetch(file)
        )
