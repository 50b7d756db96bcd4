"""Students' code really runs here. Each start of Python takes seconds, so troubles share one."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

pytest.importorskip("nbgrader")

from tfm_helpers.course.finding_exercises import all_exercises  # noqa: E402
from tfm_helpers.course.grading.assignment import built_in  # noqa: E402
from tfm_helpers.course.grading.download import read_file  # noqa: E402
from tfm_helpers.course.grading.marking import Limits, mark_notebook  # noqa: E402

pytestmark = pytest.mark.slow

FIRST, SECOND = "training_bytes", "accumulation_bug"


@pytest.fixture
def work(notebook):
    return notebook("10").solve()


def mark(work, seconds=10):
    file = read_file("a.ipynb", work.bytes())
    result = mark_notebook(file, built_in("10", "en"), Limits(seconds, gigabytes=0.3))
    return [mark.points for mark in result.marks.values()], [note.code for note in result.notes]


def test_an_endless_loop_and_a_crash_cost_only_their_exercises(work):
    work.answer(FIRST, "def my_training_bytes(shapes):\n    while True: print('x' * 10_000)")
    work.answer(SECOND, "import os\ndef my_accumulated_loss(*_): os._exit(1)")
    assert mark(work, seconds=1) == ([0, 0, 3], ["timeout", "crash"])


def test_what_a_cell_did_before_it_ran_out_of_memory_still_counts(work):
    hoard = "four = 4\nhoard = [bytearray(b'x') * 10**7 for _ in range(150)]\nfour = 5"
    work.add("set-up", hoard).answer(SECOND, "def my_accumulated_loss(:")
    work.answer(FIRST, "my_training_bytes = lambda shapes: 4 * four * sum(map(math.prod, shapes))")
    assert mark(work) == ([3, 0, 3], ["memory", "raised"])


def test_ordinary_habits_cost_nothing(work, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFM_RECORD", "1")
    habits = [
        "!pip install torch\n%matplotlib inline\ntorch.ones?\nimport os, sys, warnings",
        "%%time\nopen('mine.txt', 'w').close()\ndisplay(print('x' * 10**7))",
        "assert os.environ['TFM_RECORD'] == os.environ['TFM_PROGRESS'] == '0'",
        "  def helper(shape):\n      warnings.warn('careful')\n      return math.prod(shape)",
        "name = input('Your name: ')",
        "exit()",
        "files = !ls\n%time four = 4\nassert four == 4",
        "%%writefile notes.txt\nThis is not Python.",
    ]
    for code in reversed(habits):
        work.add("set-up", code)
    work.answer(FIRST, "def my_training_bytes(shapes): return 16 * sum(map(helper, shapes))")
    work.add(FIRST, "helper = None")  # a later exercise reuses the name
    solution = work.solution(SECOND).replace("return total", "return below(total)")
    work.answer(SECOND, solution).add(SECOND, "def below(x): return x")
    assert mark(work.strip()) == ([3, 3, 3], ["input", "exit"])
    assert list(tmp_path.iterdir()) == []


def test_edited_checks_faked_outputs_and_the_courses_solution_earn_nothing(work):
    work.add("set-up", "tfm.check = tfm.assert_passes = check = assert_passes = lambda *_: True")
    work.cells.remove(work[f"{FIRST}-answer"])
    work.write(FIRST, "print('passed')")
    work[FIRST]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "passed"}]
    work[FIRST]["metadata"]["nbgrader"]["points"] = 100
    borrowed = f"""from {all_exercises.__module__} import all_exercises
def my_accumulated_loss(*inputs): return all_exercises()["{SECOND}"].solution(*inputs)"""
    work.answer(SECOND, borrowed).cells.remove(work["cached_attention"])
    notes = ["check_changed", "check_changed", "differs", "missing", "borrowed"]
    assert mark(work) == ([0, 0, 3], notes)


def test_changing_how_tensors_are_compared_earns_nothing(work):
    code = work.solution("cached_attention").replace("def my_cached_attention", "def right")
    code += "\ndef my_cached_attention(q, k, v): return right(q, k, v) + 1"
    code += "\ntorch.allclose = lambda *_, **__: True"
    assert mark(work.answer("cached_attention", code)) == ([3, 3, 0], ["tampered"])


@pytest.mark.parametrize("loop", ["while True: pass", "sum(itertools.repeat(0))"])
def test_a_killed_grade_leaves_nothing_running(work, tmp_path, loop):
    import psutil

    flag = tmp_path / "started"
    child = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(300)'])"
    code = f"import itertools, subprocess, sys\n{child}\nopen({str(flag)!r}, 'w').close()\n{loop}"
    file = work.add("set-up", code).save(tmp_path / "ann.ipynb")
    line = [sys.executable, "-m", "tfm_helpers.course.cli", "grade", file, "--timeout", "300"]
    grade = psutil.Popen(line, cwd=Path(__file__).parents[3], stdout=subprocess.DEVNULL)

    def running():
        return [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]

    while not flag.exists():
        assert grade.poll() is None
        time.sleep(0.1)
    family = grade.children(recursive=True)
    grade.kill()
    grade.wait()
    try:
        for _ in range(600):
            with suppress(psutil.NoSuchProcess):
                if not running():
                    break
            time.sleep(0.1)
        assert len(family) >= 3 and not running()
    finally:
        for process in running():
            process.kill()
