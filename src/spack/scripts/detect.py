"""Finds compilers and build tools, as externals. Usage: spack python detect.py REQUEST

Leaves tools.json in $SPACK_AGENT_STATE.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import spack.detection
import spack.repo

sys.path.append(os.path.dirname(__file__))

from messages import DetectRequest, External, Externals, read_request, write_report


def external(spec: Any) -> External:
    text, prefix = str(spec), spec.external_path
    sources_a_script = spack.repo.PATH.get_pkg_class(spec.name).has_variant("envmods")
    if sources_a_script and not any(Path(prefix).glob("compiler/*/env/vars.sh")):
        # Spack would source that script, which conda-forge's layout does not have.
        text += " ~envmods"
    return External(spec=text, prefix=prefix, extra_attributes=spec.extra_attributes or {})


def by_command(name: str, command: str) -> External | None:
    """The package of a program on the PATH, with the first version that the command prints."""
    program, *arguments = command.split()
    path = shutil.which(program)
    if not path:
        return None
    result = subprocess.run([path, *arguments], capture_output=True, check=False)
    version = re.search(rb"\d+(\.\d+)+", result.stdout)
    if result.returncode != 0 or not version:
        return None
    prefix = str(Path(path).parent.resolve().parent)
    return External(spec=f"{name}@{version[0].decode()}", prefix=prefix, extra_attributes={})


def detect(request: DetectRequest) -> Externals:
    names = [name for name in request["packages"] if spack.repo.PATH.exists(name)]
    found = {
        name.rpartition(".")[2]: [external(spec) for spec in sorted(specs, key=str)]
        for name, specs in spack.detection.by_path(names).items()
        if specs
    }
    for name, command in request["commands"].items():
        if name in names and name not in found and (tool := by_command(name, command)):
            found[name] = [tool]
    return found


if __name__ == "__main__":
    write_report("tools.json", detect(read_request()))
