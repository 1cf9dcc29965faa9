"""Finds an environment's roots, and the graphs they must get. Usage: spack python roots.py REQUEST

Spack works on copies of the manifest and the locks, in $SPACK_AGENT_STATE. It leaves roots.json.
"""

from __future__ import annotations

import functools
import json
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import spack.compilers.config
import spack.environment
import spack.error
import spack.repo
import spack.spec

sys.path.append(os.path.dirname(__file__))

import releases
import shortcuts
from image_libraries import solve
from messages import Externals, RootReport, RootsRequest, read_request, write_report
from pins import LANGUAGES, Pins, externals_of, variants

# The keys of a group of specs, other than those that list its specs.
GROUP_KEYS = ("group", "needs", "override", "explicit")


class Root:
    """One spec of the environment, and what is known of it so far."""

    def __init__(self, abstract: Any, group: dict[str, Any], locked: Any = None) -> None:
        self.abstract, self.group, self.concrete = abstract, group, locked
        self.is_locked = locked is not None
        self.skip: str | None = None
        self.failure: str | None = None

    def is_known(self) -> bool:
        name = self.abstract.name
        return bool(spack.repo.PATH.exists(name) or spack.repo.PATH.is_virtual(name))

    def name_a_provider(self) -> None:
        """Gives a virtual that was not concretized a recipe, so that its cell can say why."""
        virtual = self.abstract.name
        preferred = releases.setting(f"packages:all:providers:{virtual}", [])
        known = sorted(it.name for it in spack.repo.PATH.providers_for(virtual))
        name = next((it for it in preferred if it in known), known[0])
        rest = str(self.abstract)[len(virtual) :] if self.skip else ""
        self.abstract = spack.spec.Spec(name + rest)

    def report(self, libraries: Externals) -> RootReport:
        if spack.repo.PATH.is_virtual(self.abstract.name):
            self.name_a_provider()
        name, scopes = self.abstract.name, [self.group.get("override", {})]
        notes: list[str] = []
        if self.concrete and self.concrete.external:
            self.skip = f"{name} is an external, so there is nothing to build"
        elif self.concrete:
            pins = Pins(self.abstract, self.concrete, self.is_locked, libraries)
            scopes.append(pins.scope())
            self.failure, notes = "; ".join(pins.obstacles) or None, pins.notes
        has_recipe = spack.repo.PATH.exists(name)
        is_held = self.concrete and not self.failure and not self.skip
        return {
            "spec": str(self.abstract),
            "recipe": spack.repo.PATH.filename_for_package_name(name) if has_recipe else None,
            "scopes": scopes if is_held else scopes[:1],
            "graph": self.concrete.to_json() if is_held else None,
            "is_locked": self.is_locked,
            "skip": self.skip,
            "failure": self.failure,
            "notes": sorted(set(notes)),
        }


def environment(manifest: dict[str, Any], lock: str | None = None) -> Any:
    directory = Path(tempfile.mkdtemp(prefix="environment-", dir=os.environ["SPACK_AGENT_STATE"]))
    text = json.dumps({"spack": {**manifest, "view": False}}, indent=2)
    (directory / "spack.yaml").write_text(text, encoding="utf-8")
    if lock:
        shutil.copyfile(lock, directory / "spack.lock")
    return spack.environment.Environment(directory)


def listed(request: RootsRequest) -> list[Root]:
    """The manifest's roots, with its definitions and matrices expanded."""
    items: list[Any] = request["specs"]
    groups = [it for it in items if isinstance(it, dict) and "group" in it]
    lists: list[tuple[dict[str, Any], list[Any]]] = [({}, [it for it in items if it not in groups])]
    for group in groups:
        rest = {key: value for key, value in group.items() if key not in GROUP_KEYS}
        own = {key: value for key, value in group.items() if key in GROUP_KEYS}
        lists.append((own, rest.get("specs", [rest] if rest else [])))
    roots = []
    for group, specs in lists:
        expanded = environment({"definitions": request["definitions"], "specs": specs})
        roots += [Root(spec, group) for spec in expanded.user_specs]
    for root in roots:
        if not root.abstract.name:
            raise spack.error.SpackError(f"its spec `{root.abstract}` names no package")
        root.skip = other_compiler(root)
    return roots


