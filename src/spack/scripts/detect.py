"""Finds compilers and build tools, as externals. Usage: spack python detect.py OUT NAME..."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import spack.detection


def external(spec: Any) -> dict[str, Any]:
    entry = {"spec": str(spec), "prefix": spec.external_path}
    is_intel = spec.name == "intel-oneapi-compilers"
    if is_intel and not any(Path(spec.external_path).glob("compiler/*/env/vars.sh")):
        # Spack would source that script, which conda-forge's layout does not have.
        entry["spec"] += " ~envmods"
    if spec.extra_attributes:
        entry["extra_attributes"] = spec.extra_attributes
    return entry


def main(out: str, names: list[str]) -> None:
    found = spack.detection.by_path(names)
    externals = {
        name.rpartition(".")[2]: [external(spec) for spec in sorted(specs, key=str)]
        for name, specs in found.items()
        if specs
    }
    with open(out, "w", encoding="utf-8") as file:
        json.dump(externals, file)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
