"""Readies the throwaway view of a local source tree for a build."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

sys.path.append(os.path.join(os.path.dirname(__file__), "inspection"))

from contents import ARCHIVE, ELF, files_below, first_bytes


def remove_build_products(source: Path) -> None:
    """Deletes the binaries that git does not track, which Make would take for up to date."""
    tracked = tracked_files(source)
    products = [
        file
        for file in files_below(source, source / ".git")
        if file not in tracked
        and not file.is_symlink()
        and first_bytes(file).startswith((ELF, ARCHIVE))
    ]
    for file in products:
        file.unlink()
    if products:
        example = products[0].relative_to(source)
        print(
            f"==> Leaving out {len(products)} binaries that git does not track, such as {example}"
        )


def tracked_files(source: Path) -> set[Path]:
    if not (source / ".git").exists():
        return set()
    command = ["git", "-c", "safe.directory=*", "ls-files", "-z", "--recurse-submodules"]
    listed = subprocess.run(command, cwd=source, capture_output=True, check=False).stdout
    return {source / os.fsdecode(name) for name in listed.split(b"\0")}
