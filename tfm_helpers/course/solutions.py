"""The folded solutions of the course's own notebooks, as functions that `check` can call."""

import __future__

import ast
import json
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from .chapters import folded_code, tags_of, text_of


def folded_solutions(material_file: str) -> ModuleType:
    """What the folded solutions of that file's chapter define, such as `.my_softmax`.

    Of the set-up cell, only the imports that they need are run. No other cell matters, so answers
    and scratch cells in the notebook do no harm.
    """
    folder = Path(material_file).parent
    notebook = folder.parents[1] / f"{folder.name}.ipynb"
    cells = json.loads(notebook.read_bytes())["cells"]
    blocks = [folded_code(cell) for cell in cells if "solution" in tags_of(cell)]
    name = f"folded solutions of {notebook.name}"
    tree = ast.parse("\n".join(code for code in blocks if re.search("(?m)^def ", code)), name)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    set_up = "".join(text_of(cell) for cell in cells if cell.get("id") == "set-up")
    tree.body[:0] = _imports(set_up, used)
    module = ModuleType(name)
    # An annotation may name what only the rest of the set-up cell defines, so none is evaluated.
    exec(compile(tree, f"<{name}>", "exec", __future__.annotations.compiler_flag), vars(module))
    return module


def _imports(cell: str, used: set[str]) -> Iterator[ast.stmt]:
    without_magics = re.sub(r"(?m)^[%!].*", "", cell)
    for node in ast.parse(without_magics, "the set-up cell").body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            node.names = [a for a in node.names if (a.asname or a.name.split(".")[0]) in used]
            if node.names:
                yield node
