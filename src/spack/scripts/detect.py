"""Finds compilers and build tools, as externals. Usage: spack python detect.py REQUEST

Leaves tools.json in $SPACK_AGENT_STATE.
"""

from __future__ import annotations

import os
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


def detect(request: DetectRequest) -> Externals:
    return {
        name.rpartition(".")[2]: [external(spec) for spec in sorted(specs, key=str)]
        for name, specs in spack.detection.by_path(request["packages"]).items()
        if specs
    }


if __name__ == "__main__":
    write_report("tools.json", detect(read_request()))
