"""The docs agree with the package and the notebooks."""

import json
import re
from pathlib import Path

import pytest

import tfm_helpers
from tfm_helpers.course.chapters import chapter_files
from tfm_helpers.course.workspace import copy_course
from tfm_helpers.support.material import course_folder, material_files
from tools import pages

ROOT = Path(__file__).parents[1]
NOTEBOOKS = chapter_files()
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
CHINESE = [ROOT / "README.zh.md", *material_files("*.md")]


def prose(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def targets(path):
    text = re.sub(r"`[^`]*`|\$[^$]*\$", "", prose(path))
    return [(path.parent / link).resolve() for link in re.findall(r"\]\((?!http|#)([^)#]+)", text)]


@pytest.mark.parametrize(
    "path", PAGES + NOTEBOOKS + CHINESE, ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_links_resolve(path):
    assert [target for target in targets(path) if not target.exists()] == []


def anchors(path):
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", [*PAGES, ROOT / "README.zh.md"], ids=lambda path: path.name)
def test_anchors_name_headings(path):
    links = re.findall(r"\]\(((?!http)[^)#]*\.md|)#([^)]+)\)", prose(path))
    linked = [(path.parent / (page or path.name), anchor) for page, anchor in links]
    assert [(page.name, anchor) for page, anchor in linked if anchor not in anchors(page)] == []


@pytest.mark.parametrize("language", ["en", pytest.param("zh", marks=pytest.mark.slow)])
def test_links_in_a_learners_copy_stay_inside_it(tmp_path, language):
    """JupyterLab serves that folder and nothing else."""
    copy_course(course_folder(), tmp_path / "mine", language)
    files = {file.resolve() for file in (tmp_path / "mine").rglob("*")}
    linked = {target for path in (tmp_path / "mine").glob("*.ipynb") for target in targets(path)}
    assert linked and linked <= files


def test_the_generated_links_and_tables_are_up_to_date():
    assert list(pages.stale()) == [], "Run `python run.py refresh --no-run`."


def test_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    names = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [name for name in names if f"({name})" not in readme] == []


def test_reference_names_everything_public():
    from tfm_helpers import plots

    text = prose(ROOT / "docs" / "reference.md")
    names = [*tfm_helpers.__all__, *plots.__all__]
    assert [name for name in names if not re.search(rf"`(plots\.)?{name}\b", text)] == []
