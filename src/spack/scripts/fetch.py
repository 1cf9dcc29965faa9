"""Puts every source of a spec file into the source cache. Usage: spack python fetch.py SPEC_FILE

Lists them in $SPACK_AGENT_STATE/sources.json. One that cannot be had is last, and has a `gap`.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any, Iterator

import spack.error
import spack.spec

sys.path.append(os.path.dirname(__file__))

import releases
from messages import FetchedSource, write_report
from sources import offer_added_archives


def sources(root: Any) -> Iterator[FetchedSource]:
    for node in root.traverse(order="post"):
        if node.external or not node.package.has_code:
            continue
        source = FetchedSource(package=f"{node.name}@{node.version}", url=None, path="", gap=None)
        try:
            offer_added_archives(node)
            # Archives, resources and patches. A checkout is built in place, and has no layout.
            for stage in node.package.stage:
                if getattr(stage, "mirror_layout", None):
                    source["url"] = getattr(stage.default_fetcher, "url", None)
                    source["path"] = stage.mirror_layout.path
                    fetch(stage)
                    yield source.copy()
        except spack.error.SpackError as error:
            print(f"==> Error: {error}")
            yield {**source, "gap": reason(error)}
            return


def fetch(stage: Any) -> None:
    if not stage.default_fetcher.cachable:
        raise spack.error.FetchError("it has no checksum and no commit, so it cannot be cached")
    with stage:
        stage.fetch()
        stage.check()
        stage.cache_local()
    if not Path(releases.source_cache(), stage.mirror_layout.path).is_file():
        raise spack.error.FetchError("Spack fetched it, and did not cache it")


def reason(error: Any) -> str:
    """The most telling line of a failed fetch: a wrong checksum, or else the last place tried."""
    tried = [line.strip() for line in str(error).splitlines() if line.strip()] or ["unknown"]
    return next((line for line in tried if "ChecksumError" in line), tried[-1])


if __name__ == "__main__":
    write_report("sources.json", list(sources(spack.spec.Spec.from_specfile(sys.argv[1]))))
