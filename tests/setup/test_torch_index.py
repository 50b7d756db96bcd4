"""run.py's choice of torch with the real pip, and a stand-in for PyTorch's index on loopback."""

import importlib.util
import os
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def publish(folder, version):
    """An empty torch, which needs a package that this index does not have."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"
        "Requires-Dist: absent\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(f"torch-{version}.dist-info/{name}", text)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """run.py on Linux with no GPU, and a pip with no settings that installs into site/."""
    for name in list(os.environ):
        if name.startswith("PIP_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "site"))
    spec = importlib.util.spec_from_file_location("run", ROOT / "run.py")
    run = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(run)
    run.PYTHON, run.torch_build = Path(sys.executable), lambda: "cpu"
    run.sysconfig = SimpleNamespace(get_platform=lambda: "linux-x86_64")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "index")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        run.TORCH_INDEX = f"http://127.0.0.1:{server.server_port}"
        yield run
        server.shutdown()


def test_the_pinned_torch_and_nothing_else_comes_from_the_index(run, tmp_path):
    for version in ("2.13.0+cpu", "2.14.1+cpu"):
        publish(tmp_path / "index" / "cpu" / "torch", version)
    run.install_torch()
    assert [path.name for path in (tmp_path / "site").iterdir()] == ["torch-2.13.0+cpu.dist-info"]


def test_an_index_without_it_is_no_error(run, capsys):
    run.install_torch()
    assert "pip's default one" in capsys.readouterr().out


@pytest.mark.parametrize("where", ["variable", "file"])
def test_the_index_is_not_asked_if_pip_has_sources(run, tmp_path, monkeypatch, capsys, where):
    if where == "variable":
        monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    else:
        settings = f"[global]\nindex-url = {run.TORCH_INDEX}/mirror"
        (tmp_path / "pip.conf").write_text(settings, encoding="utf-8")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    run.install_torch()
    assert capsys.readouterr() == ("", "")  # The server logs each request.
