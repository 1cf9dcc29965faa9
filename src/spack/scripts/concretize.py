"""Checks a recipe and concretizes a spec. Usage: spack python concretize.py REQUEST

Leaves spec.json, report.json and origins.json in $SPACK_AGENT_STATE.
"""

from __future__ import annotations

import functools
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import spack.compilers.config
import spack.config
import spack.error
import spack.platforms
import spack.repo
import spack.spec
import spack.store
import spack.variant

sys.path.append(os.path.dirname(__file__))

import releases
import shortcuts
from check import Objection, check
from conflicts import declared_conflict
from declared_externals import absent, report_absent
from effects import effects
from image_libraries import solve
from messages import ConcretizeReport, ConcretizeRequest, NodeReport, read_request, write_report
from origins import list_origins
from recall import Memory
from recipe_files import index_edited_patches, recipe_files
from sources import fetch_once

WRAPPER = "compiler-wrapper"


def main(request: ConcretizeRequest, state: Path) -> None:
    # What fails before the first report is a fault of the settings, not of a recipe.
    for section in spack.config.SECTION_SCHEMAS:
        releases.setting(section)
    directories = [Path(directory) for directory in request["dirs"]]
    index_edited_patches(directories)
    report_absent()
    report({})
    memory = Memory(directories)
    try:
        check(request["name"], Path(request["recipe"]), directories, Path(request["checkout"]))
    except Objection as objection:
        print(f"==> Error: {objection.cause}")
        report({"objection": {"category": objection.category, "cause": objection.cause}})
        sys.exit(1)
    report({"checked": True})
    print(request["heading"])

    wrapper = request["wrapper"]
    if wrapper and not wrapper_archive_can_be_had(wrapper["version"], wrapper["may_download"]):
        print(f"{WRAPPER}: its archive cannot be had, so the checkout is used")
        requirement = spack.spec.Spec(f"@={wrapper['version']}")
        build_from(requirement, wrapper["path"])
        releases.set_setting(f"packages:{WRAPPER}:require", [str(requirement)])

    abstract = spack.spec.Spec(request["spec"])
    if request["local_source"]:
        build_from(abstract, request["local_source"])
    allow_deprecated_if_asked_for(abstract)
    if request["generic"]:
        prefer_generic_target(abstract)
    attempt = functools.partial(concretize, abstract, request)
    try:
        question = [str(abstract), request["test"], request["libraries"], list(absent())]
        root = memory.graph(question, attempt) if request["narrow"] else attempt()
    except spack.error.SpackError as error:
        if request["name_conflicts"]:
            conflict = declared_conflict(request["name"], str(error), attempt)
            report({"checked": True, "conflict": conflict})
        raise
    print(root.tree(hashes=True, hashlen=7, color=False))
    list_origins(root, directories)
    (state / "spec.json").write_text(root.to_json(), encoding="utf-8")
    nodes = {node.dag_hash(): describe(node) for node in root.traverse()}
    earlier = request["earlier"]
    found = effects(root, abstract, earlier, request["test"]) if earlier else []
    report({"checked": True, "nodes": nodes, "effects": found})


def report(so_far: ConcretizeReport) -> None:
    """Replaces the report, so that the controller knows how far a job got that then died."""
    write_report("report.json", so_far)


def build_from(spec: Any, directory: str) -> None:
    # Spec syntax would split a path at its commas.
    spec.variants["dev_path"] = spack.variant.SingleValuedVariant("dev_path", directory)


def allow_deprecated_if_asked_for(root: Any) -> None:
    """Lets a spec whose versions are all deprecated be concretized, which Spack would refuse."""
    declared = spack.repo.PATH.get_pkg_class(root.name).versions
    asked = [it for version, it in declared.items() if version.satisfies(root.versions)]
    if asked and len(asked) < len(declared) and all(it.get("deprecated") for it in asked):
        releases.set_setting("config:deprecated", True)


def prefer_generic_target(root: Any) -> None:
    """Prefers the host's family as the target of every node, build dependencies included."""
    named = root.architecture and root.architecture.target_concrete
    target = root.architecture.target if named else spack.platforms.host().default_target().family
    releases.set_setting("packages:all:target", [str(target)])


def wrapper_archive_can_be_had(version: str, may_download: bool) -> bool:
    spec = spack.spec.Spec(f"{WRAPPER}@={version}")
    package = spack.repo.PATH.get_pkg_class(WRAPPER)(spec)
    if spec.version not in package.versions:
        return True
    checksum = package.versions[spec.version]["sha256"]
    if any(releases.source_cache().glob(f"*/archive/*/{checksum}*")):
        return True
    mirrors = {
        name: mirror
        for name, mirror in releases.setting("mirrors").items()
        if may_download or name != "spack-public"
    }
    if not mirrors and not may_download:
        return False
    try:
        with releases.settings_overridden("wrapper", {"mirrors:": mirrors}):
            for stage in package.stage:
                fetch_once(stage, mirror_only=not may_download)
    except spack.error.SpackError:
        return False
    return True


def concretize(abstract: Any, request: ConcretizeRequest) -> Any:
    tests = [abstract.name] if request["test"] else []
    (root,) = solve([abstract], tests, request["narrow"], request["libraries"])
    if root.external and root.name in spack.compilers.config.supported_compilers():
        # The toolchain's own compiler would answer for the recipe that is to be built.
        preferred = at_preferred_version(abstract)
        (root,) = solve([preferred], tests, request["narrow"], request["libraries"])
    return root


def at_preferred_version(abstract: Any) -> Any:
    package = spack.repo.PATH.get_pkg_class(abstract.name)
    versions = [it for it in package.versions if it.satisfies(abstract.versions)]
    best = max(versions, key=lambda it: releases.version_order(package, it), default=None)
    return abstract.constrained(f"@={best}") if best else abstract


def describe(node: Any) -> NodeReport:
    unresolved = [] if node.external else getattr(node.package, "unresolved_libraries", [])
    return {
        "files": recipe_files(node),
        "prefix": None if node.external else spack.store.STORE.layout.relative_path_for_spec(node),
        "unresolved_libraries": list(unresolved),
    }


if __name__ == "__main__":
    # Said of the external Meson on every concretization, and nothing that a recipe can mend.
    warnings.filterwarnings("ignore", message="Spack is trying attach a Python dependency")
    releases.index_quickly()
    shortcuts.for_the_whole_job()
    main(read_request(), Path(os.environ["SPACK_AGENT_STATE"]))
