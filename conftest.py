"""Settings for the processes that tests start, notebook kernels above all, and skipping."""

import os
from collections.abc import Generator
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import pytest

ROOT = Path(__file__).parent
INLINE = "module://matplotlib_inline.backend_inline"  # any other backend shows no figures
NEEDS_GITHUB_DATA = ("12_experiments",)


def encoding_filters() -> str:
    """Make a missing `encoding=` an error in our modules, and silent in everyone else's.

    A library's warning would reach a cell's stderr and fail the comparison. PYTHONWARNINGS takes
    no patterns, hence the list. pyproject.toml has the same rule for the pytest process.
    """
    files = (file.relative_to(ROOT) for file in (ROOT / "tfm_helpers").rglob("*.py"))
    modules = (".".join(file.with_suffix("").parts).removesuffix(".__init__") for file in files)
    errors = (f"error::EncodingWarning:{module}" for module in modules)
    return ",".join(["ignore::EncodingWarning", *errors])


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--no-skips", action="store_true", help="fail a skipped test, unless a GPU's")


def pytest_configure() -> None:
    filters = [os.environ.get("PYTHONWARNINGS"), encoding_filters()]
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))


@cache
def why_no_github_data() -> str | None:
    from tfm_helpers.data import public

    try:
        public.load_reviews(), public.load_news_large()
    except FileNotFoundError as error:
        return str(error)
    return None


def pytest_collection_finish(session: pytest.Session) -> None:
    for item in session.items:
        runs_chapter = item.path.suffix == ".ipynb" or item.get_closest_marker("slow")
        needs_it = runs_chapter and any(name in item.nodeid for name in NEEDS_GITHUB_DATA)
        if (needs_it or item.get_closest_marker("github_data")) and why_no_github_data():
            item.add_marker(pytest.mark.skip(reason=why_no_github_data()))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    """Start kernels as the stored outputs were made: on the CPU, without progress bars."""
    if item.path.suffix != ".ipynb":
        return (yield)
    variables = {
        "TFM_DEVICE": "cpu",
        "TFM_PROGRESS": "0",
        "MPLBACKEND": INLINE,
        "PYTHONWARNDEFAULTENCODING": "1",
        "PYTHONWARNINGS": os.environ["PYTHONWARNINGS"] + ",error::EncodingWarning:__main__",
    }
    with mock.patch.dict(os.environ, variables):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    return refuse_skip(item, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, Any]:
    return refuse_skip(collector, (yield))


def refuse_skip(node: pytest.Item | pytest.Collector, report: Any) -> Any:
    """In CI, a missing library or file must not pass for a success."""
    if report.skipped and node.config.getoption("no_skips") and not node.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"Skipped under --no-skips: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report
