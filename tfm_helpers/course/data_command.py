"""`tfm-course data`: list the downloads, fetch them ahead of time, or fill a mirror folder."""

import argparse
import sys
from pathlib import Path

from ..applied.public_data import catalogue
from ..applied.public_data.download import cache_folder
from ..support.tables import aligned


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "data",
        help="list the data sets, or gather them for use offline",
        description="With no flag, list the data sets and the pretrained models.",
    )
    names = ", ".join(catalogue.CATALOGUE)
    parser.add_argument("names", metavar="NAME", nargs="*", help=f"of {names}; default: all")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--fetch", action="store_true", help="download them to this machine")
    action.add_argument("--to", metavar="FOLDER", help="fill a folder for TFM_DATA_MIRROR")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    names = options.names or list(catalogue.CATALOGUE)
    if unknown := [name for name in names if name not in catalogue.CATALOGUE]:
        raise ValueError(f"there is no {unknown[0]!r}. Choose from {list(catalogue.CATALOGUE)}.")
    if options.to is None and not options.fetch:
        print(_listing(names))
        return 0
    folder = None if options.to is None else Path(options.to).expanduser().resolve()
    if missing := gather(names, folder):
        print(f"Still missing: {', '.join(missing)}. Run this again to carry on.", file=sys.stderr)
        return 1
    if folder:
        print(f"Set TFM_DATA_MIRROR to a copy of {folder}, or to the address that serves it.")
    return 0


def gather(names: list[str], folder: Path | None) -> list[str]:
    """Fetch each, and copy it to `folder` if given. Returns the names of those that failed."""
    if folder and folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file. Name a folder, new or existing.")
    missing = []
    for name in names:
        print(f"{name} ({catalogue.CATALOGUE[name].megabytes} MB)", flush=True)
        try:
            if folder:
                catalogue.copy_to(folder, name)
            else:
                catalogue.obtain(name)
        except (OSError, ValueError) as error:
            print(error, file=sys.stderr)
            missing.append(name)
    return missing


def _listing(names: list[str]) -> str:
    rows = [("Name", "Size", "Chapters", "State", "Terms")]
    for name in names:
        item = catalogue.CATALOGUE[name]
        rows.append((name, f"{item.megabytes} MB", item.used_in, catalogue.state(name), item.terms))
    return f"{aligned(rows)}\n\nThe cache is {cache_folder()}"
