"""Runs a campaign of real updates twice from an empty store: left alone, and killed ten times.

Usage: scripts/bench campaign-kills [PACKAGES [KILLS [SEED]]]
Each update puts back the newest version of one of upstream's recipes, from pip's index.
"""

from __future__ import annotations

import collections
import contextlib
import hashlib
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from replay_updates import FLAGS, add_dependencies
from workshop import Workshop, archive, commit_all, git, program, show, workshop

# Pure Python, on setuptools or flit.
PACKAGES = """six tomli cycler blinker certifi cloudpickle decorator defusedxml distro entrypoints
h11 itsdangerous jmespath jsonpointer mypy-extensions parso pathspec ptyprocess pyasn1 pycodestyle
pyflakes pyparsing pyproject-hooks pysocks pytz shellingham smmap sortedcontainers texttable
threadpoolctl typing-extensions uritemplate""".split()  # noqa: SIM905
NEWEST = re.compile(r'^    version\(\s*"(.+?)",\s*sha256="(\w+)",?\s*\)\n', re.MULTILINE)


class Night(NamedTuple):
    seconds: float
    kills: int
    states: dict[str, str]
    # Each branch's name, tree, parent and message.
    branches: str
    # For each prefix, how many installs of it were seen finished.
    installs: dict[str, int]


def rewind(shop: Workshop, packages: list[str]) -> None:
    """Takes each recipe's newest version out, and puts that release into `archives`."""
    (shop.directory / "archives").mkdir()
    texts = {it: shop.recipe(it).read_text() for it in packages}
    newest = {it: next(NEWEST.finditer(text)) for it, text in texts.items()}
    add_dependencies(shop, [f"{it}@={line[1]}" for it, line in newest.items()])
    for package, line in newest.items():
        project, stem = re.findall(r'pypi = "(.+)/(.+)-[\d.]+\.tar\.gz"', texts[package])[0]
        file = archive({"pypi_project": project, "file": f"{stem}-{line[1]}.tar.gz"})
        assert hashlib.sha256(file.read_bytes()).hexdigest() == line[2], file
        shutil.copy(file, shop.directory / "archives")
        shop.recipe(package).write_text(texts[package].replace(line[0], ""))
    commit_all(shop.packages)


def store_of(shop: Workshop) -> str:
    return f"{shop.directory.name}-spack-agent-store-gcc"


class Installs:
    """Watches the store from outside. Spack writes a prefix's manifest last, and once."""

    def __init__(self, shop: Workshop) -> None:
        root = ["podman", "info", "--format={{.Store.VolumePath}}"]
        self.store = Path(subprocess.check_output(root, text=True).strip(), store_of(shop), "_data")
        self.seen: dict[str, set[int]] = collections.defaultdict(set)

    def look(self) -> None:
        with contextlib.suppress(OSError):
            for manifest in self.store.glob("*/*/.spack/install_manifest.json"):
                if json_is_whole(manifest):
                    self.seen[manifest.parents[1].name].add(manifest.stat().st_mtime_ns)


def json_is_whole(file: Path) -> bool:
    with file.open("rb") as text:
        text.seek(max(0, file.stat().st_size - 8))
        return re.sub(rb"\s", b"", text.read()).endswith(b"}}")


def night(shop: Workshop, packages: list[str], lifetimes: list[float]) -> Night:
    """Repeats one command until it ends by itself. It is killed after each of the `lifetimes`."""
    argv = [program(), "update", *packages, "--archive=archives", *FLAGS, "--json", "--quiet"]
    output, installs, kills = shop.directory / "summary.json", Installs(shop), 0
    start = time.perf_counter()
    for lifetime in [*lifetimes, float("inf")]:
        with output.open("wb") as out, (shop.directory / "progress").open("ab") as err:
            process = subprocess.Popen(
                argv,
                cwd=shop.directory,
                env=shop.environment,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        end = time.perf_counter() + lifetime
        while process.poll() is None and time.perf_counter() < end:
            installs.look()
            time.sleep(0.25)
        if process.poll() is not None:
            break
        # In turn the program alone, and with its children.
        (os.killpg if kills % 2 else os.kill)(process.pid, signal.SIGKILL)
        process.wait()
        kills += 1
    seconds = time.perf_counter() - start
    installs.look()
    print(f"{kills} kills, {len(installs.seen)} nodes, {seconds:.0f} s", file=sys.stderr)
    summary: Any = json.loads(output.read_text())
    assert "results" in summary, summary
    for group in summary["groups"]:
        print(group["state"], group["packages"], group["blocked"], group["text"], file=sys.stderr)
    fields = "--format=%(refname) %(tree) %(parent) %(contents)"
    return Night(
        seconds,
        kills,
        {it["package"]: it["state"] for it in summary["results"]},
        git(shop.packages, "for-each-ref", fields, "refs/heads/spack-agent"),
        {prefix: len(times) for prefix, times in installs.seen.items()},
    )


def main(count: int = len(PACKAGES), kills: int = 10, seed: int = 1) -> None:
    packages = [f"py-{it}" for it in PACKAGES[:count]]
    with workshop() as shop:
        rewind(shop, packages)
        alone = night(shop, packages, [])
        subprocess.run(["podman", "volume", "rm", store_of(shop)], capture_output=True, check=True)
        for name in ("campaigns", "metadata", "records"):
            shutil.rmtree(shop.directory / "cache/spack-agent" / name)
        for branch in re.findall(r"^refs/heads/(\S+)", alone.branches, re.MULTILINE):
            git(shop.packages, "branch", "--delete", "--force", branch)
        chance, mean = random.Random(seed), alone.seconds / (1.6 * kills)
        killed = night(shop, packages, [chance.uniform(0, 2 * mean) for _ in range(kills)])
        is_untouched = not git(shop.packages, "status", "--porcelain")

    def twice(it: Night) -> list[str]:
        return [prefix for prefix, count in it.installs.items() if count > 1]

    rows: list[list[object]] = [
        ["Campaign", "Kills", "Verified", "Nodes", "Built twice", "Seconds"]
    ]
    for name, it in (("left alone", alone), ("killed", killed)):
        verified = f"{list(it.states.values()).count('verified')} of {len(it.states)}"
        again = ", ".join(twice(it)) or 0
        rows.append([name, it.kills, verified, len(it.installs), again, f"{it.seconds:.0f}"])
    targets = {
        "it ended before its last kill": killed.kills < kills,
        "an update was not verified": set(alone.states.values()) != {"verified"},
        "the branches differ": (alone.states, alone.branches) != (killed.states, killed.branches),
        "the stores differ": not alone.installs or alone.installs.keys() != killed.installs.keys(),
        "a node was built twice": bool(twice(alone) or twice(killed)),
        "the working tree has changed": not is_untouched,
    }
    show(rows, [what for what, is_missed in targets.items() if is_missed])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
