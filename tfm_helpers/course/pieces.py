"""`my_pieces`: the learner's own Transformer, with ours standing in for what it lacks."""

import linecache
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from ..support.language import say
from .chapters import all_pieces
from .checking import examine
from .keeping import FILE, definitions, explain, names_used, read
from .record import copy_around
from .running import own_state, quietly
from .solutions import new_solutions, solutions_text


def my_pieces(*names: str) -> Any:
    """The named piece of your Transformer, or a tuple of several, such as "MyEncoder".

    A piece is yours if it is in my_transformer.py and passes its check, and otherwise ours.
    Either way it calls your other pieces. This prints who wrote each one that is used.
    """
    if not names or not all(isinstance(name, str) and name in all_pieces() for name in names):
        raise ValueError(
            f"my_pieces takes names in quotes, out of {list(all_pieces())}; got {names!r:.200}."
        )
    assembly = assemble(copy_around(Path.cwd()))
    print(assembly.report(*names))
    found = tuple(assembly.chosen[name] for name in names)
    return found if len(found) > 1 else found[0]


class Assembly:
    """The learner's file and our solutions as modules, in all of which a name is the same piece."""

    def __init__(self, text: str, path: str = FILE, problem: str = ""):
        self.problem = problem  # why the file is of no use at all
        self.chosen: dict[str, Any] = {}
        self.calls: dict[str, list[str]] = {}  # the pieces that each chosen piece calls
        self.failures: dict[str, str] = {}
        self.theirs: set[str] = set()
        notebooks = {piece.notebook for piece in all_pieces().values()}
        self.ours = {notebook: new_solutions(notebook) for notebook in notebooks}
        self.module = ModuleType(Path(FILE).stem)
        for piece in all_pieces().values():
            self._bind(piece.name, getattr(self.ours[piece.notebook], piece.name))
        try:
            self.sources = definitions(text)
            linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
            with own_state(), quietly():
                exec(compile(text, path, "exec"), vars(self.module))
        except (Exception, SystemExit) as error:
            self.sources, self.problem = {}, explain(error)
        self.written = dict(vars(self.module))

    def choose(self, name: str) -> None:
        """Theirs, if it passes when it stands on the pieces that were chosen before it."""
        if name in self.calls:
            return
        piece = all_pieces()[name]
        ours = getattr(self.ours[piece.notebook], name)
        if name in self.sources:
            self._choose_beneath(name, self.sources)
            feedback = examine(piece.exercise, self.written[name])
            if feedback.passed:
                self.theirs.add(name)
                return self._bind(name, self.written[name])
            self.failures[name] = feedback.message.partition("\n")[0]
        self._choose_beneath(name, definitions(solutions_text(piece.notebook)))
        return self._bind(name, ours)

    def report(self, *names: str) -> str:
        for name in names:
            self.choose(name)
        reached = list(names)
        for name in reached:
            reached += [other for other in self.calls[name] if other not in reached]
        used = [piece for piece in all_pieces().values() if piece.name in reached]
        theirs = [piece.name for piece in used if piece.name in self.theirs]
        ours = [f"{p.name} ({p.chapter})" for p in used if p.name not in self.theirs]
        lines = []
        if theirs:
            lines.append(f"{say('Yours:') if ours else say('All yours:')} {', '.join(theirs)}")
        if ours:
            lines.append(f"{say('Ours, standing in:')} {', '.join(ours)}")
        if self.problem:
            lines.append(say("{file} cannot be run. {why}", file=FILE, why=self.problem))
        for name in (piece.name for piece in used if piece.name in self.failures):
            sentence = say("{name} in {file} does not pass.", name=name, file=FILE)
            lines.append(f"{sentence} {self.failures[name]}")
        return "\n".join(lines)

    def _choose_beneath(self, name: str, sources: dict[str, str]) -> None:
        reached = [name]
        for each in reached:  # A helper's calls count as its caller's.
            if each in sources and (each == name or each not in all_pieces()):
                reached += [other for other in names_used(sources[each]) if other not in reached]
        self.calls[name] = [other for other in reached[1:] if other in all_pieces()]
        for other in self.calls[name]:
            self.choose(other)

    def _bind(self, name: str, value: Any) -> None:
        self.chosen[name] = value
        for module in (self.module, *self.ours.values()):
            setattr(module, name, value)


def assemble(folder: Path | None) -> Assembly:
    path = str(folder / FILE) if folder else FILE
    try:
        return _assembly(read(folder), path)
    except (OSError, ValueError) as error:
        return Assembly("", problem=explain(error))


_assembly = lru_cache(maxsize=1)(Assembly)  # A piece is examined again only if the file changes.
