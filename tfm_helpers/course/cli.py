"""The `tfm-course` command."""

import argparse
import io
import sys
from pathlib import Path

from .lab import open_lab
from .workspace import CopyReport, copy_course, course_folder


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    parser = _parser()
    options, lab_flags = parser.parse_known_args(arguments)
    if lab_flags and options.no_launch:
        parser.error(f"--no-launch takes no JupyterLab flags: {' '.join(lab_flags)}")
    # In `start --port 9999 course`, the 9999 would be taken for the folder.
    if lab_flags and arguments[:2] != [options.command, options.folder]:
        parser.error("put FOLDER first, then the flags for JupyterLab")

    folder = Path(options.folder).expanduser()
    try:
        report = copy_course(course_folder(), folder)
    except (OSError, ValueError) as error:
        print(f"tfm-course: could not copy the course to {folder}. {error}", file=sys.stderr)
        return 1
    if isinstance(sys.stdout, io.TextIOWrapper):  # The console may not know the folder's script.
        sys.stdout.reconfigure(errors="backslashreplace")
    print(_describe(report, folder), flush=True)
    if not options.no_launch:
        open_lab(folder, lab_flags)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tfm-course", description="A course on the Transformer.")
    commands = parser.add_subparsers(dest="command", required=True)
    start = commands.add_parser(
        "start",
        help="copy the course to a folder and open it",
        description="Copy the course to FOLDER and open it. A file that you changed is kept.",
        epilog="Further flags, such as --port=8890 or --no-browser, go to JupyterLab.",
        allow_abbrev=False,
    )
    start.add_argument("folder", metavar="FOLDER", help="where your copy of the course lives")
    start.add_argument("--no-launch", action="store_true", help="only copy")
    return parser


def _describe(report: CopyReport, folder: Path) -> str:
    lines = [f"Your course is in {folder.resolve()}"]
    if report.added:
        lines.append(f"Added: {', '.join(report.added)}")
    if report.updated:
        lines.append(f"Updated, as you had not changed them: {', '.join(report.updated)}")
    if report.outdated:
        lines.append("The course has a different version of these files now. Yours were kept:")
        lines += [f"  {name}" for name in report.outdated]
        lines.append("To get the course's version, rename yours and run this command again.")
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
