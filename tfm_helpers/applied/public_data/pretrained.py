"""Finding and loading the pretrained models: the Chinese BERT (chapter 16) and SmolLM2 (17, 18)."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from ...support.language import say
from ...support.progress_bars import progress
from .download import DownloadError, PublicFile, cache_folder, failed, fetch, mirror_folder, reason
from .package_index import without_spare_socks

if TYPE_CHECKING:
    from transformers import BertForMaskedLM, BertTokenizer


@dataclass(frozen=True)
class HubModel:
    name: str
    revision: str
    megabytes: float
    loader: str  # the function that also takes a folder
    sha256: dict[str, str]

    @property
    def folder(self) -> str:
        """Its name below the cache, and below a mirror."""
        return self.name.partition("/")[2]

    @property
    def files(self) -> tuple[PublicFile, ...]:
        return tuple(PublicFile(f"{self.folder}/{name}", sha) for name, sha in self.sha256.items())


BERT = HubModel(
    "google-bert/bert-base-chinese",
    "8f23c25b06e129b6c986331a13d8d025a92cf0ea",
    411.7,
    "load_bert",
    {
        "config.json": "88af762cfb15fa9ce183c84dcbfdc9d635196ba635dfe81f265fdd21d67f4c4c",
        "tokenizer_config.json": "0f6d13e6f4da6f9e24f22ada6bc3be571123d858d7c0c05a8a7cd55a9c23c2e8",
        "vocab.txt": "45bbac6b341c319adc98a532532882e91a9cefc0329aa57bac9ae761c27b291c",
        "model.safetensors": "3404a1ffd8da507042e8161013ba2a4fc49858b4e3f8fbf5ce5724f94883aec3",
    },
)
SMOLLM = HubModel(
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    271.2,
    "load_decoder",
    {
        "config.json": "8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a",
        "tokenizer_config.json": "4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df",
        "tokenizer.json": "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
        "model.safetensors": "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
    },
)
BERT_FILES = tuple(BERT.sha256)
_CUT_SHORT = "If a copy or a download was cut short, delete that folder and get it again."
_PATIENCE = 10  # seconds to wait for the hub's first answer

Folder = str | os.PathLike[str]


def load_bert(folder: Folder | None = None) -> tuple["BertTokenizer", "BertForMaskedLM"]:
    """Return transformers' `BertTokenizer` and `BertForMaskedLM`, in eval mode on the CPU.

    The files come from `find_bert(folder)`. Needs the extra `pretrained`.
    """
    found, tokeniser, model = _load(
        BERT, folder, "BertTokenizer", "BertForMaskedLM", "a BERT with its masked-language head"
    )
    if len(tokeniser) != model.config.vocab_size:
        raise ValueError(
            say(
                "The vocabulary in {found} has {tokens} tokens, but the model has {expected}.\n"
                "{cut_short}",
                found=found,
                tokens=len(tokeniser),
                expected=model.config.vocab_size,
                cut_short=say(_CUT_SHORT),
            )
        )
    return tokeniser, model


def load_decoder(folder: Folder | None = None) -> tuple[Any, Any]:
    """Return transformers' tokeniser and model for SmolLM2-135M-Instruct, in fp32 and eval mode.

    The 271 MB are found as BERT's are. A `folder` may hold another language model with the same
    four files, such as a small Qwen. Needs the extra `pretrained`.
    """
    kinds = "AutoTokenizer", "AutoModelForCausalLM", "a language model with its head"
    return _load(SMOLLM, folder, *kinds, dtype="float32")[1:]


def _load(
    wanted: HubModel, folder: Folder | None, reader: str, kind: str, needed: str, **options: Any
) -> tuple[Path, Any, Any]:
    with _quietly():
        try:
            import transformers

            tokeniser, model = getattr(transformers, reader), getattr(transformers, kind)
        except ImportError as error:
            raise ModuleNotFoundError(
                say(
                    "{name} needs the library transformers ({reason}). In the course's folder, "
                    'run `python run.py install pretrained` or `pip install ".[pretrained]"`, and '
                    "then restart the kernel.",
                    name=wanted.name,
                    reason=reason(error),
                ),
                name="transformers",
            ) from None
    found = find(wanted, folder)
    here = {"local_files_only": True, "trust_remote_code": False}
    try:
        with _quietly(), _no_loading_bar():
            tokeniser = tokeniser.from_pretrained(found, **here)
            model, report = model.from_pretrained(
                found, use_safetensors=True, output_loading_info=True, **here | options
            )
    except Exception as error:  # each library has errors of its own for a damaged file
        raise ValueError(
            say(
                "Could not read the model in {found}: {reason}\n{cut_short}",
                found=found,
                reason=reason(error),
                cut_short=say(_CUT_SHORT),
            )
        ) from error
    if missing := sorted(report["missing_keys"]):  # transformers leaves these random
        raise ValueError(
            f"The model in {found} lacks {len(missing)} weights, such as {missing[0]}. "
            f"Use {needed}, such as {wanted.name}."
        )
    return found, tokeniser, model.eval()


def find_bert(folder: Folder | None = None) -> Path:
    """Return a folder on this machine that holds the `BERT_FILES`, downloading 412 MB if need be.

    That is `folder` if given, else `local_bert()`. Failing that, the files are fetched from a
    `TFM_DATA_MIRROR` URL into the course's cache, or else from the Hugging Face hub (or its mirror
    at `HF_ENDPOINT`) into the hub's cache. All but a given folder are checked by their SHA-256.
    """
    return find(BERT, folder)


def local_bert() -> Path | None:
    """The folder that already holds BERT, undamaged, or None. It never uses the network.

    It looks in the course's cache, a `TFM_DATA_MIRROR` folder, and the hub's own cache. In the
    last the files may be links, so copy them one by one with `shutil.copyfile`.
    """
    return local(BERT)


def find(model: HubModel, folder: Folder | None = None) -> Path:
    if folder is not None:
        given = Path(folder).expanduser().absolute()
        if missing := [name for name in model.sha256 if not (given / name).is_file()]:
            raise FileNotFoundError(
                say(
                    "{given} lacks {files}. Put those files of {name} there, or name no folder, "
                    "to have them downloaded.",
                    given=given,
                    files=", ".join(missing),
                    name=model.name,
                )
            )
        return given
    if found := local(model):
        return found
    failures = [f"{place}: {_fault(model, place)}" for place in _folders(model)]
    if "://" in os.environ.get("TFM_DATA_MIRROR", ""):
        try:
            for file in progress(model.files, say("downloading {name}", name=model.folder)):
                fetch(file)
        except DownloadError as error:
            failures += error.failures[1:]  # the first is the cache, which is listed already
        if found := local(model):
            return found
    try:
        return _from_hub(model)
    except Exception as error:  # the hub's client and its HTTP library each have their own
        failures.append(
            f"{os.environ.get('HF_ENDPOINT') or 'the Hugging Face hub'}: {reason(error)}"
        )
    raise failed(
        f"{model.name} ({model.megabytes:.0f} MB)",
        failures,
        say(
            "Check your connection and try again. Where the hub is blocked, set HF_ENDPOINT to "
            "the address of a mirror of it. Or get {files} some other way, and put them in\n"
            "  {folder}\n"
            "For another model, use {loader}(folder).",
            files=", ".join(model.sha256),
            folder=cache_folder() / model.folder,
            loader=model.loader,
        ),
    )


def local(model: HubModel) -> Path | None:
    return next((place for place in _folders(model) if not _fault(model, place)), None)


def _folders(model: HubModel) -> Iterator[Path]:
    yield cache_folder() / model.folder
    if mirror := mirror_folder():
        yield mirror.absolute() / model.folder
    with _quietly():
        from huggingface_hub import try_to_load_from_cache as cached

    # Another program may have fetched the same files as "main", at a later revision.
    configs = (cached(model.name, "config.json", revision=at) for at in (model.revision, "main"))
    yield from dict.fromkeys(Path(path).parent for path in configs if isinstance(path, str))


def _fault(model: HubModel, folder: Path) -> str:
    """Why this folder will not do, or "" if it will."""
    if missing := [name for name in model.sha256 if not (folder / name).is_file()]:
        return say("lacks {files}", files=", ".join(missing))
    wrong = [file.name for file in model.files if not file.is_at(folder / file.name)]
    return (
        say("wrong SHA-256 of {files}, so it was not used", files=", ".join(wrong)) if wrong else ""
    )


def _from_hub(model: HubModel) -> Path:
    # The hub's client reads HF_ENDPOINT only once, and a notebook may set it later.
    endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
    with _quietly(), without_spare_socks(), _no_xet() if endpoint else nullcontext():
        import huggingface_hub as hub

        # A download keeps trying for minutes when offline. One question first fails promptly.
        url = hub.hf_hub_url(model.name, "config.json", revision=model.revision, endpoint=endpoint)
        hub.get_hf_file_metadata(url, token=False, timeout=_PATIENCE, endpoint=endpoint)
        for file in model.files:
            kept = hub.try_to_load_from_cache(model.name, file.name, revision=model.revision)
            if damaged := isinstance(kept, str) and not file.is_at(Path(kept)):
                Path(str(kept)).unlink()  # the client would leave this link to the wrong file
            path = hub.hf_hub_download(
                model.name,
                file.name,
                revision=model.revision,
                endpoint=endpoint,
                token=False,
                tqdm_class=_Bar,
                force_download=damaged,
            )
    if fault := _fault(model, Path(path).parent):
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
def _no_xet() -> Iterator[None]:
    """A mirror may pass on the hub's headers, which send the client to Xet's own host."""
    from huggingface_hub import constants

    before, constants.HF_HUB_DISABLE_XET = constants.HF_HUB_DISABLE_XET, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_XET = before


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
