"""Build the course and the manual as a static site, from the stored outputs."""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from .sources import write_sources

MANIFEST = ".tfm-site"  # lists the files that were built, which alone may be replaced
GITHUB = re.compile(r"https://github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?")


def build(site: Path, repository: str = "") -> None:
    """English at the top, and Chinese in zh/. `repository` is OWNER/NAME on GitHub."""
    for language, folder in {"en": site, "zh": site / "zh"}.items():
        with TemporaryDirectory() as sources:
            write_sources(Path(sources), folder, language, repository)
            command = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning"]
            command += ["--conf-dir", str(Path(__file__).parent), "--doctree-dir", f"{sources}/.d"]
            command += ["--define", f"language={'en' if language == 'en' else 'zh_CN'}"]
            if subprocess.run([*command, sources, str(folder)]).returncode:
                raise ValueError("Sphinx's complaints are above.")


def built_before(folder: Path) -> set[str]:
    """The files of our site in the folder. Any other folder must be new or empty."""
    if (folder / MANIFEST).is_file():
        return set((folder / MANIFEST).read_text(encoding="utf-8").splitlines())
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} is not a site of this course. Name a new or an empty folder.")
    return set()


def install(site: Path, folder: Path) -> None:
    """Replace the files of an earlier build. Others, such as CNAME or .git, are left alone."""
    old, new, present = built_before(folder), _files(site), _files(folder)
    if foreign := sorted(new & present - old):
        raise ValueError(f"{folder / foreign[0]} was not built here, and is in the way. Move it.")
    folder.mkdir(parents=True, exist_ok=True)
    manifest = folder / MANIFEST
    manifest.write_text("\n".join(sorted(old | new)), encoding="utf-8")  # in case of Ctrl+C
    for name in old & present:
        (folder / name).unlink()
    shutil.copytree(site, folder, dirs_exist_ok=True)
    manifest.write_text("\n".join(sorted(new)), encoding="utf-8")


def _files(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}


def _repository(address: str) -> str:
    if not (found := GITHUB.fullmatch(address)):
        raise argparse.ArgumentTypeError(f"{address} is not like https://github.com/OWNER/NAME")
    return found[1]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python run.py site", description=__doc__)
    parser.add_argument("folder", type=Path, help="a new or empty folder, or an earlier site")
    parser.add_argument(
        "--repository", type=_repository, help="its address on GitHub, for links to Colab"
    )
    options = parser.parse_args(arguments)
    try:
        built_before(options.folder)
        with TemporaryDirectory() as temporary:
            build(Path(temporary) / "site", options.repository or "")
            install(Path(temporary) / "site", options.folder)
    except (OSError, ValueError) as error:
        raise SystemExit(f"The site was not built. {error}") from None
    print(f"The site is built. Open {options.folder / 'index.html'}.")


if __name__ == "__main__":
    main()
