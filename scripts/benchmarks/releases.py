"""One of upstream's recipes, sound and broken, on each release of Spack.

Usage: scripts/bench releases [RELEASE...]
A release is taken at the commit from which it was branched, or is the path of a checkout.
"""

from __future__ import annotations

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from workshop import CACHE, Workshop, archive, show, table, workshop

SPEC = "utf8proc@2.9.0+shared"
# Each toolchain's compiler in the graph, and its name in the binaries.
COMPILERS = {"gcc": ("gcc@", "GCC"), "clang": ("llvm@", "clang")}
# An edit to the recipe, with the category and a part of the cause that it must get.
FAULTS = [
    (
        'def patch(self):\n        filter_file("return UTF8PROC_ERROR_NOMEM", "return absent", '
        '"utf8proc.c")',
        "compile",
        "absent",
    ),
    ("def cmake_args(self):\n        return self.options", "recipe-exception", "options"),
    ('sanity_check_is_file = ["bin/absent"]', "install", "bin/absent"),
]


def unpacked(commit: str, into: Path) -> Path:
    into.mkdir()
    command = ["git", "-C", str(CACHE / "upstream/spack"), "archive", commit]
    tar = subprocess.run(command, capture_output=True, check=False)
    if tar.returncode != 0:
        raise SystemExit(f"the cached Spack lacks {commit}; get it with `git fetch` there")
    subprocess.run(["tar", "--extract", "--directory", str(into)], input=tar.stdout, check=True)
    return into


def row(shop: Workshop, spack: Path) -> tuple[list[str], bool]:
    """The table's row for one Spack, and whether all in it is right."""

    def verify(toolchain: str) -> tuple[Any, float]:
        options = ["--packages=packages", "--network=none", f"--spack-checkout={spack}"]
        start = time.perf_counter()
        report = shop.agent("verify", SPEC, f"--toolchain={toolchain}", *options)
        return report, time.perf_counter() - start

    cells, times, is_right = [], [], True
    for toolchain, (package, mark) in COMPILERS.items():
        report, seconds = verify(toolchain)
        (result,) = report["results"]
        compiler = result["compilers"].get("c", "")
        is_right &= result["outcome"] == "passed" and compiler.startswith(package)
        is_right &= any(mark in producer for producer in result["producers"])
        cells.append(f"{result['outcome']}, {compiler}")
        times.append(seconds)

    recipe, named = shop.recipe("utf8proc"), 0
    sound = recipe.read_text()
    for edit, category, cause in FAULTS:
        recipe.write_text(f"{sound.partition('    def ')[0]}    {edit}\n")
        subprocess.run(["ruff", "format", "--quiet", "--no-cache", str(recipe)], check=True)
        (result,) = verify("gcc")[0]["results"]
        if result["category"] == category and cause in result["cause"]:
            named += 1
        else:
            print(f"{spack}: {result['category']}: {result['cause']}", file=sys.stderr)
    recipe.write_text(sound)
    cells += [f"{named} of {len(FAULTS)}", *(f"{seconds:.0f}" for seconds in times)]
    return [report["spack_version"], *cells], is_right and named == len(FAULTS)


def main(asked: list[str]) -> None:
    commits = {it["release"]: it["commit"] for it in table("spack-releases.tsv")}
    commits["develop"] = "HEAD"
    rows = [["Spack", *COMPILERS, "Causes named", "First run, s", "Second, with clang, s"]]
    missed = []
    with workshop() as shop:
        source = next(it for it in table("upstream-recipes.tsv") if it["spec"] == SPEC)
        shop.agent("cache", "add", str(archive(source)))
        for name in asked or commits:
            is_release = name in commits
            spack = unpacked(commits[name], shop.directory / name) if is_release else Path(name)
            cells, is_right = row(shop, spack.resolve())
            rows.append(cells)
            missed += [] if is_right else [name]
    show(rows, missed)


if __name__ == "__main__":
    main(sys.argv[1:])
