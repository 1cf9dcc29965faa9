"""Spares a concretization work that Spack would repeat or waste. None of it changes a result."""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
from typing import IO, Any, Callable

import spack.deptypes
import spack.repo
import spack.solver.asp
import spack.spec
import spack.util.spack_json

Function = Callable[..., Any]


def for_the_whole_job() -> None:
    # Python would search all of Spack's objects for cycles, only to exit.
    atexit.register(gc.freeze)
    if hasattr(spack.util.spack_json, "dumps"):
        improve(spack.util.spack_json, "dump", lambda _: dump_at_once)


def for_a_concretization() -> contextlib.ExitStack:
    """Switches on the shortcuts until the result is closed. No repository may change meanwhile."""
    undo = contextlib.ExitStack()
    undo.callback(improve(spack.repo.Repo, "all_package_names", listed_once))
    undo.callback(improve(spack.solver.asp, "extract_args", extracted_once))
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
    """Caches a repository's package names, which one concretization asks for a dozen times."""
    cached = functools.lru_cache(maxsize=None)(listing)
    return lambda *args, **options: list(cached(*args, **options))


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
