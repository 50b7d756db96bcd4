"""The chapters for Colab, which opens a notebook from GitHub but from no other web address."""

import json
import re
import tomllib

from tfm_helpers.course import edition
from tfm_helpers.course.chapters import Chapter, tags_of, text_of

from ..pages import ROOT

BRANCH = "colab"  # where .github/workflows/pages.yml pushes the site's colab/ folders
COLABS_OWN = ("torch", "ipykernel", "jupyterlab")  # and whatever has a name that starts so
COMMENTS = {
    "en": (
        "Install the course. Colab's own kernel and PyTorch stay as they are.",
        "Colab has already imported older versions of these two.",
        "A check on the text",
    ),
    "zh": (
        "安装课程。Colab 自带的内核和 PyTorch 保持不变。",
        "Colab 已经导入了这两个库的旧版本。",
        "核对正文的说法",
    ),
}
INSTALL = """\
# {0}
%pip install -q {requirements}
%pip install -q --no-deps git+https://github.com/{repository}
import sys

for name in list(sys.modules):  # {1}
    if name.split(".")[0] in ("chardet", "wcwidth"):
        del sys.modules[name]"""


def address(name: str, language: str, repository: str) -> str:
    folder = "colab" if language == "en" else f"{language}/colab"
    return f"https://colab.research.google.com/github/{repository}/blob/{BRANCH}/{folder}/{name}"


def notebook(chapter: Chapter, language: str, repository: str) -> edition.Notebook:
    """It starts with an install cell, folds its guards in Colab's way, and links to its like."""
    notebook = json.loads(edition.chapter_bytes(chapter.path, language))
    for cell in notebook["cells"]:
        if "guard" in tags_of(cell):
            cell["metadata"]["cellView"] = "form"
            cell["source"] = f"# @title {COMMENTS[language][2]}\n{text_of(cell)}"
        elif cell["cell_type"] == "markdown":
            cell["source"] = re.sub(
                r"(?<=\]\()\d\d_\w+\.ipynb",
                lambda link: address(link[0], language, repository),
                text_of(cell),
            )
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["pretrained"]
    wanted = [f'"{line}"' for line in wanted if not line.startswith(COLABS_OWN)]
    source = INSTALL.format(
        *COMMENTS[language], repository=repository, requirements=" ".join(wanted)
    )
    install = {"cell_type": "code", "id": "install", "metadata": {}, "source": source}
    notebook["cells"].insert(1, install | {"execution_count": None, "outputs": []})
    return notebook
