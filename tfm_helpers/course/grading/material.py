"""Taking the exercises and the written questions out of a chapter."""

import re
from pathlib import Path
from typing import NamedTuple

from ..edition import read_chapter
from ..workspace import course_folder

QUESTION = re.compile(
    r"^(\d+)\. (.+?)<details>\s*<summary>.*?</summary>(.*?)</details>", re.MULTILINE | re.DOTALL
)


class Task(NamedTuple):
    heading: str
    prompt: str
    stub: str
    answer: str  # what the check is given, such as my_softmax
    solution: str


class Material(NamedTuple):
    title: str
    set_up: str
    exercises: dict[str, Task]
    questions: dict[int, tuple[str, str]]  # each with its model answer


def chapter_file(number: str) -> Path:
    for file in course_folder().glob(f"{number}_*.ipynb"):
        return file
    raise FileNotFoundError(f"Chapter {number} is missing. Install the course again.")


def read_material(number: str, language: str) -> Material:
    path = chapter_file(number)
    cells = read_chapter(path, language)["cells"]
    texts = ["".join(cell["source"]) for cell in cells]
    exercises = {}
    for index, cell in enumerate(cells):
        if "exercise" in cell["metadata"].get("tags", []):
            name, answer = re.findall(r'check\(\s*"(\w+)",\s*(.+?),?\s*\)\s*$', texts[index + 1])[0]
            before = zip(cells[:index], texts, strict=False)
            prose = "\n\n".join(text for c, text in before if c["cell_type"] == "markdown")
            heading, _, prompt = prose.rpartition("\n### ")[2].partition("\n")
            solution = re.findall(r"```python\n(.*?)```", texts[index + 2], re.DOTALL)[-1]
            exercises[name] = Task(heading, prompt.strip(), texts[index], answer, solution.strip())

    # The heading is found in the English, and the translation has it in the same place.
    english = ["".join(cell["source"]) for cell in read_chapter(path, "en")["cells"]]
    start = next(i for i, text in enumerate(english) if "## Questions" in text)
    sections_before = f"\n{english[start]}".partition("\n## Questions")[0].count("\n## ")
    ending = "\n\n".join(["", *texts[start:]]).split("\n## ")[sections_before + 1]
    questions = {int(n): (q.strip(), a.strip()) for n, q, a in QUESTION.findall(ending)}
    set_up = texts[[cell["id"] for cell in cells].index("set-up")]
    return Material(texts[0].partition("\n")[0].lstrip("# "), set_up, exercises, questions)
