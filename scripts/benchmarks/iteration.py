"""The time of one verification outside the package's own build, against stock Spack's.

Usage: iteration.py [ROUNDS]
"""

from __future__ import annotations

import statistics
import subprocess
import sys
from pathlib import Path
from typing import Callable

from workshop import Workshop, archive, seconds, show, table, workshop

PACKAGES = ["utf8proc", "libmd"]
ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 3
# Spack writes the build's environment just before the first phase.
STOPWATCH = """
    @run_after("install")
    def time_the_build(self):
        import os
        import time

        with open(self.prefix.seconds, "w") as file:
            file.write(str(time.time() - os.path.getmtime(self.env_path)))
"""
TARGETS = {"concretization cache miss": 5, "concretization cache hit": 3}


def main() -> None:
    missed = []
    rows: list[list[object]] = [["Package", "Case", "Stock, s", "spack-agent, s", "Ratio"]]
    with workshop() as shop:
        for name in PACKAGES:
            row = next(it for it in table("real-packages.tsv") if it["spec"].startswith(name + "@"))
            shop.aim_at(row["spec"])
            shop.agent("config", "--dag")
            shop.agent("cache", "add", str(archive(row)))
            for case, (stock, ours) in measure(shop, name, row["spec"]).items():
                rows.append([name, case, f"{stock:.1f}", f"{ours:.1f}", f"{stock / ours:.1f}"])
                if stock / ours < TARGETS.get(case, 1):
                    missed.append(f"{name}, {case}")
    show(rows, missed)


def measure(shop: Workshop, name: str, spec: str) -> dict[str, tuple[float, float]]:
    def ours() -> None:
        assert shop.agent("run")["state"] == "verified"

    with shop.recipe(name).open("a") as file:
        file.write(STOPWATCH)
    ours()
    container = shop.stock()
    recipe = Path("/workspace/packages") / shop.recipe(name).relative_to(shop.packages)

    def stock() -> None:
        ruff = f"ruff check --no-fix --no-cache {recipe}; ruff format --diff --no-cache {recipe}"
        container(f"{ruff}; spack audit packages {name}; spack spec -Il {spec}").check_returncode()
        container(f"spack install {spec}").check_returncode()

    def after_an_edit(work: Callable[[], None]) -> float:
        # A new attribute changes the hash, and what the concretizer is told.
        with shop.recipe(name).open("a") as file:
            number = len(shop.recipe(name).read_text())
            file.write(f'\n    variant("v{number}", default=False, description="An edit")\n')
        return seconds(work) - own_build_time(shop, name)

    def after_a_miss(work: Callable[[], None]) -> float:
        shop.forget_concretizations()
        return seconds(work)

    def after_a_hit(work: Callable[[], None]) -> float:
        return seconds(work)

    results: dict[str, list[list[float]]] = {}
    for _ in range(ROUNDS):
        misses, hits = [], []
        for work in (stock, ours):
            misses.append(after_a_miss(work))
            hits.append(after_a_hit(work))
        results.setdefault("concretization cache miss", []).append(misses)
        results.setdefault("concretization cache hit", []).append(hits)
        edits = [after_an_edit(work) for work in (stock, ours)]
        results.setdefault("edited and rebuilt", []).append(edits)
    return {
        case: (statistics.median(it[0] for it in pairs), statistics.median(it[1] for it in pairs))
        for case, pairs in results.items()
    }


def own_build_time(shop: Workshop, name: str) -> float:
    """The phases of the latest install."""
    volume = f"{shop.directory.name}-spack-agent-store-gcc"
    inspect = ["podman", "volume", "inspect", "--format={{.Mountpoint}}", volume]
    store = Path(subprocess.check_output(inspect, text=True).strip())
    records = store.glob(f"*/{name}-*/seconds")
    latest = max(records, key=lambda record: record.stat().st_mtime)
    return float(latest.read_text())


if __name__ == "__main__":
    main()
