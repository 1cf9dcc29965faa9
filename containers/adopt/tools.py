"""Gives any image the tools of tools.tsv that it lacks, and a Python for Spack."""

from __future__ import annotations

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

import system
from system import Apt, Dnf

# Spack's own Python. The image's keeps its modules, and needs no pip.
VENV = Path("/usr/local/lib/spack-agent/python")
# An older Python gets the last clingo that runs on it.
MODULES = ("ruff==0.15.11", "clingo>=5.7,<=5.8.3")
COMPILERS = ("gcc", "g++", "gfortran", "clang", "clang++")
# They depend on the distribution's gcc, which would stand beside one from elsewhere or hide it.
WITH_GCC = ("g++", "gfortran", "libtool")


class Tool(NamedTuple):
    name: str
    apt: str
    dnf: str
    need: str

    def is_here(self) -> bool:
        return os.path.exists(self.name) if "/" in self.name else bool(shutil.which(self.name))


def table() -> list[Tool]:
    lines = Path(__file__).with_name("tools.tsv").read_text().splitlines()
    return [Tool(*line.split("\t")) for line in lines if not line.startswith("#")]


def compilers() -> dict[str, str]:
    """The program that each compiler's name stands for."""
    found = {name: shutil.which(name) for name in COMPILERS}
    return {name: os.path.realpath(path) for name, path in found.items() if path}


def gcc_major() -> str:
    version = system.ask("gcc", "-dumpversion") if shutil.which("gcc") else None
    return (version or "").strip().partition(".")[0]


def name_plainly(name: str, major: str = "") -> None:
    """Lets `gcc-12` answer to `gcc` where nothing else does, so that no other version is added."""
    pattern = re.compile(rf"{re.escape(name)}-({major or '[0-9]+'})")
    found = [it for it in map(pattern.fullmatch, os.listdir("/usr/bin")) if it]
    if found and not shutil.which(name):
        os.symlink(max(found, key=lambda it: int(it[1]))[0], f"/usr/bin/{name}")


def python_packages(manager: Apt | Dnf) -> list[str]:
    """What the distribution's Python lacks for a virtual environment and for extensions."""
    if not os.path.realpath(sys.executable).startswith("/usr/bin/"):
        return []
    python = "python{}.{}".format(*sys.version_info)
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    if isinstance(manager, Apt):
        # Where this Python is not the system's usual one, its own package lacks distutils.
        return [f"{python}-venv", "python3-venv"] + ([] if has_headers else [f"{python}-dev"])
    # dnf finds a package by a file's path only in the bin directories.
    return [] if has_headers else [f"/usr/bin/{python}-config", f"{python}-devel"]


def install(manager: Apt | Dnf) -> None:
    def package(tool: Tool) -> str:
        return tool.apt.format(gcc=gcc_major()) if isinstance(manager, Apt) else tool.dnf

    new = [it for it in system.HIDDEN if isinstance(manager, Apt) and not manager.installed(it)]
    name_plainly("gcc")
    missing = [it for it in table() if not it.is_here()]
    needed = [package(it) for it in missing if it.need == "needed"]
    if needed:
        manager.install(needed)
    if not compilers().get("gcc", "").startswith("/usr/bin/"):
        missing = [it for it in missing if it.name not in WITH_GCC]
    wanted = [package(it) for it in missing if it.need != "needed"]
    manager.install_what_fits(wanted + python_packages(manager))
    for name in ("g++", "gfortran"):
        name_plainly(name, gcc_major())
    if isinstance(manager, Apt):
        manager.hide(new)
    manager.clean()


def main() -> None:
    before, manager = compilers(), system.manager()
    if manager:
        install(manager)
    after = compilers()
    for name, program in before.items():
        if after.get(name) != program:
            system.fail(f"the tools that Spack needs would hide the image's {name}, {program}")
    missing = [it for it in table() if not it.is_here()]
    needed = [it.name for it in missing if it.need == "needed"]
    if needed:
        system.fail(f"the image lacks {', '.join(needed)}, and has neither apt nor dnf")
    print("the image goes without:", *[it.name for it in missing] or ["nothing"])

    system.run(os.path.realpath(sys.executable), "-m", "venv", str(VENV))
    pip = (str(VENV / "bin/python3"), "-m", "pip", "install", "--no-cache-dir", "--quiet")
    # The pip of an old system does not know today's wheels.
    system.run(*pip, "--upgrade", "pip")
    system.run(*pip, "--only-binary=:all:", *MODULES)
    system.run(str(VENV / "bin/python3"), "-c", "import clingo")
    # The pinned Ruff takes the place of any other, since its verdicts differ between releases.
    ruff = Path(shutil.which("ruff") or "/usr/bin/ruff")
    ruff.unlink(missing_ok=True)
    ruff.symlink_to(VENV / "bin/ruff")


if __name__ == "__main__":
    main()
