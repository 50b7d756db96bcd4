"""Set up .venv on first use, then open or test the course.

python run.py [JupyterLab flags]            copy the course to my_course/ and open it
python run.py --lang zh [JupyterLab flags]  the Chinese edition, in my_course_zh/
python run.py progress [--lang zh]          the exercises that you have passed
python run.py install [EXTRA ...]           only set up .venv, with pretrained, teaching, site, dev

python run.py data|assign|grade [arguments] the tfm-course commands for teachers
python run.py pack FOLDER                   the course, its wheels and its data, for a USB stick
python run.py site FOLDER                   the course and the manual as a static web site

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
import importlib
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STAMP = VENV / "tfm-course.json"  # where .venv was made, and what was installed to the end
OFFLINE = ROOT / "offline"  # made by `pack`: wheels/ and data/ are tried before the network

OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 14)  # for which the pinned packages have wheels
OTHER_PYTHON = (
    "Install one of those, then run, for example, `python3.13 run.py` "
    "(on Windows, `py -3.13 run.py`)."
)
TORCH_INDEX = "https://download.pytorch.org/whl"
# Windows allows 259 characters, less \.venv\Lib\site-packages\ (25) and torch's longest path (173).
LONGEST_WINDOWS_ROOT = 61
TEST_VARIABLES = {"TFM_PROGRESS": "0", "PYTHONWARNDEFAULTENCODING": "1", "OMP_NUM_THREADS": "1"}
NEEDED_MODULES = ("torch", "jupyterlab", "nbval", "tfm_helpers")
EXTRAS = ("pretrained", "teaching", "site", "dev")
COURSE = ["-m", "tfm_helpers.course.cli"]
TAKE_PATHS = ("data", "assign", "grade", "pack", "site")  # so they run in the caller's folder


def main(arguments: list[str]) -> int:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(why_unsupported())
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
    if name == "site":  # An editable install puts the clone, and so tools/, on the path.
        return ["-P", "-m", "tools.site", *rest]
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
    if name == "site":
        return {"site"}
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
    moved = stamp.get("location", location) != location
    failed = bool(stamp) and "pins" not in stamp  # and another Python may be the cure
    remake = moved or not repair_venv() or (failed and not has_this_python())
    obstacle = why_unsupported() or why_path_too_long()
    if obstacle and (remake or not has_modules(("torch",))):  # A torch of the user's own will do.
        sys.exit(obstacle)
    if remake:
        create_venv()
    begun = {"location": location, "extras": stamp.get("extras", "")}
    STAMP.write_text(json.dumps(begun), encoding="utf-8")
    install(wanted)
    STAMP.write_text(json.dumps(finished), encoding="utf-8")


def why_unsupported() -> str:
    """Why the packages cannot be had for this Python and system, or "" if they can."""
    if not OLDEST_PYTHON <= sys.version_info[:2] <= NEWEST_PYTHON:
        version = ".".join(map(str, sys.version_info[:2]))
        return f"The course needs Python 3.11 to 3.14, and this is {version}. {OTHER_PYTHON}"
    target = sysconfig.get_platform()
    if target.startswith("macosx"):
        if platform.machine() != "arm64":
            return (
                "PyTorch has no build for Intel Macs, and this Python is for Intel. If the Mac has "
                "Apple silicon, install a Python for that. If not, use Linux or Windows."
            )
        if int(platform.release().split(".")[0]) < 22:  # the kernel of macOS 13
            return "The course needs macOS 13 or newer. Update macOS, and try again."
    elif target.startswith("win") and target != "win-amd64":
        return (
            f"On Windows the course needs Python 3.11 to 3.14 for x64, and this one is {target}. "
            f"Windows 11 on ARM runs the x64 ones too. {OTHER_PYTHON}"
        )
    elif target not in ("win-amd64", "linux-x86_64", "linux-aarch64"):
        return f"PyTorch has no build for {target}. docs/installing.md lists the systems."
    return ""


def why_path_too_long() -> str:
    if os.name != "nt" or len(str(ROOT)) <= LONGEST_WINDOWS_ROOT or long_paths_enabled():
        return ""
    return (
        f"PyTorch's files would exceed Windows' limit on paths. {ROOT} has {len(str(ROOT))} "
        f"characters, and may have {LONGEST_WINDOWS_ROOT}. Move this folder to a shorter path, "
        "such as C:\\tfm, and try again."
    )


def long_paths_enabled() -> bool:
    winreg = importlib.import_module("winreg")  # only on Windows
    path = r"SYSTEM\CurrentControlSet\Control\FileSystem"
    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            return winreg.QueryValueEx(key, "LongPathsEnabled")[0] == 1
    except OSError:
        return False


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


def output_of(*command: str) -> str | None:
    """What the command prints, or None if it is missing or fails."""
    env = {**os.environ, "PIP_QUIET": "0", "PYTHONIOENCODING": "utf-8"}
    try:
        done = subprocess.run(command, env=env, capture_output=True, encoding="latin-1")
    except OSError:
        return None
    return None if done.returncode else done.stdout


def has_this_python() -> bool:
    return succeeds("-c", f"import sys; sys.exit(sys.version != {sys.version!r})")


def has_modules(names: tuple[str, ...] = NEEDED_MODULES) -> bool:
    found = f"all(map(importlib.util.find_spec, {names}))"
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
        print(f"{VENV} is moved, broken or unfinished, so it is being made again.", flush=True)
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
    course, wheels = ["-e", f".[{extras}]"], OFFLINE / "wheels"
    # After a packed folder's wheels, the index is the fallback, for another system or Python.
    if not (wheels.is_dir() and pip_install(*course, "--no-index", "--find-links", str(wheels))):
        install_torch()
        if not pip_install(*course):
            sys.exit(
                "The installation failed; pip's reason is above. Run the same command to carry on "
                "from here, or see docs/installing.md."
            )
    if not has_modules():
        sys.exit(f"{VENV} is damaged. Delete that folder and run the same command again.")


def pip_install(*arguments: str) -> bool:
    command = [str(PYTHON), "-m", "pip", "install", "-c", "constraints.txt", *arguments]
    # PIP_USER: a `user = true` in pip's configuration is an error inside an environment.
    return subprocess.run(command, cwd=ROOT, env={**os.environ, "PIP_USER": "0"}).returncode == 0


def install_torch() -> None:
    """Take torch, and nothing else, from PyTorch's own index, if pip's default would not suit."""
    target = sysconfig.get_platform()
    if not target.startswith(("linux", "win")) or pip_has_own_sources():
        return
    build = torch_build()
    if build == ("cu130" if target.startswith("linux") else "cpu"):  # what pip takes by default
        return
    print(f"Taking PyTorch's {build} build, unless .venv has one already.", flush=True)
    index = ["--index-url", f"{TORCH_INDEX}/{build}", "--retries", "1"]
    if not pip_install("--no-deps", *index, "torch"):
        print("That build could not be had, so pip's default one is taken instead.", flush=True)


def pip_has_own_sources() -> bool:
    """Whether the user has told pip where to look. The listing includes the PIP_* variables."""
    listing = output_of(str(PYTHON), "-P", "-m", "pip", "config", "list")
    option = r"^[^=]*\.((extra-)?index-url|pypi-url|find-links|no-index)=(?!'')"
    return listing is None or bool(re.search(option, listing, re.MULTILINE))


def torch_build() -> str:
    """The build for the first NVIDIA card, going by what its driver reports."""
    report = output_of(
        "nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"
    )
    card = re.match(r"(\d+\.\d+), (\d+)", report or "")
    if not card:
        return "cpu"
    capability, driver = float(card[1]), int(card[2])
    # CUDA 12.6 has code for capabilities 5 to 9. CUDA 13.0 starts at 7.5, and needs driver 580.
    if capability >= 10 or (capability >= 7.5 and driver >= 580):
        return "cu130"
    return "cu126" if capability >= 5 else "cpu"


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
