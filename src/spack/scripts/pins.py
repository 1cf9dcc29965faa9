"""Turns a concrete graph into settings under which its root concretizes to that graph again.

The graph is a lock's, or the one that a root has together with an environment's others. The root is
then concretized as any spec is, from today's recipes and with the toolchain's compilers.
"""

from __future__ import annotations

import functools
import os
from typing import Any, Iterator

import releases
import spack.compilers.config
import spack.platforms
import spack.repo
import spack.spec
import spack.spec_parser
import spack.version
from messages import Externals

LANGUAGES = {"c", "cxx", "fortran"}
# What a lock has there was its host's, and the image has other things in the same place.
SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")


class Pins:
    """The settings that hold one root to its graph, and what stands in their way."""

    def __init__(self, abstract: Any, root: Any, is_locked: bool, libraries: Externals) -> None:
        self.abstract, self.is_locked, self.libraries = abstract, is_locked, libraries
        self.packages: dict[str, dict[str, object]] = {}
        self.has_deprecated = False
        # Why the graph cannot be had, and what of it is given up.
        self.obstacles: list[str] = []
        self.notes: list[str] = []

        self.nodes: dict[str, dict[str, Any]] = {}
        self.providers: dict[str, set[str]] = {}
        self.gather(root)
        for name, nodes in self.nodes.items():
            if spack.repo.PATH.exists(name):
                self.pin_package(name, list(nodes.values()))
            elif not all(node.external for node in nodes.values()):
                self.obstacles.append(f"the lock has {name}, and there is no such recipe")
        for virtual, names in self.providers.items():
            if spack.repo.PATH.is_virtual(virtual) and all(map(spack.repo.PATH.exists, names)):
                self.require(virtual, sorted(names))
        for name in runtimes():
            targets = {" ".join(self.target(it)) for it in root.traverse() if it.name == name}
            if targets and all(targets):
                self.require(name, sorted(targets))

    def scope(self) -> dict[str, object]:
        deprecated = {"config": {"deprecated": True}} if self.has_deprecated else {}
        return {"packages": self.packages, **deprecated}

    def gather(self, node: Any) -> None:
        known = self.nodes.setdefault(node.name, {})
        if node.dag_hash() in known:
            return
        known[node.dag_hash()] = node
        for edge in own_edges(node):
            for virtual in edge.virtuals:
                self.providers.setdefault(virtual, set()).add(edge.spec.name)
            self.gather(edge.spec)

    def require(self, name: str, choices: list[str]) -> None:
        holder = "the lock has" if self.is_locked else "the environment's roots share"
        message = f"{holder} {name} as {' or '.join(choices)}"
        requirement = {"any_of": choices, "message": message}
        self.packages.setdefault(name, {})["require:"] = [requirement]

    def pin_package(self, name: str, nodes: list[Any]) -> None:
        held_back = (spack.spec.Spec(it["spec"]) for it in self.libraries.get(name, []))
        offered = [*externals_of(name), *(() if self.is_locked else held_back)]
        choices = [self.pin(node, offered) for node in nodes]
        is_compiler = name in spack.compilers.config.supported_compilers()
        if is_compiler:
            # The graph may have it as a library, beside the toolchain's.
            choices += [f"@{it.versions}" for it in offered]
        if all(choices):
            self.require(name, choices)
        if any(node.external for node in nodes):
            if name in self.libraries and not self.is_locked:
                self.packages[name]["externals"] = self.libraries[name]
        else:
            settings = self.packages.setdefault(name, {})
            settings["buildable"] = True
            if offered and not self.is_locked and not is_compiler:
                settings["externals:"] = []

    def pin(self, node: Any, offered: list[Any]) -> str:
        """The spec that a node must satisfy. Empty where it is left to the concretizer."""
        package = spack.repo.PATH.get_pkg_class(node.name)
        version = node.format("{@versions}")
        is_offered = any(it.versions.intersects(node.versions) for it in offered)
        declared = package.versions.get(node.version)
        self.has_deprecated |= bool(declared and declared.get("deprecated"))
        if node.external and self.is_locked:
            can_be_had = is_offered or self.adopt(node) or (declared is not None and not offered)
            return version if can_be_had else ""
        if declared is None and not is_offered and not is_from_git(node):
            self.obstacles.append(f"{self.holder(node)}, a version that its recipe does not have")
        if "dev_path" in node.variants and self.is_locked:
            self.obstacles.append(f"{self.holder(node)} from a developer's directory")
        if node.namespace != package.namespace and self.is_locked:
            taken = f"{node.namespace}, and its recipe is now {package.namespace}'s"
            self.notes.append(f"the lock has {node.name} from the repository {taken}")
        parts = [version, *variants(node, package), *self.flags(node), *self.target(node)]
        # Of two nodes of one package, each dependent gets its own.
        twins = (it.spec for it in own_edges(node) if len(self.nodes[it.spec.name]) > 1)
        held = (it for it in twins if not (it.external and self.is_locked))
        return " ".join([*parts, *(it.format("%{name}{@versions}") for it in held)])

    def holder(self, node: Any) -> str:
        return f"the {'lock' if self.is_locked else 'environment'} has {node.name}@{node.version}"

    def adopt(self, node: Any) -> bool:
        """Declares a lock's external that the job can see, such as one in a site's tree."""
        prefix = node.external_path
        if not prefix or prefix in SYSTEM_PREFIXES or not os.path.isdir(prefix):
            return False
        package = spack.repo.PATH.get_pkg_class(node.name)
        spec = " ".join([node.format("{name}{@version}"), *variants(node, package)])
        external = {"spec": spec, "prefix": prefix, "extra_attributes": node.extra_attributes}
        self.packages.setdefault(node.name, {})["externals"] = [external]
        return True

    def flags(self, node: Any) -> Iterator[str]:
        """A node's compiler flags, but for those that the root's spec gives it already."""
        for kind, flags in node.compiler_flags.items():
            given = (
                it.name == node.name or flag.propagate
                for it in self.abstract.traverse()
                for flag in it.compiler_flags.get(kind, [])
            )
            if flags and not any(given):
                yield f"{kind}={spack.spec_parser.quote_if_needed(' '.join(flags))}"

    def target(self, node: Any) -> list[str]:
        """A target that is not the host's own. A lock's is kept only if the host can run it."""
        target, host = node.architecture.target, spack.platforms.host().default_target()
        if node.external or target == host:
            return []
        if self.is_locked and not target < host:
            self.notes.append(f"the lock's target is {target}, which this host cannot run")
            return []
        return [f"target={target}"]


@functools.lru_cache(maxsize=None)
def runtimes() -> set[str]:
    """The packages that Spack adds to a graph for its compilers."""
    return {*spack.repo.PATH.packages_with_tags("runtime"), "compiler-wrapper"}


def own_edges(node: Any) -> list[Any]:
    """The edges to what a node's recipe chooses, and not to what comes with a toolchain."""
    edges = [] if node.external else node.edges_to_dependencies()
    return [
        it for it in edges if it.spec.name not in runtimes() and LANGUAGES.isdisjoint(it.virtuals)
    ]


def externals_of(name: str) -> list[Any]:
    declared = releases.setting("packages").get(name, {}).get("externals", [])
    return [spack.spec.Spec(it["spec"]).copy(deps=False) for it in declared]


def is_from_git(node: Any) -> bool:
    return isinstance(node.version, spack.version.GitVersion)


def variants(node: Any, package: Any) -> Iterator[str]:
    """A node's variants that its recipe still has for that version."""
    for name, value in sorted(node.variants.items()):
        conditions = (when for when, _ in package.variant_definitions(name))
        if name == "commit" or any(it.versions.intersects(node.versions) for it in conditions):
            yield str(value)
