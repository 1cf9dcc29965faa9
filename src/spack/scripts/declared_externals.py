"""Looks for each external that the settings declare, where a build would look for it."""

from __future__ import annotations

import os
import subprocess
from typing import Any, Iterator

import releases
import spack.spec
from messages import AbsentExternal, Lack, write_report

# Prints those of its arguments that are no module. Spack finds the command in the same way.
UNKNOWN_MODULES = """
[[ -z $MODULESHOME ]] || source "$MODULESHOME/init/bash" >/dev/null
for name; do type module >/dev/null && module show "$name" >/dev/null || echo "$name"; done
"""


def report_absent() -> None:
    """Leaves absent.json. An absent external matters only if the graph turns out to need it."""
    write_report("absent.json", list(absent()))


def absent() -> Iterator[AbsentExternal]:
    packages = releases.setting("packages").values()
    entries = [entry for settings in packages for entry in settings.get("externals", [])]
    specs = [spack.spec.Spec(entry["spec"]) for entry in entries]
    unknown = unknown_modules({name for it in entries for name in it.get("modules") or []})
    lacks = [own_lack(entry, unknown) for entry in entries]
    present = [spec for spec, lack in zip(specs, lacks) if not lack]
    for entry, spec, lack in zip(entries, specs, lacks):
        lacking = (it for it in compilers_of(entry, spec) if not any(map(it.intersects, present)))
        compiler = next(lacking, None)
        if lack or compiler:
            yield AbsentExternal(
                name=spec.name,
                version=str(spec.versions).lstrip("="),
                prefix=entry.get("prefix"),
                is_compiler="compilers" in entry.get("extra_attributes", {}),
                lack=lack,
                compiler=compiler and str(compiler),
            )


def own_lack(entry: dict[str, Any], unknown: set[str]) -> Lack | None:
    programs = entry.get("extra_attributes", {}).get("compilers", {}).values()
    for path in [entry.get("prefix"), *programs]:
        if path and os.sep in path and not os.path.exists(path):
            return Lack(kind="path", name=path)
    modules = (Lack(kind="module", name=it) for it in entry.get("modules") or [] if it in unknown)
    return next(modules, None)


def compilers_of(entry: dict[str, Any], spec: Any) -> list[Any]:
    """What an external was built with, as `%gcc@12` says, or its list of dependencies."""
    listed = [it["spec"] for it in entry.get("dependencies", []) if "spec" in it]
    return [*spec.dependencies(), *map(spack.spec.Spec, listed)]


def unknown_modules(names: set[str]) -> set[str]:
    if not names:
        return set()
    argv = ["bash", "-c", UNKNOWN_MODULES, "bash", *sorted(names)]
    result = subprocess.run(argv, capture_output=True, text=True, check=False)
    return set(result.stdout.splitlines())
