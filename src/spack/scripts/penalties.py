"""Finds a package that could excuse a variant which is off its default.

The concretizer counts such a variant against a graph, unless a dependent asks for it. So it may
take in a package only because that one asks, which a problem without the package would not show.
"""

from __future__ import annotations

from typing import Any, Container, Iterator

import spack.deptypes
import spack.repo
import spack.solver.input_analysis


def possible_excuse(specs: list[Any], nodes: list[Any], known: Container[str]) -> str | None:
    """A possible dependency of `specs`, not a `known` one, that asks for a penalized variant."""
    penalized = {
        (node.name, variant)
        for node in nodes
        if not node.external and node.edges_from_dependents()
        for variant in unasked_variants(node, specs)
    }
    if not penalized:
        return None
    analyzer = spack.solver.input_analysis.create_graph_analyzer()
    possible = analyzer.possible_dependencies(*specs, allowed_deps=spack.deptypes.ALL).real_pkgs
    for name in sorted(it for it in possible if it not in known):
        for by_name in spack.repo.PATH.get_pkg_class(name).dependencies.values():
            asked = ((on, variant) for on, it in by_name.items() for variant in it.spec.variants)
            if penalized.intersection(asked):
                return str(name)
    return None


def unasked_variants(node: Any, specs: list[Any]) -> Iterator[str]:
    package = node.package
    off = [
        name
        for name, value in node.variants.items()
        if package.has_variant(name)
        and words(value) != words(package.get_variant(name).make_default())
    ]
    if off:
        asked = {name for spec in demands_on(node, specs) for name in spec.variants}
        yield from (name for name in off if name not in asked)


def words(value: Any) -> set[str]:
    return {str(it).lower() for it in value.values}


def demands_on(node: Any, specs: list[Any]) -> Iterator[Any]:
    """What the user, the node's dependents and its own recipe ask of it."""
    yield from (it for spec in specs for it in spec.traverse() if it.name == node.name)
    for dependent in node.dependents():
        for when, by_name in dependent.package.dependencies.items():
            if node.name in by_name and dependent.satisfies(when):
                yield by_name[node.name].spec
    for when, entries in node.package.requirements.items():
        if node.satisfies(when):
            yield from (spec for entry in entries for spec in entry[0])
