"""Gives Spack's concretizer only the directives that matter to a graph.

Spack states every dependency that a package could have under any version or variant: some 600
recipes for whatever can reach MPI or Python. Here it gets those of the packages that `forecast`
expects. Leaving a directive out can only add solutions. So if none that was left out applies to the
best graph, that is also the best graph of the whole problem. If one does, it is put back and the
smaller problem is solved again.

A directive can also help: by supplying a package that a constraint such as `^hwloc` demands, or as
`penalties` describes. Where that may have been so, the whole problem is solved.
"""

from __future__ import annotations

import contextlib
from typing import Any, Iterable, Iterator

import releases
import shortcuts
import spack.compilers.config
import spack.concretize
import spack.deptypes
import spack.error
import spack.repo
import spack.solver.asp
import spack.spec
import spack.traverse
from forecast import Forecast, alone
from penalties import possible_excuse
from shortcuts import Function, improve

# After so many rounds, the whole problem is the quicker way.
ROUNDS = 6
LANGUAGES = ("c", "cxx", "fortran")


class TooNarrow(Exception):
    """Only the whole problem gives a sure answer. The text says why."""


def concretize(specs: list[Any], tests: list[str], narrow: bool = True) -> list[Any]:
    """Concretizes the specs together. `tests` names the roots that need their test dependencies."""
    if narrow:
        try:
            with shortcuts.for_a_concretization():
                return in_rounds(specs, tests)
        except TooNarrow as reason:
            print(f"concretizing in full, since {reason}")
        except Exception as error:
            if isinstance(error, spack.error.SpackError) and "internal" not in str(error).lower():
                raise
            print(f"concretizing in full, after {type(error).__name__} in the smaller problem")
            return as_spack_does(specs, tests)
        with shortcuts.for_a_concretization():
            return as_spack_does(specs, tests)
    return as_spack_does(specs, tests)


def as_spack_does(specs: list[Any], tests: list[str]) -> list[Any]:
    releases.use_no_stale_concretizations()
    if len(specs) == 1:
        return [spack.concretize.concretize_one(specs[0].copy(), tests=tests or False)]
    pairs = [(spec.copy(), None) for spec in specs]
    return [root for _, root in spack.concretize.concretize_together(pairs, tests=tests or False)]


def in_rounds(specs: list[Any], tests: list[str]) -> list[Any]:
    forecast = Forecast(tests)
    demanded = [node for spec in specs for node in spec.traverse(root=False)]
    forecast.expect(specs, providers=[node.name for node in demanded])
    forecast.expect(node for node in demanded if node.name in forecast.asked)
    for _ in range(ROUNDS):
        problem = Problem(forecast)
        if unexpected := problem.unexpected([*specs, *forecast.configured()]):
            raise TooNarrow(f"no default leads to {unexpected[0]}")
        try:
            with problem.posed():
                roots = as_spack_does(specs, tests)
        except spack.error.UnsatisfiableSpecError:
            if unsure := problem.not_always_there(specs):
                raise TooNarrow(f"another way might lead to {unsure[0]}") from None
            raise
        nodes = list(spack.traverse.traverse_nodes(roots))
        if problem.widen_for(nodes):
            continue
        if excuse := possible_excuse(specs, nodes, forecast.built):
            raise TooNarrow(f"{excuse} could excuse a variant that is off its default")
        return roots
    raise TooNarrow("the graph is far from the defaults")


class Recipe:
    """A package's class, with only some of its directives."""

    def __init__(self, package: Any) -> None:
        self.package = package
        self.dependencies: dict[Any, dict[str, Any]] = {}
        self.conflicts: dict[Any, Any] = {}
        self.requirements: dict[Any, list[Any]] = {}
        # Each directive that is missing: its condition, its dependency if any, and all its specs.
        self.left_out: list[tuple[Any, Any, list[Any]]] = []

    def dependencies_by_name(self, when: bool = False) -> Any:
        """The class's method, on these directives. Before 1.2, it gives the possible packages."""
        return self.package.dependencies_by_name.__func__(self, when)

    def required(self) -> list[Any]:
        return [
            it for entries in self.requirements.values() for entry in entries for it in entry[0]
        ]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.package, name)


