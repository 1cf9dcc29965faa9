"""Loads the Python, Perl and R modules in a prefix, and reads Python's metadata."""

from __future__ import annotations

import json
import os
import re
import signal
import time
from importlib import metadata
from pathlib import Path
from typing import Iterator, Tuple

from contents import Contents
from messages import Distribution, Module, Modules, Rank
from session import HERE, Session

SITE = ["lib*/python*/*-packages", "local/lib*/python*/*-packages"]
PYTHON_FILE = re.compile(r"(\w+)(\.py|\.(cpython-[^.]+|abi3)\.so)")
PLAIN_EXTENSION = re.compile(r"(\w+)\.so")
# What comes along with a package, and is not there to be imported.
BYSTANDER = re.compile(
    r"(.*_)?tests?(_.*|ing|suite)?|conftest|setup|docs?|examples?|demos?|samples?|benchmarks?"
    r"|scripts?|bin|templates?|__\w+__"
)
# Seconds. The modules that need not load get no more than the first, and then are left out.
FOR_PARTS, BUSY, IDLE = 20, 300, 10

# A module's name and its rank.
Ranked = Tuple[str, Rank]


def report(contents: Contents, session: Session) -> Modules:
    sites = sorted({it.resolve() for pattern in SITE for it in contents.prefix.glob(pattern)})
    found = Modules(modules=[], out_of_reach=[], python=None)
    wanted: dict[str, list[Ranked]] = {
        "python": [module for site in sites for module in python_modules(site)],
        "perl": list(perl_modules(contents, session.node["name"])),
        "r": [(it.parent.name, "main") for it in contents.prefix.glob("rlib/R/library/*/Meta")],
    }
    directories: dict[str, tuple[str, list[Path]]] = {
        "python": ("PYTHONPATH", sites),
        "perl": ("PERL5LIB", [contents.prefix / "lib/perl5"]),
        "r": ("R_LIBS", [contents.prefix / "rlib/R/library"]),
    }
    found["out_of_reach"] = [
        {"language": language, "has_interpreter": bool(session.interpreter(language))}
        for language, (variable, own) in directories.items()
        if wanted[language]
        and language != session.node["name"]
        and not (session.interpreter(language) and is_on_path(own, variable, session))
    ]
    loaders = {
        "python": [str(HERE / "import_modules.py")],
        "perl": [str(HERE / "load_modules.pl")],
        "r": ["--vanilla", "--slave", "-f", str(HERE / "load_packages.R")],
    }
    for language, arguments in loaders.items():
        variable, own = directories[language]
        path = [*map(str, own), *session.environment.get(variable, "").split(os.pathsep)]
        interpreter = session.interpreter(language)
        if not interpreter or not (wanted[language] or (language == "python" and sites)):
            continue
        modules = chosen(wanted[language], session)
        variables = {variable: os.pathsep.join(filter(None, path))}
        results, notes = load(session, language, [interpreter, *arguments], variables, modules)
        found["modules"] += results
        if "standard" in notes:
            found["python"] = {
                "markers": json.loads(notes["markers"]),
                "own": distributions(list(map(str, sites))),
                "visible": distributions(path),
                "standard": notes["standard"].split(),
            }
    return found


def is_on_path(directories: list[Path], variable: str, session: Session) -> bool:
    path = session.environment.get(variable, "").split(os.pathsep)
    return any(Path(it).resolve() == own.resolve() for it in path for own in directories)


def python_modules(directory: Path, parent: str = "", depth: int = 0) -> Iterator[Ranked]:
    """Each module's name and rank. `depth` counts the packages above it, other than namespaces."""
    for entry in sorted(directory.iterdir()):
        file = PYTHON_FILE.fullmatch(entry.name)
        if not file and not entry.name.startswith("lib"):
            file = PLAIN_EXTENSION.fullmatch(entry.name)
        name = file[1] if file else entry.name
        is_directory = entry.is_dir() and not entry.is_symlink()
        if not name.isidentifier() or BYSTANDER.fullmatch(name) or not (file or is_directory):
            continue
        is_package = any(entry.glob("__init__.*")) if is_directory else False
        is_private = name.startswith("_")
        if file and entry.suffix == ".so":
            yield parent + name, "main" if depth == 0 and not is_private else "extension"
        elif (file or is_package) and not is_private:
            # Scripts and data often lie in directories that only look like namespaces.
            yield parent + name, "main" if depth == 0 and (is_package or not parent) else "part"
        if is_directory and (is_package or depth == 0):
            inner = python_modules(entry, f"{parent}{name}.", depth + is_package)
            yield from (it for it in inner if not is_private or it[1] == "extension")


