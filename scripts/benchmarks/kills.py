"""Kills a repair, an update, a campaign and a skill's run at seeded points, on each backend.

Usage: scripts/bench kills [KILLS [SEED [BACKEND...]]]

Each command is first left alone. Then it is given again after each SIGKILL, until it ends by
itself, and has to leave the same result, do no finished work again, and leave no process. The
containers are real, and Spack is the tests' stand-in, so that the time goes into the controller.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Iterator, NamedTuple

from campaign_scaling import RECIPE, lay_out
from workshop import FIXTURES, git, program, show

SETTINGS = """workspace.source_repository = "source"
workspace.writable_repository = "packages"
goal.spec = "toy1"
agent.kind = "rules"
runner.spack_checkout = "spack"
runner.network = "none"
"""
COMMANDS = {
    "repair": "run",
    "update": "update toy0",
    "campaign": "update toy0 toy1",
    "skill": "run --skill=sums --input=input --config=config.yaml --shards=3 --cpus=2",
}
# What each command leaves, and a later one continues with `--resume`.
RECORDS = {
    "repair": ".spack-agent/session.json",
    "skill": "workspaces/runs/sums/reports/run_record.json",
}
PATIENCE = 30


class Result(NamedTuple):
    # The recipes and the branches, or the skill's output.
    work: str
    # How often each package was installed, or each event computed.
    finished: dict[str, int]


def make_project(directory: Path) -> None:
    """What each scene gets a copy of, so that all have the same archives and commit."""
    lay_out(directory, 2)
    shutil.copytree(FIXTURES / "failure-logs", directory / "spack/failure-logs")
    (directory / "spack-agent.toml").write_text(SETTINGS)
    # The build of toy1 fails until a rule has given it this tool.
    recipes = directory / "packages/spack_repo/builtin/packages"
    (recipes / "ragel").mkdir()
    tool = RECIPE.format(cls="Ragel", name="ragel", checksum="ab" * 32)
    (recipes / "ragel/package.py").write_text(tool)
    with (recipes / "toy1/package.py").open("a") as recipe:
        recipe.write("    # build: make-tool unless ragel\n")
    git(recipes, "add", ".")
    git(recipes, "commit", "--quiet", "--amend", "--no-edit")


class Scene:
    """One command's directory, with volumes of its own."""

    def __init__(self, top: Path, kind: str, backend: str) -> None:
        self.kind, self.backend, self.cache = kind, backend, top / "cache"
        self.directory = Path(tempfile.mkdtemp(prefix="kills", dir=top))
        self.prefix = f"{self.directory.name}-"
        self.environment = {
            **os.environ,
            "XDG_CACHE_HOME": str(self.cache),
            "SPACK_AGENT_VOLUME_PREFIX": self.prefix,
        }
        self.program = program()
        self.is_closed = threading.Event()
        if kind == "skill":
            threading.Thread(target=self.keep_logs, daemon=True).start()
            self.program = str(Path(program()).with_name("pkg-assistant"))
            assert self.start("skill", "new", "sums").wait() == 0, self.errors()
            (self.directory / "input").write_text("0 1 2\n1 3\n2 4 5\n")
            (self.directory / "config.yaml").write_text("gain: 1.0\nbatch_size: 100\n")
            return
        shutil.copytree(top / "project", self.directory, dirs_exist_ok=True)

    def keep_logs(self) -> None:
        """Links to each attempt's log, so that what ran is known apart from the run's record."""
        while not self.is_closed.wait(0.02):
            with contextlib.suppress(FileNotFoundError):
                for log in self.directory.glob("workspaces/runs/sums/tmp/run/shard-*/*/log"):
                    with contextlib.suppress(FileExistsError):
                        os.link(log, self.directory / f"{log.stat().st_ino}.log")

    def start(self, *args: str) -> subprocess.Popen[bytes]:
        with (self.directory / "errors").open("ab") as errors:
            return subprocess.Popen(
                [self.program, *args],
                cwd=self.directory,
                env=self.environment,
                stdout=errors,
                stderr=errors,
                start_new_session=True,
            )

    def errors(self) -> str:
        return (self.directory / "errors").read_text()[-3000:]

    def play(self, lifetimes: Iterator[float | None]) -> int:
        """Repeats the command until it ends within one of the `lifetimes`, and counts the kills."""
        for kills, lifetime in enumerate(lifetimes):
            args = [*COMMANDS[self.kind].split(), f"--backend={self.backend}"]
            if self.kind in RECORDS and (self.directory / RECORDS[self.kind]).exists():
                args.append("--resume")
            process = self.start(*args)
            with contextlib.suppress(subprocess.TimeoutExpired):
                assert process.wait(lifetime) == 0, self.errors()
                return kills
            # In turn the program alone, and with its children.
            (os.killpg if kills % 2 else os.kill)(process.pid, signal.SIGKILL)
            process.wait()
        raise AssertionError("the lifetimes have run out")

    def result(self) -> Result:
        if self.kind == "skill":
            output = self.directory / "workspaces/runs/sums/sums.txt"
            said = "".join(log.read_text() for log in self.directory.glob("*.log"))
            return Result(output.read_text(), collections.Counter(said.splitlines()))
        clone, fields = self.directory / "packages", "--format=%(refname) %(tree) %(contents)"
        work = git(clone, "diff", "HEAD") + git(clone, "for-each-ref", fields, "refs/heads")
        (installs,) = (file for volume in self.volumes() for file in volume.rglob("installs"))
        return Result(work, collections.Counter(installs.read_text().split()))

    def volumes(self) -> list[Path]:
        root = self.cache / "spack-agent/apptainer"
        if self.backend == "podman":
            root = Path(podman("info", "--format={{.Store.VolumePath}}").strip())
        return list(root.glob(f"{self.prefix}*"))

    def remains(self) -> list[str]:
        """The processes and the containers that the command has left."""
        found = []
        marks = [self.prefix.encode(), bytes(self.directory)]
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                line = (process / "cmdline").read_bytes()
                if any(it in line + (process / "environ").read_bytes() for it in marks):
                    found.append(line.replace(b"\0", b" ").decode(errors="replace")[:200])
        if self.backend == "podman":
            form = '--format={{.Names}} {{index .Labels "spack-agent.owner"}}'
            containers = podman("ps", "--all", form).splitlines()
            found += [it for it in containers if str(self.cache.parent) in it]
        return found

    def lasting_remains(self) -> list[str]:
        deadline = time.monotonic() + PATIENCE
        while (found := self.remains()) and time.monotonic() < deadline:
            time.sleep(0.5)
        return found

    def close(self) -> None:
        self.is_closed.set()
        if self.backend == "podman" and (volumes := self.volumes()):
            podman("volume", "rm", "--force", *(it.name for it in volumes))
        shutil.rmtree(self.directory)


