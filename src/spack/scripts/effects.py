"""Evaluates each edited recipe, and its earlier text, for the spec that was just concretized.

Both are rehearsed as the spec is, and with one variant changed at a time. The controller compares.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import json
import os
import signal
import sys
import types
from pathlib import Path
from typing import Any, Callable, TypeVar

import misfit
import releases
import spack.builder
import spack.package_base
import spack.repo
from messages import Definition, Effects, Evaluation, Rehearsal, Versions
from rehearsal import pretend_installed, rehearse

# Variants that are Spack's own bookkeeping, or that choose the builder itself.
NOT_OPTIONS = {"build_system", "dev_path", "generator", "patches", "commit"}
# Attributes of a package or its builder that list checks, or exceptions to them.
LISTS = (
    *("sanity_check_is_file", "sanity_check_is_dir", "import_modules"),
    *("build_time_test_callbacks", "install_time_test_callbacks"),
    *("unresolved_libraries", "skip_modules"),
)
# Marks what the controller put in place of a statement with a syntax error.
UNREADABLE = "unreadable"
SECONDS_FOR_A_REHEARSAL = 60

Result = TypeVar("Result", Evaluation, Rehearsal)


def effects(root: Any, asked: Any, directories: dict[str, str], test: bool) -> list[Effects]:
    """Evaluates the recipes in `directories`, which maps each to where its earlier text may be."""
    found = []
    for node in root.traverse():
        directory = str(Path(spack.repo.PATH.filename_for_package_name(node.name)).parent)
        if node.external or directory not in directories:
            continue
        wanted = next((it for it in asked.traverse() if it.name == node.name), None)
        look = functools.partial(evaluate, node, wanted, test and node is root)
        earlier = Path(directories[directory], "package.py")
        languages = {it for edge in node.edges_to_dependencies() for it in edge.virtuals}
        effect = Effects(
            name=node.name,
            is_root=node is root,
            asked=sorted(wanted.variants) if wanted else [],
            before=None,
            unloadable=None,
            newly_named=[],
            is_c_alone="c" in languages and "cxx" not in languages,
            now=apart(look, None),
        )
        if earlier.is_file():
            # A path into the recipe's own directory is the same in both.
            text = json.dumps(first_that_loads(look, earlier))
            old, new = (json.dumps(path)[1:-1] for path in (directories[directory], directory))
            effect["before"], effect["unloadable"] = json.loads(text.replace(old, new))
            was, now = (it.read_bytes() for it in (earlier, Path(directory, "package.py")))
            effect["newly_named"] = [
                it for it in LISTS if it.encode() in now and it.encode() not in was
            ]
        found.append(effect)
    return found


def first_that_loads(
    look: Callable[..., Evaluation], earlier: Path
) -> tuple[Evaluation, str | None]:
    """Evaluates the earlier text, or else a plan's text beside it, with why the first failed."""
    before = apart(look, earlier)
    if "as_is" in before:
        return before, None
    later = (apart(look, it) for it in sorted(earlier.parent.glob("package.py.plan-*")))
    return next((it for it in later if "as_is" in it), Evaluation()), before["failures"][0]


def apart(function: Callable[..., Result], *args: Any) -> Result:
    """Calls a function in a process of its own, since a recipe may change its own class."""
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            with open(writing, "w", encoding="utf-8") as pipe:
                found = None
                try:
                    result = function(*args)
                except Exception as error:
                    result = {"failures": [f"{type(error).__name__}: {str(error)[:200]}"]}
                    # A rehearsal can write no file, so its parent reports this.
                    found = misfit.found_in(error)
                pipe.write(json.dumps([result, found]))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, encoding="utf-8") as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    returned: Result
    returned, found = json.loads(text or '[{"failures": ["its code did not return"]}, null]')
    misfit.report(found)
    return returned


def evaluate(spec: Any, wanted: Any, test: bool, earlier: Path | None) -> Evaluation:
    pretend_installed(spec)
    changes = alternatives(spec)
    cls = type(spec.package)
    broken: list[str] = []
    if earlier:
        cls = load(cls, earlier, broken)

    def package() -> Any:
        spec._package = cls(spec)
        spec._package.run_tests = test
        return spec._package

    def rehearsed(name: str | None = None, values: tuple[Any, ...] = ()) -> Rehearsal:
        signal.alarm(SECONDS_FOR_A_REHEARSAL)
        if name:
            spec.variants[name].set(*values)
        return rehearse(package())

    report: Evaluation = {
        "failures": [f"`{statement.splitlines()[0]}` does not load" for statement in broken],
        "as_is": apart(rehearsed),
        "changes": [
            {
                "variant": name,
                "from": str(spec.variants[name]),
                "is_on": spec.variants[name].value if values in [(True,), (False,)] else None,
                "rehearsal": apart(rehearsed, name, values),
            }
            for name, values in changes
        ],
        "lists": lists(package()),
    }
    # Directives are run when they are first asked for, so a wrong one raises only here.
    with contextlib.suppress(Exception):
        if not any("version(" in statement for statement in broken):
            report["versions"] = versions(cls, wanted)
    with contextlib.suppress(Exception):
        if not any("variant(" in statement for statement in broken):
            report["variants"] = variants(package())
    return report


