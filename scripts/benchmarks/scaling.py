"""Time and memory at ten times the usual number of matrix cells, events, shards and log bytes."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable, NamedTuple

from explain import FAILURE, build_output
from workshop import FIXTURES, TOP, Workshop, program, show, workshop

FACTOR = 10
# Work that is exactly linear measures a little above the factor as often as below it.
MOST = FACTOR * 1.2
IGNORED = b"t.c:1:2: error: 'x' undeclared\nmake: [t.o] Error 1 (ignored)\n"
LAUNCHER = """for event in $(sed -n '/^events/,$p' "$1" | tr -c 0-9 ' '); do
    echo "$event" >>"$3"
    echo "event $event done"
done
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


Work = Callable[[int], Cost]


def measure(shop: Workshop, *argv: str, own_cpu: bool = False) -> tuple[Cost, Any]:
    """The memory is the program's own peak, where `wait4` would give that of Podman's service.

    With `own_cpu`, the seconds are the program's CPU time, without that of its jobs.
    """
    output, errors = shop.directory / "output.json", shop.directory / "errors"
    kib, start = 0, time.perf_counter()
    with output.open("wb") as out, errors.open("wb") as err:
        process = subprocess.Popen(
            [*argv, "--json"], cwd=shop.directory, env=shop.environment, stdout=out, stderr=err
        )
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        with contextlib.suppress(OSError):
            if peak := re.search(
                r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()
            ):
                kib = int(peak[1])
        time.sleep(0.01)
    seconds = time.perf_counter() - start
    if own_cpu:
        ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    assert process.wait() == 0, errors.read_text()[-2000:] + output.read_text()[:2000]
    return Cost(seconds, kib * 1024 / 1e6), json.loads(output.read_text())


def matrix(shop: Workshop) -> Work:
    """Real jobs, with the tests' stand-in for Spack, so that no concretization hides the rest."""
    spack, repository = shop.directory / "spack", shop.directory / "hello/spack_repo/builtin"
    shutil.copytree(FIXTURES / "replay", spack / "bin/replay")
    shutil.copy(TOP / "tests/it/stand_in/replayed_spack.py", spack / "bin/spack")
    (spack / "bin/spack").chmod(0o755)
    (repository / "packages/hello").mkdir(parents=True)
    (repository / "repo.yaml").write_text("repo:\n  namespace: builtin\n  api: v2.0\n")
    recipe = (FIXTURES / "hello/package.py.in").read_text().replace("CHECKSUM", "ab" * 32)
    (repository / "packages/hello/package.py").write_text(recipe)
    (repository / "packages/hello/flags.txt").write_text("pass")
    options = ["--packages=hello", "--spack-checkout=spack", "--network=none", "--parallel=2"]
    options += ["--junit=junit.xml", "--markdown=report.md", "--html=report.html"]

    def work(cells: int) -> Cost:
        specs = [f"hello cflags=-DN={number}" for number in range(cells)]
        cost, report = measure(shop, program(), "verify", *specs, *options)
        assert [cell["outcome"] for cell in report["results"]] == ["passed"] * cells
        return cost

    return work


def skill(shop: Workshop) -> Work:
    """`plan`, `run` and `check` with the starter skill, whose events cost next to nothing."""
    assistant = str(Path(program()).with_name("pkg-assistant"))
    measure(shop, assistant, "skill", "new", "sums")

    def work(events: int) -> Cost:
        (shop.directory / "input").write_text("".join(f"{event} 1 2\n" for event in range(events)))
        job = ["--input=input", "--shards=2"]
        steps = [["plan", *job], ["run", *job, "--force"], ["check"]]
        costs, results = zip(*(measure(shop, assistant, *it, "--skill=sums") for it in steps))
        assert results[-1]["completed"] == list(range(events))
        return Cost(sum(it.seconds for it in costs), max(it.megabytes for it in costs))

    return work


def shards(shop: Workshop) -> Work:
    """`run` on the host backend, with five events in each shard, and a shell script for a job.

    That backend looks through every process after a job, so on a busy machine start the benchmark
    with `unshare --pid --fork --mount-proc`.
    """
    assistant = str(Path(program()).with_name("pkg-assistant"))
    measure(shop, assistant, "skill", "new", "parts")
    directory = shop.directory / "workspaces/skills/parts"
    manifest = (directory / "skill.yaml").read_text()
    manifest = manifest.replace("completion:\n  helper: scripts/completed.py\n", "")
    manifest = manifest.replace("[python3,", "[sh,").replace("launch.py", "launch.sh")
    (directory / "skill.yaml").write_text(manifest)
    (directory / "scripts/launch.sh").write_text(LAUNCHER)
    (shop.directory / "config.yaml").write_text("batch_size: 100\n")

    def work(count: int) -> Cost:
        events = range(count * 5)
        (shop.directory / "input").write_text("".join(f"{event} 1 2\n" for event in events))
        shutil.rmtree(shop.directory / "workspaces/runs/parts", ignore_errors=True)
        job = ["--input=input", "--config=config.yaml", f"--shards={count}", "--backend=host"]
        cost, summary = measure(shop, assistant, "run", "--skill=parts", *job, own_cpu=True)
        assert len(summary["shards"]) == count
        assert Path(summary["output"]).read_text().split() == list(map(str, events))
        return cost

    return work


def log(shop: Workshop, filler: bytes) -> Work:
    def work(megabytes: int) -> Cost:
        (shop.directory / "log").write_bytes(filler * (megabytes * 10**6 // len(filler)) + FAILURE)
        runs = [measure(shop, program(), "explain", "log") for _ in range(3)]
        assert all(diagnosis["category"] == "link" for _, diagnosis in runs)
        return min(cost for cost, _ in runs)

    return work


PARTS: dict[str, tuple[str, int, Callable[[Workshop], Work]]] = {
    "cells": ("`verify`, cells", 6, matrix),
    "events": ("`plan`, `run` and `check`, events", 5000, skill),
    "shards": ("`run`, shards, in its own CPU time", 200, shards),
    "log": ("`explain`, MB of build output", 20, lambda shop: log(shop, build_output())),
    "errors": ("`explain`, MB of ignored errors", 1, lambda shop: log(shop, IGNORED)),
}


def main(names: list[str]) -> None:
    if not set(names) <= set(PARTS):
        sys.exit(f"choose from: {', '.join(PARTS)}")
    rows: list[list[object]] = [["Work", "Sizes", "Seconds", "Ratio", "Peak MB", "Ratio"]]
    missed = []
    with workshop() as shop:
        shop.aim_at("zlib")
        for name in names or PARTS:
            title, usual, prepare = PARTS[name]
            work = prepare(shop)
            # Builds an image, or fills a cache, which would flatter the ratio.
            work(1)
            row: list[object] = [title, f"{usual:,} and {usual * FACTOR:,}"]
            for figure, small, large in zip(Cost._fields, work(usual), work(usual * FACTOR)):
                row += [f"{small:.1f} and {large:.1f}", f"{large / small:.1f}"]
                if large / small > MOST:
                    missed.append(f"{figure} for {name}")
            rows.append(row)
    show(rows, missed)


if __name__ == "__main__":
    main(sys.argv[1:])
