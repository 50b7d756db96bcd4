"""Writes class.zip: a class that was assigned, graded and marked with commit ad4b6c7.

Run it in an empty folder, with that commit's code on PYTHONPATH.
"""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl

SHEET = "returned-graded/grades.xlsx"


def course(*words):
    subprocess.run([sys.executable, "-m", "tfm_helpers.course.cli", *words], check=True)


def hand_in(name, solved, answer):
    source, work = (
        json.loads(Path("homework", part, "assignment_02/assignment_02.ipynb").read_bytes())
        for part in ("source", "release")
    )
    for ours, theirs in zip(source["cells"], work["cells"], strict=True):
        if solved and ours["id"].endswith("-answer"):
            theirs["source"] = ours["source"]
        if ours["id"] == "ch02-question-1":
            theirs["source"] = answer
    Path("returned").mkdir(exist_ok=True)
    Path("returned", f"{name}.ipynb").write_text(json.dumps(work), encoding="utf-8")


def type_in(rows):
    book = openpyxl.load_workbook(SHEET)
    for row in book.active.iter_rows(min_row=2):
        for column, value in rows.get(row[0].value, {}).items():
            book.active[f"{column}{row[0].row}"] = value
    book.save(SHEET)


if __name__ == "__main__":
    course("assign", "homework", "02")
    hand_in("ann", True, "Ann's answer.")
    hand_in("bob", False, "Bob's answer.")
    hand_in("eve", True, "Eve's answer.")
    hand_in("计科_2301_20230001_张三", True, "张三的回答。")  # merged with the next, and shown
    hand_in("计科_2301_20230002_李四", False, "李四的回答。")
    hand_in("软件_2302_20230003_王五", False, "王五的回答。")
    course("grade", "returned")
    type_in({"eve": {"D": 1}, "计科 (2301)": {"D": 2}, "软件 (2302)": {"D": 0.5, "I": "给王五"}})
    hand_in("软件_2302_20230004_赵六", True, "赵六的回答。")  # takes over the row of 王五
    Path("returned/eve.ipynb").unlink()
    course("grade", "returned")
    course("grade", "returned")
    ann = {"A": "Ann Lee", "B": 1, "D": 2, "G": -0.5, "I": "Well argued."}
    type_in({"ann": ann, "bob": {"H": 7, "J": "Ill that week."}})
    with zipfile.ZipFile(Path(__file__).with_name("class.zip"), "w", zipfile.ZIP_DEFLATED) as out:
        for file in sorted(Path().glob("returned*/**/*.*")):
            out.write(file)
