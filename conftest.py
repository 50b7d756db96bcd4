"""Settings for the processes that tests start, notebook kernels above all, and skipping."""

import importlib.util
import os
import sys
from collections.abc import Generator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

import pytest

if TYPE_CHECKING:
    from tfm_helpers.course.chapters import Chapter

ROOT = Path(__file__).parent
INLINE = "module://matplotlib_inline.backend_inline"  # any other backend shows no figures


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
    parser.addoption("--no-skips", action="store_true", help="fail a test that should not skip")
    parser.addoption("--core-chapters", action="store_true", help="leave out the other notebooks")


def pytest_configure() -> None:
    filters = [os.environ.get("PYTHONWARNINGS"), encoding_filters()]
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))


@cache
def chapter_at(path: Path) -> "Chapter":
    from tfm_helpers.course.chapters import Chapter

    return Chapter.at(path)


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """Unless it is named, a Chinese notebook runs only under --all, and only if it is core."""
    by_default = config.args_source == pytest.Config.ArgsSource.TESTPATHS
    if not by_default or collection_path.suffix != ".ipynb":
        return None
    core, chinese = chapter_at(collection_path).core, collection_path.parent.name == "zh"
    wanted = (core and not chinese) if config.getoption("core_chapters") else (core or not chinese)
    return None if wanted else True


@cache
def why_missing(name: str) -> str | None:
    from tfm_helpers.applied.public_data.catalogue import CATALOGUE, obtain

    if CATALOGUE[name].model and not importlib.util.find_spec("transformers"):
        return "transformers is missing. Run `python run.py install pretrained`."
    try:
        obtain(name)
    except FileNotFoundError as error:
        return str(error)
    return None


def pytest_collection_finish(session: pytest.Session) -> None:
    for item in session.items:
        names = [name for mark in item.iter_markers("needs") for name in mark.args]
        if item.path.suffix == ".ipynb":
            names += chapter_at(item.path).needs
        if reason := next(filter(None, map(why_missing, names)), None):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    """Start kernels as the stored outputs were made: on the CPU, without progress bars."""
    if item.path.suffix != ".ipynb":
        return (yield)
    variables = {
        "TFM_DEVICE": "cpu",
        "TFM_PROGRESS": "0",
        "TFM_RECORD": "0",  # so that solving an exercise changes no later output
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
    systems = [system for mark in node.iter_markers("may_skip_on") for system in mark.args]
    excused = sys.platform in systems or node.get_closest_marker("gpu")
    if report.skipped and node.config.getoption("no_skips") and not excused:
        report.outcome, report.longrepr = "failed", f"Skipped under --no-skips: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report
