"""Running a student's code in a process of its own, so that nothing in it can stop the marking.

nbgrader's own runner gives up on a notebook whose kernel dies, keeps every output in memory, and
gives no points after a warning. This guards against accidents. It is no sandbox.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

START_SECONDS = 300  # for importing torch and running the set-up, on a slow and busy computer
WAITING = 5  # code that sleeps uses no processor, and gets this many times the limit on the clock
ENVIRONMENT = {
    "TFM_RECORD": "0",  # the teacher's own progress stays as it is
    "TFM_PROGRESS": "0",
    "TFM_DEVICE": "cpu",
    "MPLBACKEND": "agg",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYTHONWARNINGS": "ignore",
    "PYTHONOPTIMIZE": "",  # or a teacher's own asserts would not run
    "PYTHONBREAKPOINT": "0",
}

Outcome = dict[str, Any]  # the status, message and mistake of a check, or a problem and its detail


class Limits(NamedTuple):
    """For each cell and each check. Seconds are the processor's, so a busy computer is fair."""

    seconds: float = 10
    gigabytes: float = 2


@dataclass
class Step:
    name: str
    code: str
    is_test: bool = False
    is_set_up: bool = False
    retries: str | None = None  # a test that this one repeats, unless it had to be killed
    stop: int | None = None  # run only this many statements


def run_steps(steps: list[Step], language: str, limits: Limits) -> dict[str, Outcome]:
    """After a step has to be killed, start afresh, and stop that step before the fatal line."""
    outcomes: dict[str, Outcome] = {}
    fatal: set[str] = set()
    while True:
        to_do = [
            step
            for step in steps
            if not (step.is_test and (step.name in outcomes or step.retries in fatal))
        ]
        with tempfile.TemporaryDirectory(prefix="tfm-", ignore_cleanup_errors=True) as scratch:
            finished, last, problem = _attempt(to_do, language, limits, Path(scratch))
        outcomes |= {name: outcome for name, outcome in finished.items() if name not in fatal}
        culprit = next((step for step in steps if step.name == last.get("name")), None)
        for step in steps:
            if step.is_set_up and (failure := outcomes.get(step.name, {}).get("detail")):
                raise ValueError(f"The assignment's own set-up cell fails with {failure}")
        if problem is None:
            return outcomes
        if culprit is None or culprit.is_set_up:
            raise OSError('Python could not start. Try `python -c "import tfm_helpers"`.')
        if culprit.stop == 0:  # even reading it is fatal
            steps = [step for step in steps if step is not culprit]
        culprit.stop, outcomes[culprit.name] = last.get("statement", 0), problem
        fatal.add(culprit.name)


def _attempt(
    steps: list[Step], language: str, limits: Limits, scratch: Path
) -> tuple[dict[str, Outcome], dict[str, Any], Outcome | None]:
    """The finished steps, the last event, and what ended the process early, if anything did."""
    plan, events, folder = scratch / "steps.json", scratch / "events.jsonl", scratch / "work"
    plan.write_text(json.dumps([asdict(step) for step in steps]), encoding="ascii")
    events.touch()
    folder.mkdir()
    package = str(Path(__file__).resolve().parents[3])  # this copy, even if it is not installed
    path = os.pathsep.join(filter(None, [package, os.environ.get("PYTHONPATH")]))
    with events.open("rb") as file:
        process = psutil.Popen(
            [sys.executable, "-m", f"{__package__}.worker", plan, events, language],
            cwd=folder,
            env=os.environ | ENVIRONMENT | {"PYTHONPATH": path},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        family: set[psutil.Process] = {process}
        try:
            return _watch(process, family, file, {s.name for s in steps if s.is_set_up}, limits)
        finally:
            _usage(process, family)
            for member in family:
                with suppress(psutil.Error):
                    member.kill()
            process.wait()


def _watch(
    process: psutil.Popen,
    family: set[psutil.Process],
    file: IO[bytes],
    set_up: set[str],
    limits: Limits,
) -> tuple[dict[str, Outcome], dict[str, Any], Outcome | None]:
    finished: dict[str, Outcome] = {}
    last: dict[str, Any] = {}
    unread, began, before = b"", time.monotonic(), (0.0, 0.0)
    while True:
        time.sleep(0.05)
        ended, name = process.poll() is not None, last.get("name")
        seconds, gigabytes = _usage(process, family)
        *lines, unread = (unread + file.read()).split(b"\n")
        for line in lines:
            with suppress(ValueError):
                last = json.loads(line)
                if "done" in last:
                    return finished, last, None
                if "outcome" in last:
                    finished[last["name"]] = last["outcome"]
        waited = time.monotonic() - began
        if ended:
            return finished, last, {"problem": "crash"}
        if last.get("name") != name:
            began, before = time.monotonic(), (seconds, gigabytes)
        elif name is None or name in set_up:
            if waited > START_SECONDS:
                return finished, last, {"problem": "crash"}
        elif gigabytes - before[1] > limits.gigabytes:
            return finished, last, {"problem": "memory", "detail": f"{limits.gigabytes:g}"}
        elif seconds - before[0] > limits.seconds or waited > WAITING * limits.seconds:
            return finished, last, {"problem": "timeout", "detail": f"{limits.seconds:g}"}


def _usage(process: psutil.Process, family: set[psutil.Process]) -> tuple[float, float]:
    """Processor seconds and gigabytes, of the process and all that it started."""
    seconds = gigabytes = 0.0
    with suppress(psutil.Error):
        family.update(process.children(recursive=True))
    for member in family:
        with suppress(psutil.Error):
            seconds += sum(member.cpu_times()[:2])
            gigabytes += member.memory_info().rss / 1e9
    return seconds, gigabytes
