"""my_transformer.py, in which a learner's pieces collect as plain Python.

A piece that passes is copied there from its cell, with the helpers and imports that it uses.
What the learner has changed in the file itself is never replaced.
"""

import ast
import inspect
import json
import linecache
import symtable
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from ..support.atomic import write_atomically
from ..support.language import say
from .chapters import Piece, all_pieces, piece_of
from .record import copy_around

FILE = "my_transformer.py"
WRITTEN = ".tfm-pieces.json"  # each definition as it was last copied, by which an edit is known
IMPORTS = """import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
"""

_in_memory: dict[str, str] = {}  # the two files, for a notebook that is in no copy of the course


class NotKept(Exception):
    """Why a piece stays out of the file."""


class StrayName(NotKept):
    """The piece uses a name that only the notebook or the course has."""


def keep(piece: Piece, answer: object) -> str:
    """Copy the answer into the file, and say in a sentence how that went."""
    folder = copy_around(Path.cwd())
    try:
        _copy_in(piece, answer, folder)
    except NotKept as refusal:
        return say("But it is NOT saved in {file}. {why}", file=FILE, why=refusal)
    except (OSError, SyntaxError, ValueError) as error:
        why = say("Mend this, and run the check again: {error}", error=explain(error))
        return say("But it is NOT saved in {file}. {why}", file=FILE, why=why)
    if folder is None:
        return say(
            "It is now part of your Transformer, but only until this kernel stops, because this "
            "notebook is in no copy of the course. `tfm-course start FOLDER` makes one."
        )
    return say("It is now part of your Transformer, in {file}.", file=FILE)


def stray_name(exercise: str, answer: object) -> str:
    """Why a wrong piece may be wrong: `nhead` for `self.nhead` finds the notebook's variable."""
    try:
        if piece := piece_of(exercise):
            _gather(piece.name, answer)
    except StrayName as refusal:
        return str(refusal)
    except (NotKept, OSError, SyntaxError, ValueError):
        pass
    return ""


def read(folder: Path | None, name: str = FILE) -> str:
    if folder is None:
        return _in_memory.get(name, "")
    return (folder / name).read_text("utf-8-sig") if (folder / name).exists() else ""


def explain(error: BaseException) -> str:
    if isinstance(error, UnicodeDecodeError):
        return say("{file} must be saved as UTF-8.", file=FILE)
    return f"{type(error).__name__}: {error}"


def _copy_in(piece: Piece, answer: object, folder: Path | None) -> None:
    new, imports = _gather(piece.name, answer)
    text = read(folder) or _opening()
    try:
        written = {name: str(text) for name, text in json.loads(read(folder, WRITTEN)).items()}
    except (AttributeError, ValueError):  # then whatever differs counts as an edit
        written = {}
    for name, source in new.items():
        old = definitions(text)
        if name not in old:
            heading = say("# From chapter {chapter}", chapter=piece.chapter)
            text = f"{text.rstrip()}\n\n\n{heading}\n{source}\n"
        elif old[name] != source:
            _check_replaceable(name, old, written, new)
            before, _, after = f"\n{text}".rpartition(f"\n{old[name]}")
            text = f"{before}\n{source}{after}"[1:]
    used = names_used(text)
    for name, line in written.items():  # an import that came with an answer leaves with it
        if name not in used and line.startswith(("import ", "from ")) and line not in IMPORTS:
            text = text.replace(f"\n{line}\n", "\n")
    record = json.dumps(written | new | imports, indent=1)
    files = {FILE: _with_imports(text, imports), WRITTEN: record}
    for name, content in files.items():
        if folder is None:
            _in_memory[name] = content
        elif name == WRITTEN or content != read(folder):
            write_atomically(folder / name, content.encode("utf-8"))


def _opening() -> str:
    docstring = say(
        "My Transformer.\n\n"
        "`check` copies each piece here when it passes, and the chapters then run it. Edit this "
        "file freely:\n`check` never replaces what you have changed here. In the chapters, ours "
        "stands in for a piece\nthat is missing. Once it has every piece, the file needs nothing "
        "but PyTorch."
    )
    return f'"""{docstring}\n"""\n\n{IMPORTS}'


