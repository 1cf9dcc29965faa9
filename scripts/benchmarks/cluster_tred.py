"""Sharded TRED on two Slurm nodes with Apptainer, as a user with no Podman, against Podman here.

It has to be run as root, who plays the machine with Podman and the cluster's administrator.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from apptainer import USER, Cluster
from workshop import TOP, program, show

from skills import Bench

RUN = ("--input=input.hdf5", "--config=config.yaml", "--shards=2", "--cpus=1")


def arrays(summary: Any) -> dict[str, bytes]:
    """Each array of an output, byte for byte."""
    with zipfile.ZipFile(summary["output"]) as file:
        return {name: file.read(name) for name in file.namelist()}


def attempts(summary: Any) -> list[Any]:
    shards = json.loads(Path(summary["record"]).read_text())["shards"]
    return [attempt for shard in shards for attempt in shard["attempts"]]


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="cluster", dir="/tmp") as name:
        home = Path(name)
        bench = Bench(home)
        bench.assistant("sample", "--out=.", "--events=4")
        bench.configure(100)
        here = bench.assistant("run", *RUN, "--gpus=none", "--workspace=podman")
        export = [program(), "image", "export", "images.tar", "--skill=tred", "--cpu-only"]
        subprocess.run([*export, "--quiet"], cwd=home, check=True, stdout=subprocess.DEVNULL)

        cluster = Cluster(home, "tred")
        shutil.copy(Path(program()).with_name("pkg-assistant"), home)
        cluster.hand_over()
        cluster.agent("image", "import", "images.tar")
        slurm = [str(TOP / "scripts/local-slurm"), f"--user={USER}"]
        there = cluster.run(
            slurm, "./pkg-assistant", "run", "--skill=tred", *RUN, "--executor=slurm"
        )

        ours, theirs = arrays(here), arrays(there)
        hits = [it for it in ours if it.startswith("hits_")]
        differing = sorted(it for it in ours.keys() | theirs if ours.get(it) != theirs.get(it))
        nodes = {attempt["node"] for attempt in attempts(there)}
        images = {attempt["image"] for attempt in attempts(here) + attempts(there)}
        backends = {attempt["backend"] for attempt in attempts(there)}

    rows: list[list[object]] = [
        ["Events", "Nodes", "Arrays", "Of them hits", "Arrays that differ"],
        [len(there["completed"]), len(nodes), len(ours), len(hits), ", ".join(differing) or 0],
    ]
    targets = {
        "there are no hits": not hits,
        "the outputs differ": bool(differing),
        "the records name different images": len(images) != 1,
        "it did not run under Apptainer on two nodes": (len(nodes), backends) != (2, {"apptainer"}),
    }
    show(rows, [what for what, is_missed in targets.items() if is_missed])


if __name__ == "__main__":
    main()
