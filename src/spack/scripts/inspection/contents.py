"""Lists a prefix's files, sorts them by kind, and compares them with Spack's manifest."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, Iterator

from messages import Files

ELF = b"\x7fELF"
ARCHIVE = b"!<arch>\n"
PROGRAM_DIRS = ("bin", "sbin")
LIBRARY_DIRS = ("lib", "lib64")
LIBRARY = re.compile(r".*\.(a|so(\.[\w.]+)?)")
HEADER = re.compile(r"(.*/)?include/.*|.*\.(h|hh|hpp|hxx|H|cuh|inc|mod)")
NOTICE = re.compile(
    r"""(.*/)?([^/]*[-_.])?
    (licen[cs]es?|copying|copyright|notice|readme|news|authors|changes|changelog|thanks|[al]?gpl)
    ([-_.](?!(h|hpp|py|pm)$)[^/]*)?""",
    re.I | re.X,
)
DOCUMENT = re.compile(
    r"(.*/)?(docs?|man|licen[cs]es?|gtk-doc)/.*|(share/)?info/.*|.*\.(md|rst|pdf|pod|html?|txt)"
    r"|(.*/)?(INSTALL|TODO|CREDITS|CITATION.*)"
)
# What an installer writes about a package, even when it found nothing to install.
BOOKKEEPING = re.compile(r".*\.(dist|egg)-info(/.*)?|.*/\.packlist")


class Contents:
    """A prefix, without Spack's own `.spack`."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.metadata = prefix / ".spack"
        self.files = list(files_below(prefix, self.metadata))
        magic = {file: first_bytes(file) for file in self.files if not file.is_symlink()}
        self.binaries = [file for file, start in magic.items() if start.startswith(ELF)]
        self.archives = [file for file, start in magic.items() if start == ARCHIVE]

    def name(self, file: Path) -> str:
        """A file's path in the prefix, as text that JSON can hold."""
        return os.fsencode(os.path.relpath(file, self.prefix)).decode(errors="replace")

    def directly_in(self, directories: tuple[str, ...]) -> list[Path]:
        parents = [self.prefix / directory for directory in directories]
        return [file for parent in parents if parent.is_dir() for file in sorted(parent.iterdir())]

    def commands(self, search: str) -> list[Path]:
        """What is in `bin`, in `sbin`, and in any other directory of the prefix on that `PATH`."""
        inside = [it for it in map(Path, search.split(os.pathsep)) if self.prefix in it.parents]
        directories = dict.fromkeys([*PROGRAM_DIRS, *map(self.name, inside)])
        return self.directly_in(tuple(directories))

    def public_libraries(self) -> list[Path]:
        return [it for it in self.directly_in(LIBRARY_DIRS) if LIBRARY.fullmatch(it.name)]

    def report(self) -> Files:
        filled = [self.name(file) for file in self.files if has_content(file)]
        compiled = set(map(self.name, self.binaries + self.archives))
        entries = self.directly_in(PROGRAM_DIRS) + self.public_libraries()
        return {
            "built_here": (self.metadata / "spack-build-env.txt").is_file()
            and not (self.metadata / "binary_distribution").exists(),
            "files": len(self.files),
            "files_with_content": len(filled),
            "working_files": sum(name in compiled or is_for_use(name) for name in filled)
            + sum(file.name == "__init__.py" for file in self.files if not has_content(file)),
            "notices": sum(bool(NOTICE.fullmatch(name)) for name in set(filled) - compiled),
            "headers": [name for name in filled if HEADER.fullmatch(name)],
            "public_libraries": len(self.public_libraries()),
            "damaged": self.damaged(),
            "dead_links": [
                {"path": self.name(link), "target": os.readlink(link)}
                for link in entries
                if leads_nowhere(link)
            ],
        }

    def damaged(self) -> list[str]:
        """What differs from Spack's manifest, but for what Spack and Python go on writing."""
        manifest = self.metadata / "install_manifest.json"
        if not manifest.is_file():
            return [self.name(manifest)]
        return [
            self.name(Path(name))
            for name, entry in json.loads(manifest.read_bytes()).items()
            if self.metadata not in Path(name).parents
            and Path(name).parent.name != "__pycache__"
            and not matches(Path(name), entry)
        ]


def files_below(top: Path, left_out: Path) -> Iterator[Path]:
    for directory, directories, files in os.walk(top):
        directories[:] = sorted(name for name in directories if Path(directory, name) != left_out)
        links = [name for name in directories if Path(directory, name).is_symlink()]
        yield from (Path(directory, name) for name in sorted(files + links))


def is_for_use(name: str) -> bool:
    """Whether a file is more than a document, or an installer's record."""
    in_module = "-packages/" in name and name.endswith(".py")
    return in_module or not any(it.fullmatch(name) for it in (NOTICE, DOCUMENT, BOOKKEEPING))


def has_content(file: Path) -> bool:
    # pip describes a distribution of this name when it finds no project to install.
    is_filler = any(directory.name.startswith("UNKNOWN-0.0.0") for directory in file.parents)
    return os.path.isfile(file) and file.stat().st_size > 0 and not is_filler


def leads_nowhere(link: Path) -> bool:
    """Whether a link is dead, or will be once the source and the recipes are not mounted."""
    if not link.is_symlink():
        return False
    passing = {Path(os.environ["SPACK_AGENT_SOURCE"]), Path.cwd()} - set(link.parents)
    return not os.path.exists(link) or bool(passing.intersection(link.resolve().parents))


def first_bytes(file: Path, count: int = len(ARCHIVE)) -> bytes:
    if not os.path.isfile(file):
        return b""
    with file.open("rb") as stream:
        return stream.read(count)


def matches(file: Path, entry: dict[str, Any]) -> bool:
    if "dest" in entry:
        return file.is_symlink() and os.readlink(file) == entry["dest"]
    if "hash" not in entry:
        return file.exists()
    if not file.is_file():
        return False
    digest = hashlib.sha1()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return bool(base64.b32encode(digest.digest()).decode() == entry["hash"])
