"""Puts the sources of a spec file into the download volume, or only looks for them.

Usage: spack python fetch.py SPEC_FILE REQUEST

Lists them in $SPACK_AGENT_STATE/sources.json. Each one that cannot be had has a `gap`.
"""

from __future__ import annotations

import os
import sys
from typing import Any

import spack.spec

sys.path.append(os.path.dirname(__file__))

from binary_caches import source_builds
from downloads import fetch_all, is_cached, look_for, needs_of
from messages import FetchRequest, NeededSource, read_request, write_report


def sources(root: Any, request: FetchRequest) -> list[NeededSource]:
    nodes = [node for node in root.traverse(order="post") if not node.external]
    if request["purpose"] != "prove":
        built = source_builds(root, {node.dag_hash() for node in nodes}, {root.dag_hash()})
        nodes = [node for node in nodes if node.dag_hash() in built]
    cached, absent = [], []
    for need in needs_of(nodes):
        if is_cached(need):
            cached.append(need.describe())
        else:
            absent.append(need)
    if request["purpose"] == "list":
        return cached + [look_for(need, request["may_download"]) for need in absent]
    return cached + fetch_all(absent, request["may_download"])


if __name__ == "__main__":
    write_report(
        "sources.json", sources(spack.spec.Spec.from_specfile(sys.argv[1]), read_request())
    )
