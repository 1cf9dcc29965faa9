"""Packs installed nodes as a build cache holds them. Usage: spack python pack.py REQUEST

Leaves an unsigned cache in $SPACK_AGENT_STATE/cache, and withheld.json beside it.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

import spack.binary_distribution
import spack.mirrors.mirror
import spack.spec

sys.path.append(os.path.dirname(__file__))

from messages import PackRequest, read_request, write_report


def main(request: PackRequest, spec_file: str, state: Path) -> None:
    root = spack.spec.Spec.from_specfile(spec_file)
    nodes = [node for node in root.traverse() if node.dag_hash() in request["nodes"]]
    # As `spack buildcache push` does, unless it is told that the cache is private.
    withheld = [it.dag_hash() for it in nodes if not it.package.redistribute_binary]
    cache = spack.mirrors.mirror.Mirror.from_local_path(str(state / "cache"))
    with spack.binary_distribution.make_uploader(cache, force=True) as uploader:
        uploader.push_or_raise([it for it in nodes if it.dag_hash() not in withheld])
    write_report("withheld.json", withheld)


if __name__ == "__main__":
    main(read_request(), os.environ["SPACK_AGENT_SPEC_FILE"], Path(os.environ["SPACK_AGENT_STATE"]))
