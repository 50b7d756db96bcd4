"""What importing the package loads and changes, and which way its own imports point."""

import ast
import json
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import tfm_helpers

PACKAGE = Path(tfm_helpers.__file__).parent
MAY_IMPORT = {
    "course": {"plots", "diagnosis", "applied", "core", "support"},
    "plots": {"applied", "core", "support"},
    "diagnosis": {"applied", "core", "support"},
    "applied": {"core", "support"},
    "core": {"support"},
    "support": set(),
}

PROBE = """
import json, logging, os, random, sys, warnings
import numpy, safetensors.torch, torch, tqdm

def state():
    return {
        "torch's random state": torch.get_rng_state().tolist(),
        "Python's random state": random.getstate(),
        "NumPy's random state": numpy.random.get_state()[1].tolist(),
        "threads": torch.get_num_threads(),
        "defaults": (torch.get_default_dtype(), torch.get_default_device()),
        "gradient mode": torch.is_grad_enabled(),
        "determinism": torch.are_deterministic_algorithms_enabled(),
        "precision": torch.get_float32_matmul_precision(),
        "CUDA": torch.cuda.is_initialized(),
        "printing": (str(torch.tensor([1e-5, 0.1])), numpy.get_printoptions()),
        "environment": dict(os.environ),
        "warning filters": list(warnings.filters),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "paths": (list(sys.path), os.getcwd()),
    }

before, modules = state(), set(sys.modules)
import tfm_helpers
after = state()
changed = [name for name in before if before[name] != after[name]]
print(json.dumps({"changed": changed, "loaded": sorted(set(sys.modules) - modules)}))
"""


@pytest.fixture(scope="module")
def first_import():
    command = [sys.executable, "-c", PROBE]
    done = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)  # fails if the import prints anything


def test_importing_changes_no_global_state(first_import):
    assert first_import["changed"] == []


def test_importing_needs_only_torch_tqdm_and_safetensors(first_import):
    libraries = {name.partition(".")[0] for name in first_import["loaded"]}
    assert libraries - sys.stdlib_module_names <= {"tfm_helpers", "torch", "tqdm", "safetensors"}
    parts = {name.split(".")[1] for name in first_import["loaded"] if "tfm_helpers." in name}
    assert parts == {"core", "applied", "support"}


def imports(part):
    """The full name of everything that a part of the package imports, inside functions too."""
    for file in (PACKAGE / part).rglob("*.py"):
        package = ".".join(file.parent.relative_to(PACKAGE.parent).parts)
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(MAY_IMPORT)
    assert [file.name for file in PACKAGE.glob("*.py")] == ["__init__.py"]
    graph = {}
    for part, allowed in MAY_IMPORT.items():
        ours = {name.split(".")[1] for name in imports(part) if name.startswith("tfm_helpers.")}
        graph[part] = ours - {part}
        assert graph[part] <= allowed, part
    assert "core" in graph["applied"]
    TopologicalSorter(graph).prepare()  # raises if there is a cycle


def test_importing_runs_no_chapters_material(first_import):
    assert [name for name in first_import["loaded"] if name.startswith("chapter_")] == []


def test_the_core_needs_only_torch():
    libraries = {name.partition(".")[0] for name in imports("core")}
    assert libraries - sys.stdlib_module_names == {"tfm_helpers", "torch"}


def test_every_public_name_exists_and_is_listed_once():
    assert [name for name in tfm_helpers.__all__ if not hasattr(tfm_helpers, name)] == []
    assert len(set(tfm_helpers.__all__)) == len(tfm_helpers.__all__)
