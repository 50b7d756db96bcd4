"""Drive the course in real JupyterLab, with a Chromium that can reach only localhost.

with chromium() as browser, serve(home, "zh") as server, visit(browser) as page:
    lab = Lab(page, server)
    lab.open("00_start_here.ipynb")
    lab.run_all()
    screenshot(page, "chapter-00")
"""

import http.client
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Locator, Page

PATIENCE = 300  # seconds to wait for a condition; the machine may be busy with other tests
LOCAL = ("127.0.0.1", "localhost")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # These two block every other host, for requests and websockets alike.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND" + "".join(f", EXCLUDE {host}" for host in LOCAL),
]
NOTEBOOK = "window.jupyterapp.shell.currentWidget"


def find_chromium() -> str | None:
    chosen = os.environ.get("TFM_CHROMIUM")
    names = [chosen] if chosen else ["chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


def why_no_browser() -> str | None:
    if find_spec("playwright") is None:
        return "Playwright is not installed: pip install playwright"
    if find_chromium() is None:
        return "Chromium was not found: put it on PATH, or name it in TFM_CHROMIUM"
    return None


@contextmanager
def chromium() -> Iterator["Browser"]:
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visit(browser: "Browser", **options: Any) -> Iterator["Page"]:
    """A new page. Afterwards, fail if it threw an error or tried to leave localhost."""
    context = browser.new_context(**{"viewport": {"width": 1280, "height": 1000}, **options})
    context.set_default_timeout(PATIENCE * 1000)
    urls: list[str] = []
    errors: list[str] = []
    context.on("request", lambda request: urls.append(request.url))
    context.on("page", lambda page: page.on("websocket", lambda socket: urls.append(socket.url)))
    context.on("weberror", lambda thrown: errors.append(thrown.error.stack or str(thrown.error)))
    try:
        yield context.new_page()
    finally:
        context.close()
    if outside := [url for url in urls if urlsplit(url).hostname not in (None, *LOCAL)]:
        raise AssertionError(f"The page tried to leave localhost: {outside}")
    if errors:
        raise AssertionError("The page threw:\n" + "\n".join(errors))


def screenshot(target: "Page | Locator", name: str) -> None:
    """Save NAME.png in the folder that TFM_SCREENSHOTS names, if it names one."""
    if folder := os.environ.get("TFM_SCREENSHOTS"):
        target.screenshot(path=Path(folder) / f"{name}.png")


@dataclass
class Server:
    folder: Path  # the learner's copy of the course
    log: Path
    port: int
    token: str

    def url(self, path: str) -> str:
        return f"http://127.0.0.1:{self.port}/{quote(path)}?token={self.token}"

    def write(self, name: str, sources: dict[str, str]) -> Path:
        """Put a notebook of code cells, given by their ids, in the folder."""
        cells = [new_code_cell(source, id=cell_id) for cell_id, source in sources.items()]
        kernel = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(
            new_notebook(cells=cells, metadata={"kernelspec": kernel}), self.folder / name
        )
        return self.folder / name

    def ask(self, method: str, path: str) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            connection.request(method, path, headers={"Authorization": f"token {self.token}"})
            connection.getresponse().read()
        finally:
            connection.close()


@contextmanager
def serve(home: Path, language: str = "en") -> Iterator[Server]:
    """Run `tfm-course start` on a free port. The course and all settings stay inside `home`."""
    env = {**os.environ, "TFM_DEVICE": "cpu", "IPYTHONDIR": str(home / "ipython")}
    for name in ("PYTHONWARNDEFAULTENCODING", "MPLBACKEND"):  # a learner has neither
        env.pop(name, None)
    for kind in ("config", "data", "runtime"):
        env[f"JUPYTER_{kind.upper()}_DIR"] = str(home / kind)
    for kind in ("settings", "workspaces"):
        env[f"JUPYTERLAB_{kind.upper()}_DIR"] = str(home / kind)
    command = [sys.executable, "-m", "tfm_helpers.course.cli", "start", str(home / "course")]
    command += [] if language == "en" else ["--lang", language]
    command += ["--no-browser", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    shutil.rmtree(home / "runtime", ignore_errors=True)  # of an earlier server in this home
    home.mkdir(parents=True, exist_ok=True)
    with (home / "server.log").open("wb") as log:
        process = subprocess.Popen(
            command, cwd=home, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        server = _wait_for_server(process, home)
        try:
            yield server
        finally:  # Asked to stop, it stops its kernels too.
            with suppress(OSError, subprocess.TimeoutExpired):
                server.ask("POST", "/api/shutdown")
                process.wait(60)
    finally:
        process.kill()
        process.wait()


def _wait_for_server(process: subprocess.Popen[bytes], home: Path) -> Server:
    log, deadline = home / "server.log", time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        try:
            (file,) = (home / "runtime").glob("jpserver-*.json")
            found = json.loads(file.read_text(encoding="utf-8"))
            server = Server(home / "course", log, found["port"], found["token"])
            server.ask("GET", "/api")
            return server
        except (ValueError, OSError):
            time.sleep(0.2)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text('utf-8', 'replace')}")


@dataclass
class Lab:
    """JupyterLab in a page. Cells are named by their ids."""

    page: "Page"
    server: Server

    def open(self, notebook: str) -> None:
        """Show a notebook of the server's folder, and wait for its kernel."""
        if self.page.url == "about:blank":
            self.page.goto(self.server.url(f"lab/tree/{notebook}") + "&reset")
        else:
            self.command("docmanager:open", path=notebook)
        self.wait_for(notebook)

    def wait_for(self, notebook: str) -> None:
        self.page.wait_for_function(
            f"""path => window.jupyterapp && {NOTEBOOK}?.context?.path === path
                && {NOTEBOOK}.isRevealed && !document.querySelector("#jupyterlab-splash")
                && {NOTEBOOK}.sessionContext.session?.kernel?.status === "idle" """,
            arg=notebook,
            polling=200,
        )

    def command(self, name: str, **arguments: Any) -> None:
        """Do what a menu item does, and wait until it is done."""
        script = "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def run_all(self) -> None:
        """Run All Cells, and fail unless every cell ran without an error."""
        self.command("notebook:run-all-cells")
        cells = self.cells().values()
        for cell in (cell for cell in cells if cell["cell_type"] == "code" and cell["source"]):
            errors = [output for output in cell["outputs"] if output["output_type"] == "error"]
            if errors or not cell["execution_count"]:
                raise AssertionError(f"The cell {cell['id']} did not run: {errors}")

    def cells(self) -> dict[str, Any]:
        """The JSON of each cell as the page has it, saved or not."""
        return {cell["id"]: cell for cell in self.page.evaluate(f"{NOTEBOOK}.model.toJSON().cells")}

    def run(self, cell_id: str, source: str | None = None) -> "Locator":
        """Run one cell, perhaps with a new source, and return its outputs."""
        cell = self.cell(cell_id)
        if source is not None:
            script = f"source => {NOTEBOOK}.content.activeCell.model.sharedModel.setSource(source)"
            self.page.evaluate(script, source)
        self.command("notebook:run-cell")
        return cell.locator(".jp-OutputArea")

    def wait_until_active(self, cell_id: str) -> None:
        self.page.wait_for_function(
            f"id => {NOTEBOOK}.content.activeCell.model.id === id", arg=cell_id, polling=100
        )

    def cell(self, cell_id: str) -> "Locator":
        """Select a cell and scroll to it: JupyterLab draws only the cells that are in view."""
        self.page.evaluate(
            f"""async id => {{
                const notebook = {NOTEBOOK}.content;
                const index = notebook.widgets.findIndex(cell => cell.model.id === id);
                if (index < 0) throw new Error(`There is no cell ${{id}}.`);
                notebook.widgets[index].node.dataset.cellId = id;
                notebook.deselectAll();
                notebook.activeCellIndex = index;
                await notebook.scrollToItem(index, "start");
            }}""",
            cell_id,
        )
        return self.page.locator(f'.jp-Cell[data-cell-id="{cell_id}"]:visible')
