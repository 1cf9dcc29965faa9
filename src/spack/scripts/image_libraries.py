"""Takes the image's copy of a library only where a graph runs it, and does not link to it."""

from __future__ import annotations

from typing import Any, Iterable

import narrowing
import releases
import spack.deptypes
from messages import Externals


def solve(specs: list[Any], tests: list[str], narrow: bool, libraries: Externals) -> list[Any]:
    """Concretizes together, and again with the image's copy of each library that is only run."""
    roots = narrowing.concretize(specs, tests, narrow)
    offered = {name: {"externals": libraries[name]} for name in only_run(roots, libraries)}
    if not offered:
        return roots
    with releases.settings_overridden("programs", {"packages": offered}):
        smaller = narrowing.concretize(specs, tests, narrow)
    linked = (edge.spec for edge in edges_of(smaller) if is_link(edge))
    return roots if any(it.external and it.name in offered for it in linked) else smaller


def only_run(roots: list[Any], names: Iterable[str]) -> set[str]:
    """Those of the packages that the graph would build, although nothing links to them."""
    edges = edges_of(roots)
    built = {edge.spec.name for edge in edges if not edge.spec.external}
    built -= {root.name for root in roots}
    return built.intersection(names) - {edge.spec.name for edge in edges if is_link(edge)}


def edges_of(roots: list[Any]) -> list[Any]:
    return [edge for it in roots for edge in it.traverse_edges(root=False, cover="edges")]


def is_link(edge: Any) -> bool:
    return bool(edge.depflag & spack.deptypes.LINK)
