"""Writes a version for each package to ~/versions.json, or null if it does not concretize.

Usage: spack python stock_versions.py preferred|concretized NAME...
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import spack.concretize
import spack.error
import spack.package_base
import spack.repo
import spack.solver.asp


def preferred(name: str) -> str:
    package = spack.repo.PATH.get_pkg_class(name)
    return str(spack.package_base.preferred_version(package)) if package.versions else ""


def concretized(name: str) -> str | None:
    try:
        return str(spack.concretize.concretize_one(name).version)
    except spack.error.SpackError:
        return None


if __name__ == "__main__":
    # Only the verdict counts, and Spack can take minutes to put a failure into words.
    spack.solver.asp.ErrorHandler.message = lambda *_: "it has no solution"
    answer = {"preferred": preferred, "concretized": concretized}[sys.argv[1]]
    versions = {name: answer(name) for name in sys.argv[2:]}
    (Path.home() / "versions.json").write_text(json.dumps(versions))
