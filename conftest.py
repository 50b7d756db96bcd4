"""Settings for the processes that tests start, notebook kernels above all."""

import os
from collections.abc import Generator
from pathlib import Path
from unittest import mock

import pytest

ROOT = Path(__file__).parent


def encoding_filters() -> str:
    """Make a missing `encoding=` an error in our modules, and silent in everyone else's.

    A library's warning would reach a cell's stderr and fail the comparison. PYTHONWARNINGS takes
    no patterns, hence the list. pyproject.toml has the same rule for the pytest process.
    """
    files = (file.relative_to(ROOT) for file in (ROOT / "tfm_helpers").rglob("*.py"))
    modules = (".".join(file.with_suffix("").parts).removesuffix(".__init__") for file in files)
    errors = (f"error::EncodingWarning:{module}" for module in modules)
    return ",".join(["ignore::EncodingWarning", *errors])


def pytest_configure() -> None:
    filters = [os.environ.get("PYTHONWARNINGS"), encoding_filters()]
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    """Start kernels as the stored outputs were made: on the CPU, without progress bars."""
    if item.path.suffix != ".ipynb":
        return (yield)
    variables = {
        "TFM_DEVICE": "cpu",
        "TFM_PROGRESS": "0",
        "PYTHONWARNDEFAULTENCODING": "1",
        "PYTHONWARNINGS": os.environ["PYTHONWARNINGS"] + ",error::EncodingWarning:__main__",
    }
    with mock.patch.dict(os.environ, variables):
        return (yield)
