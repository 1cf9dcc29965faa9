"""Downloads a source once, although jobs that share the download volume want it at once."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
from pathlib import Path
from typing import Any

import releases
import spack.error


def cached_file(stage: Any) -> Path | None:
    """A stage's source in the cache. `cache add` knows only a checksum, and gives no extension."""
    wanted = Path(releases.source_cache(), stage.mirror_layout.path)
    bare = wanted.with_name(wanted.name.partition(".")[0])
    return next((file for file in [wanted, bare] if file.is_file()), None)


def offer_added_archives(node: Any) -> None:
    """Gives what `cache add` stored the name that Spack wants, with the extension of its URL."""
    if not node.package.has_code:
        return
    for stage in node.package.stage:
        found = getattr(stage, "mirror_layout", None) and cached_file(stage)
        if found:
            wanted = Path(releases.source_cache(), stage.mirror_layout.path)
            if found != wanted:
                with contextlib.suppress(FileExistsError):
                    os.link(found, wanted)


def prefetch(root: Any, nodes: list[Any]) -> None:
    """Fetches the nodes' sources. One that cannot be had is left for the install to report."""
    may_need_no_source = bool(releases.mirrors(binary=True))
    for node in nodes:
        needs_source = node is root or not may_need_no_source
        if needs_source and node.package.has_code and not node.is_develop:
            for stage in node.package.stage:
                with contextlib.suppress(spack.error.SpackError):
                    fetch_once(stage)


def fetch_once(stage: Any, mirror_only: bool = False) -> None:
    layout = getattr(stage, "mirror_layout", None)
    if not layout or not stage.default_fetcher.cachable:
        return
    cache = releases.source_cache()
    if (cache / layout.path).exists():
        return
    locks = cache.parent / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with (locks / hashlib.sha256(layout.path.encode()).hexdigest()).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / layout.path).exists():
            with stage:
                stage.fetch(mirror_only=mirror_only)
                stage.check()
                stage.cache_local()
