"""The two breaks in a learner's work: the night between two sittings, and the Stop button."""

import json
import re
import subprocess
import sys

import nbformat
import pytest
from nbformat.sign import NotebookNotary

from tools.browser import Lab, screenshot, serve, visit

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect

CHAPTER = "02_self_attention_qkv.ipynb"
WORDS = {
    "en": {"table": "stands in for", "line": "appears here", "run": "Run all", "passed": "passed"},
    "zh": {"table": "暂时代替", "line": "这里会出现", "run": "运行上方", "passed": "通过"},
}


def first_day(browser, home, language):
    """Run and save the chapter. Beside it, leave it as other programs would have saved it."""
    with serve(home, language) as server, visit(browser) as page:
        lab = Lab(page, server)
        lab.open(CHAPTER)
        lab.run_all()
        explorer = lab.cell("explorer").locator(".tfm-explorer")
        weights = explorer.locator(".ax-keys small")
        expect(weights).to_have_count(6)
        lab.command("docmanager:save")
        expect(explorer).to_be_visible()  # saving leaves the live one alone
        expect(page.locator(".tfm-saved-explorer")).to_have_count(1)
        expect(page.locator(".tfm-saved-explorer")).to_be_hidden()
        shown, live = weights.all_inner_texts(), lab.cells()["explorer"]["outputs"]

    text = (server.folder / CHAPTER).read_text(encoding="utf-8")
    untrusted = nbformat.reads(text, as_version=4)
    untrusted.cells[0].source += "\n\nChanged elsewhere, so that its signature does not fit."
    nbformat.write(untrusted, server.folder / "untrusted.ipynb")
    view = nbformat.from_dict(live[:1])  # with no table, as the first release saved it
    cell = nbformat.v4.new_code_cell(id="explorer", outputs=view)
    bare = nbformat.v4.new_notebook(cells=[cell], metadata=untrusted.metadata)
    nbformat.write(bare, server.folder / "bare.ipynb")
    NotebookNotary(data_dir=str(home / "data")).sign(nbformat.read(server.folder / "bare.ipynb", 4))
    return shown


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_next_day(browser, tmp_path, language):
    words, weights = WORDS[language], first_day(browser, tmp_path, language)
    with serve(tmp_path, language) as server, visit(browser) as page:
        lab = Lab(page, server)
        # The learner carries on in the last: a trusted copy in one language, and not in the other.
        copies = [(CHAPTER, True), ("untrusted.ipynb", False)][:: 1 if language == "zh" else -1]
        for name, trusted in [("bare.ipynb", True), *copies]:
            lab.open(name)
            assert lab.cells()["explorer"]["metadata"]["trusted"] == trusted
            output = lab.cell("explorer").locator(".jp-OutputArea")
            expect(output).to_contain_text(words["line" if name == "bare.ipynb" else "table"])
            expect(output).not_to_contain_text("model not found")
            if name != "bare.ipynb":
                row = output.locator("tr").filter(has=page.locator("th:first-child", has_text="它"))
                expect(row.locator("td")).to_have_text(weights)
            screenshot(page, f"{language}-next-day-{name[:2]}")

        solution = re.findall(
            r"```python\n(.*?)```", lab.cells()["exercise-1-solution"]["source"], re.S
        )
        output = lab.run("exercise-1-answer", solution[-1])
        expect(output).to_contain_text("NameError: name 'Tensor'")
        expect(output.locator(".tfm-carry-on")).to_contain_text("Tensor")
        output = lab.run("exercise-1-check")
        expect(output).to_contain_text("NameError: name 'check'")
        screenshot(page, f"{language}-carry-on")
        lab.command("notebook:move-cursor-up")  # the button means its own cell, whichever is active
        output.get_by_role("button", name=words["run"]).click()
        lab.wait_until_active("exercise-1-check")
        page.keyboard.press("Shift+Enter")
        expect(lab.cell("exercise-1-check").locator(".jp-OutputArea")).to_contain_text(
            words["passed"]
        )

        output = lab.run("exercise-1-check", "chek")  # a real mistake is left to speak for itself
        expect(output).to_contain_text("NameError: name 'chek'")
        expect(output.locator(".tfm-carry-on")).to_have_count(0)


