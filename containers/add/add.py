"""Adds the first of several additions that can be had to an image. Usage: python3 add.py REQUEST

REQUEST is a `Request` in JSON. `src/runner/addition.rs` explains the keys.
"""

from __future__ import annotations

import json
import re
import sys
from typing import TypedDict

import conda
import system


class Addition(TypedDict):
    name: str
    apt: list[str]
    dnf: list[str]
    unhide: bool
    conda: conda.Conda | None
    run: str


class Request(TypedDict):
    choices: list[Addition]
    # What the version of the first system package must start with.
    version: str | None


def add(addition: Addition, version: str | None, manager: system.Apt | system.Dnf | None) -> str:
    """Installs an addition. Returns why it cannot be had, or else nothing."""
    packages: list[str] = []
    if addition["apt"] or addition["dnf"]:
        if manager is None:
            return "the image has neither apt nor dnf"
        packages = addition["apt"] if manager.name == "apt" else addition["dnf"]
        if not packages:
            return f"{addition['name']} cannot be had with {manager.name}"
        lacking = manager.lacking(packages)
        if lacking:
            return f"{system.distribution()} has no package {', '.join(lacking)}"
        offered = manager.version(packages[0]) if version else ""
        if version and not re.match(rf"{re.escape(version)}(\D|$)", offered):
            return f"{system.distribution()} has {packages[0]} {offered}"
    if addition["conda"] and not conda.install(addition["conda"]):
        return f"conda-forge has no {', '.join(addition['conda']['packages'])} for this machine"
    if manager and packages:
        manager.install(packages)
        if addition["unhide"] and isinstance(manager, system.Apt):
            manager.unhide(packages)
    if addition["run"]:
        system.run("bash", "-euo", "pipefail", "-c", addition["run"])
    return ""


def main(request: Request) -> None:
    manager = system.manager()
    reasons = []
    for addition in request["choices"]:
        reason = add(addition, request["version"], manager)
        if not reason:
            break
        print(reason)
        reasons.append(reason)
    else:
        system.fail(", and ".join(reasons))
    if manager:
        manager.clean()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
