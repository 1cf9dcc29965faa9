"""Lists what a recipe is made of, since Spack's hash covers only a part of it."""

from __future__ import annotations

import ast
import functools
import sys
from pathlib import Path
from typing import Any, Iterator

import spack.repo
from shortcuts import Function, improve


def recipe_files(spec: Any) -> list[str]:
    """The recipe's directory, and each module of a repository that it imports, even indirectly."""
    repositories = [Path(repository.root) for repository in spack.repo.PATH.repos]
    bases = spack.repo.PATH.get_pkg_class(spec.fullname).__mro__
    modules = [getattr(sys.modules[base.__module__], "__file__", None) for base in bases]
    pending = [Path(module) for module in modules if module]
    seen: set[Path] = set()
    while pending:
        file = pending.pop()
        if file not in seen and any(root in file.parents for root in repositories):
            seen.add(file)
            pending.extend(imported_by(file))
    directories = {file.parent for file in seen if file.name == "package.py"}
    # A digest of a directory covers where its links point, but not what they point at.
    targets = {file.resolve() for directory in directories for file in directory.rglob("*")}
    # A dependent's recipe may patch this one.
    patches = [] if spec.external else spec.patches
    targets |= {Path(patch.path).resolve() for patch in patches if getattr(patch, "path", None)}
    files = {file.resolve() for file in seen} | {file for file in targets if file.is_file()}
    outside = {file for file in files if not directories.intersection(file.parents)}
    return sorted(map(str, directories | outside))


def index_edited_patches(directories: list[Path]) -> None:
    """Has Spack index these recipes again when any file of theirs changes.

    It watches only package.py, and so would not find a patch that alone was edited.
    """

    def with_side_files(modified_since: Function) -> Function:
        def modified(checker: Any, since: float) -> list[str]:
            newer = {
                directory.name.strip("_").replace("_", "-")
                for directory in directories
                if directory.parent == Path(checker.packages_path)
                and any(it.is_file() and it.stat().st_ctime > since for it in directory.rglob("*"))
            }
            names = (name for name in checker if newer and name.replace("_", "-") in newer)
            return sorted({*modified_since(checker, since), *names})

        return modified

    improve(spack.repo.FastPackageChecker, "modified_since", with_side_files)


@functools.lru_cache(maxsize=None)
def imported_by(file: Path) -> tuple[Path, ...]:
    found: list[Path] = []
    for node in statements(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            for alias in node.names:
                found.extend(modules_along(search_path(), alias.name))
        elif isinstance(node, ast.ImportFrom):
            roots = [file.parents[node.level - 1]] if node.level else search_path()
            for alias in node.names:
                found.extend(modules_along(roots, f"{node.module or ''}.{alias.name}"))
    return tuple(found)


def statements(node: ast.AST) -> Iterator[ast.AST]:
    """Every statement, however deep. It passes over expressions, which are most of a recipe."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for inner in getattr(node, field, []):
            yield inner
            yield from statements(inner)


is_file = functools.lru_cache(maxsize=None)(Path.is_file)


def search_path() -> list[Path]:
    return [Path(repo.python_path) for repo in spack.repo.PATH.repos if repo.python_path]


def modules_along(roots: list[Path], dotted: str) -> Iterator[Path]:
    """The files that importing a dotted name would run."""
    for path in roots:
        for part in filter(None, dotted.split(".")):
            path = path / part
            yield from filter(is_file, [path.with_name(f"{part}.py"), path / "__init__.py"])