def test_a_plain_jupyter_lab_shows_the_table_and_no_error(browser, tmp_path, monkeypatch):
    (tmp_path / "course").mkdir()
    (tmp_path / "config").mkdir()
    offline = {"news_url": None, "check_for_updates_class": "jupyterlab.NeverCheckForUpdate"}
    config = {"LabApp": offline | {"extension_manager": "readonly"}}
    (tmp_path / "config/jupyter_lab_config.json").write_text(json.dumps(config), encoding="utf-8")
    launch = subprocess.Popen

    def plain(command, **options):  # the same folder and flags, without `tfm-course start`
        folder_and_flags = command[command.index("start") + 1 :]
        return launch(
            [sys.executable, "-m", "jupyterlab", "--allow-root", *folder_and_flags], **options
        )

    monkeypatch.setattr(subprocess, "Popen", plain)
    code = "import torch\nfrom tfm_helpers import plots\nplots.explore(torch.eye(3), 'abc')"
    with serve(tmp_path) as server, visit(browser) as page:
        lab = Lab(page, server)
        lab.open(server.write("plain.ipynb", {"explorer": code}).name)
        expect(lab.run("explorer").locator(".tfm-explorer")).to_be_visible()
        expect(page.locator(".tfm-saved-explorer")).to_be_hidden()
        lab.command("docmanager:save")

    with serve(tmp_path) as server, visit(browser) as page:
        lab = Lab(page, server)
        lab.open("plain.ipynb")
        error = page.get_by_text("model not found")
        expect(error).to_have_count(1)
        expect(error).to_be_hidden()
        expect(page.locator(".tfm-saved-explorer td").first).to_be_visible()
        screenshot(page, "plain-next-day")

        expect(lab.run("explorer").locator(".tfm-explorer")).to_be_visible()
        expect(page.locator(".tfm-saved-explorer")).to_be_hidden()


TRAINING = {
    "set-up": """
import time
import torch
import tfm_helpers as tfm

def batch_loss(model, batch):
    if model.training and len(seen) == 3 and not seen_stop:
        seen_stop.append(True)
        print("in the fourth epoch", flush=True)
        while True:
            time.sleep(0.05)
    return model(batch).mean()

def score(model, batch):  # the second epoch is the best
    seen.append(model.bias.item())
    return -abs(len(seen) - 2.0)

seen_stop = []
""",
    "runs": """
finished = []
for seed in range(3):
    model, seen, data = torch.nn.Linear(1, 1), [], [torch.ones(2, 1)]
    tfm.fit(model, batch_loss, data, data, epochs=5, score_fn=score)
    finished.append(seed)
""",
    "queued": "print('runs:', len(finished))",
}


def test_one_press_of_stop_ends_a_loop_of_runs_and_the_queue(lab):
    lab.open(lab.server.write("stop.ipynb", TRAINING).name)
    lab.page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    output = lab.cell("runs").locator(".jp-OutputArea")
    expect(output).to_contain_text("in the fourth epoch")
    lab.page.locator("[data-command='notebook:interrupt-kernel']:visible").click()
    error = output.locator("[data-mime-type='application/vnd.jupyter.stderr']")
    expect(error).to_contain_text("best epoch, 2")
    assert len(error.inner_text().strip().splitlines()) == 1
    lab.wait_for("stop.ipynb")
    queued = lab.cell("queued")
    expect(queued.locator(".jp-InputPrompt")).to_have_text("[ ]:")
    assert lab.cells()["queued"]["outputs"] == []

    output = lab.run(
        "queued", "print('runs:', len(finished), 'epoch:', seen.index(model.bias.item()) + 1)"
    )
    expect(output).to_contain_text("runs: 0 epoch: 2")
    expect(output.locator(".tfm-carry-on")).to_contain_text("Cell [2] above was stopped")
    screenshot(lab.page, "stop")
    lab.run("runs")
    expect(lab.run("queued")).to_have_text(re.compile(r"^\s*runs: 3 epoch: 2\s*$"))
