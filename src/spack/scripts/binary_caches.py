"""Foresees which nodes Spack will build from source, and which a binary cache will spare it."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Collection

import releases
import spack.binary_distribution
import spack.deptypes
import spack.url_buildcache
from messages import Offers

AT_RUN_TIME = spack.deptypes.LINK | spack.deptypes.RUN


def source_builds(root: Any, stale: Collection[str], from_source: Collection[str]) -> set[str]:
    """The hashes among `stale` that need their sources. Those in `from_source` always do."""
    caches = releases.mirrors(binary=True)
    if not caches:
        return set(stale)
    needed, built = set(from_source), set()
    for node in root.traverse(order="topo"):
        key = node.dag_hash()
        if key not in needed:
            continue
        if key in stale and (key in from_source or not any(has(it, node) for it in caches)):
            built.add(key)
        wants_tools = key in built or (key in stale and not releases.spares_build_tools())
        kinds = spack.deptypes.ALL if wants_tools else AT_RUN_TIME
        needed.update(it.dag_hash() for it in node.dependencies(deptype=kinds))
    return built


def offers(nodes: list[Any]) -> Offers:
    """Which of these nodes a cache will give, and which it has without a trusted signature."""
    caches = releases.mirrors(binary=True)
    accepted = [node for node in nodes if any(has(it, node) for it in caches)]
    others = (node for node in nodes if node not in accepted)
    refused = [node for node in others if any(it.signed and has(it, node, True) for it in caches)]
    return {
        "accepted": [node.dag_hash() for node in accepted],
        "refused": [node.dag_hash() for node in refused],
    }


def has(cache: Any, node: Any, even_unsigned: bool = False) -> bool:
    """Whether a cache has the node's binary, and Spack would accept its signature."""
    # Spack takes any fault of a cache for a miss, and builds from source.
    with contextlib.suppress(Exception):
        layouts = releases.layouts_for(cache, node)
        if layouts and cache.fetch_url.startswith("oci"):
            return bool(index().find_by_hash(node.dag_hash()))
        parts = spack.url_buildcache.BuildcacheComponent
        for layout in layouts:
            kind = spack.url_buildcache.get_url_buildcache_class(layout)
            entry = kind(cache.fetch_url, node, allow_unsigned=even_unsigned or not cache.signed)
            if entry.exists([parts.SPEC, parts.TARBALL]):
                return True
    return False


@functools.lru_cache(maxsize=None)
def index() -> Any:
    """Spack's index of all caches, which is the only way to ask a registry."""
    spack.binary_distribution.BINARY_INDEX.update()
    return spack.binary_distribution.BINARY_INDEX
