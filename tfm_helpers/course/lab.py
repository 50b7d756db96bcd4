"""Open JupyterLab on the course, with this environment's kernel and no calls to the network."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from ..support.language import chinese, current_language

FIRST_CHAPTER = "00_start_here.ipynb"
# nbgrader is for the teacher, in a plain `jupyter lab`. Here its Validate button would call an
# untouched chapter a success, since a chapter has no graded cells.
NBGRADER = ("formgrader", "validate_assignment", "assignment_list", "course_list")
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
EXPLORER = "[The attention explorer appears here when you run the notebook.]"  # its plain text


def open_lab(folder: Path, flags: list[str]) -> None:
    """Serve `folder` in the current language until it is shut down. `flags` override settings."""
    from ipykernel.kernelspec import write_kernel_spec
    from jupyterlab.labapp import LabApp

    with tempfile.TemporaryDirectory(prefix="tfm-course-") as temporary:
        settings = Path(temporary)
        # Found first, this hides any "python3" kernel that another project installed for the user.
        write_kernel_spec(settings / "kernels" / "python3", extra_arguments=["--ext=tfm_carry_on"])
        shutil.copy(Path(__file__).with_name("carry_on.py"), settings / "tfm_carry_on.py")
        _write_config(settings, folder)
        _put_first("PYTHONPATH", settings)
        _put_first("JUPYTER_PATH", settings)
        _put_first("JUPYTER_CONFIG_PATH", settings)
        _put_first("PATH", Path(sys.executable).parent)  # for `!pip` and the terminal
        LabApp.serverapp_config = LabApp.serverapp_config | {"contents_manager_class": _files()}
        LabApp.launch_instance(argv=flags)


def _files() -> type:
    """Jupyter's own reader and writer of files, but a notebook opens without dead explorers."""
    from jupyter_server.services.contents.largefilemanager import AsyncLargeFileManager

    class Files(AsyncLargeFileManager):
        async def get(self, *args: Any, **options: Any) -> Any:
            return replace_explorers(await super().get(*args, **options))

    return Files


def replace_explorers(file: dict[str, Any]) -> dict[str, Any]:
    """Without its kernel a widget shows as an error, unless a table hides it. Keep its text."""
    if file.get("type") == "notebook" and file.get("content"):
        for cell in file["content"].get("cells", []):
            for data in (output.get("data", {}) for output in cell.get("outputs", [])):
                if "".join(data.get("text/plain", "")) in (EXPLORER, chinese()[EXPLORER]):
                    data.pop(WIDGET_VIEW, None)
    return file


def _write_config(settings: Path, folder: Path) -> None:
    server: dict[str, object] = {
        "root_dir": str(folder.resolve()),
        "jpserver_extensions": {f"nbgrader.server_extensions.{name}": False for name in NBGRADER},
    }
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as is usual in a container
        server["allow_root"] = True
    lab = {
        "default_url": f"/lab/tree/{FIRST_CHAPTER}",
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
    }
    unwanted = ["@jupyterlab/apputils-extension:announcements", "@jupyter/nbgrader"]
    page = {"disabledExtensions": dict.fromkeys(unwanted, True)}
    # Only a default, so a language chosen under Settings wins. Left unset, it is the system's.
    locale = "zh_CN" if current_language() == "zh" else "en"
    defaults = {"@jupyterlab/translation-extension:plugin": {"locale": locale}}
    (settings / "labconfig").mkdir()
    for name, config in {
        "jupyter_server_config.json": {"ServerApp": server},
        "jupyter_lab_config.json": {"LabApp": lab},
        "labconfig/page_config.json": page,
        "labconfig/default_setting_overrides.json": defaults,
    }.items():
        (settings / name).write_text(json.dumps(config), encoding="utf-8")


def _put_first(variable: str, folder: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))
