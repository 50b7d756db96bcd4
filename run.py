"""Set up .venv on first use, then open or test the course.

python run.py [JupyterLab flags]            copy the course to my_course/ and open it
python run.py --lang zh [JupyterLab flags]  the Chinese edition, in my_course_zh/
python run.py progress [--lang zh]          the exercises that you have passed
python run.py install [EXTRA ...]           only set up .venv; extras: pretrained, teaching, dev

python run.py data|assign|grade [arguments] the tfm-course commands for teachers
python run.py pack FOLDER                   the course, its wheels and its data, for a USB stick

python run.py test [pytest arguments]       unit tests and the core chapters
python run.py test --all [pytest arguments] also the slow tests and every other notebook
python run.py refresh [arguments]           rerun notebooks, and write the links and the tables
python run.py bench [arguments]             run the benchmarks
python run.py minutes [NN ...]              how long each chapter takes to work through
python run.py translations [arguments]      list the cells whose Chinese needs work
python run.py slides [arguments]            cut the chapters into slides
"""

# Standard library only, and no syntax newer than Python 3.7, so that an old Python gets as far as
# the message in main().
from __future__ import annotations

import argparse
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STAMP = VENV / "tfm-course.json"  # where .venv was made, and what was installed to the end
OFFLINE = ROOT / "offline"  # made by `pack`: wheels/ and data/ are tried before the network

OLDEST_PYTHON = (3, 11)
TEST_VARIABLES = {"TFM_PROGRESS": "0", "PYTHONWARNDEFAULTENCODING": "1", "OMP_NUM_THREADS": "1"}
NEEDED_MODULES = ("torch", "jupyterlab", "nbval", "tfm_helpers")
EXTRAS = ("pretrained", "teaching", "dev")
COURSE = ["-m", "tfm_helpers.course.cli"]
TAKE_PATHS = ("data", "assign", "grade", "pack")  # so they run in the caller's working folder


def main(arguments: list[str]) -> int:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(
            f"The course needs Python 3.11 or newer, and this is {sys.version.split()[0]}. "
            "Install a newer one, then run, for example, `python3.12 run.py` "
            "(on Windows, `py -3.12 run.py`)."
        )
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    command = command_for(arguments)
    set_up(extras_for(arguments))
    if arguments[:1] == ["test"]:
        os.environ.update(TEST_VARIABLES)
    if (OFFLINE / "data").is_dir():
        os.environ.setdefault("TFM_DATA_MIRROR", str(OFFLINE / "data"))
    if not arguments or arguments[0] not in TAKE_PATHS:
        os.chdir(ROOT)
    return hand_over(command) if command else 0


def command_for(arguments: list[str]) -> list[str]:
    """Translate our command line into one for the Python in .venv."""
    if not arguments or arguments[0].startswith("-"):
        return [*COURSE, "start", learners_folder(arguments), *arguments]
    name, *rest = arguments
    if name == "progress":
        return [*COURSE, name, learners_folder(rest), *rest]
    if name in ("data", "assign", "grade"):
        return [*COURSE, *arguments]
    if name == "pack":
        return [str(ROOT / "tools" / "pack.py"), *rest]
    if name == "test":
        return pytest_command(rest)
    if name in ("refresh", "minutes", "translations", "slides"):
        return ["-m", f"tools.{name}", *rest]
    if name == "bench":
        return ["-m", "benchmarks", *rest]
    if name == "install" and set(rest) <= set(EXTRAS):
        return []
    sys.exit(f"Unknown command: {' '.join(arguments)}\n\n{__doc__}")


def learners_folder(arguments: list[str]) -> str:
    """Each edition has its own, since a notebook that holds answers is never replaced."""
    parser = argparse.ArgumentParser("python run.py", add_help=False, allow_abbrev=False)
    parser.add_argument("--lang", choices=("en", "zh"))
    chinese = parser.parse_known_args(arguments)[0].lang == "zh"
    return str(ROOT / ("my_course_zh" if chinese else "my_course"))


def extras_for(arguments: list[str]) -> set[str]:
    name, *rest = arguments or [""]
    if name == "install":
        return set(rest)
    if name == "slides" or (name == "test" and "--all" in rest):
        return set(EXTRAS)
    if (OFFLINE / "wheels").is_dir():  # They are at hand, and chapter 16 then just works.
        return {"pretrained", "teaching"} if name in ("assign", "grade") else {"pretrained"}
    return {"teaching"} if name in ("assign", "grade") else set()


def pytest_command(arguments: list[str]) -> list[str]:
    # These are only defaults: pytest ignores testpaths when given a path, and obeys the last -m.
    if "--all" in arguments:
        defaults = ["-p", "tools.thorough", "-rfEs", "-o", "testpaths=tests notebooks"]
    else:
        defaults = ["--core-chapters", "-o", "testpaths=tests notebooks", "-m", "not slow"]
    rest = [argument for argument in arguments if argument != "--all"]
    # Two workers of one thread get through far more than one of two. A notebook stays with one.
    workers = ["-n", "2", "--dist", "loadfile"]
    return ["-m", "pytest", "--nbval", "--nbval-current-env", *workers, *defaults, *rest]


