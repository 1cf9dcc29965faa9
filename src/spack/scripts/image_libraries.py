"""Takes the image's copy of a library only where a graph runs it, and does not link to it."""

from __future__ import annotations

from typing import Any, Iterable

import narrowing
import releases
import spack.deptypes
from messages import Externals


def solve(specs: list[Any], tests: list[str], narrow: bool, libraries: Externals) -> list[Any]:
    """Concretizes together, and again with the image's copy of each library that is only run."""

    def offering(names: set[str]) -> list[Any] | None:
        """The graphs with these on offer, unless one of them is then needed as a library."""
        offered = {name: {"externals": libraries[name]} for name in sorted(names)}
        with releases.settings_overridden("programs", {"packages": offered}):
            roots = narrowing.concretize(specs, tests, narrow)
        needed = (edge.spec for edge in edges_of(roots) if needs_headers(edge))
        return None if any(it.external and it.name in names for it in needed) else roots

    # What the settings forbid to build, and offer no external of, can come only from the image.
    settings = {name: releases.setting("packages").get(name, {}) for name in libraries}
    forbidden = {name for name, it in settings.items() if it.get("buildable") is False}
    forbidden -= {name for name, it in settings.items() if it.get("externals")}
    roots = (forbidden and offering(forbidden)) or narrowing.concretize(specs, tests, narrow)
    spared = only_run(roots, libraries)
    return (spared and offering(spared | forbidden)) or roots


def only_run(roots: list[Any], names: Iterable[str]) -> set[str]:
    """Those of the packages that the graph would build, although nothing links to them."""
    edges = edges_of(roots)
    built = {edge.spec.name for edge in edges if not edge.spec.external}
    built -= {root.name for root in roots}
    return built.intersection(names) - {edge.spec.name for edge in edges if needs_headers(edge)}


def edges_of(roots: list[Any]) -> list[Any]:
    return [edge for it in roots for edge in it.traverse_edges(root=False, cover="edges")]


def needs_headers(edge: Any) -> bool:
    """Whether it is a link. Some compiled packages call theirs a build and run dependency."""
    both = spack.deptypes.BUILD | spack.deptypes.RUN
    virtuals = {name for it in edge.parent.edges_to_dependencies() for name in it.virtuals}
    is_compiled = not virtuals.isdisjoint(narrowing.LANGUAGES)
    return bool(edge.depflag & spack.deptypes.LINK or (is_compiled and edge.depflag & both == both))
