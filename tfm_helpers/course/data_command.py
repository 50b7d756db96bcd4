"""`tfm-course data`: list the downloads, fetch them ahead of time, or fill a mirror folder."""

import argparse
import sys
from pathlib import Path

from ..applied.public_data import catalogue
from ..applied.public_data.download import cache_folder
from ..support.language import LANGUAGES, say
from ..support.tables import aligned


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "data",
        help=say("list the data sets, or gather them for use offline"),
        description=say("With no flag, list the data sets and the pretrained models."),
    )
    names = ", ".join(catalogue.CATALOGUE)
    parser.add_argument(
        "names", metavar="NAME", nargs="*", help=say("of {names}; default: all", names=names)
    )
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--fetch", action="store_true", help=say("download them to this machine"))
    action.add_argument("--to", metavar="FOLDER", help=say("fill a folder for TFM_DATA_MIRROR"))
    default = say("default: en, or inside a copy of the course, its language")
    parser.add_argument("--lang", choices=LANGUAGES, help=default)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    names = options.names or list(catalogue.CATALOGUE)
    if unknown := [name for name in names if name not in catalogue.CATALOGUE]:
        raise ValueError(
            say(
                "there is no {name!r}. Choose from {names}.",
                name=unknown[0],
                names=list(catalogue.CATALOGUE),
            )
        )
    if options.to is None and not options.fetch:
        print(_listing(names))
        return 0
    folder = None if options.to is None else Path(options.to).expanduser().resolve()
    if missing := gather(names, folder):
        print(
            say("Still missing: {names}. Run this again to carry on.", names=", ".join(missing)),
            file=sys.stderr,
        )
        return 1
    if folder:
        print(
            say(
                "Set TFM_DATA_MIRROR to a copy of {folder}, or to the address that serves it.",
                folder=folder,
            )
        )
    return 0


def gather(names: list[str], folder: Path | None) -> list[str]:
    """Fetch each, and copy it to `folder` if given. Returns the names of those that failed."""
    if folder and folder.exists() and not folder.is_dir():
        raise ValueError(say("{folder} is a file. Name a folder, new or existing.", folder=folder))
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
    rows = [[*map(say, ("Name", "Size", "Chapters", "State", "Terms"))]]
    for name in names:
        item = catalogue.CATALOGUE[name]
        words = item.used_in, catalogue.state(name), item.terms
        rows.append([name, f"{item.megabytes} MB", *map(say, words)])
    return say("{table}\n\nThe cache is {folder}", table=aligned(rows), folder=cache_folder())