def set_up(extras: set[str]) -> None:
    """Bring .venv up to date, doing no more than is needed."""
    stamp = read_stamp()
    location = str(VENV.resolve())
    extras = extras | ({*str(stamp.get("extras", "")).split(",")} & {*EXTRAS})
    wanted = ",".join(["test", *sorted(extras)])
    finished = {"location": location, "pins": pins_digest(), "project": str(ROOT), "extras": wanted}
    if stamp == finished and has_modules():
        return
    # The scripts in a moved or copied environment still point at the old place.
    if stamp.get("location", location) != location or not repair_venv():
        create_venv()
    begun = {"location": location, "extras": stamp.get("extras", "")}
    STAMP.write_text(json.dumps(begun), encoding="utf-8")
    install(wanted)
    STAMP.write_text(json.dumps(finished), encoding="utf-8")


def read_stamp() -> dict[str, str]:
    try:
        stamp = json.loads(STAMP.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
    return stamp if isinstance(stamp, dict) else {}


def pins_digest() -> str:
    files = (ROOT / "pyproject.toml", ROOT / "constraints.txt")
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def succeeds(*arguments: str) -> bool:
    """Run the Python in .venv quietly. -P hides the working folder, and fails before 3.11."""
    try:
        return subprocess.run([str(PYTHON), "-P", *arguments], capture_output=True).returncode == 0
    except OSError:
        return False


def has_modules() -> bool:
    found = f"all(map(importlib.util.find_spec, {NEEDED_MODULES}))"
    return succeeds("-c", f"import importlib.util, sys; sys.exit(not {found})")


def repair_venv() -> bool:
    """Undo the harm of an interruption, and say whether pip can now be run in .venv."""
    if not (VENV / "pyvenv.cfg").is_file():  # Without it, pip would install outside .venv.
        return False
    forget_half_installed_packages()
    succeeds("-m", "ensurepip")  # Half of pip can be enough to print its version.
    return succeeds("-m", "pip", "--version")


def create_venv() -> None:
    foreign = not (VENV / "pyvenv.cfg").is_file() and any(p.is_file() for p in VENV.rglob("*"))
    if VENV.is_symlink() or VENV.is_file() or foreign:
        sys.exit(f"{VENV} is not an environment that run.py can use. Move it away and try again.")
    if VENV.exists():
        print(f"{VENV} was moved or is broken, so it is being made again.", flush=True)
    python = getattr(sys, "_base_executable", sys.executable)  # never the one being cleared
    if subprocess.run([python, "-m", "venv", "--clear", str(VENV)]).returncode:
        sys.exit(
            f"Could not create {VENV}; the reason is above. "
            "On Debian and Ubuntu, install the python3-venv package first."
        )


def forget_half_installed_packages() -> None:
    """pip writes INSTALLER after a package's files, yet takes a package without it as installed."""
    for pattern in ("lib/python*/site-packages/*.dist-info", "Lib/site-packages/*.dist-info"):
        for metadata in list(VENV.glob(pattern)):
            if not (metadata / "INSTALLER").exists():
                shutil.rmtree(metadata)


def install(extras: str) -> None:
    print(f"Installing the course into {VENV}. The first time takes a few minutes.", flush=True)
    pip = [str(PYTHON), "-m", "pip", "install", "-c", "constraints.txt", "-e", f".[{extras}]"]
    attempts = [pip]
    if (OFFLINE / "wheels").is_dir():  # The index is the fallback, for another system or Python.
        attempts.insert(0, [*pip, "--no-index", "--find-links", str(OFFLINE / "wheels")])
    # PIP_USER: a `user = true` in pip's configuration is an error inside an environment.
    env = {**os.environ, "PIP_USER": "0"}
    if all(subprocess.run(attempt, cwd=ROOT, env=env).returncode for attempt in attempts):
        sys.exit(
            "The installation failed; pip's reason is above. Run the same command to carry on "
            "from here, or see docs/installing.md."
        )
    if not has_modules():
        sys.exit(f"{VENV} is damaged. Delete that folder and run the same command again.")


def hand_over(command: list[str]) -> int:
    """Run the command in .venv, leaving Ctrl+C to it: JupyterLab asks before it shuts down."""
    os.environ["PATH"] = os.pathsep.join([str(PYTHON.parent), os.environ.get("PATH", os.defpath)])
    if os.name != "nt":
        os.execv(PYTHON, [str(PYTHON), *command])
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.run([str(PYTHON), *command]).returncode


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("\nInterrupted. Run the same command to carry on from here.")
    except OSError as error:
        sys.exit(f"Could not set up the course: {error}")
