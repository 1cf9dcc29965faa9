"""Spares a concretization work that Spack would repeat or waste. None of it changes a result."""

from __future__ import annotations

import collections
import contextlib
import functools
import hashlib
import os
import re
from pathlib import Path
from typing import IO, Any, Callable

import releases
import spack
import spack.deptypes
import spack.package_base
import spack.repo
import spack.solver.asp
import spack.spec
import spack.util.spack_json

Function = Callable[..., Any]


def for_the_whole_job() -> None:
    improve(spack.package_base, "package_hash", hashed_once)
    # No recipe comes or goes during a job.
    improve(spack.repo.Repo, "all_package_names", listed_once)
    if hasattr(spack.util.spack_json, "dumps"):
        improve(spack.util.spack_json, "dump", lambda _: dump_at_once)


def for_a_concretization() -> contextlib.ExitStack:
    """Switches on the shortcuts until the result is closed."""
    undo = contextlib.ExitStack()
    undo.callback(improve(spack.solver.asp, "extract_args", extracted_once))
    undo.callback(improve(spack.solver.asp.ErrorHandler, "_get_cause_tree", causes_indexed))
    undo.callback(improve(spack.solver.asp, "create_counter", own_tests_only))
    return undo


def improve(owner: Any, name: str, better: Callable[[Function], Function]) -> Callable[[], None]:
    """Replaces one of Spack's functions, if this Spack has it, and returns what undoes that."""
    stock = getattr(owner, name, None)
    if stock is None:
        return lambda: None
    setattr(owner, name, better(stock))
    return lambda: setattr(owner, name, stock)


def listed_once(listing: Function) -> Function:
    """Caches a repository's package names, which one job asks for a dozen times."""
    cached = functools.lru_cache(maxsize=None)(listing)
    return lambda *args, **options: list(cached(*args, **options))


def hashed_once(package_hash: Function) -> Function:
    """Stores the hash of a recipe's text, for which Spack would parse and print it in every job."""

    def hashed(spec: Any, source: bytes | None = None) -> Any:
        text = Path(spack.repo.PATH.filename_for_package_name(spec.name)).read_bytes()
        # Which of a method's definitions counts depends on the spec.
        if source is not None or re.search(rb"@[\s(]*when", text):
            return package_hash(spec, source=source)
        name = hashlib.sha256(spack.spack_version.encode() + text).hexdigest()
        file = releases.misc_cache() / "recipe-hashes" / name
        with contextlib.suppress(FileNotFoundError):
            if known := file.read_text(encoding="utf-8"):
                return known
        found = package_hash(spec, source=text)
        keep(file, found)
        return found

    return hashed


def keep(file: Path, text: str) -> None:
    """Writes a file of the cache in one step, since other jobs read it. A full disk is no fault."""
    with contextlib.suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        new = file.with_suffix(f".{os.urandom(8).hex()}")
        new.write_text(text, encoding="utf-8")
        new.replace(file)


def extracted_once(extract: Function) -> Function:
    """Caches clingo's decoded answer, which Spack reads twice for each error that it reports."""
    known: dict[tuple[int, str], tuple[Any, Any]] = {}

    def extracted(model: Any, predicate: str) -> list[Any]:
        key = (id(model), predicate)
        if key not in known:
            # Holding the model keeps its id from being used again.
            known[key] = (model, extract(model, predicate))
        return list(known[key][1])

    return extracted


def causes_indexed(explain: Function) -> Function:
    """Indexes the causes of an error. Spack searches them all for each line, for minutes."""
    indexes: list[dict[Any, list[Any]]] = []

    def explained(own: Any, cause: Any, texts: Any, pairs: Any, *args: Any, **options: Any) -> Any:
        # The function calls itself, and hands on the pairs that it was given.
        index = indexes[-1] if indexes else collections.defaultdict(list)
        for pair in [] if indexes else pairs:
            index[pair[0]].append(pair)
        indexes.append(index)
        try:
            return explain(own, cause, texts, index[cause], *args, **options)
        finally:
            indexes.pop()

    return explained


def own_tests_only(create_counter: Function) -> Function:
    """Has Spack load only the root's test dependencies, since it uses no others.

    It would follow those of every possible dependency, and so load hundreds of recipes.
    """

    def create(specs: list[Any], tests: Any, **options: Any) -> Any:
        needed = {
            name
            for root in tests or []
            for by_name in spack.repo.PATH.get_pkg_class(root).dependencies.values()
            for name, dependency in by_name.items()
            if dependency.depflag & spack.deptypes.TEST
        }
        return create_counter([*specs, *map(spack.spec.Spec, needed)], tests=False, **options)

    return create


def dump_at_once(data: Any, stream: IO[str], *args: Any, **options: Any) -> None:
    """Writes JSON as one string, which Python encodes in C. Each edit rewrites Spack's indexes."""
    stream.write(spack.util.spack_json.dumps(data, *args, **options))
