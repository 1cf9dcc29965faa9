"""Tells whether a concretization failed only because a recipe declares that this cannot work.

Spack's message does not say, so the declarations are lifted and the spec is concretized again.
"""

from __future__ import annotations

import contextlib
import re
from typing import Any, Callable, Iterable, Iterator

import spack.compilers.config
import spack.error
import spack.repo
from messages import Conflict

Filter = Callable[..., bool]
LANGUAGES = {"c", "cxx", "fortran"}


def declared_conflict(name: str, error: str, concretize: Callable[[], Any]) -> Conflict | None:
    """The declaration in the way: of the root, `name`, or of a package that `error` mentions."""
    words = {name, *re.findall(r"[a-z0-9][a-z0-9-]*", error)}
    names = sorted(word for word in words if spack.repo.PATH.exists(word))
    packages = [spack.repo.PATH.get_pkg_class(word) for word in names]
    for is_lifted in [names_a_compiler, lambda *_: True]:
        with contextlib.suppress(spack.error.SpackError):
            with lifted(packages, is_lifted) as count:
                root = concretize() if count else None
            found = list(violations(root, is_lifted)) if root else []
            if found:
                reason, with_compiler = max(found, key=lambda violation: violation[1])
                return {"reason": reason, "with_compiler": with_compiler}
    return None


def compiler_edges(specs: Iterable[Any]) -> list[Any]:
    compilers = {*spack.compilers.config.supported_compilers(), *LANGUAGES}
    edges = (edge for spec in specs for edge in spec.traverse_edges(root=False, cover="edges"))
    return [edge for edge in edges if edge.spec.name in compilers]


def names_a_compiler(*specs: Any) -> bool:
    return bool(compiler_edges(specs))


def is_about_the_compiler(node: Any, *specs: Any) -> bool:
    """Whether the specs restrict the node's compiler.

    `%llvm` does. `^llvm` does only where llvm compiles the node and is nothing else to it.
    """
    used = {it.name for it in node.traverse(root=False, deptype=("link", "run"))}
    edges = node.edges_to_dependencies()
    compiling = {edge.spec.name for edge in edges if LANGUAGES.intersection(edge.virtuals)}
    return any(
        edge.direct
        or LANGUAGES.intersection([edge.spec.name, *edge.virtuals])
        or edge.spec.name in compiling - used
        for edge in compiler_edges(specs)
    )


@contextlib.contextmanager
def lifted(packages: list[Any], is_lifted: Filter) -> Iterator[int]:
    """Takes some declarations away for a while, and yields how many."""
    whole = [(package, package.conflicts, package.requirements) for package in packages]
    before = declarations(packages)
    try:
        for package, conflicts, requirements in whole:
            package.conflicts = {
                when: [entry for entry in entries if not is_lifted(when, entry[0])]
                for when, entries in conflicts.items()
            }
            package.requirements = {
                when: [entry for entry in entries if not is_lifted(when, *entry[0])]
                for when, entries in requirements.items()
            }
        yield before - declarations(packages)
    finally:
        for package, conflicts, requirements in whole:
            package.conflicts, package.requirements = conflicts, requirements


def declarations(packages: list[Any]) -> int:
    tables = [table for it in packages for table in (it.conflicts, it.requirements)]
    return sum(len(entries) for table in tables for entries in table.values())


def violations(root: Any, is_lifted: Filter) -> Iterator[tuple[str, bool]]:
    """Each lifted declaration that the graph breaks, and whether it rules out the compiler."""
    for node in root.traverse():
        package = spack.repo.PATH.get_pkg_class(node.fullname)
        for when, entries in package.conflicts.items():
            for spec, message in entries:
                if is_lifted(when, spec) and node.satisfies(when) and node.satisfies(spec):
                    reason = sentence(node, f"conflicts with {spec}", when, message)
                    yield reason, is_about_the_compiler(node, when, spec)
        for when, entries in package.requirements.items():
            for specs, _, message in entries:
                is_met = not node.satisfies(when) or any(map(node.satisfies, specs))
                if is_lifted(when, *specs) and not is_met:
                    claim = f"requires {' or '.join(map(str, specs))}"
                    reason = sentence(node, claim, when, message)
                    yield reason, is_about_the_compiler(node, when, *specs)


def sentence(node: Any, claim: str, when: Any, message: str | None) -> str:
    condition = f" when {when}" if str(when) else ""
    # Spack has put the package's name in front of the message.
    why = f" ({message.partition(': ')[2] or message})" if message else ""
    return f"{node.name} {claim}{condition}{why}"
