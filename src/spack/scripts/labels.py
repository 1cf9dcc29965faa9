"""Reads what an archive says of its own version, without unpacking it."""

from __future__ import annotations

import contextlib
import re
import tarfile
import zipfile
from pathlib import Path
from typing import IO, Iterator

# The metadata of Python's and R's source archives, in their top directory.
METADATA = ("PKG-INFO", "DESCRIPTION")
VERSION = re.compile(rb"^Version: *(\S+)", re.MULTILINE)
# How far a compressed stream is searched for those. They come early, and an archive may be huge.
BYTES_SEARCHED = 4 << 20


def labels_of(archive: Path) -> list[str]:
    """The name of its top directory, and the version in its metadata, as far as it has them."""
    labels: list[str] = []
    # A source need not be an archive, and a damaged one is for Spack's checksum to find.
    with contextlib.suppress(Exception), archive.open("rb") as file:
        is_zip = file.read(4) == b"PK\x03\x04"
        file.seek(0)
        for label in in_zip(file) if is_zip else in_tar(file):
            labels.append(label[:200])
    return labels


def in_zip(file: IO[bytes]) -> Iterator[str]:
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(file).namelist()} - {"__MACOSX"}
    wheels = [top[: -len(".dist-info")] for top in tops if top.endswith(".dist-info")]
    yield from wheels or (tops if len(tops) == 1 else [])


def in_tar(file: IO[bytes]) -> Iterator[str]:
    tops: set[str] = set()
    versions: list[str] = []
    with tarfile.open(fileobj=file, mode="r|*") as tar:
        for member in tar:
            parts = Path(member.name).parts
            # macOS adds a file named `._NAME` for each entry.
            if parts and not parts[0].startswith("._"):
                tops.add(parts[0] if member.isdir() or parts[1:] else "")
            is_metadata = len(parts) == 2 and parts[1] in METADATA
            text = tar.extractfile(member) if is_metadata and member.isfile() else None
            found = VERSION.search(text.read(1 << 16)) if text else None
            if found:
                versions.append(found[1].decode(errors="replace"))
            if found or member.offset_data + member.size > BYTES_SEARCHED:
                break
    if len(tops) == 1:
        yield from filter(None, [*tops, *versions])
