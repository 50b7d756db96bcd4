"""Fill a folder with all that a laptop without a network needs: python run.py pack FOLDER"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from tfm_helpers.applied.public_data.catalogue import CATALOGUE
from tfm_helpers.course.data_command import gather

ROOT = Path(__file__).resolve().parents[1]
# Named one by one, so that a teacher's own files in the clone never reach the class.
PROJECT = [
    *("run.py", "pyproject.toml", "constraints.txt", "environment.yml", "conftest.py"),
    *("README.md", "README.zh.md", "docs", "notebooks", "tfm_helpers"),
    *("tools", "tests", "benchmarks", ".ci"),
]
BUILD_TOOLS = ["hatchling", "editables"]  # what pip needs to install the course itself


def copy_project(folder: Path) -> None:
    litter = shutil.ignore_patterns("__pycache__", ".ipynb_checkpoints", "saved_models")
    folder.mkdir(parents=True, exist_ok=True)
    for name in PROJECT:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=litter, dirs_exist_ok=True)
        else:
            shutil.copy(ROOT / name, folder / name)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python run.py pack", description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="new, empty or packed before")
    folder = parser.parse_args(argv).folder.expanduser().resolve()
    wheels = folder / "offline" / "wheels"
    if any(folder.is_relative_to(ROOT / name) for name in PROJECT):
        parser.error(f"{folder} is inside the course's own files. Choose another folder.")
    if folder != ROOT:
        if folder.is_file() or (any(folder.glob("*")) and not wheels.is_dir()):
            parser.error(f"{folder} holds other files. Name a new folder.")
        wheels.mkdir(parents=True, exist_ok=True)
        copy_project(folder)
    pip = [sys.executable, "-m", "pip", "wheel", "-c", "constraints.txt", "--wheel-dir", wheels]
    wanted = [".[test,pretrained,teaching]", *BUILD_TOOLS]
    if subprocess.run([*map(str, pip), "--find-links", str(wheels), *wanted], cwd=ROOT).returncode:
        sys.exit("The wheels could not be gathered; pip's reason is above. Run this again.")
    if gather(list(CATALOGUE), folder / "offline" / "data"):
        sys.exit("The wheels are packed, but not all the data. Run this again.")
    print(f"Copy {folder} to each laptop, and run `python run.py` in the copy.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
