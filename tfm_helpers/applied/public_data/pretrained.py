"""Finding and loading the pretrained Chinese BERT of chapter 16."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from ...support.progress_bars import progress
from .download import DownloadError, PublicFile, cache_folder, failed, fetch, mirror_folder, reason

if TYPE_CHECKING:
    from transformers import BertForMaskedLM, BertTokenizer

BERT_NAME = "google-bert/bert-base-chinese"
BERT_REVISION = "8f23c25b06e129b6c986331a13d8d025a92cf0ea"
BERT_FOLDER = "bert-base-chinese"  # below the cache, and below a mirror
_SHA256 = {
    "config.json": "88af762cfb15fa9ce183c84dcbfdc9d635196ba635dfe81f265fdd21d67f4c4c",
    "tokenizer_config.json": "0f6d13e6f4da6f9e24f22ada6bc3be571123d858d7c0c05a8a7cd55a9c23c2e8",
    "vocab.txt": "45bbac6b341c319adc98a532532882e91a9cefc0329aa57bac9ae761c27b291c",
    "model.safetensors": "3404a1ffd8da507042e8161013ba2a4fc49858b4e3f8fbf5ce5724f94883aec3",
}
BERT_FILES = tuple(_SHA256)
BERT = tuple(PublicFile(f"{BERT_FOLDER}/{name}", digest) for name, digest in _SHA256.items())
_PATIENCE = 10  # seconds to wait for the hub's first answer

Folder = str | os.PathLike[str]


def load_bert(folder: Folder | None = None) -> tuple["BertTokenizer", "BertForMaskedLM"]:
    """Return transformers' `BertTokenizer` and `BertForMaskedLM`, in eval mode on the CPU.

    The files come from `find_bert(folder)`. Needs the extra `pretrained`.
    """
    with _quietly():
        try:
            from transformers import BertForMaskedLM, BertTokenizer
        except ImportError as error:
            raise ModuleNotFoundError(
                f"BERT needs the library transformers ({reason(error)}). In the course's folder, "
                'run `python run.py install pretrained` or `pip install ".[pretrained]"`, '
                "and then restart the kernel.",
                name="transformers",
            ) from None
    found = find_bert(folder)
    advice = "If a copy or a download was cut short, delete that folder and get it again."
    try:
        with _quietly(), _no_loading_bar():
            tokeniser = BertTokenizer.from_pretrained(found, local_files_only=True)
            model, report = BertForMaskedLM.from_pretrained(
                found, local_files_only=True, use_safetensors=True, output_loading_info=True
            )
    except Exception as error:  # each library has errors of its own for a damaged file
        raise ValueError(f"Could not read BERT from {found}: {reason(error)}\n{advice}") from error
    if missing := sorted(report["missing_keys"]):  # transformers leaves these random
        raise ValueError(
            f"The model in {found} lacks {len(missing)} weights, such as {missing[0]}. "
            f"Use a BERT with its masked-language head, such as {BERT_NAME}."
        )
    if len(tokeniser) != model.config.vocab_size:
        raise ValueError(
            f"The vocabulary in {found} has {len(tokeniser)} tokens, but the model has "
            f"{model.config.vocab_size}.\n{advice}"
        )
    return tokeniser, model.eval()


def find_bert(folder: Folder | None = None) -> Path:
    """Return a folder on this machine that holds the `BERT_FILES`, downloading 412 MB if need be.

    That is `folder` if given, else `local_bert()`. Failing that, the files are fetched from a
    `TFM_DATA_MIRROR` URL into the course's cache, or else from the Hugging Face hub (or its mirror
    at `HF_ENDPOINT`) into the hub's cache. All but a given folder are checked by their SHA-256.
    """
    if folder is not None:
        given = Path(folder).expanduser().absolute()
        if missing := [name for name in BERT_FILES if not (given / name).is_file()]:
            raise FileNotFoundError(
                f"{given} lacks {', '.join(missing)}. Put those files of {BERT_NAME} there, "
                "or name no folder, to have them downloaded."
            )
        return given
    if found := local_bert():
        return found
    failures = [f"{place}: {_fault(place)}" for place in _folders()]
    if "://" in os.environ.get("TFM_DATA_MIRROR", ""):
        try:
            for file in progress(BERT, "downloading BERT"):
                fetch(file)
        except DownloadError as error:
            failures += error.failures[1:]  # the first is the cache, which is listed already
        if found := local_bert():
            return found
    try:
        return _from_hub()
    except Exception as error:  # the hub's client and its HTTP library each have their own
        failures.append(
            f"{os.environ.get('HF_ENDPOINT') or 'the Hugging Face hub'}: {reason(error)}"
        )
    raise failed(
        f"{BERT_NAME} (412 MB)",
        failures,
        "Check your connection and try again. Where the hub is blocked, set HF_ENDPOINT to the "
        f"address of a mirror of it. Or get {', '.join(BERT_FILES)} some other way, and put them "
        f"in\n  {cache_folder() / BERT_FOLDER}\nFor another BERT, use load_bert(folder).",
    )


def local_bert() -> Path | None:
    """The folder that already holds BERT, undamaged, or None. It never uses the network.

    It looks in the course's cache, a `TFM_DATA_MIRROR` folder, and the hub's own cache. In the
    last the files may be links, so copy them one by one with `shutil.copyfile`.
    """
    return next((place for place in _folders() if not _fault(place)), None)


def _folders() -> Iterator[Path]:
    yield cache_folder() / BERT_FOLDER
    if mirror := mirror_folder():
        yield mirror.absolute() / BERT_FOLDER
    with _quietly():
        from huggingface_hub import try_to_load_from_cache as cached

    # Another program may have fetched the same files as "main", at a later revision.
    configs = (cached(BERT_NAME, "config.json", revision=at) for at in (BERT_REVISION, "main"))
    yield from dict.fromkeys(Path(path).parent for path in configs if isinstance(path, str))


def _fault(folder: Path) -> str:
    """Why this folder will not do, or "" if it will."""
    if missing := [name for name in BERT_FILES if not (folder / name).is_file()]:
        return f"lacks {', '.join(missing)}"
    wrong = [file.name for file in BERT if not file.is_at(folder / file.name)]
    return f"wrong SHA-256 of {', '.join(wrong)}, so it was not used" if wrong else ""


def _from_hub() -> Path:
    with _quietly():
        import huggingface_hub as hub

        # The hub's client reads HF_ENDPOINT only once, and a notebook may set it later.
        endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
        # A download keeps trying for minutes when offline. One question first fails promptly.
        url = hub.hf_hub_url(BERT_NAME, "config.json", revision=BERT_REVISION, endpoint=endpoint)
        hub.get_hf_file_metadata(url, token=False, timeout=_PATIENCE, endpoint=endpoint)
        for file in BERT:
            kept = hub.try_to_load_from_cache(BERT_NAME, file.name, revision=BERT_REVISION)
            if damaged := isinstance(kept, str) and not file.is_at(Path(kept)):
                Path(str(kept)).unlink()  # the client would leave this link to the wrong file
            path = hub.hf_hub_download(
                BERT_NAME,
                file.name,
                revision=BERT_REVISION,
                endpoint=endpoint,
                token=False,
                tqdm_class=_Bar,
                force_download=damaged,
            )
    if fault := _fault(Path(path).parent):
        raise ValueError(fault)
    return Path(path).parent


class _Bar(tqdm):
    """The hub's download bar, made to behave like the course's own."""

    def __init__(self, *args: object, **options: object):
        options.pop("name", None)
        off = os.environ.get("TFM_PROGRESS") == "0"
        super().__init__(*args, **options | {"disable": off, "file": sys.stdout, "leave": False})


@contextmanager
def _quietly() -> Iterator[None]:
    """Hold back the libraries' advice about tokens, links and weights that we do not use."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)


@contextmanager
def _no_loading_bar() -> Iterator[None]:
    from transformers.utils import logging as settings

    shown = settings.is_progress_bar_enabled()
    settings.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            settings.enable_progress_bar()
