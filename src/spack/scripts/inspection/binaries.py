"""Reads a prefix's binaries: who compiled them, what they link to, and where that is found."""

from __future__ import annotations

import functools
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from contents import LIBRARY, PROGRAM_DIRS, Contents, first_bytes
from messages import Library, Marks
from session import Session

BATCH = 200
START_UP = re.compile(r"(crt(stuff|fastmath|prec)|offloadstuff|abi-note|init|elf-init)\.c")
# Where the modules of an interpreter are. Importing them shows whether they load.
MODULE = re.compile(r".*/((site|dist)-packages|perl5|R/library)/.*")


class Links(NamedTuple):
    """How one binary is linked."""

    needed: list[str]
    search_path: list[str]
    # Every library that the loader looks for, however indirectly, and where it is.
    found: dict[str, str | None]


def marks(contents: Contents, with_c_sources: bool) -> Marks:
    compiled = contents.binaries + contents.archives
    return {
        "producers": producers(compiled),
        "c_sources": c_sources(compiled) if with_c_sources else [],
        "system_gcc": system_gcc(),
    }


@functools.lru_cache(maxsize=None)
def system_gcc() -> str:
    """How the system's gcc names itself in a `.comment` section."""
    return output(["gcc", "--version"]).partition("\n")[0].partition(" ")[2]


def libraries(contents: Contents, session: Session) -> list[Library]:
    """Each library that a binary names or misses, once for each kind of binary."""
    search = session.environment.get("LD_LIBRARY_PATH", "")
    with ThreadPoolExecutor(session.node["jobs"]) as pool:
        links = dict(
            zip(contents.binaries, pool.map(lambda it: read(it, search), contents.binaries))
        )
    on_path = contents.commands(session.environment["PATH"])
    commands = {it.resolve() for it in on_path if os.path.exists(it)}
    public = set(contents.public_libraries())
    supplier = Supplier(contents, links)
    uses: dict[tuple[object, ...], Library] = {}
    for binary, (needed, _, found) in links.items():
        is_command = binary.resolve() in commands and not LIBRARY.fullmatch(binary.name)
        for name, path in found.items():
            if name in needed or path is None:
                is_supplied = path is None and not is_command
                is_supplied = is_supplied and supplier.has(name, binary, binary in public)
                use = Library(
                    name=name,
                    path=path,
                    needed_by=contents.name(binary),
                    by_command=is_command,
                    by_public=binary in public,
                    is_supplied=is_supplied,
                    external=None,
                )
                uses.setdefault((name, path, is_command, is_supplied, binary in public), use)
    return list(uses.values())


def read(binary: Path, search: str) -> Links:
    dynamic = output(["readelf", "-d", str(binary)])
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
    directories = ":".join(re.findall(r"\(RPATH\).*\[(.*)\]", dynamic))
    directories = re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _: str(binary.parent), directories)
    found = ldd(str(binary), search) if needed else {}
    return Links(needed, [it for it in directories.split(":") if it], found)


def ldd(binary: str, search: str = "") -> dict[str, str | None]:
    listing = output(["ldd", binary], LD_LIBRARY_PATH=search)
    pairs = re.findall(r"(\S+) => (.*?)(?: \(0x\w+\))?$", listing, re.M)
    return {name: None if path == "not found" else os.path.normpath(path) for name, path in pairs}


class Supplier:
    """Knows whether whatever loads a binary also brings a library that the binary cannot find."""

    def __init__(self, contents: Contents, links: dict[Path, Links]) -> None:
        self.contents = contents
        self.own = {file.name for file in contents.files}
        self.links = links
        self.programs = [it for file, it in links.items() if not LIBRARY.fullmatch(file.name)]
        commands = (first_bytes(it, 1 << 16) for it in contents.directly_in(PROGRAM_DIRS))
        self.has_wrapper = any(it[:2] == b"#!" and b"LD_LIBRARY_PATH" in it for it in commands)

    def has(self, name: str, binary: Path, is_public: bool) -> bool:
        if name not in self.own:
            return False
        if self.has_wrapper or MODULE.fullmatch(self.contents.name(binary)):
            return True
        if not LIBRARY.fullmatch(binary.name) and os.access(binary, os.X_OK):
            return False
        # A program's RPATH also serves the libraries and the plugins that it loads.
        directories = (directory for program in self.programs for directory in program.search_path)
        if any(os.path.exists(os.path.join(directory, name)) for directory in directories):
            return True
        # A plugin may count on the library that its host has loaded, or that is its host.
        public = (file.name for file in self.contents.public_libraries())
        loaded = (links.found.get(name) for links in self.links.values())
        return not is_public and (name in public or any(loaded))


def producers(binaries: list[Path]) -> list[str]:
    """The names that compilers and linkers wrote into the `.comment` sections."""
    names: set[str] = set()
    for start in range(0, len(binaries), BATCH):
        batch = map(str, binaries[start : start + BATCH])
        dump = output(["readelf", "--string-dump=.comment", *batch])
        names.update(re.findall(r"^ +\[ *[0-9a-f]+\] +(.+)$", dump, re.M))
    return sorted(names)


def c_sources(binaries: list[Path]) -> list[str]:
    """The C and C++ files that the symbol tables name, apart from the system's start-up files."""
    names: set[str] = set()
    for binary in binaries:
        table = output(["readelf", "--syms", "--wide", str(binary)])
        names.update(re.findall(r" FILE .* ABS (.+\.(?:c|cc|cpp|cxx|C))$", table, re.M))
    return sorted(name for name in names if not START_UP.fullmatch(Path(name).name))


def output(argv: list[str], **variables: str) -> str:
    """What a tool prints. It fails on binaries of other machines, which then tell nothing."""
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C", **variables}
    result = subprocess.run(argv, capture_output=True, env=environment, check=False)
    return result.stdout.decode(errors="replace")
