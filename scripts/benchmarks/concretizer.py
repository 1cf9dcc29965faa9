"""Whether pruning leaves the stock concretizer's hashes. Usage: concretizer.py [SPEC...]"""

from __future__ import annotations

import sys
import time

from workshop import Workshop, show, workshop

SPECS = [
    *("utf8proc@2.9.0", "libmd@1.1.0", "jansson@2.14", "tree@2.1.0", "looptools@2.16"),
    *("jsoncpp@1.9.6 build_system=meson", "tidy-html5@5.6.0", "zlib-ng", "curl", "libxml2"),
    *("boost+python", "fftw", "openblas", "openmpi", "mpich", "hdf5+fortran", "netcdf-c"),
    *("hypre", "petsc", "gromacs", "geant4", "root", "py-numpy", "py-scipy", "py-h5py"),
]


def main(specs: list[str]) -> int:
    rows: list[list[object]] = [["Spec", "Nodes", "Stock, s", "Pruned, s", "Hashes"]]
    with workshop() as shop:
        shop.aim_at(specs[0])
        shop.agent("config", "--dag")
        for spec in specs:
            shop.aim_at(spec)
            (stock, slow), (pruned, fast) = graph(shop, "1"), graph(shop, "0")
            verdict = "same" if pruned == stock and stock else "DIFFERENT"
            rows.append([spec, len(pruned), f"{slow:.1f}", f"{fast:.1f}", verdict])
            print(*rows[-1], *sorted(set(pruned) ^ set(stock)), sep="\t", file=sys.stderr)
    show(rows)
    return int(any(row[-1] != "same" for row in rows[1:]))


def graph(shop: Workshop, stock: str) -> tuple[list[str], float]:
    """A line for each node, with its hash; none if there is no solution."""
    shop.forget_concretizations()
    start = time.perf_counter()
    dag = shop.agent("config", "--dag", SPACK_AGENT_STOCK_SOLVER=stock)["dag"][0]
    assert "in full" not in dag["graph"], "the pruned concretization fell back"
    if dag["cause"]:
        print(dag["cause"], file=sys.stderr)
    nodes = [line for line in dag["graph"].splitlines() if "platform=" in line]
    return [] if dag["cause"] else nodes, time.perf_counter() - start


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or SPECS))
