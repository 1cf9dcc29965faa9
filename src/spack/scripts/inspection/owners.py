"""Finds which declared external each of a package's libraries belongs to."""

from __future__ import annotations

import functools
import os
import re
import shutil
from pathlib import Path

from binaries import ldd, output
from contents import LIBRARY
from messages import Library, NodeToSurvey
from session import Spack

SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")
# The externals in nearly every graph, and the start of their libraries' names.
WELL_KNOWN = {"python": "libpython", "perl": "libperl", "glibc": "libc.", "musl": "libc."}


def credit_externals(uses: list[Library], node: NodeToSurvey, spack: Spack) -> list[str]:
    """Names the external that each library belongs to. Returns those of which nothing is known."""
    outside = [(use, Path(use["path"])) for use in uses if use["path"]]
    outside = [(use, path) for use, path in outside if Path(node["store"]) not in path.parents]
    shared = {}
    for name, external in node["externals"].items():
        prefix, start = Path(external["prefix"]), WELL_KNOWN.get(name)
        is_shared = os.path.normpath(prefix) in SYSTEM_PREFIXES
        for use, path in outside:
            if (start and use["name"].startswith(start)) or (not is_shared and has(prefix, path)):
                use["external"] = name
        if is_shared and not start and external["is_linked"]:
            shared[name] = external["hash"]

    # A prefix such as /usr holds everyone's libraries, so the recipe and the package manager tell.
    found = spack.ask("files", list(shared.values()))() if shared else {}
    silent = []
    for name, dag_hash in shared.items():
        files = found[dag_hash]
        stems = {Path(it).name.partition(".")[0] for it in files if LIBRARY.fullmatch(it)}
        stems |= {name, f"lib{name}"}
        sources = {name, *filter(None, map(source_package, files))}
        for use, path in outside:
            is_named = re.split(r"[-_.]", use["name"])[0] in stems
            if is_named or source_package(str(path)) in sources:
                use["external"] = name
        if not files and name not in source_packages():
            silent += [] if any(use["external"] == name for use in uses) else [name]

    # An external's wrappers and CMake files pass its own dependencies on to whatever links to it.
    linked = {name for name, it in node["externals"].items() if it["is_linked"]} - set(WELL_KNOWN)
    owners = {str(path): use["external"] for use, path in outside if use["external"] in linked}
    brought = {library: owner for path, owner in owners.items() for library in ldd(path)}
    for use, _ in outside:
        use["external"] = use["external"] or brought.get(use["name"])
    return silent


def has(prefix: Path, library: Path) -> bool:
    """Whether a prefix holds a library or a link to it, by whichever path the loader found it."""
    real = library.resolve()
    if prefix in library.parents or prefix.resolve() in real.parents:
        return True
    return any((prefix / it / library.name).resolve() == real for it in ("lib", "lib64"))


@functools.lru_cache(maxsize=None)
def source_package(file: str) -> str | None:
    """The source package from which the system's package manager has a file."""
    file = os.path.realpath(file)
    owner = query("dpkg-query", "--search", file).partition(": ")[0]
    if owner:
        return query("dpkg-query", "--show", "-f", "${source:Package}", owner)
    rpm = query("rpm", "--query", "--queryformat", "%{SOURCERPM}", "--file", file)
    return rpm.rsplit("-", 2)[0] if rpm.endswith(".rpm") else None


def source_packages() -> list[str]:
    rpms = query("rpm", "--query", "--all", "--queryformat", "%{SOURCERPM} ").split()
    debs = query("dpkg-query", "--show", "-f", "${source:Package} ").split()
    return debs + [it.rsplit("-", 2)[0] for it in rpms]


def query(*argv: str) -> str:
    return output(list(argv)) if shutil.which(argv[0]) else ""
