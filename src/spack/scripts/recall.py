"""Keeps a spec's last graph, so that an edit which changes no directive needs no concretizer.

A graph stands while the settings, Spack and every recipe that was loaded for it are as they were.
Of an edited recipe only the outline counts, and its node gets a new hash from Spack.
"""

from __future__ import annotations

import ast
import contextlib
import hashlib
import json
import platform
import sys
import time
from pathlib import Path
from typing import Any, Callable, Iterable

import releases
import shortcuts
import spack
import spack.repo
import spack.spec

# The sections of the configuration that the concretizer reads.
SECTIONS = ["concretizer", "packages", "repos", "toolchains", "config:deprecated"]
# A file's time may be rounded down by this many seconds.
COARSEST_CLOCK = 2


class Memory:
    """The stored graphs. Make it before any recipe is loaded, to notice one that then changes."""

    def __init__(self, edited: list[Path]) -> None:
        self.began = time.time()
        self.edited = edited
        self.at_first = self.digests(edited)

    def graph(self, question: object, concretize: Callable[[], Any]) -> Any:
        """The stored answer to `question` if it still stands, or else a new one."""
        file = releases.misc_cache() / "graphs" / digest([question, circumstances()])
        with contextlib.suppress(Exception):
            entry = json.loads(file.read_bytes())
            if self.digests(map(Path, entry["paths"])) == entry["digests"]:
                root = self.rehashed(spack.spec.Spec.from_json(entry["spec"]))
                print("no directive has changed, so the last graph stands")
                return root
        root = concretize()
        paths = consulted(root)
        digests = self.digests(paths)
        if all(map(is_repeatable, root.traverse())) and self.is_as_loaded(paths):
            entry = {"paths": list(map(str, paths)), "digests": digests, "spec": root.to_json()}
            shortcuts.keep(file, json.dumps(entry))
        return root

    def digests(self, paths: Iterable[Path]) -> dict[str, str]:
        def content(file: Path) -> bytes:
            is_edited = file.name == "package.py" and file.parent in self.edited
            return outline(file.read_bytes()) if is_edited else file.read_bytes()

        return {str(file): hashlib.sha256(content(file)).hexdigest() for file in files_of(paths)}

    def is_as_loaded(self, paths: list[Path]) -> bool:
        """Whether no file has changed since the job began, so that its digest is of what ran."""
        others = files_of(path for path in paths if path not in self.edited)
        is_old = all(it.stat().st_ctime < self.began - COARSEST_CLOCK for it in others)
        return is_old and self.digests(self.edited) == self.at_first

    def rehashed(self, root: Any) -> Any:
        """The graph with the hashes of today's recipes. Only an edit may account for a new one."""
        nodes = list(root.traverse())
        edited = [it for it in nodes if Path(it.package.package_dir) in self.edited]
        above = {id(it) for node in edited for it in node.traverse(direction="parents")}
        below = [node for node in nodes if id(node) not in above]
        before = [node.dag_hash() for node in below]
        releases.hash_again(root, edited)
        if [node.dag_hash() for node in below] != before:
            raise ValueError("a hash cannot be had again")
        return spack.spec.Spec.from_json(root.to_json())


def circumstances() -> list[object]:
    """All that decides a graph besides the spec and the recipes that get loaded."""
    own, home = Path(__file__).parent, Path(spack.__file__).parent
    programs = [it for top in (home, home / "solver") for it in sorted(top.iterdir())]
    providers = spack.repo.PATH.provider_index.providers
    return [
        [releases.setting(section) for section in SECTIONS],
        [str(spack.spec.ArchSpec.default_arch()), platform.libc_ver()],
        [(it.name, it.stat().st_size, it.stat().st_mtime_ns) for it in programs if it.is_file()],
        [file.read_text(encoding="utf-8") for file in sorted(own.glob("*.py"))],
        [repository.all_package_names() for repository in spack.repo.PATH.repos],
        {
            virtual: sorted({spec.name for specs in by_range.values() for spec in specs})
            for virtual, by_range in providers.items()
        },
    ]


def consulted(root: Any) -> list[Path]:
    """The directory of each recipe that has been loaded, the other modules, and the patches."""
    repositories = tuple(f"{repository.root}/" for repository in spack.repo.PATH.repos)
    names = (getattr(module, "__file__", None) or "" for module in list(sys.modules.values()))
    modules = [Path(name) for name in names if name.startswith(repositories)]
    paths = {module.parent if module.name == "package.py" else module for module in modules}
    patches = (patch for node in root.traverse() if not node.external for patch in node.patches)
    files = {Path(patch.path) for patch in patches if getattr(patch, "path", None)}
    return sorted(paths | {file for file in files if paths.isdisjoint(file.parents)})


def files_of(paths: Iterable[Path]) -> list[Path]:
    found = (file for path in paths for file in [path, *path.rglob("*")])
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]


def is_repeatable(node: Any) -> bool:
    """Whether nothing but recipes and settings decides a node: no branch's head, and no module."""
    if node.external:
        return not node.external_modules
    declared = node.package.versions.get(node.version, {})
    return "commit" in declared or not node.package.needs_commit(node.version)


def outline(source: bytes) -> bytes:
    """A recipe without its methods, which no concretization calls, and their imports."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return source
    classes = [it for it in tree.body if isinstance(it, ast.ClassDef)]
    methods = {id(it) for owner in classes for it in owner.body if is_method(it)}
    # A function in a class is no method if the rest of the recipe names it, as in `values=check`.
    statements = [it for it in tree.body if not isinstance(it, ast.ClassDef)]
    statements += [it for owner in classes for it in owner.body if id(it) not in methods]
    nodes = [node for statement in statements for node in ast.walk(statement)]
    named = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}
    for owner in classes:
        kept = (it for it in owner.body if id(it) not in methods or getattr(it, "name", 0) in named)
        owner.body = list(kept)
    tree.body = [it for it in tree.body if not is_unused_import(it, named)]
    return ast.dump(tree).encode()


def is_method(statement: ast.stmt) -> bool:
    """Whether a statement defines what only a package's instance can call."""
    if not isinstance(statement, ast.FunctionDef):
        return False
    decorators = " ".join(map(ast.dump, statement.decorator_list))
    takes_self = [it.arg for it in statement.args.args[:1]] == ["self"]
    return takes_self and "class" not in decorators and "static" not in decorators


def is_unused_import(statement: ast.stmt, named: set[Any]) -> bool:
    """Whether it imports a module outside any repository, for the methods alone."""
    names = statement.names if isinstance(statement, ast.Import) else []
    tops = {it.asname or it.name.partition(".")[0] for it in names}
    is_outside = not any(it.name.startswith("spack") for it in names)
    return bool(tops) and is_outside and named.isdisjoint(tops)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str, sort_keys=True).encode()).hexdigest()
