"""The `tfm-course` command."""

import argparse
import io
import sys
from itertools import pairwise
from pathlib import Path

from ..support.language import LANGUAGES, current_language, say, speaking
from ..support.material import course_folder
from . import data_command
from .grading import commands as grading
from .lab import open_lab
from .progress import course_progress, for_terminal
from .workspace import CopyReport, copy_course, language_of


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):  # The console may not know the folder's script.
        sys.stdout.reconfigure(errors="backslashreplace")
    asked = "--lang=zh" in arguments or ("--lang", "zh") in pairwise(arguments)
    with speaking("zh" if asked else "en"):  # for --help
        options = _parse(_parser(), arguments)
    try:
        folder = Path(getattr(options, "folder", ".")).expanduser()
        with speaking(options.lang or language_of(folder)):
            return options.run(options)
    except (OSError, ValueError) as error:
        print(f"tfm-course {options.command}: {error}", file=sys.stderr)
        return 1


def _parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    """Only `start` takes flags that we do not know: it hands them to JupyterLab."""
    if arguments[:1] != ["start"]:
        return parser.parse_args(arguments)
    options, lab_flags = parser.parse_known_args(arguments)
    if lab_flags and options.no_launch:
        parser.error(
            say("--no-launch takes no JupyterLab flags: {flags}", flags=" ".join(lab_flags))
        )
    # In `start --port 9999 course`, the 9999 would be taken for the folder.
    if lab_flags and arguments.index(lab_flags[0], 1) < arguments.index(options.folder, 1):
        parser.error(say("put FOLDER first, then the flags for JupyterLab"))
    options.lab_flags = lab_flags
    return options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfm-course", description=say("A course on the Transformer.")
    )
    commands = parser.add_subparsers(dest="command", required=True)
    start = commands.add_parser(
        "start",
        help=say("copy the course to a folder and open it"),
        description=say("Copy the course to FOLDER and open it. A file that you changed is kept."),
        epilog=say("Further flags, such as --port=8890 or --no-browser, go to JupyterLab."),
        allow_abbrev=False,
    )
    start.add_argument("folder", metavar="FOLDER", help=say("where your copy of the course lives"))
    start.add_argument("--no-launch", action="store_true", help=say("only copy"))
    start.set_defaults(run=_start)
    progress = commands.add_parser("progress", help=say("show the exercises that you have passed"))
    progress.add_argument(
        "folder",
        metavar="FOLDER",
        nargs="?",
        default=".",
        help=say("your copy of the course (default: here)"),
    )
    progress.set_defaults(run=_progress)
    for command in (start, progress):
        command.add_argument(
            "--lang", choices=LANGUAGES, help=say("default: the copy's, or else en")
        )
    data_command.add_command(commands)
    grading.add_commands(commands)
    return parser


def _start(options: argparse.Namespace) -> int:
    folder = Path(options.folder).expanduser()
    try:
        report = copy_course(course_folder(), folder, current_language())
    except (OSError, ValueError) as error:
        raise ValueError(
            say("could not copy the course to {folder}. {error}", folder=folder, error=error)
        ) from error
    print(_describe(report, folder), flush=True)
    if not options.no_launch:
        open_lab(folder, options.lab_flags)
    return 0


def _progress(options: argparse.Namespace) -> int:
    print(for_terminal(course_progress(options.folder)))
    return 0


def _describe(report: CopyReport, folder: Path) -> str:
    lines = [say("Your course is in {folder}", folder=folder.resolve())]
    if report.added:
        lines.append(say("Added: {files}", files=", ".join(report.added)))
    if report.updated:
        updated = ", ".join(report.updated)
        lines.append(say("Updated, as you had not changed them: {files}", files=updated))
    if report.outdated:
        lines.append(say("The course has a different version of these files now. Yours were kept:"))
        lines += [f"  {name}" for name in report.outdated]
        lines.append(say("To get the course's version, rename yours and run this command again."))
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
