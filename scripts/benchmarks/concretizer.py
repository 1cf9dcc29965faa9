"""The concretizer after an edit, against Spack's own. Usage: concretizer.py [SPEC...]"""

from __future__ import annotations

import statistics
import sys
import time
from typing import Any

from workshop import Workshop, show, workshop

SMALL = "utf8proc"
DEEP = [
    *("boost+python", "fftw", "openmpi", "mpich", "hdf5+fortran", "netcdf-c", "hypre", "petsc"),
    *("gromacs", "geant4", "root", "py-numpy", "py-scipy", "py-h5py"),
]
TIMES_FASTER = 3
TIMES_THE_SMALL = 1.5
ROUNDS = 3
# Both edits go first in the package's class, which is the only one to name its homepage.
PLACE = "    homepage = "


def main(specs: list[str]) -> None:
    heading = ["Spec", "Nodes", "Stock, s", "Directive, s", "Ratio", "Method, s", "Of the small"]
    rows: list[list[object]] = [[*heading, "Hashes"]]
    gains, costs, missed = [], [], []
    with workshop() as shop:
        concretize(shop, SMALL)
        for spec in specs:
            concretize(shop, spec)
            edit(shop, spec, 'variant("edit", default=False, description="An edit")')
            _, fast = concretize(shop, spec)
            pairs = [[after_a_method(shop, it) for it in (spec, SMALL)] for _ in range(ROUNDS)]
            recalled, _ = concretize(shop, spec)
            shop.forget_concretizations()
            stock, slow = concretize(shop, spec, SPACK_AGENT_STOCK_SOLVER="1")
            method = statistics.median(deep for deep, _ in pairs)
            gains.append(slow / fast)
            costs.append(statistics.median(deep / small for deep, small in pairs))
            figures = [f"{it:.1f}" for it in (slow, fast, gains[-1], method)]
            verdict = "same" if recalled == stock else "DIFFERENT"
            rows.append([spec, len(stock), *figures, f"{costs[-1]:.2f}", verdict])
            print(*rows[-1], sep="\t", file=sys.stderr)
            missed += [f"the hashes of {spec}"] * (recalled != stock)
    gain, cost = statistics.median(gains), statistics.median(costs)
    rows.append(["median", "", "", "", f"{gain:.1f}", "", f"{cost:.2f}", ""])
    missed += ["a changed directive"] * (gain < TIMES_FASTER)
    missed += ["an edit to a method"] * (cost > TIMES_THE_SMALL)
    show(rows, missed)


def edit(shop: Workshop, spec: str, statement: str) -> None:
    recipe = shop.recipe(spec.partition("+")[0])
    before, _, after = recipe.read_text().partition(PLACE)
    assert after, f"{recipe} names no homepage"
    recipe.write_text(f"{before}    {statement}\n\n{PLACE}{after}")


def after_a_method(shop: Workshop, spec: str) -> float:
    edit(shop, spec, f"def edit_{time.time_ns()}(self):\n        return 1")
    return concretize(shop, spec)[1]


def concretize(shop: Workshop, spec: str, **variables: str) -> tuple[Any, float]:
    """The graph's nodes with their hashes, and the seconds that the whole command took."""
    options = ["--until=concretize", "--packages=packages", "--network=none"]
    start = time.perf_counter()
    (result,) = shop.agent("verify", spec, *options, **variables)["results"]
    assert result["outcome"] == "concretized", result
    return result["nodes"], time.perf_counter() - start


if __name__ == "__main__":
    main(sys.argv[1:] or DEEP)
