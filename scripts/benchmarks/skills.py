"""What pkg-assistant adds to a TRED job, what shards gain, and how good its estimates are."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable

from workshop import CACHE, TOP, podman_run, program, show

IMAGE = "localhost/spack-agent-skill:tred-cpu"
# About a minute's work for one thread.
EVENTS = "36"
# None of these was used to fit the formula.
HELD_OUT = {
    "short-steps": 100,
    "long-steps": 12,
    "along-the-drift": 25,
    "shower": 50,
    "long-track": 25,
    "small-batches": 1,
}
PROBE = """
import resource, runpy
runpy.run_path("/skill/scripts/probe.py", run_name="__main__")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


class Bench:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.peak_kib = 0

    def assistant(self, command: str, *args: str) -> Any:
        argv = [str(Path(program()).with_name("pkg-assistant")), command, "--skill=tred", *args]
        argv += ["--json", "--quiet"]
        with subprocess.Popen(argv, cwd=self.directory, stdout=subprocess.PIPE) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, argv
        self.peak_kib = usage.ru_maxrss
        return json.loads(output)

    def python(self, *args: str) -> str:
        """Runs Python in TRED's image, with one thread."""
        mounts = {
            self.directory: "/work",
            TOP / "skills/tred": "/skill:ro",
            TOP / "scripts/benchmarks": "/bench:ro",
            CACHE / "upstream/tred": "/tred:ro",
        }
        options = [f"--volume={source}:{target}" for source, target in mounts.items()]
        options += ["--env=PYTHONPATH=/tred/src:/skill/scripts", "--env=SKILL_REQUEST=request"]
        options += ["--env=OMP_NUM_THREADS=1", "--network=none", "--workdir=/work"]
        result = podman_run(*options, IMAGE, "python3", *args)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def plan(self) -> Any:
        return self.assistant(
            "plan", "--input=input.hdf5", "--base-config=base.yaml", "--gpus=none"
        )

    def configure(self, batch: int) -> None:
        base = (self.directory / "base.yaml").read_text()
        (self.directory / "config.yaml").write_text(f"{base}batch_scheme: [{batch}, 4]\n")

    def run(self, cpus: int) -> Any:
        files = ["--input=input.hdf5", "--config=config.yaml"]
        return self.assistant("run", *files, f"--cpus={cpus}", f"--shards={cpus}", "--gpus=none")


def busy_seconds() -> float:
    """Of the whole machine, since a container is no child of ours."""
    user, nice, system, *_ = map(int, Path("/proc/stat").read_text().split()[1:5])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def timed(work: Callable[[], Any]) -> tuple[float, float, Any]:
    start, busy = time.perf_counter(), busy_seconds()
    result = work()
    return time.perf_counter() - start, busy_seconds() - busy, result


def speed(bench: Bench) -> None:
    bench.assistant("sample", "--out=.", f"--events={EVENTS}", "--force")
    bench.configure(100)
    files = ["--config=config.yaml", "--input=input.hdf5", "--output=direct.npz"]
    rows: list[list[object]] = [
        ["Run", "Wall, s", "Ratio", "Outside TRED, s", "TRED's CPU, s", "The machine's CPU, s"]
    ]
    direct = 0.0
    for name, cpus in [("`podman run`", 0), ("one shard", 1), ("two shards", 2)]:
        if cpus:
            wall, busy, summary = timed(lambda: bench.run(cpus))  # noqa: B023
            log = Path(summary["log"]).read_text()
        else:
            wall, busy, log = timed(lambda: bench.python("/skill/scripts/launch.py", *files))
            direct = wall
        times = re.findall(r"^time: ([\d.]+) s, CPU time: ([\d.]+) s", log, re.M)
        inside, cpu = max(float(it) for it, _ in times), sum(float(it) for _, it in times)
        figures = [f"{it:.1f}" for it in (wall - inside, cpu, busy)]
        rows.append([name, f"{wall:.1f}", f"{wall / direct:.2f}", *figures])
    show(rows)


def planning(bench: Bench) -> None:
    rows: list[list[object]] = [
        ["Segments", "Events", "Wall, s", "The machine's CPU, s", "Probe, MiB", "Program, MiB"]
    ]
    for name in ("large-events", "small-events"):
        bench.python("/bench/tred_inputs.py", name)
        wall, busy, plan = timed(bench.plan)
        config = {"response_path": "response.npz", "threshold": 5}
        config.update(module_yaml="module.yaml", tile_yaml="tile.yaml")
        request = {"config": config, "batch_sizes": [100, 50, 25, 12, 6, 3, 1]}
        (bench.directory / "request").write_text(json.dumps(request))
        probe = int(bench.python("-c", PROBE, "--in=input.hdf5", "--out=reply"))
        peaks = [probe // 1024, bench.peak_kib // 1024]
        rows.append([10**6, len(plan["expected_events"]), f"{wall:.1f}", f"{busy:.1f}", *peaks])
    show(rows)


def memory(bench: Bench) -> None:
    rows: list[list[object]] = [["Input", "Batch size", "Estimate, MiB", "Peak, MiB", "Error"]]
    for name, batch in HELD_OUT.items():
        bench.python("/bench/tred_inputs.py", name)
        bench.configure(batch)
        # An earlier input's peak would correct this one's estimate.
        shutil.rmtree(bench.directory / "workspaces")
        (shard,) = bench.run(1)["shards"]
        estimate, peak = shard["estimated_memory"], shard["peak_memory"]
        rows.append([name, batch, estimate >> 20, peak >> 20, f"{estimate / peak - 1:+.0%}"])
    show(rows)


def main(names: list[str]) -> None:
    parts = {part.__name__: part for part in (speed, planning, memory)}
    if not set(names) <= set(parts):
        sys.exit(f"choose from: {', '.join(parts)}")
    for name in names or parts:
        with tempfile.TemporaryDirectory(prefix="bench") as directory:
            bench = Bench(Path(directory))
            # Builds the image, if need be.
            bench.assistant("sample", "--out=.")
            parts[name](bench)


if __name__ == "__main__":
    main(sys.argv[1:])