def alternatives(spec: Any) -> list[tuple[str, tuple[Any, ...]]]:
    """For each value that a variant has, the variant's values without it."""
    found: list[tuple[str, tuple[Any, ...]]] = []
    for name in sorted(set(spec.variants) - NOT_OPTIONS):
        values = tuple(spec.variants[name].values)
        definition = spec.package.get_variant(name)
        offered = [getattr(value, "value", value) for value in definition.values or ["other"]]
        others = [value for value in offered if str(value) not in map(str, values)]
        if isinstance(values[0] if values else None, bool):
            found.append((name, (not values[0],)))
        elif len(values) > 1:
            found.extend((name, tuple(it for it in values if it != gone)) for gone in values)
        elif others:
            found.append((name, (str(others[0]),)))
    return found


def lists(package: Any) -> dict[str, list[str]]:
    """The values of `LISTS`. For an unset `import_modules`, Spack would search the prefix."""
    found = {}
    own = [cls for cls in type(package).__mro__ if spack.repo.is_package_module(cls.__module__)]
    for name in LISTS:
        if name != "import_modules" or any(name in vars(cls) for cls in own):
            for owner in (package, spack.builder.create(package)):
                with contextlib.suppress(Exception):
                    found[name] = sorted(map(str, getattr(owner, name)))
    return found


def versions(cls: Any, wanted: Any) -> Versions:
    """The version that the recipe alone would choose for the goal, and its releases in order."""
    fitting = [it for it in cls.versions if not wanted or it.satisfies(wanted.versions)]
    preferred = max(fitting, key=lambda it: releases.version_order(cls, it), default=None)
    return {
        "preferred": None if preferred is None else str(preferred),
        "releases": [str(it) for it in sorted(cls.versions) if not it.isdevelop()],
    }


def variants(package: Any) -> dict[str, Definition]:
    """Each variant's default, and whether a dependency, a patch or the like depends on it."""
    directives = ("dependencies", "patches", "resources", "provided")
    conditions = [when for name in directives for when in getattr(package, name)]
    found: dict[str, Definition] = {}
    for name in set(package.spec.variants) - NOT_OPTIONS:
        with contextlib.suppress(ValueError):
            default = package.get_variant(name).make_default()
            found[name] = {
                "default": default.yaml_entry()[1],
                "is_condition": any(name in when.variants for when in conditions),
            }
    return found


def load(current: Any, file: Path, broken: list[str]) -> Any:
    """Loads an earlier text in place of the recipe. A statement that raises joins `broken`."""
    text = file.read_text(encoding="utf-8")
    tree = ast.parse(text)

    def guarded(statement: ast.stmt) -> ast.stmt:
        source = ast.get_source_segment(text, statement) or "?"
        if isinstance(statement, ast.ClassDef):
            statement.body = [guarded(inner) for inner in statement.body]
            return statement
        if UNREADABLE in source:
            broken.append(source)
        attempt = ast.parse(f"try: pass\nexcept Exception: __broken__.append({source!r})").body[0]
        assert isinstance(attempt, ast.Try)
        attempt.body = [statement]
        return attempt

    tree.body = [
        it if getattr(it, "module", None) == "__future__" else guarded(it) for it in tree.body
    ]
    module = types.ModuleType(current.__module__)
    vars(module).update(
        __file__=str(file), __package__=current.module.__package__, __broken__=broken
    )
    # An import may be what was missing, and without its base a class is lost whole.
    for statement in ast.parse(Path(current.module.__file__).read_bytes()).body:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            exec(compile(ast.Module([statement], []), str(file), "exec"), vars(module))
    sys.modules[module.__name__] = module
    exec(compile(tree, str(file), "exec", dont_inherit=True), vars(module))
    classes = [it for it in vars(module).values() if isinstance(it, type)]
    own = [
        cls
        for cls in classes
        if cls.__module__ == module.__name__ and issubclass(cls, spack.package_base.PackageBase)
    ]
    # The class's name may be what was wrong.
    return next((cls for cls in own if cls.__name__ == current.__name__), own[-1])
