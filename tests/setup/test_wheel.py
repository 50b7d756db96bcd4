"""The wheel, built for real and used outside the repository."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="latin-1", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    return wheel


def test_it_holds_the_package_and_the_notebooks_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    kinds = ("py", "toml", "js", "css", "jinja", "zip")
    files = [file for kind in kinds for file in ROOT.glob(f"tfm_helpers/**/*.{kind}")]
    modules = {file.relative_to(ROOT).as_posix() for file in files}
    notebooks = {f"tfm_helpers/notebooks/{file.name}" for file in ROOT.glob("notebooks/*.ipynb")}
    material = ROOT.glob("notebooks/material/*/[!.]*.*")
    notebooks |= {f"tfm_helpers/{file.relative_to(ROOT).as_posix()}" for file in material}
    assert notebooks and modules | notebooks <= names
    assert all(name.startswith("tfm_helpers/notebooks/") for name in names - modules)
    assert not [name for name in names if "/." in name or "saved_models" in name]
    assert not [name for name in names if "__pycache__" in name]


def test_the_installed_command_copies_the_course_and_keeps_work(wheel, tmp_path):
    site, folder = tmp_path / "site", tmp_path / "我的 course"
    install = ["install", "--no-deps", "--no-index", "--no-user", "--target", site, wheel]
    run(sys.executable, "-m", "pip", *install)
    (command,) = site.glob("*/tfm-course*")
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    # Only the wheel's copy has this file, so finding it shows that the clone was not used.
    (site / "tfm_helpers" / "notebooks" / "from_the_wheel.txt").touch()

    run(command, "start", folder.name, "--no-launch", **outside)
    assert (folder / "from_the_wheel.txt").exists()
    chapters = {file.name for file in ROOT.glob("notebooks/*.ipynb")}
    assert {file.name for file in folder.glob("*.ipynb")} == chapters
    assert not (folder / "material").exists()

    run(command, "start", "中文", "--lang", "zh", "--no-launch", **outside)
    assert "预备知识" in (tmp_path / "中文" / "00_start_here.ipynb").read_text(encoding="utf-8")

    (folder / "00_start_here.ipynb").write_bytes(b"my answers")
    run(command, "start", folder.name, "--no-launch", **outside)
    assert (folder / "00_start_here.ipynb").read_bytes() == b"my answers"
