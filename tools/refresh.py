"""Rerun notebooks in fresh kernels and store their outputs: python run.py refresh [02 08 ...]"""

import argparse
import base64
import io
import os
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from PIL import Image

from tfm_helpers.course import edition
from tfm_helpers.course.chapters import METADATA_KEY, chapter_files, tags_of
from tfm_helpers.plots.explorer import stored
from tfm_helpers.support.language import LANGUAGES

from . import pages

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def chapters(prefixes: list[str]) -> list[Path]:
    """The notebooks whose names start with one of the prefixes, or all of them."""
    paths = chapter_files()
    for prefix in prefixes:
        if not any(path.name.startswith(prefix) for path in paths):
            raise SystemExit(f"No notebook's name starts with {prefix!r}.")
    return [path for path in paths if path.name.startswith(tuple(prefixes) or "")]


def execute(notebook: nbformat.NotebookNode, storing: bool = False) -> None:
    """Run it in place, on the CPU unless TFM_DEVICE says otherwise, in an empty folder.

    A run for `storing` has one thread, so that the figures which the prose quotes do not depend
    on the number of cores. It also checks timings, and goes on after an assert that fails.
    """
    env = {"TFM_DEVICE": "cpu", **os.environ, "TFM_PROGRESS": "0"}
    if storing:
        env = {"TFM_STORING": "1", **env, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
        env[stored.SWITCH] = "1"  # The explorer keeps its examples, for the site.
    for name in ("PYTHONWARNDEFAULTENCODING", "MPLBACKEND"):
        env.pop(name, None)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        client = NotebookClient(
            notebook,
            timeout=3600,
            record_timing=False,
            store_widget_state=False,
            coalesce_streams=True,
            allow_error_names=["AssertionError"] if storing else [],
        )
        client.execute(cwd=folder, env=env)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):  # Without its kernel, a widget shows as an error.
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)


def shrink(png: str) -> str:
    """256 colours are plenty for a plot, and make it about a third of the size."""
    image, packed = Image.open(io.BytesIO(base64.b64decode(png))), io.BytesIO()
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        packed, "PNG", optimize=True
    )
    return base64.b64encode(packed.getvalue()).decode("ascii")


def refresh(chapter: Path, language: str = "en") -> list[str]:
    """Returns the guards that failed. Their run is stored, since the prose needs its figures."""
    failed = []
    path = edition.stored_file(chapter, language)
    notebook = nbformat.reads(edition.notebook_text(edition.read_chapter(chapter, language)), 4)
    execute(notebook, storing=True)
    ours = {METADATA_KEY: notebook.metadata.get(METADATA_KEY, {})}
    notebook.metadata = nbformat.from_dict(METADATA | ours)  # without this machine's versions
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.output_type == "error":
                failed.append(f"{path.name} ({language}), cell {cell.id}: {output.evalue}")
                if "timing" in tags_of(cell):
                    raise SystemExit(
                        f"{failed[-1]}\nThe timings contradict the text, so nothing was saved. "
                        "Run it again while nothing else runs on the machine."
                    )
            if output.get("name") == "stderr":
                raise SystemExit(f"{path.name} was not saved. Cell {cell.id} warns:\n{output.text}")
            if "image/png" in output.get("data", {}):
                output.data["image/png"] = shrink(output.data["image/png"])
    path.parent.mkdir(exist_ok=True)
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chapters", nargs="*", help="chapter numbers; all chapters if none")
    parser.add_argument("--no-run", action="store_true", help="only write the links and tables")
    parser.add_argument("--lang", choices=LANGUAGES, help="run only this edition")
    options = parser.parse_args()
    paths = chapters(options.chapters)
    failed = []
    languages = [options.lang] if options.lang else LANGUAGES
    for path, language in product([] if options.no_run else paths, languages):
        started = time.perf_counter()
        failed += refresh(path, language)
        seconds, size = time.perf_counter() - started, edition.stored_file(path, language).stat()
        print(f"{path.name} ({language}): {seconds:.0f} s, {size.st_size // 1000} kB", flush=True)
    try:
        pages.write()
    except ValueError as error:
        failed.append(str(error))
    if failed:
        raise SystemExit("\n".join(["To mend:", *failed]))


if __name__ == "__main__":
    main()
