"""run.py, with venv and pip played by a stand-in that leaves the same kind of files behind."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

ROOT = Path(__file__).parents[2]
LAYOUTS = {
    "posix": ("bin/python", "lib/python3.11/site-packages"),
    "nt": ("Scripts/python.exe", "Lib/site-packages"),
}


class Machine:
    """A clone in `root`, on a system of the kind that `os.name` calls `system`."""

    def __init__(self, root, system):
        self.root, self.system = root, system
        self.trouble = {}  # a step, and the exit code or the exception with which it next ends
        self.exit_code = 0  # of the command that run.py hands over to
        self.target = {"posix": "linux-x86_64", "nt": "win-amd64"}[system]
        self.processor, self.kernel, self.long_paths = "x86_64", "6.1.0", 1
        self.pip_config = "global.index-url='https://mirror.invalid/simple'"
        self.card = None  # what nvidia-smi prints, if it is installed
        self.same_python = True  # whether .venv was made by the Python that runs run.py

    @property
    def venv(self):
        return self.root / ".venv"

    @property
    def python(self):
        return self.venv / LAYOUTS[self.system][0]

    def start(self, *arguments):
        """Run run.py afresh. Returns the slow steps that it took."""
        self.steps, self.asked, self.handed = [], [], None
        self.os = SimpleNamespace(
            name=self.system,
            environ={"PATH": "elsewhere"},
            pathsep=os.pathsep,
            defpath=os.defpath,
            chdir=mock.Mock(),
            execv=self.execv,
        )
        spec = importlib.util.spec_from_file_location("run", self.root / "run.py")
        run = importlib.util.module_from_spec(spec)
        stand_ins = {"os": self.os, "subprocess": self, "signal": mock.Mock()}
        with mock.patch.dict(sys.modules, stand_ins):
            spec.loader.exec_module(run)
        run.sysconfig = SimpleNamespace(get_platform=lambda: self.target)
        run.platform = SimpleNamespace(machine=lambda: self.processor, release=lambda: self.kernel)
        winreg = mock.MagicMock(QueryValueEx=lambda *_: (self.long_paths, 4))
        run.importlib = SimpleNamespace(import_module={"winreg": winreg}.get)
        try:
            self.returned = run.main(list(arguments))
        except ProcessLookupError:
            self.returned = self.exit_code
        return self.steps

    def execv(self, program, command):
        assert self.system == "posix" and str(program) == command[0] == str(self.python)
        self.handed = command[1:]
        raise ProcessLookupError  # execv never returns

    def run(self, command, **options):
        if command[0] == "nvidia-smi" and self.card is None:
            raise FileNotFoundError(command[0])
        if command[0] == "nvidia-smi" or "config" in command:
            printed = self.pip_config if "config" in command else self.card
            return SimpleNamespace(returncode=0, stdout=printed)
        return SimpleNamespace(returncode=self.answer(*command, **options))

    def answer(self, program, *arguments, **options):
        if arguments[:2] == ("-m", "venv"):
            assert arguments[2:] == ("--clear", str(self.venv))
            shutil.rmtree(self.venv, ignore_errors=True)
            self.python.parent.mkdir(parents=True)
            self.python.touch()
            (self.venv / "pyvenv.cfg").touch()
            return self.install("venv", "pip")
        assert program == str(self.python)
        if not self.python.exists():
            raise FileNotFoundError(program)
        if "ensurepip" in arguments:
            return self.install("ensurepip", "pip") if not self.metadata("pip").exists() else 0
        if "--version" in arguments:
            return not self.metadata("pip").exists()
        if "install" in arguments:
            assert arguments[3:5] == ("-c", "constraints.txt") and options["cwd"] == self.root
            if arguments[5] != "-e":
                self.steps.append(arguments[arguments.index("--index-url") + 1].split("/")[-1])
                return self.trouble.pop("index", 0)
            self.asked.append(arguments[6:])
            return self.install("pip", "torch") if self.works("pip") else 1
        if "sys.version" in arguments[-1]:
            return not self.same_python
        if arguments[:2] == ("-P", "-c"):
            return not self.metadata("torch").exists()
        assert self.system == "nt"
        self.handed = list(arguments)
        return self.exit_code

    def install(self, step, package):
        """Like pip, it takes a package as installed once its metadata folder exists."""
        self.steps.append(step)
        is_new = not self.metadata(package).exists()
        self.metadata(package).mkdir(parents=True, exist_ok=True)
        trouble = self.trouble.pop(step, 0)
        if trouble is KeyboardInterrupt:
            raise trouble
        if is_new and not trouble:
            (self.metadata(package) / "INSTALLER").touch()
        return trouble

    def metadata(self, package):
        return self.venv / LAYOUTS[self.system][1] / f"{package}-1.dist-info"

    def works(self, package):
        return (self.metadata(package) / "INSTALLER").exists()


@pytest.fixture(params=LAYOUTS)
def machine(request, tmp_path):
    root = tmp_path.resolve() / "my 课程"
    root.mkdir()
    for name in ("run.py", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, root)
    return Machine(root, request.param)


def test_the_first_start_installs_and_the_second_does_not(machine):
    assert machine.start() == ["venv", "pip"]
    assert machine.start() == []
    assert machine.handed == [
        *("-m", "tfm_helpers.course.cli", "start"),
        str(machine.root / "my_course"),
    ]
    machine.os.chdir.assert_called_with(machine.root)
    assert machine.os.environ == {"PATH": f"{machine.python.parent}{os.pathsep}elsewhere"}


@pytest.mark.parametrize("name", ["constraints.txt", "pyproject.toml"])
def test_new_pins_are_installed_into_the_same_environment(machine, name):
    machine.start()
    (machine.root / name).write_bytes(b"# changed")
    assert machine.start() == ["pip"]
    assert machine.start() == []


@pytest.mark.parametrize(("step", "rest"), [("venv", ["ensurepip", "pip"]), ("pip", ["pip"])])
def test_an_interrupted_install_is_finished_by_the_next_start(machine, step, rest):
    machine.trouble[step] = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        machine.start()
    assert machine.start() == rest
    assert machine.works("torch") and machine.start() == []


@pytest.mark.parametrize(("step", "advice"), [("venv", "python3-venv"), ("pip", "carry on")])
def test_a_failed_install_starts_nothing_and_is_tried_again(machine, step, advice):
    machine.trouble[step] = 1
    with pytest.raises(SystemExit, match=advice):
        machine.start()
    assert machine.handed is None
    assert "pip" in machine.start() and machine.works("torch")


def test_a_failed_update_is_not_taken_for_finished_when_the_old_pins_return(machine):
    machine.start()
    pins = (machine.root / "constraints.txt").read_bytes()
    (machine.root / "constraints.txt").write_bytes(b"# changed")
    machine.trouble["pip"] = 1
    with pytest.raises(SystemExit):
        machine.start()
    (machine.root / "constraints.txt").write_bytes(pins)
    assert machine.start() == ["pip"]


def test_a_removed_package_and_a_damaged_stamp_need_only_pip(machine):
    machine.start()
    shutil.rmtree(machine.metadata("torch"))
    assert machine.start() == ["pip"]
    (machine.venv / "tfm-course.json").write_bytes(b'{"loc')
    assert machine.start() == ["pip"]


def test_a_moved_clone_and_a_removed_python_get_a_new_environment(machine):
    machine.start()
    machine.root = machine.root.rename(machine.root.with_name("moved"))
    assert machine.start() == ["venv", "pip"]
    machine.python.unlink()
    assert machine.start() == ["venv", "pip"]


def test_a_folder_that_is_no_venv_is_never_cleared(machine):
    (machine.venv / "conda-meta").mkdir(parents=True)
    (machine.venv / "conda-meta" / "history").touch()
    with pytest.raises(SystemExit, match="Move it away"):
        machine.start()
    assert machine.steps == [] and (machine.venv / "conda-meta" / "history").exists()


@pytest.mark.parametrize(
    ("arguments", "module", "ending"),
    [
        (
            ["--no-browser", "--port", "9"],
            "tfm_helpers.course.cli",
            ["--no-browser", "--port", "9"],
        ),
        (["test", "-k", "a or b"], "pytest", ["-m", "not slow", "-k", "a or b"]),
        (["test", "-x", "--all"], "pytest", ["testpaths=tests notebooks", "-x"]),
        (["refresh", "02", "08"], "tools.refresh", ["tools.refresh", "02", "08"]),
        (["bench", "--help"], "benchmarks", ["benchmarks", "--help"]),
    ],
)
def test_further_flags_and_the_exit_code_pass_through(machine, arguments, module, ending):
    machine.exit_code = 3
    machine.start(*arguments)
    assert machine.handed[:2] == ["-m", module] and machine.handed[-len(ending) :] == ending
    assert machine.returned == 3


def test_the_tests_compare_the_core_chapters_with_encoding_warnings_on(machine):
    machine.start("test")
    assert "--nbval" in machine.handed
    assert machine.os.environ["PYTHONWARNDEFAULTENCODING"] == "1"
    assert "-n 2 --dist loadfile" in " ".join(machine.handed)
    assert {"--core-chapters", "testpaths=tests notebooks"} <= set(machine.handed)


def test_the_site_gets_its_extra_and_is_built_from_the_callers_folder(machine):
    machine.start("site", "pages")
    assert machine.asked == [(".[test,site]",)] and machine.handed[-2:] == ["tools.site", "pages"]
    machine.os.chdir.assert_not_called()


def test_install_starts_nothing(machine):
    assert machine.start("install") == ["venv", "pip"]
    assert (machine.handed, machine.returned) == (None, 0)


def test_extras_are_installed_when_needed_and_stay(machine):
    machine.start()
    assert machine.asked == [(".[test]",)]
    machine.start("install", "pretrained")
    assert machine.asked == [(".[test,pretrained]",)]
    machine.start("grade", "returned")
    assert machine.asked == [(".[test,pretrained,teaching]",)]
    machine.os.chdir.assert_not_called()
    assert machine.start() == []
    with pytest.raises(SystemExit, match="Unknown command: install bert"):
        machine.start("install", "bert")


def test_an_extra_that_failed_to_install_is_not_asked_for_again(machine):
    machine.start()
    machine.trouble["pip"] = 1
    with pytest.raises(SystemExit, match="installation failed"):
        machine.start("install", "pretrained")
    machine.start()
    assert machine.asked == [(".[test]",)]


@pytest.mark.parametrize("flags", [["--lang", "zh"], ["--no-browser", "--lang=zh"]])
def test_the_chinese_edition_has_its_own_folder(machine, flags):
    machine.start(*flags)
    assert machine.handed[2:] == ["start", str(machine.root / "my_course_zh"), *flags]


def test_a_packed_folder_uses_its_wheels_and_data_before_the_network(machine):
    for name in ("wheels", "data"):
        (machine.root / "offline" / name).mkdir(parents=True)
    machine.trouble["pip"] = 1
    machine.start()
    wheels = ("--no-index", "--find-links", str(machine.root / "offline" / "wheels"))
    assert machine.asked == [(".[test,pretrained]", *wheels), (".[test,pretrained]",)]
    assert machine.os.environ["TFM_DATA_MIRROR"] == str(machine.root / "offline" / "data")


def test_help_a_typo_and_an_old_python_install_nothing(machine, capsys, monkeypatch):
    machine.start("--help")
    assert "python run.py test --all" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="Unknown command: tests"):
        machine.start("tests")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="3.11 to 3.14"):
        patch.setattr(sys, "version_info", (3, 10, 9))
        machine.start()
    assert not machine.venv.exists()


@pytest.mark.parametrize(
    ("card", "on_linux", "on_windows"),
    [
        (None, ["cpu"], []),
        ("No devices were found", ["cpu"], []),
        ("3.5, 470.256.02", ["cpu"], []),
        ("6.1, 580.65.06", ["cu126"], ["cu126"]),
        ("8.6, 566.36", ["cu126"], ["cu126"]),
        ("7.5, 580.88\n6.1, 580.88", [], ["cu130"]),
        ("12.0, 591.44", [], ["cu130"]),
    ],
)
def test_the_build_of_torch_suits_the_card(machine, card, on_linux, on_windows):
    machine.pip_config, machine.card = "global.timeout='60'\n:env:.find-links=''", card
    build = on_windows if machine.system == "nt" else on_linux
    assert machine.start() == ["venv", *build, "pip"]


def test_the_default_build_is_the_fallback(machine, capsys):
    machine.pip_config, machine.card, machine.trouble["index"] = "", "6.1, 580.88", 1
    assert machine.start() == ["venv", "cu126", "pip"] and machine.handed
    assert "pip's default one" in capsys.readouterr().out


@pytest.mark.parametrize(
    "setting",
    [
        "global.index-url='https://mirror.invalid/simple'",
        "install.extra-index-url='file:///packages'",
        ":env:.find-links='/wheels'",
        ":env:.no-index='1'",
    ],
)
def test_nothing_is_added_to_the_users_own_sources(machine, setting):
    machine.pip_config, machine.card = f"global.timeout='60'\n{setting}", "6.1, 580.88"
    assert machine.start("install") == ["venv", "pip"] and machine.asked == [(".[test]",)]


def test_packed_wheels_and_a_mac_need_no_other_index(machine):
    machine.pip_config, machine.card = "", "6.1, 580.88"
    (machine.root / "offline" / "wheels").mkdir(parents=True)
    assert machine.start() == ["venv", "pip"]
    shutil.rmtree(machine.root / "offline")
    machine.target, machine.processor, machine.kernel = "macosx-11.0-universal2", "arm64", "22.6.0"
    assert machine.start("install", "dev") == ["pip"]


@pytest.mark.parametrize(
    ("target", "processor", "kernel", "advice"),
    [
        ("macosx-10.13-universal2", "x86_64", "24.1.0", "Intel Macs"),
        ("macosx-11.0-arm64", "arm64", "21.6.0", "macOS 13 or newer"),
        ("win-arm64", "ARM64", "11", "for x64"),
        ("win32", "AMD64", "10", "for x64"),
        ("linux-armv7l", "armv7l", "6.1.0", "no build for linux-armv7l"),
    ],
)
def test_a_system_without_wheels_is_told_so_at_once(machine, target, processor, kernel, advice):
    machine.target, machine.processor, machine.kernel = target, processor, kernel
    with pytest.raises(SystemExit, match=advice):
        machine.start()
    assert not machine.venv.exists()


def test_too_new_a_python_is_refused_unless_venv_has_torch_already(machine, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="this is 3.15"):
        patch.setattr(sys, "version_info", (3, 15, 0))
        machine.start()
    assert not machine.venv.exists()
    machine.start()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 15, 0))
        steps = machine.start("install", "dev")
    assert steps == ["pip"]


def test_another_python_replaces_venv_only_after_a_failed_install(machine):
    machine.trouble["pip"] = 1
    with pytest.raises(SystemExit):
        machine.start()
    machine.same_python = False
    assert machine.start() == ["venv", "pip"]
    assert machine.start("install", "dev") == ["pip"]


def test_too_long_a_path_for_windows_is_refused_before_any_download(machine):
    machine.root = machine.root.rename(machine.root.with_name("x" * 60))
    machine.long_paths = 0
    if machine.system == "nt":
        with pytest.raises(SystemExit, match="shorter path"):
            machine.start()
        assert not machine.venv.exists()
        machine.long_paths = 1
    assert machine.start() == ["venv", "pip"]


def test_it_needs_only_the_standard_library():
    command = [sys.executable, "-I", "-S", ROOT / "run.py", "--help"]
    assert b"python run.py test" in subprocess.run(command, capture_output=True, check=True).stdout