def locked(lock: str) -> list[Root]:
    try:
        pairs = list(environment({}, lock).concretized_specs())
    except (KeyError, TypeError, ValueError) as error:
        raise spack.error.SpackError(f"it is no lock that Spack can read ({error!r})") from None
    return [Root(portable(abstract, concrete), {}, concrete) for abstract, concrete in pairs]


def portable(abstract: Any, concrete: Any) -> Any:
    """A locked root's spec, without what ties it to the compilers and the host that it had."""
    if abstract.name != concrete.name:
        return spack.spec.Spec(concrete.name)
    is_tied = any(it.architecture or it.abstract_hash for it in abstract.traverse())
    if not is_tied and not any(it.direct for it in abstract.traverse_edges(root=False)):
        return abstract
    return spack.spec.Spec(abstract.format("{name}{@versions}{compiler_flags}{variants}"))


def other_compiler(root: Root) -> str | None:
    """Says so if the root, or a requirement on it, asks for a compiler of another toolchain."""
    with releases.settings_overridden("group", root.group.get("override", {})):
        packages = releases.setting("packages")
    required = [packages.get(name, {}).get("require") for name in (root.abstract.name, "all")]
    items: Any = next(filter(None, required), [])
    texts = [it for it in ([items] if isinstance(items, str) else items) if isinstance(it, str)]
    compilers = spack.compilers.config.supported_compilers()
    for spec in [root.abstract, *map(releases.spec_with_toolchains, texts)]:
        for edge in spec.traverse_edges(root=False, cover="edges"):
            if not edge.direct or edge.spec.name not in compilers or releases.is_preference(edge):
                continue
            wanted, named = edge.spec.copy(deps=False), LANGUAGES.intersection(edge.virtuals)
            fits = [any(map(wanted.intersects, compilers_for(it))) for it in named or ("c", "cxx")]
            if not (all(fits) if named else any(fits)):
                return f"it asks for {wanted}, which is not this toolchain's compiler"
    return None


def compilers_for(language: str) -> list[Any]:
    required = spack.spec.Spec(releases.setting("packages")[language]["require"][0])
    return [it for it in externals_of(required.name) if it.intersects(required)]


def concretize(roots: list[Root], request: RootsRequest) -> None:
    """Gives the roots their graphs, group by group."""
    tests = [root.abstract.name for root in roots if request["test"]]
    needed = {name for root in roots for name in root.group.get("needs", [])}
    groups: dict[str, list[Root]] = {}
    for root in roots:
        groups.setdefault(root.group.get("group", "default"), []).append(root)
    tied = []
    for name, members in groups.items():
        if name in needed or members[0].group.get("needs"):
            tied += members
            continue
        with releases.settings_overridden("group", members[0].group.get("override", {})):
            concretize_group(members, tests, request, is_only=len(groups) == 1)
    if tied:
        attempt(tied, lambda: as_an_environment(tied, tests))


def concretize_group(
    roots: list[Root], tests: list[str], request: RootsRequest, is_only: bool
) -> None:
    """Passes over a root that finds the same graph alone, if its spec says all about it."""
    unify = len(roots) > 1 and releases.setting("concretizer:unify", False)

    def together(some: list[Root]) -> list[Any]:
        specs = [root.abstract for root in some]
        own = [name for name in tests if any(it.name == name for it in specs)]
        try:
            return solve(specs, own, request["narrow"], request["libraries"])
        except spack.error.UnsatisfiableSpecError:
            if unify != "when_possible":
                raise
            return as_an_environment(some, own)

    if unify:
        attempt(roots, functools.partial(together, roots))
        return
    for root in roots:
        name = root.abstract.name
        if not is_only or spack.repo.PATH.is_virtual(name) or externals_of(name):
            attempt([root], functools.partial(together, [root]))