class Problem:
    """The recipes as one round shows them to the concretizer."""

    def __init__(self, forecast: Forecast) -> None:
        self.forecast = forecast
        self.recipes: dict[Any, Recipe] = {}
        self.compilers = set(spack.compilers.config.supported_compilers())
        self.runtimes = runtimes()

    def demanded(self, specs: Iterable[Any]) -> list[str]:
        """The packages, other than compilers, that the specs demand below them."""
        edges = (edge for it in specs for edge in it.traverse_edges(root=False, cover="edges"))
        return [it.spec.name for it in edges if not (it.direct and it.spec.name in self.compilers)]

    def unexpected(self, specs: Iterable[Any]) -> list[str]:
        return [name for name in self.demanded(specs) if name not in self.forecast.asked]

    def not_always_there(self, roots: list[Any]) -> list[str]:
        """The packages that something in the problem demands, and that a root might do without."""
        required = (it for recipe in self.recipes.values() for it in recipe.required())
        always = {
            name
            for root in roots
            for when, by_name in spack.repo.PATH.get_pkg_class(root.name).dependencies.items()
            if " " not in str(when) and str(when).partition("=")[0] in ("", "build_system")
            for name in by_name
        }
        demanded = self.demanded([*roots, *self.forecast.configured(), *required])
        return [name for name in demanded if name not in always]

    def recipe(self, package: Any) -> Any:
        if package.name in self.runtimes:
            return package
        if package not in self.recipes:
            self.recipes[package] = self.narrowed(package)
        return self.recipes[package]

    def narrowed(self, package: Any) -> Recipe:
        recipe, is_built = Recipe(package), package.name in self.forecast.built
        for when, entries in package.requirements.items():
            for entry in entries:
                if self.unexpected(entry[0]) or (self.demanded(entry[0]) and not is_built):
                    recipe.left_out.append((when, None, list(entry[0])))
                else:
                    recipe.requirements.setdefault(when, []).append(entry)
        if is_built:
            recipe.conflicts = package.conflicts
        unused = 0 if package.name in self.forecast.tested else spack.deptypes.TEST
        for when, by_name in package.dependencies.items():
            for name, dependency in by_name.items():
                if not dependency.depflag & ~unused:
                    continue
                is_expected = name in self.forecast.asked or name in self.runtimes
                # Any package may be asked to have a compiler, as in `require: "%gcc"`.
                is_kept = name in LANGUAGES or (is_built and is_expected)
                if not is_kept or self.unexpected([dependency.spec]):
                    recipe.left_out.append((when, dependency.spec, [dependency.spec]))
                else:
                    recipe.dependencies.setdefault(when, {})[name] = dependency
        return recipe

    @contextlib.contextmanager
    def posed(self) -> Iterator[None]:
        """Has the concretizer read these recipes in place of the packages' classes."""
        setup = spack.solver.asp.SpackSolverSetup
        externals: list[Any] = []
        used: set[str] = set()

        def with_externals(stock: Function) -> Function:
            def set_up(*args: Any, **options: Any) -> Any:
                externals.extend(options.get("reuse") or [])
                facts = stock(*args, **options)
                if used != {"possible", "rules"}:
                    raise TooNarrow("this Spack's concretizer reads recipes in another way")
                return facts

            return set_up

        def rules_from_recipes(stock: Function) -> Function:
            def package_class(solver: Any, name: str) -> Any:
                used.add("rules")
                return self.recipe(stock(solver, name))

            return package_class

        def possible_from_recipes(stock: Function) -> Function:
            def create(specs: list[Any], tests: Any, possible_graph: Any) -> Any:
                used.add("possible")
                possible_graph.repo = Repository(possible_graph.repo, self)
                names = stock(specs, tests=tests, possible_graph=possible_graph)
                names = names.possible_dependencies()
                # Spack passes over an external whose own dependencies are not possible.
                below = [it.traverse(root=False) for it in externals if it.name in names]
                more = [spack.spec.Spec(node.name) for nodes in below for node in nodes]
                return stock([*specs, *more], tests=tests, possible_graph=possible_graph)

            return create

        with contextlib.ExitStack() as undo:
            undo.callback(improve(setup, "setup", with_externals))
            undo.callback(improve(setup, "pkg_class", rules_from_recipes))
            undo.callback(improve(spack.solver.asp, "create_counter", possible_from_recipes))
            yield

    def widen_for(self, nodes: list[Any]) -> bool:
        """Adds to the forecast what a graph lacks, and tells whether it lacked anything."""
        built = [it for it in nodes if not it.external and it.name not in self.runtimes]
        surprises = [node for node in built if node.name not in self.forecast.built]
        applying = [
            (dependency, specs)
            for node in built
            for when, dependency, specs in self.recipe(type(node.package)).left_out
            if may_hold(when, node, nodes)
        ]
        for node in surprises:
            self.forecast.expect_built(node)
        self.forecast.expect(dependency for dependency, _ in applying if dependency)
        for _, specs in applying:
            if unexpected := self.unexpected(specs):
                raise TooNarrow(f"no default leads to {unexpected[0]}")
        return bool(surprises or applying)


class Repository:
    """The package repositories, giving a problem's recipes for classes."""

    def __init__(self, repositories: Any, problem: Problem) -> None:
        self.repositories, self.problem = repositories, problem

    def get_pkg_class(self, pkg_name: str) -> Any:
        return self.problem.recipe(self.repositories.get_pkg_class(pkg_name))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.repositories, name)


def runtimes() -> set[str]:
    """The packages that Spack adds to graphs by itself."""
    return {*spack.repo.PATH.packages_with_tags("runtime"), "compiler-wrapper"}


def may_hold(when: Any, node: Any, nodes: list[Any]) -> bool:
    """Whether a condition holds for a node, taking any node of the graph for a dependency."""
    if not node.satisfies(alone(when)):
        return False
    wanted = map(alone, when.traverse(root=False))
    return all(any(other.satisfies(spec) for other in nodes) for spec in wanted)
