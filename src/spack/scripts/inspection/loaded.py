"""Answers what only Spack knows about installed nodes.

Usage: spack python loaded.py load|files OUT HASH...
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import spack.spec
import spack.user_environment

sys.path.append(os.path.dirname(os.path.dirname(__file__)))

import misfit


def load(node: Any) -> dict[str, Any]:
    """What `spack load` sets, and what the recipe says about its modules."""
    environment = {"PATH": os.environ["PATH"]}
    try:
        changes = spack.user_environment.environment_modifications_for_specs(node)
        changes.apply_modifications(environment)
        package = node.package
        listed = own(package, "import_modules", own(package, "use_modules", None))
        return {
            "environment": environment,
            "interpreters": interpreters(node),
            "listed": listed,
            "skipped": list(getattr(package, "skip_modules", [])),
            "is_release": "sha256" in package.versions.get(node.version, {})
            and not node.is_develop,
        }
    except Exception as error:
        misfit.report(misfit.found_in(error))
        return {"environment": environment, "error": f"{type(error).__name__}: {error}"}


def own(package: Any, attribute: str, default: Any) -> Any:
    """A list that the recipe sets itself, where its build system would search for one."""
    owner = next((base for base in type(package).__mro__ if attribute in vars(base)), None)
    if owner is None or ".build_systems." in owner.__module__:
        return default
    return list(getattr(package, attribute))


def interpreters(node: Any) -> dict[str, str]:
    needed = {it.name: it for it in node.traverse(root=False, deptype=("link", "run"))}
    found = {"r": needed["r"].prefix.bin.R} if "r" in needed else {}
    for language, name in [("perl", "perl"), ("python", "python"), ("python", "python-venv")]:
        if name in needed:
            found[language] = needed[name].package.command.path
    return found


def files(external: Any) -> list[str]:
    """The programs and libraries that an external's recipe knows it by. Many recipes cannot say."""
    found = []
    places = {"executables": ["bin/*"], "libraries": ["lib*/lib*.so*", "lib/*-linux-*/lib*.so*"]}
    for attribute, patterns in places.items():
        names = getattr(external.package, attribute, [])
        candidates = (it for pattern in patterns for it in Path(external.prefix).glob(pattern))
        with contextlib.suppress(TypeError, re.error):
            found += [str(it) for it in candidates if any(re.search(by, it.name) for by in names)]
    with contextlib.suppress(Exception):
        found.extend(external[external.name].libs)
    return found


def main(question: str, out: str, hashes: list[str]) -> None:
    root = spack.spec.Spec.from_specfile(os.environ["SPACK_AGENT_SPEC_FILE"])
    answer = {"load": load, "files": files}[question]
    nodes = (node for node in root.traverse() if node.dag_hash() in hashes)
    answers = {node.dag_hash(): answer(node) for node in nodes}
    Path(out).write_text(json.dumps(answers), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3:])
