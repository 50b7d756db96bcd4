"""Present notebooks in real JupyterLab, from their stored outputs and with no kernel."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..browser import NOTEBOOK, Lab, Server
from .cutting import FLOOR, SCALES

if TYPE_CHECKING:
    from playwright.sync_api import Page, Response

SCREEN = {"width": 1280, "height": 720}
# These draw nothing on a slide of stored outputs, and take much of the time. Widgets need a kernel.
UNUSED = [
    *(f"@jupyterlab/{name}-extension" for name in ("cell-toolbar", "debugger", "lsp", "toc")),
    "@jupyterlab/notebook-extension:active-cell-tool",
    "@jupyterlab/notebook-extension:execution-indicator",
    "@jupyterlab/notebook-extension:metadata-editor",
    "@jupyter-widgets/jupyterlab-manager",
    "anywidget",
]


@dataclass
class Shown:
    """A slide as the browser drew it."""

    cells: list[str]
    bottom: float  # the lowest that it reaches while its answers are opened, in pixels
    spills: bool  # something is cut off, too wide, or behind a scrollbar
    revealed: bool
    scale: float
    formulas: int
    bad_formulas: list[str]
    is_last: bool

    def faults(self) -> list[str]:
        checks = {
            f"too tall by {self.bottom - FLOOR:.0f} px": self.bottom > FLOOR,
            "too wide, or partly behind a scrollbar": self.spills,
            "not all revealed": not self.revealed,
            "too small to read": self.scale < min(SCALES) - 0.001,
            f"not typeset: {self.bad_formulas}": self.bad_formulas,
        }
        return [fault for fault, found in checks.items() if found]


class Deck:
    """JupyterLab in deck mode, in a page of the size SCREEN."""

    def __init__(self, page: "Page", server: Server):
        self.page, self.lab = page, Lab(page, server)
        page.add_init_script(path=Path(__file__).with_name("deck.js"))
        home = server.folder.parent
        # The extension would remember that an earlier page was presenting, and start too soon.
        shutil.rmtree(home / "settings" / "jupyterlab-slideshow", ignore_errors=True)
        config = home / "config" / "labconfig" / "page_config.json"
        config.parent.mkdir(parents=True, exist_ok=True)
        unused = {"disabledExtensions": dict.fromkeys(UNUSED, True)}
        config.write_text(json.dumps(unused), encoding="utf-8")
        page.goto(server.url("lab") + "&reset")
        config.unlink()  # It is read for each new page, and other pages may need them.
        page.wait_for_function(
            f"""window.jupyterapp && {NOTEBOOK} && !document.querySelector("#jupyterlab-splash")""",
            polling=200,
        )

    def open(self, notebook: str) -> None:
        """Show the first slide of a notebook in the server's folder, and close the one before."""
        if self.page.locator(".jp-Deck").count():
            # The extension saves that it has stopped, and stops again when it reads that back.
            with self.page.expect_response(_reads_the_settings):
                self.lab.command("deck:stop")
            self.page.evaluate(f"{NOTEBOOK}.dispose()")
        hidden = self.page.add_style_tag(content=".cm-editor { display: none !important }")
        no_kernel = {"shouldStart": False, "canStart": False}
        self.lab.command("docmanager:open", path=notebook, kernelPreference=no_kernel)
        self.page.wait_for_function("path => deck.isOpen(path)", arg=notebook, polling=100)
        self.page.evaluate("deck.start()")
        self.page.wait_for_function("deck.isReady()", polling=100)
        hidden.evaluate("style => style.remove()")  # Unseen, the editors were quicker to build.
        self.page.evaluate("deck.settle()")

    def measure(self, styles: list[str]) -> list[list[float]]:
        """Each cell's height under each CSS style. The notebook must be one single slide."""
        return self.page.evaluate("styles => deck.measure(styles)", styles)

    def slides(self) -> Iterator[Shown]:
        """Go through the notebook, pressing the space bar for each next slide."""
        while True:
            slide = Shown(**self.page.evaluate("deck.inspect()"))
            yield slide
            if slide.is_last:
                return
            self.page.keyboard.press("Space")
            if self.page.evaluate(f"{NOTEBOOK}.content.activeCell.model.id") in slide.cells:
                raise AssertionError(f"The space bar does not leave the slide of {slide.cells}.")


def _reads_the_settings(response: "Response") -> bool:
    return response.request.method == "GET" and "/settings/jupyterlab-slideshow" in response.url
