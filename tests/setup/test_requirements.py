"""pyproject.toml, constraints.txt and environment.yml must tell one story."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
CONDA_NAMES = {"torch": "pytorch", "matplotlib": "matplotlib-base", "seaborn": "seaborn-base"}


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def by_name(lines, kernel="#1 SMP Debian"):
    requirements = (Requirement(line) for line in lines if line and not line.startswith("#"))
    return {
        canonicalize_name(item.name): item.specifier
        for item in requirements
        if not item.marker or item.marker.evaluate({"platform_version": kernel})
    }


@pytest.fixture
def project():
    return tomllib.loads(read("pyproject.toml"))["project"]


@pytest.fixture
def pins():
    return by_name(read("constraints.txt").splitlines())


def test_the_package_declares_ranges_and_each_holds_its_pin(project, pins):
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    for name, wanted in by_name(project["dependencies"] + extras).items():
        assert {">="} <= {limit.operator for limit in wanted} <= {">=", "<"}, name
        assert next(iter(pins[name])).version in wanted, name
    assert project["requires-python"] == ">=3.11"
    assert "2.11.0" in by_name(project["dependencies"])["torch"]


def test_the_constraints_are_exact_and_fit_any_build(pins):
    assert [name for name, pin in pins.items() if not re.fullmatch(r"==[\w.]+", str(pin))] == []
    assert not [name for name in pins if name.startswith(("nvidia", "cuda", "triton"))]


def test_only_macos_13_gets_an_older_torch(pins):
    lines = read("constraints.txt").splitlines()
    assert pins["torch"] == "==2.13.0"
    assert by_name(lines, "Darwin Kernel Version 23.6.0: Mon Jul 22") == pins
    older = by_name(lines, "Darwin Kernel Version 22.6.0: Mon Jul 22")
    assert {name: str(pin) for name, pin in older.items() if pin != pins[name]} == {
        "torch": "==2.11.0",
        "setuptools": "==81.0.0",
    }


def test_conda_gets_the_same_packages_from_conda_forge_alone(project, pins):
    import yaml

    environment = yaml.safe_load(read("environment.yml"))
    assert environment["channels"] == ["conda-forge", "nodefaults"]
    *packages, from_pip = environment["dependencies"]
    assert from_pip == {"pip": ["--editable ."]}
    conda = by_name(re.sub(r"(?<=\w)=", "==", line) for line in packages)
    wanted = by_name(project["dependencies"] + project["optional-dependencies"]["test"])
    wanted["torch"] = pins["torch"]
    del wanted["pylopdf-fonts-zh-cn"], wanted["opencc"], wanted["chardet"]
    del wanted["jupyterlab-language-pack-zh-cn"]
    del conda["python"], conda["pip"]
    assert conda == {CONDA_NAMES.get(name, name): limits for name, limits in wanted.items()}
