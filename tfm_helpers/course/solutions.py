"""The folded solutions of the course's own notebooks, as functions that `check` can call."""

import __future__

import ast
import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from .chapters import Piece, all_pieces, folded_code, tags_of, text_of

_loaded: dict[Path, ModuleType] = {}


def folded_solutions(material_file: str) -> ModuleType:
    """What the folded solutions of that file's chapter define, such as `.my_softmax`.

    Of the set-up cell, only the imports that they need are run. No other cell matters, so answers
    and scratch cells in the notebook do no harm.
    """
    folder = Path(material_file).parent
    return _solutions(folder.parents[1] / f"{folder.name}.ipynb")


def our_piece(piece: Piece) -> Any:
    """The folded solution, built on our other pieces."""
    return getattr(_solutions(piece.notebook), piece.name)


def new_solutions(notebook: Path) -> ModuleType:
    """A chapter's solutions in a module of their own, as yet without other chapters' pieces."""
    module = ModuleType(f"folded solutions of {notebook.name}")
    exec(_code(notebook), vars(module))
    return module


@cache
def solutions_text(notebook: Path) -> str:
    cells = json.loads(notebook.read_bytes())["cells"]
    blocks = [folded_code(cell) for cell in cells if "solution" in tags_of(cell)]
    return "\n".join(code for code in blocks if re.search("(?m)^(def|class) ", code))


def _solutions(notebook: Path) -> ModuleType:
    if notebook not in _loaded:
        # It is noted at once, since two chapters may each call a piece of the other.
        module = _loaded[notebook] = new_solutions(notebook)
        for name in set(re.findall(r"\b(?:my_|My)\w+", solutions_text(notebook))):
            if not hasattr(module, name) and name in all_pieces():
                setattr(module, name, our_piece(all_pieces()[name]))
    return _loaded[notebook]


@cache
def _code(notebook: Path) -> CodeType:
    name = f"<folded solutions of {notebook.name}>"
    tree = ast.parse(solutions_text(notebook), name)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    cells = json.loads(notebook.read_bytes())["cells"]
    set_up = "".join(text_of(cell) for cell in cells if cell.get("id") == "set-up")
    tree.body[:0] = _imports(set_up, used)
    # An annotation may name what only the rest of the set-up cell defines, so none is evaluated.
    return compile(tree, name, "exec", __future__.annotations.compiler_flag)


def _imports(cell: str, used: set[str]) -> Iterator[ast.stmt]:
    without_magics = re.sub(r"(?m)^[%!].*", "", cell)
    for node in ast.parse(without_magics, "the set-up cell").body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            node.names = [a for a in node.names if (a.asname or a.name.split(".")[0]) in used]
            if node.names:
                yield node
