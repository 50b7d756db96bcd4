"""`tfm-course start` with the real JupyterLab, on loopback."""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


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


def test_it_opens_on_the_first_chapter_of_the_learners_copy(server):
    assert Path(server["root_dir"]).name == "我的 course"
    first = ask(server, "/").getheader("Location")
    assert first.rstrip("?") == "/lab/tree/00_start_here.ipynb"
    assert ask(server, first).status == 200
    chapter = json.loads(ask(server, "/api/contents/00_start_here.ipynb").text)
    assert chapter["writable"] and chapter["content"]["cells"]


def test_flags_arrive_and_the_token_is_required(server):
    assert server["token"] == "from-a-flag"
    assert ask(server, "/api/contents", token=False).status == 403


def test_the_kernel_is_this_environments(server):
    kernels = json.loads(ask(server, "/api/kernelspecs").text)["kernelspecs"]
    assert kernels["python3"]["spec"]["argv"][0] == sys.executable


def test_the_page_does_not_ask_for_news_or_updates(server):
    data = re.search(
        r'id="jupyter-config-data"[^>]*>(.*?)</script>', ask(server, "/lab").text, re.S
    )
    config = json.loads(data[1])
    assert "@jupyterlab/apputils-extension:announcements" in config["disabledExtensions"]
    assert not config["extensionManager"]["can_install"]