def podman(*args: str) -> str:
    return subprocess.check_output(["podman", *args], text=True)


def measure(top: Path, kind: str, backend: str, wanted: int, seed: int) -> collections.Counter[str]:
    with contextlib.closing(Scene(top, kind, backend)) as alone:
        # An image that has to be built or converted is no part of the command's time.
        preparation = ["sample", "--skill=sums", "--out=sample"]
        preparation = preparation if kind == "skill" else ["config", "--dag"]
        assert alone.start(*preparation, f"--backend={backend}").wait() == 0, alone.errors()
        start = time.monotonic()
        alone.play(iter([None]))
        latest, expected = time.monotonic() - start, alone.result()
    assert expected.finished, kind

    counts: collections.Counter[str] = collections.Counter()
    chance = random.Random(f"{seed} {kind} {backend}")
    while left := wanted - counts["Kills"]:
        lifetimes = [chance.uniform(0, latest) for _ in range(left)]
        with contextlib.closing(Scene(top, kind, backend)) as killed:
            start = time.monotonic()
            counts["Kills"] += killed.play(itertools.chain(lifetimes, [None]))
            # The first command filled the caches, and so took longer.
            latest = min(latest, time.monotonic() - start)
            counts["Commands"] += 1
            result = killed.result()
            remains = killed.lasting_remains()
            faults = {
                "Lost": result.work != expected.work,
                "Redone": result.finished != expected.finished,
                "Left": bool(remains),
            }
            counts.update(fault for fault, has_happened in faults.items() if has_happened)
            if any(faults.values()):
                print(faults, expected, result, remains, killed.errors(), sep="\n", file=sys.stderr)
    return counts


def main(kills: str = "500", seed: str = "1", *backends: str) -> None:
    cases = list(itertools.product(backends or ("podman", "apptainer"), COMMANDS))
    columns = ["Commands", "Kills", "Lost", "Redone", "Left"]
    rows: list[list[object]] = [["Work", "Backend", *columns]]
    missed = []
    with tempfile.TemporaryDirectory(prefix="bench") as top:
        make_project(Path(top, "project"))
        for position, (backend, kind) in enumerate(cases):
            share = len(range(position, int(kills), len(cases)))
            counts = measure(Path(top), kind, backend, share, int(seed))
            rows.append([kind, backend, *(counts[it] for it in columns)])
            missed += [f"{it.lower()} in {kind} on {backend}" for it in columns[2:] if counts[it]]
    show(rows, missed)


if __name__ == "__main__":
    main(*sys.argv[1:])
