"""Where the notebooks are, and the files that belong to each of them in notebooks/material/.

This stands outside `course` because `plots.diagram` and `say` read those files too.
"""

import sys
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

MATERIAL = "material"  # beside the notebooks, with a folder of the same name for each


def course_folder() -> Path:
    """Find the notebooks: inside the package in a wheel, beside it in a clone."""
    package = Path(__file__).resolve().parents[1]
    for folder in (package / "notebooks", package.parent / "notebooks"):
        if (folder / MATERIAL).is_dir():
            return folder
    raise FileNotFoundError(
        f"There are no notebooks in or beside {package}. Install the course again."
    )


def material_files(pattern: str) -> list[Path]:
    """Every chapter's files of that name, such as "diagrams.py", in the order of the chapters."""
    files = (course_folder() / MATERIAL).glob(f"[0-9][0-9]_*/{pattern}")
    return sorted(file for file in files if not file.name.startswith("."))


@cache
def load(file: Path) -> ModuleType:
    """Run a chapter's Python file, once. Its folder starts with digits, so `import` cannot."""
    name = f"chapter_{file.parent.name}_{file.stem}"
    module = sys.modules[name] = ModuleType(name)  # dataclasses and inspect look for it there
    module.__file__ = str(file)
    SourceFileLoader(name, str(file)).exec_module(module)
    return module
