"""Follows the manual's pages on Python, MPI and CUDA, with upstream's recipes and empty stores.

Usage: scripts/bench stacks [python|mpi|mpi-clang|cuda]...
The sources come from Debian and from pip's index, by way of `cache missing` and `cache add`.
"""

from __future__ import annotations

import json
import re
import sys
import time
from pathlib import Path
from typing import Any, Callable, NamedTuple

from workshop import Workshop, archive, show, table, workshop

FROM_DEBIAN = {
    "arpack-ng": {"debian_source": "arpack/trixie", "file": "arpack_3.9.1.orig.tar.gz"},
    "bzip2": {"debian_source": "bzip2/trixie", "file": "bzip2_1.0.8.orig.tar.gz"},
    "gperf": {"debian_source": "gperf/forky", "file": "gperf_3.3.orig.tar.gz"},
    "tasmanian": {"debian_source": "tasmanian/trixie", "file": "tasmanian_8.1.orig.tar.gz"},
}


class Stack(NamedTuple):
    spec: str
    flags: list[str]
    is_tested: bool
    # What the cell shows of the stack, or None if it does not show what it should.
    evidence: Callable[[Any], str | None]


def extension(cell: Any) -> str | None:
    surveys = Path(cell["work"], "inspect/survey.json").read_text()
    is_compiled = re.search(r'"rank": "extension", "error": null', surveys)
    count = len(json.loads(Path(cell["work"], "spec.json").read_text())["spec"]["nodes"]) - 1
    return f"its extension loads; {count} dependencies" if is_compiled and count >= 10 else None


def two_ranks(cell: Any) -> str | None:
    log = Path(cell["work"], "logs/build.log").read_text()
    # PARPACK's examples, which its CMakeLists.txt starts with `mpiexec -n 2`.
    count = len(set(re.findall(r"Test +#\d+: (p\w+_ex) \.+ +Passed", log)))
    is_linked_well = not any("links to" in it for it in cell["warnings"])
    return f"{count} tests on two ranks" if count and is_linked_well else None


def no_gpu(cell: Any) -> str | None:
    is_said = any("nothing ran on a GPU" in it for it in cell["warnings"])
    return "nothing ran on a GPU" if is_said else None


MPI = "--externals=openmpi,openblas"
STACKS = {
    "python": Stack("py-kiwisolver@1.5.0", [], False, extension),
    "mpi": Stack("arpack-ng@3.9.1+mpi", [MPI], True, two_ranks),
    "mpi-clang": Stack("arpack-ng@3.9.1+mpi", [MPI, "--toolchain=clang"], True, two_ranks),
    "cuda": Stack("tasmanian@8.1+cuda cuda_arch=80", ["--externals=cuda-math"], False, no_gpu),
}


def source_of(missing: dict[str, str]) -> Path:
    if missing["package"] in FROM_DEBIAN:
        return archive(FROM_DEBIAN[missing["package"]])
    # pip's index spells some file names otherwise than a recipe does.
    for row in table("upstream-recipes.tsv"):
        if row["spec"] == f"{missing['package']}@{missing['version']}":
            return archive(row)
    if not missing["package"].startswith("py-"):
        raise LookupError(f"no source is known for {missing['url']}")
    project = missing["package"].replace("py-", "", 1)
    return archive({"pypi_project": project, "file": missing["url"].rpartition("/")[2]})


def measure(shop: Workshop, stack: Stack) -> tuple[list[object], bool]:
    flags = [stack.spec, "--packages=packages", "--network=none", *stack.flags]
    missing = shop.agent("cache", "missing", *flags)["archives"]
    if missing:
        shop.agent("cache", "add", *(str(source_of(it)) for it in missing))
    start = time.perf_counter()
    (cell,) = shop.agent("verify", *flags, *["--test"] * stack.is_tested)["results"]
    took = time.perf_counter() - start
    evidence = stack.evidence(cell) if cell["outcome"] == "passed" else None
    row = [stack.spec, cell["toolchain"], cell["outcome"], len(cell["built"]), f"{took:.0f}"]
    print(*row, file=sys.stderr)
    return [*row, evidence or cell["cause"] or cell["warnings"]], evidence is not None


def main(names: list[str]) -> None:
    unknown = set(names) - set(STACKS)
    if unknown:
        raise SystemExit(f"there is no stack {min(unknown)}; choose from {', '.join(STACKS)}")
    with workshop() as shop:
        results = {name: measure(shop, STACKS[name]) for name in names or STACKS}
    heading = ["Spec", "Toolchain", "Outcome", "Nodes built", "Seconds", "Shown"]
    missed = [name for name, (_, is_shown) in results.items() if not is_shown]
    show([heading, *(row for row, _ in results.values())], missed)


if __name__ == "__main__":
    main(sys.argv[1:])
