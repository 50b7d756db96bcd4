"""`tfm-course start` with the real JupyterLab, on loopback, and the notes of its kernel."""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from tfm_helpers.course import carry_on
from tfm_helpers.course.lab import EXPLORER, WIDGET_VIEW, replace_explorers
from tfm_helpers.support.language import current_language


def ask(server, path, method="GET", token=True):
    connection = http.client.HTTPConnection("127.0.0.1", server["port"], timeout=60)
    headers = {"Authorization": f"token {server['token']}"} if token else {}
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    response.text = response.read().decode("utf-8")
    connection.close()
    return response


def wait_for_server(process, runtime):
    for _ in range(900):
        try:
            (file,) = runtime.glob("jpserver-*.json")
            server = json.loads(file.read_text(encoding="utf-8"))
            ask(server, "/api")
            return server
        except (ValueError, OSError):
            if process.poll() is not None:
                break
            time.sleep(0.2)
    pytest.fail("JupyterLab did not start; its log is in the captured output.")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    # Another project has installed its own "python3" kernel for this user.
    (home / "data" / "kernels" / "python3").mkdir(parents=True)
    other = {"argv": ["another-python"], "display_name": "Other", "language": "python"}
    (home / "data/kernels/python3/kernel.json").write_text(json.dumps(other), encoding="utf-8")
    env = os.environ | {"JUPYTER_PREFER_ENV_PATH": "0"}
    for kind in ("config", "data", "runtime"):
        env[f"JUPYTER_{kind.upper()}_DIR"] = str(home / kind)
    command = [sys.executable, "-m", "tfm_helpers.course.cli", "start", home / "我的 course"]
    flags = ["--no-browser", "--ip=127.0.0.1", "--port=0", "--IdentityProvider.token=from-a-flag"]
    process = subprocess.Popen([*command, *flags], cwd=home, env=env, stdin=subprocess.DEVNULL)
    try:
        server = wait_for_server(process, home / "runtime")
        yield server
        ask(server, "/api/shutdown", "POST")
        assert process.wait(60) == 0
    finally:
        process.kill()


@pytest.mark.slow
def test_it_opens_on_the_first_chapter_of_the_learners_copy(server):
    assert Path(server["root_dir"]).name == "我的 course"
    first = ask(server, "/").getheader("Location")
    assert first.rstrip("?") == "/lab/tree/00_start_here.ipynb"
    assert ask(server, first).status == 200
    chapter = json.loads(ask(server, "/api/contents/00_start_here.ipynb").text)
    assert chapter["writable"] and chapter["content"]["cells"]


@pytest.mark.slow
def test_the_english_edition_does_not_take_the_systems_language_for_its_menus(server):
    setting = ask(server, "/lab/api/settings/@jupyterlab/translation-extension:plugin")
    assert json.loads(setting.text)["schema"]["properties"]["locale"]["default"] == "en"


@pytest.mark.slow
def test_flags_arrive_and_the_token_is_required(server):
    assert server["token"] == "from-a-flag"
    assert ask(server, "/api/contents", token=False).status == 403


@pytest.mark.slow
def test_the_kernel_is_this_environments(server):
    kernels = json.loads(ask(server, "/api/kernelspecs").text)["kernelspecs"]
    assert kernels["python3"]["spec"]["argv"][0] == sys.executable


@pytest.mark.slow
def test_the_page_does_not_ask_for_news_or_updates(server):
    data = re.search(
        r'id="jupyter-config-data"[^>]*>(.*?)</script>', ask(server, "/lab").text, re.S
    )
    config = json.loads(data[1])
    assert "@jupyterlab/apputils-extension:announcements" in config["disabledExtensions"]
    assert not config["extensionManager"]["can_install"]


def test_other_widgets_and_other_files_are_left_alone():
    view = {"model_id": "1"}
    outputs = [{"data": {"text/plain": text, WIDGET_VIEW: view}} for text in ("Slider", [EXPLORER])]
    cells = [{"outputs": [*outputs, {"text": "printed"}]}, {"source": "prose"}]
    replace_explorers({"type": "notebook", "content": {"cells": cells}})
    assert [WIDGET_VIEW in output["data"] for output in outputs] == [True, False]
    for file in ({"type": "file", "content": EXPLORER}, {"type": "notebook", "content": None}, {}):
        assert replace_explorers(dict(file)) == file


CELLS = {
    "set-up": "from math import pi\nimport os.path as paths",
    "magic": "%env TFM_UNUSED\nfor first, *rest in ['ab']:\n    class Made: inside = 1",
    "half-written": "def broken(:",
    "locals": "def f(argument):\n    local = [item for item in argument]\n[n for n in 'a']",
    "here": "",
    "later": "afterwards = 1",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a cell of a saved notebook as a kernel would, and returns the notes that it gets."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("JPY_SESSION_NAME", str(tmp_path / "第二章.ipynb"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # a shell replaces it
    shell, notes = InteractiveShell(config=Config(HistoryManager={"enabled": False})), []
    monkeypatch.setattr(carry_on, "display", lambda data, raw: notes.append(data["text/plain"]))
    carry_on.load_ipython_extension(shell)

    def save(sources):
        cells = [nbformat.v4.new_code_cell(code, id=name) for name, code in sources.items()]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "第二章.ipynb")

    def run(cell_id, source=None):
        notes.clear()
        shell.run_cell(source or CELLS[cell_id], store_history=True, cell_id=cell_id)
        return "".join(notes)

    save(CELLS)
    run.save = save
    return run


def test_only_a_name_from_an_unrun_cell_above_gets_the_note(run):
    for name in ("pi", "paths", "first", "rest", "Made", "f"):
        assert run("here", f"(lambda: {name})()").startswith(f"{name} comes from a cell above")
    for name in ("py", "os", "inside", "broken", "argument", "local", "item", "n", "afterwards"):
        assert not run("here", name)
    assert not run("here", "1 / 0") and not run("here", "raise NameError('pi')")
    assert "Run All Above" in run("not-saved-yet", "pi")
    run("set-up")
    assert not run("here", "del pi; pi") and not run("not-saved-yet", "afterwards")
    run("magic", "1 / 0")
    assert "has not run to its end" in run("here", "Made")


def test_the_note_is_in_the_notebooks_language_before_its_set_up_has_run(run):
    run.save(CELLS | {"set-up": 'import tfm_helpers as tfm\ntfm.set_language("zh")'})
    assert run("here", "tfm").startswith("tfm 来自上方") and current_language() == "en"


@pytest.mark.parametrize("content", [None, "", "{", "[]", '{"nbformat": 4}'])
def test_a_notebook_that_cannot_be_read_adds_no_second_error(run, tmp_path, capsys, content):
    file = tmp_path / "第二章.ipynb"
    file.unlink() if content is None else file.write_text(content, encoding="utf-8")
    assert not run("here", "pi")
    printed = "".join(capsys.readouterr())
    assert "NameError" in printed and "callback" not in printed


def test_cells_below_a_stopped_one_are_marked_until_it_has_run_again(run):
    assert not run("locals", "raise KeyboardInterrupt")
    assert "Cell [1] above was stopped" in run("later") and "half-trained" in run("here", "1")
    assert not run("set-up")
    assert not run("locals") and not run("later")
