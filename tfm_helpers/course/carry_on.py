"""An IPython extension that says how to carry on after a new kernel, or after Stop.

It only adds a note below a cell's own output, and only the kernel of `tfm-course start` loads it.
That kernel loads this file by itself, outside the package, so that it starts without torch.
"""

import dis
import os
import re
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from html import escape

import nbformat
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.display import display

BOX = '<div class="tfm-carry-on" style="border-left: 4px solid #e69f00; padding: 6px 12px">{}</div>'
BUTTON = (
    '<button class="jp-mod-styled jp-mod-accept" style="cursor: pointer" '
    'data-commandlinker-command="notebook:run-all-above">{}</button>'
)


def load_ipython_extension(shell: InteractiveShell) -> None:
    shell.events.register("post_run_cell", Guide(shell).after_cell)


class Guide:
    """Remembers, by their ids, which cells have run in this kernel."""

    def __init__(self, shell: InteractiveShell):
        self.shell = shell
        self.finished: set[str] = set()
        self.stopped: dict[str, int | None] = {}  # with the number that stands beside the cell

    def after_cell(self, result: ExecutionResult | None) -> None:
        if result is None or not (cell_id := getattr(result.info, "cell_id", None)):
            return  # a console, or a run that was aborted
        error = result.error_in_exec
        self.stopped.pop(cell_id, None)
        if isinstance(error, KeyboardInterrupt):
            self.stopped[cell_id] = result.execution_count
        elif isinstance(error, NameError) or self.stopped:
            self.advise(cell_id, error.name if isinstance(error, NameError) else None)
        if result.success:
            self.finished.add(cell_id)

    def advise(self, cell_id: str, name: str | None) -> None:
        cells = saved_cells()
        ids = list(cells)
        if cell_id in cells:
            above = ids[: ids.index(cell_id)]
        else:  # Not saved yet, it could stand anywhere. That is no matter while nothing has run.
            above = [] if self.finished.intersection(ids) else ids
        stopped = [self.stopped[other] for other in above if other in self.stopped]
        missed = (cells[other] for other in above if other not in self.finished)
        if not stopped and not (name and any(name in self.names_set_by(code) for code in missed)):
            return

        from tfm_helpers.support.language import say, speaking

        chinese = re.search(r"^tfm\.set_language\(.zh", "\n".join(cells.values()), re.MULTILINE)
        with speaking("zh" if chinese else "en"):
            if stopped:
                text = say(
                    "Cell [{count}] above was stopped before its end, so what you see here may "
                    "come from a half-trained model or from missing runs. Run that cell again "
                    "first.",
                    count=stopped[0],
                )
                html = escape(text)
            else:
                why = say(
                    "{name} comes from a cell above, which has not run to its end since the kernel "
                    "started. Outputs are saved with a notebook, but variables are not.",
                    name=name,
                )
                how = say(
                    "Press the button, or choose Run → Run All Above Selected Cell. Then run this "
                    "cell again. Your answers stay as they are."
                )
                button = BUTTON.format(say("Run all the cells above"))
                text, html = f"{why}\n{how}", f"<p>{escape(why)}</p><p>{how}</p>{button}"
        display({"text/plain": text, "text/html": BOX.format(html)}, raw=True)

    def names_set_by(self, source: str) -> set[str]:
        try:
            python = self.shell.transform_cell(source)
            code = compile(python, "<cell>", "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT)
        except SyntaxError:  # such as an answer that is half written
            return set()
        stores = ("STORE_NAME", "STORE_GLOBAL")
        return {step.argval for step in dis.get_instructions(code) if step.opname in stores}


def saved_cells() -> dict[str, str]:
    """The code of this kernel's notebook as it was last saved, by cell id."""
    try:
        cells = nbformat.read(os.environ.get("JPY_SESSION_NAME", ""), as_version=4).cells
    except Exception:  # It has been renamed, say. A note is not worth a second error.
        return {}
    return {cell.get("id"): cell.source for cell in cells if cell.cell_type == "code"}
