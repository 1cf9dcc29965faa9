"""Makes the indexes of a build cache. Usage: spack python index_cache.py DIRECTORY

The cache is only read. What Spack would write to it is left in $SPACK_AGENT_STATE/cache, since
Spack replaces no file in one step.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import spack.util.web

sys.path.append(os.path.dirname(__file__))

from in_process import spack_command


def main(cache: Path, state: Path) -> int:
    push = spack.util.web.push_to_url

    def push_aside(file: str, url: str, **options: Any) -> None:
        push(file, url.replace(cache.as_uri(), (state / "cache").as_uri(), 1), **options)

    spack.util.web.push_to_url = push_aside
    keys = ["--keys"] if (cache / "v3/manifests/key").is_dir() else []
    return spack_command("buildcache", "update-index", *keys, cache.as_uri())


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[-1]), Path(os.environ["SPACK_AGENT_STATE"])))
