"""Downloads a source once, although jobs that share the download volume want it at once."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import shutil
from pathlib import Path
from typing import Any, Iterator

import releases


def cache_path(stage: Any) -> Path:
    """Where Spack looks for a stage's source in the cache."""
    return Path(releases.source_cache(), stage.mirror_layout.path)


def cached_file(stage: Any) -> Path | None:
    """A stage's source in the cache. `cache add` knows only a checksum, and gives no extension."""
    wanted = cache_path(stage)
    bare = wanted.with_name(wanted.name.partition(".")[0])
    return next((file for file in [wanted, bare] if file.is_file()), None)


def cache(file: str | Path, stage: Any) -> None:
    """Makes a copy of a file the stage's source in the cache, in one step."""
    target = cache_path(stage)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".tmp.{target.name}")
    shutil.copyfile(file, partial)
    partial.replace(target)


def offer_added_archive(stage: Any) -> None:
    """Gives what `cache add` stored the name that Spack wants, with the extension of its URL."""
    found = cached_file(stage)
    if found and found != cache_path(stage):
        with contextlib.suppress(FileExistsError):
            os.link(found, cache_path(stage))


@contextlib.contextmanager
def locked(stage: Any) -> Iterator[None]:
    """Keeps other jobs from fetching the same source meanwhile."""
    locks = releases.source_cache().parent / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with (locks / hashlib.sha256(stage.mirror_layout.path.encode()).hexdigest()).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def fetch_once(stage: Any, mirror_only: bool = False) -> None:
    if not getattr(stage, "mirror_layout", None) or not stage.default_fetcher.cachable:
        return
    if cache_path(stage).exists():
        return
    with locked(stage):
        if not cache_path(stage).exists():
            with stage:
                stage.fetch(mirror_only=mirror_only)
                stage.check()
                stage.cache_local()
