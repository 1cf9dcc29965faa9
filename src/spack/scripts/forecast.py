"""Guesses which packages a graph will hold, by following each recipe's defaults.

`narrowing` checks every answer, and adds what the guess missed.
"""

from __future__ import annotations

import contextlib
from typing import Any, Iterable, Iterator

import releases
import spack.deptypes
import spack.error
import spack.repo
import spack.spec
import spack.version


class Forecast:
    """The packages that are expected so far. It only grows."""

    def __init__(self, tested: Iterable[str]) -> None:
        self.tested = set(tested)
        self.settings = releases.setting("packages")
        # Every package and virtual that is expected, with what its dependents ask of it.
        self.asked: dict[str, Any] = {}
        # Those of them that no external is expected to supply.
        self.built: set[str] = set()

    def expect(self, specs: Iterable[Any], providers: Iterable[str] = ()) -> None:
        """Adds the specs and their likely dependencies. Of `providers`, each is preferred."""
        preferred = list(providers)
        pending = [alone(spec) for spec in specs]
        while pending:
            spec = pending.pop()
            if not self.ask(spec):
                continue
            if spack.repo.PATH.is_virtual(spec.name):
                pending.extend(self.provider(spec.name, preferred))
            elif spack.repo.PATH.exists(spec.name) and not self.has_external(spec.name):
                self.built.add(spec.name)
                pending.extend(map(alone, self.dependencies(self.likely(spec.name))))

    def expect_built(self, node: Any) -> None:
        """Adds a node that the concretizer chose to build, as it chose it."""
        self.ask(spack.spec.Spec(node.name))
        self.built.add(node.name)
        self.expect(self.dependencies(node))

    def configured(self) -> list[Any]:
        """What packages.yaml requires or prefers of the expected packages."""
        tables = [self.settings.get(name, {}) for name in ["all", *self.asked]]
        settings = [table.get(key) for table in tables for key in ("require", "prefer")]
        return [spack.spec.Spec(text) for text in texts(settings)]

    def ask(self, spec: Any) -> bool:
        """Notes what is asked of a package, and tells whether any of it is new."""
        if spec.name not in self.asked:
            self.asked[spec.name] = spec
            return True
        known = self.asked[spec.name]
        before = str(known)
        with contextlib.suppress(spack.error.SpackError):
            known.constrain(spec)
        return str(known) != before

    def provider(self, virtual: str, preferred: list[str]) -> list[Any]:
        names = {it.name for it in spack.repo.PATH.providers_for(self.asked[virtual])}
        own = self.settings.get(virtual, {})
        defaults = self.settings.get("all", {}).get("providers", {}).get(virtual, [])
        choices = [*texts(own.get("require")), *preferred, *texts(own.get("prefer")), *defaults]
        specs = map(spack.spec.Spec, [*choices, *sorted(names)])
        return [alone(spec) for spec in specs if spec.name in names][:1]

    def has_external(self, name: str) -> bool:
        own = self.settings.get(name, {})
        if not own.get("buildable", self.settings.get("all", {}).get("buildable", True)):
            return True
        externals = (alone(spack.spec.Spec(it["spec"])) for it in own.get("externals", []))
        return any(it.intersects(self.asked[name]) for it in externals)

    def likely(self, name: str) -> Any:
        """The node that a package gets where nothing stands in the way of its defaults."""
        package, node = spack.repo.PATH.get_pkg_class(name), self.asked[name].copy()
        own = self.settings.get(name, {})
        for text in [*texts(own.get("require")), *texts(own.get("variants"))]:
            with contextlib.suppress(spack.error.SpackError):
                node.constrain(alone(spack.spec.Spec(text)))
        versions = [it for it in package.versions if it.satisfies(node.versions)]
        if versions:
            best = max(versions, key=lambda it: releases.version_order(package, it))
            node.versions = spack.version.VersionList([best])
        given = set(node.variants)
        # In the recipe's order, so that a variant's condition sees those above it.
        for when, variants in package.variants.items():
            if holds(when, node, self.asked):
                for variant in variants.values():
                    if variant.name not in given:
                        node.variants.pop(variant.name, None)
                        node.variants[variant.name] = variant.make_default()
        return node

    def dependencies(self, node: Any) -> Iterator[Any]:
        unused = 0 if node.name in self.tested else spack.deptypes.TEST
        for when, by_name in spack.repo.PATH.get_pkg_class(node.name).dependencies.items():
            if holds(when, node, self.asked):
                yield from (it.spec for it in by_name.values() if it.depflag & ~unused)


def alone(spec: Any) -> Any:
    """A copy of a spec's own node, without its dependencies."""
    return spec.copy(deps=False)


def texts(setting: Any) -> list[str]:
    """The specs that a setting of packages.yaml names, in any of its forms, the first first."""
    if isinstance(setting, dict):
        setting = [setting.get(key) for key in ("spec", "one_of", "any_of")]
    if isinstance(setting, list):
        return [text for item in setting for text in texts(item)]
    return [setting] if setting else []


def holds(when: Any, node: Any, present: Iterable[str]) -> bool:
    """Whether a directive's condition is likely to hold for a node."""
    if not when.versions.intersects(node.versions):
        return False
    for name, wanted in when.variants.items():
        if name not in node.variants or not node.variants[name].satisfies(wanted):
            return False
    if when.architecture and not when.architecture.intersects(host()):
        return False
    return all(it.name in present for it in when.traverse(root=False))


def host() -> Any:
    return spack.spec.ArchSpec.default_arch()
