"""The docs agree with the package and the notebooks."""

import json
import re
from pathlib import Path

import pytest

import tfm_helpers

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CHINESE = [ROOT / "README.zh.md", *sorted((ROOT / "notebooks" / "zh").glob("*.md"))]


def prose(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


@pytest.mark.parametrize("path", PAGES + NOTEBOOKS + CHINESE, ids=lambda path: path.name)
def test_links_resolve(path):
    text = re.sub(r"`[^`]*`|\$[^$]*\$", "", prose(path))
    targets = [path.parent / link for link in re.findall(r"\]\((?!http|#)([^)#]+)", text)]
    assert [target for target in targets if not target.exists()] == []
    if path.suffix == ".ipynb":  # a learner's copy holds notebooks/ and nothing else
        assert all(target.resolve().is_relative_to(path.parent.resolve()) for target in targets)


def test_readme_lists_every_chapter_with_its_minutes_and_every_page():
    readme = prose(ROOT / "README.md")
    for path in NOTEBOOKS:
        minutes = re.search(r"\*\*Time:\*\* about (\d+)", prose(path))[1]
        assert re.search(rf"\(notebooks/{path.name}\).*\| {minutes} \|", readme), path.name
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_chinese_readme_lists_every_chapter_with_its_minutes():
    readme = prose(CHINESE[0])
    for path in NOTEBOOKS:
        minutes = re.search(r"\*\*Time:\*\* about (\d+)", prose(path))[1]
        assert re.search(rf"\(notebooks/zh/{path.stem}.md\).*\| {minutes} \|", readme), path.name


def test_reference_names_everything_public():
    from tfm_helpers import plots

    text = prose(ROOT / "docs" / "reference.md")
    names = [*tfm_helpers.__all__, *plots.__all__]
    assert [name for name in names if not re.search(rf"`(plots\.)?{name}\b", text)] == []


def test_rules_of_thumb_are_the_notebooks_verdicts():
    from tools import rules_of_thumb

    assert rules_of_thumb.PAGE.read_text(encoding="utf-8") == rules_of_thumb.page()