def perl_modules(contents: Contents, package: str) -> Iterator[Ranked]:
    """Each module's name and rank. The main one is the one that the package is named after."""
    top = contents.prefix / "lib/perl5"
    for file in contents.files:
        if file.suffix == ".pm" and top in file.parents:
            parts = file.relative_to(top).with_suffix("").parts
            # These come below a directory for the version, or for the machine.
            name = "::".join(part for part in parts if part.isidentifier() and part != "site_perl")
            spelt = re.sub("::|_", "-", name).lower()
            yield name, "main" if package in (spelt, f"perl-{spelt}") else "part"


def chosen(modules: list[Ranked], session: Session) -> list[Ranked]:
    """Applies the recipe's `import_modules`, `use_modules` and `skip_modules`."""
    listed = session.loaded.get("listed")
    if listed is not None:
        modules = [(name, "main") for name in listed]
    skipped = tuple(session.loaded.get("skipped", []))
    ranks = ["main", "extension", "part"]
    kept = [it for it in modules if not it[0].startswith(skipped)]
    if not session.node["is_thorough"]:
        kept = [it for it in kept if it[1] == "main"]
    return sorted(kept, key=lambda it: ranks.index(it[1]))


def load(
    session: Session,
    language: str,
    argv: list[str],
    variables: dict[str, str],
    modules: list[Ranked],
) -> tuple[list[Module], dict[str, str]]:
    """Runs a loader, and again for the rest whenever a module takes the interpreter with it.

    A loader reads names from $MODULES. It appends lines of tab-separated words to $RESULTS: `begin`
    before each module, then `loaded`, `facade` or `failed` with the error and the missing module.
    """
    names, log = session.scratch / "modules", session.scratch / "results"
    variables = {**variables, "MODULES": str(names), "RESULTS": str(log)}
    results: list[Module] = []
    notes: dict[str, str] = {}
    deadline = time.time() + FOR_PARTS

    def result(name: str, rank: Rank, error: str | None = None) -> Module:
        return Module(
            language=language, name=name, rank=rank, error=error, missing=None, is_facade=False
        )

    while True:
        pending = modules[len(results) :]
        lines = (f"{name}\t{deadline if rank == 'part' else 0}\n" for name, rank in pending)
        names.write_text("".join(lines), encoding="utf-8")
        log.write_text("", encoding="utf-8")
        ended = session.run(argv, BUSY, IDLE, variables)
        last = ""
        for line in log.read_text(encoding="utf-8", errors="replace").splitlines():
            last, error, missing = [*line.split("\t"), "", ""][:3]
            if last == "begin":
                results.append(result(*modules[len(results)]))
            elif last == "failed":
                results[-1].update({"error": error, "missing": missing or None})
                print(f"{results[-1]['name']}: {error}")
            elif last == "facade":
                results[-1]["is_facade"] = True
            else:
                notes[last] = error
        if last == "begin" and ended.status is not None:
            is_signal = ended.status - 128 in signal.valid_signals()
            how = signal.Signals(ended.status - 128).name if is_signal else ended.status
            results[-1]["error"] = f"the interpreter ended with {how}"
            print(f"{results[-1]['name']}: {ended.output}")
        elif last != "begin":
            if pending and "end" not in notes:
                error = " ".join(ended.output.split()[-40:]) or "the interpreter does not start"
                results.append(result(pending[0][0], "main", error))
            return results, notes


def distributions(path: list[str]) -> list[Distribution]:
    return [
        {
            "name": found.metadata["Name"],
            "version": found.metadata["Version"],
            "requires": found.requires or [],
            "requires_python": (found.metadata.get_all("Requires-Python") or [None])[0],
            "has_files": any(
                "-info/" not in it for it in (found.read_text("RECORD") or "").splitlines()
            ),
            "optional_scripts": [it.name for it in found.entry_points if it.extras],
        }
        for found in metadata.distributions(path=[directory for directory in path if directory])
        if found.read_text("METADATA") or found.read_text("PKG-INFO") or found.read_text("")
    ]