def _check_replaceable(
    name: str, old: dict[str, str], written: dict[str, str], new: dict[str, str]
) -> None:
    if old[name] != written.get(name):
        why = say(
            "You have edited {name} there, and that version stays. To use this one, delete it "
            "from the file and run the check again.",
            name=name,
        )
        raise NotKept(why)
    users = [other for other in old if other not in new and name in names_used(old[other])]
    if users and name not in all_pieces():
        why = say(
            "It has another {name}, which {user} uses. Give this one a new name.",
            name=name,
            user=users[0],
        )
        raise NotKept(why)


def _with_imports(text: str, imports: dict[str, str]) -> str:
    found = [n for n in ast.parse(text).body if isinstance(n, ast.Import | ast.ImportFrom)]
    bound = {alias.asname or alias.name for node in found for alias in node.names}
    lines, end = text.split("\n"), found[-1].end_lineno if found else 0
    lines[end:end] = [line for name, line in imports.items() if name not in bound]
    return "\n".join(lines)


# ---- Reading source code


def definitions(text: str) -> dict[str, str]:
    """The source of each function and class at the top level."""
    return {name: source for name, source, _ in _definitions(text)}


def _definitions(text: str) -> Iterator[tuple[str, str, range]]:
    lines = text.split("\n")
    for node in ast.parse(text, FILE).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            first, last = min(n.lineno for n in (node, *node.decorator_list)), node.end_lineno or 0
            yield node.name, "\n".join(lines[first - 1 : last]), range(first, last + 1)


def names_used(source: str) -> list[str]:
    """The global names that the code refers to."""
    tables, names = [symtable.symtable(source, FILE, "exec")], set()
    for table in tables:
        names |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
        tables += table.get_children()
    return sorted(names)


def functions_of(value: object) -> list[FunctionType]:
    """A function itself, or a class's own methods."""
    members: Any = vars(value).values() if isinstance(value, type) else [value]
    found = (inspect.unwrap(each) for each in members if isinstance(each, FunctionType))
    return [each for each in found if isinstance(each, FunctionType)]


def namespace_of(value: object) -> dict[str, Any]:
    """Where a function or a class looks up its global names: in a notebook, the notebook's."""
    return next((function.__globals__ for function in functions_of(value)), {})


def _source(name: str, value: object) -> str | None:
    """`inspect.getsource` cannot find a class in a notebook, but a method knows its cell."""
    for code in (function.__code__ for function in functions_of(value)):
        for found, source, lines in _definitions("".join(linecache.getlines(code.co_filename))):
            if found == name and code.co_firstlineno in lines:
                return source
    return None


def _gather(name: str, answer: object) -> tuple[dict[str, str], dict[str, str]]:
    """The sources of the answer and its helpers, and the imports that they need, by name."""
    namespace = namespace_of(answer)
    if (source := _source(name, answer)) is None:
        raise NotKept(say("Write it as a def or a class named {name}, in a cell.", name=name))
    sources, imports, waiting = {name: source}, {}, names_used(source)
    for used in waiting:
        if used in sources or used in all_pieces() or used not in namespace:
            continue
        value = namespace[used]
        if namespace_of(value) is namespace and (source := _source(used, value)):
            sources[used] = source
            waiting += names_used(source)
        else:
            imports[used] = _import_line(used, value)
    return sources, imports


def _import_line(name: str, value: object) -> str:
    own = getattr(value, "__name__", "")
    home = own if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
    if own in all_pieces():
        why = say("It uses {name}, the lesson's name for {own}. Write {own}.", name=name, own=own)
        raise StrayName(why)
    if home.startswith("tfm_helpers"):
        why = say(
            "It uses {name}, which is the course's code. Build it from PyTorch and your own "
            "pieces, whose names start with my_ or My.",
            name=name,
        )
        raise StrayName(why)
    renamed = "" if own == name else f" as {name}"
    if isinstance(value, ModuleType):
        return f"import {own}{renamed}"
    if home != "__main__" and getattr(sys.modules.get(home), own, NotKept) is value:
        return f"from {home} import {own}{renamed}"
    why = say(
        "It uses {name}, a variable of this notebook. A piece has only its arguments, and what "
        "it keeps on self.",
        name=name,
    )
    raise StrayName(why)
