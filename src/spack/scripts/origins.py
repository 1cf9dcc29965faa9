"""Describes where a node's sources come from, which Spack's hash and its cache both ignore."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator

import misfit
import releases
import spack.fetch_strategy
import spack.spec
import spack.stage
import spack.util.crypto
from labels import labels_of
from messages import Origins, Part, Source, write_report
from sources import cached_file

# The arguments of `version()` that pin its content.
PINS = [*spack.util.crypto.hashes, "checksum", "commit"]


def list_origins(root: Any, edited: list[Path]) -> None:
    """Lists the root's sources, the edited recipes', and those of versions that share a pin."""
    sources: list[Source] = []
    for node in root.traverse():
        if node.external or not node.package.has_code:
            continue
        try:
            if node is root or Path(node.package.package_dir) in edited or twins_of(node):
                sources.extend(describe(node, stage) for stage in pinned_stages(node))
        except Exception as error:
            # A recipe that cannot name its sources is left to the build, which has Spack's words.
            misfit.report(misfit.found_in(error))
    mirrors = releases.mirrors(source=True)
    write_report("origins.json", Origins(sources=sources, mirrors=[it.fetch_url for it in mirrors]))


def pinned_stages(node: Any) -> Iterator[Any]:
    for stage in node.package.stage:
        if getattr(stage, "mirror_layout", None) and pin_of(stage.default_fetcher):
            yield stage


def pin_of(fetcher: Any) -> str | None:
    if isinstance(fetcher, spack.fetch_strategy.GitFetchStrategy):
        return fetcher.commit or None
    return getattr(fetcher, "digest", None)


def part_of(node: Any, stage: Any) -> Part:
    if stage is node.package.stage[0]:
        return "archive"
    return "resource" if isinstance(stage, spack.stage.ResourceStage) else "patch"


def describe(node: Any, stage: Any) -> Source:
    package, fetcher = node.package, stage.default_fetcher
    is_own = stage is package.stage[0]
    is_git = isinstance(fetcher, spack.fetch_strategy.GitFetchStrategy)
    source: Source = {
        "node": node.dag_hash(),
        "package": node.name,
        "version": str(node.version),
        "kind": part_of(node, stage),
        "path": stage.mirror_layout.path,
        "pin": str(pin_of(fetcher)).lower(),
        "urls": [fetcher.url] if is_git else list(dict.fromkeys(fetcher.candidate_urls)),
        "is_git": is_git,
        "is_manual": bool(package.manual_download),
        "labels": read_labels(stage) if is_own and not is_git else [],
        "release": None,
    }
    if is_own and node.version in package.versions:
        source["release"] = {
            "tag": package.versions[node.version].get("tag"),
            "versions": [str(version) for version in package.versions],
            "twins": [
                {"version": str(twin), "address": address_of(node, twin)} for twin in twins_of(node)
            ],
            "has_own_patch": any(
                str(when.versions).lstrip("=") == str(node.version) for when in package.patches
            ),
        }
    return source


def read_labels(stage: Any) -> list[str] | None:
    """What a stage's archive says of its version, or None if it is not in the cache."""
    file = cached_file(stage)
    return labels_of(file) if file else None


def twins_of(node: Any) -> list[Any]:
    """The other versions of the recipe that have this one's checksum or commit."""

    def pins(version: Any) -> set[str]:
        arguments = node.package.versions.get(version, {})
        return {str(arguments[key]).lower() for key in PINS if arguments.get(key)}

    own = pins(node.version)
    return [other for other in node.package.versions if other != node.version and own & pins(other)]


def address_of(node: Any, version: Any) -> str | None:
    """A version's tag, or else the URL of its archive."""
    arguments = node.package.versions[version]
    if "commit" in arguments:
        return str(arguments["tag"]) if arguments.get("tag") else None
    try:
        return str(type(node.package)(spack.spec.Spec(f"{node.name}@={version}")).fetcher.url)
    except Exception:
        # Some recipes can name a URL only for a concrete spec.
        return None