def attempt(roots: list[Root], find_graphs: shortcuts.Function) -> None:
    try:
        graphs = find_graphs()
    except Exception as error:
        print(f"==> Error: {error}")
        subject = "the environment's roots" if len(roots) > 1 else "it"
        for root in roots:
            root.failure = f"{subject} cannot be concretized: {' '.join(str(error).split())}"
        return
    for root, graph in zip(roots, graphs):
        root.concrete = graph
        if graph.name != root.abstract.name:
            root.abstract = spack.spec.Spec(graph.name)


def as_an_environment(roots: list[Root], tests: list[str]) -> list[Any]:
    """Leaves it all to Spack, which is slower, and can reuse one root's graph for another."""
    specs: list[Any] = [str(root.abstract) for root in roots if not root.group]
    groups = {root.group["group"]: root.group for root in roots if root.group}
    for name, group in groups.items():
        members = [str(it.abstract) for it in roots if it.group.get("group") == name]
        # A group that this toolchain skips altogether has nothing to be reused.
        needs = [it for it in group.get("needs", []) if it in groups]
        specs.append({**group, "needs": needs, "specs": members})
    with environment({"specs": specs}) as whole:
        whole.concretize(tests=tests or False)

    def graph_of(root: Root) -> Any:
        group = root.group.get("group", "default")
        pairs = whole.concretized_specs_by(group=group) if groups else whole.concretized_specs()
        return next(concrete for it, concrete in pairs if str(it) == str(root.abstract))

    return [graph_of(root) for root in roots]


def tell_apart(roots: list[Root]) -> None:
    """Adds to the specs of roots that read the same what differs between their graphs."""
    alike: dict[str, list[Root]] = {}
    for root in roots:
        if root.concrete:
            alike.setdefault(str(root.abstract), []).append(root)
    for twins in (it for it in alike.values() if len(it) > 1):
        traits = [list(traits_of(root.concrete)) for root in twins]
        for root, own in zip(twins, traits):
            root.abstract = root.abstract.copy()
            for name, part in (it for it in own if not all(it in other for other in traits)):
                below = "" if name == root.abstract.name else f"^{name} "
                root.abstract.constrain(spack.spec.Spec(f"{root.abstract.name} {below}{part}"))


def traits_of(root: Any) -> Any:
    for node in root.traverse(deptype=("link", "run")):
        is_own = not node.external and "runtime" not in node.name
        if is_own and spack.repo.PATH.exists(node.name):
            package = spack.repo.PATH.get_pkg_class(node.name)
            for part in [node.format("{@versions}"), *variants(node, package)]:
                yield node.name, part


def main(request: RootsRequest) -> None:
    try:
        roots = listed(request)
        from_locks = [root for lock in request["locks"] for root in locked(lock)]
    except Exception as error:
        write_report("roots.json", {"problem": " ".join(str(error).split()), "roots": []})
        return
    wanted = [root for root in roots if root.is_known() and not root.skip]
    compilers = spack.compilers.config.supported_compilers()
    tools = {it.abstract.name for it in wanted}.intersection(request["tools"]).difference(compilers)
    # A root is to be built, although the image has that tool.
    packages = {name: {"externals:": [], "buildable": True} for name in tools}
    with releases.settings_overridden("roots", {"packages": packages}):
        concretize(wanted if request["may_concretize"] else [], request)
    roots += from_locks
    tell_apart(roots)
    write_report(
        "roots.json",
        {"problem": None, "roots": [root.report(request["libraries"]) for root in roots]},
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", message="Spack is trying attach a Python dependency")
    releases.index_quickly()
    shortcuts.for_the_whole_job()
    main(read_request())
