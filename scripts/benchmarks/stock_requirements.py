"""Asks stock Spack what recipes need by default. Usage: spack python THIS SPEC...

Leaves requirements.json in the home directory: for each NAME@VERSION, the names of its dependencies
on Linux with the image's Python, less those for tests and those of its base classes.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import spack.deptypes
import spack.repo
from spack.spec import Spec

PYTHON = Spec("python@=3.13.5")
INHERITED = {"python", "python-venv", "py-pip", "py-wheel", "r", "perl", "gmake"}


def requirements(text: str) -> list[str]:
    name, _, version = text.partition("@")
    if not spack.repo.PATH.exists(name):
        return []
    recipe = spack.repo.PATH.get_pkg_class(name)
    spec = Spec(f"{name}@={version} platform=linux")
    for when, variants in recipe.variants.items():
        for variant in variants.values() if spec.intersects(when) else ():
            spec.variants[variant.name] = variant.make_default()

    def holds(when: Spec) -> bool:
        others = when.dependencies()
        return spec.satisfies(when.copy(deps=False)) and all(map(PYTHON.satisfies, others))

    names = {
        it.spec.name
        for when, dependencies in recipe.dependencies.items()
        for it in dependencies.values()
        if holds(when) and it.depflag != spack.deptypes.TEST
    }
    return sorted(names - INHERITED)


if __name__ == "__main__":
    found = {spec: requirements(spec) for spec in sys.argv[1:]}
    (Path.home() / "requirements.json").write_text(json.dumps(found))
