"""What the benchmarks share: a scratch project with its own volumes, and stock Spack."""

from __future__ import annotations

import contextlib
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

TOP = Path(__file__).resolve().parents[2]
FIXTURES = TOP / "tests/fixtures"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spack-agent"
BUILTIN = "repos/spack_repo/builtin"
IMAGE = "localhost/spack-agent-builder:gcc"


def table(name: str) -> list[dict[str, str]]:
    with (FIXTURES / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def program() -> str:
    return os.environ["SPACK_AGENT"]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def show(rows: Sequence[Sequence[object]], missed: Sequence[str] = ()) -> None:
    """Prints a Markdown table, whose first row is the heading. A missed target ends the run."""
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(f"\n{os.cpu_count()} CPUs, load {os.getloadavg()[1]:.1f}")
    if missed:
        raise SystemExit(f"missed its target: {'; '.join(missed)}")


def podman_run(*args: str) -> subprocess.CompletedProcess[str]:
    """`podman run`, with what a restricted host needs."""
    runtime = ["--runtime=runc"] if shutil.which("runc") else []
    options = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096"]
    argv = ["podman", *runtime, "run", "--rm", "--security-opt=label=disable", *options, *args]
    return subprocess.run(argv, capture_output=True, text=True, check=False)


def git(clone: Path, *args: str) -> str:
    nobody = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    return subprocess.check_output(["git", *nobody, *args], cwd=clone, text=True)


def commit_all(directory: Path) -> None:
    """Makes a directory a clone, with all that it holds as its one commit."""
    for line in ("init --quiet --initial-branch=develop", "add .", "commit --quiet --message=all"):
        git(directory, *line.split())


def archive(row: dict[str, str]) -> Path:
    """The source of a table's row, from Debian or from pip's index. The gcc image must exist."""
    directory = Path(os.environ["target"], "tmp/archives")  # noqa: SIM112
    if (directory / row["file"]).exists():
        return directory / row["file"]
    directory.mkdir(parents=True, exist_ok=True)
    if row.get("pypi_project"):
        fetch = [sys.executable, str(TOP / "tests/it/real/fetch_release.py"), row["pypi_project"]]
        subprocess.run([*fetch, row["file"], str(directory)], check=True)
    else:
        script = (TOP / "tests/it/real/fetch_source.sh").read_text()
        volume = f"--volume={directory}:/archives"
        command = ["bash", "-c", script, "fetch", row["debian_source"]]
        podman_run("--network=host", volume, IMAGE, *command).check_returncode()
    return directory / row["file"]


class Workshop:
    """A copy of spack-packages that may be edited, with a cache and volumes of its own."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.packages = directory / "packages"
        self.environment = {
            **os.environ,
            "SPACK_AGENT_VOLUME_PREFIX": f"{directory.name}-",
            "XDG_CACHE_HOME": str(directory / "cache"),
        }
        ignored = shutil.ignore_patterns(".git")
        shutil.copytree(CACHE / "upstream/spack-packages", self.packages, True, ignored)
        (directory / "source").mkdir()
        (directory / "cache/spack-agent").mkdir(parents=True)
        (directory / "cache/spack-agent/upstream").symlink_to(CACHE / "upstream")
        self.aim_at("utf8proc")

    def recipe(self, name: str) -> Path:
        return self.packages / BUILTIN / "packages" / name.replace("-", "_") / "package.py"

    def aim_at(self, spec: str, more: dict[str, object] | None = None) -> None:
        settings = {
            "workspace.source_repository": "source",
            "workspace.writable_repository": "packages",
            "goal.spec": spec,
            "agent.kind": "rules",
            "runner.network": "none",
            **(more or {}),
        }
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
        (self.directory / "spack-agent.toml").write_text("".join(lines))

    def agent(self, *args: str, **variables: str) -> Any:
        """Runs spack-agent, and returns its JSON. It may miss its goal, but must do its work."""
        result = self.attempt(*args, **variables)
        if result.returncode not in (0, 2):
            raise RuntimeError(result.stderr)
        return json.loads(result.stdout)

    def attempt(self, *args: str, **variables: str) -> subprocess.CompletedProcess[str]:
        """Runs spack-agent for its JSON, however it ends."""
        return subprocess.run(
            [program(), *args, "--json", "--quiet"],
            cwd=self.directory,
            env={**self.environment, **variables},
            capture_output=True,
            text=True,
            check=False,
        )

    def forget_concretizations(self) -> None:
        """Empties Spack's concretization cache and our own, and leaves the index."""
        for kind in ("concretization", "graphs"):
            for cache in self.directory.glob(f"cache/spack-agent/metadata/*/index/*/{kind}"):
                shutil.rmtree(cache)

    def stock(self) -> Callable[[str], subprocess.CompletedProcess[str]]:
        """Runs shell commands with stock Spack, and the last run's mounts, caches and settings."""
        scripts = self.directory / "stock"
        shutil.rmtree(scripts, ignore_errors=True)
        shutil.copytree(self.directory / ".spack-agent/work/01/kit", scripts)
        (scripts / "base/concretizer.yaml").unlink()
        python = scripts / "python.sh"
        python.write_text(python.read_text().replace('"$scripts/start.py" ', ""))
        options = [
            "--network=none",
            "--workdir=/workspace/packages",
            f"--volume={scripts}:/opt/spack-agent",
            f"--volume={scripts}/spack.sh:/usr/local/bin/spack",
            "--env=SPACK_PYTHON=/opt/spack-agent/python.sh",
            "--env=SPACK_AGENT_BYTECODE=/var/cache/spack-agent/shared/bytecode",
            "--env=SPACK_AGENT_STATE=/tmp",
        ]
        for mount in self.agent("config")["mounts"]:
            if not mount["target"].startswith("/opt/spack/etc"):
                mode = "ro" if mount["access"] == "read-only" else "rw"
                mode = "O" if mount["target"] == "/opt/compiler-wrapper" else mode
                source = mount["source"].replace("volume ", "", 1)
                options.append(f"--volume={source}:{mount['target']}:{mode}")
        return lambda commands: podman_run(*options, IMAGE, "bash", "-ec", commands)

    def stock_python(self, script: str, args: list[str], repos: Sequence[str] = ()) -> Path:
        """Runs one of these scripts with stock Spack, in a container that has nothing of ours.

        Returns its home directory, in which `repos` are the paths of more package repositories.
        """
        home = self.directory / "stock-home"
        (home / ".spack").mkdir(parents=True, exist_ok=True)
        more = {Path(it).name: f"/root/{it}" for it in repos}
        settings = {
            "bootstrap": {"bootstrap": {"enable": False}},
            "config": {"config": {"install_tree": {"root": "/tmp/store"}}},
            "repos": {"repos:": {"builtin": f"/packages/{BUILTIN}", **more}},
        }
        for section, value in settings.items():
            (home / f".spack/{section}.yaml").write_text(json.dumps(value))
        mounts = {
            "/root": home,
            "/packages:ro": self.packages,
            "/spack:ro": CACHE / "upstream/spack",
            "/ask.py:ro": Path(__file__).with_name(script),
        }
        options = [f"--volume={source}:{target}" for target, source in mounts.items()]
        options += ["--network=none", "--env=PYTHONPYCACHEPREFIX=/root/bytecode"]
        run = podman_run(*options, IMAGE, "/spack/bin/spack", "python", "/ask.py", *args)
        assert run.returncode == 0, run.stderr
        return home


@contextlib.contextmanager
def workshop() -> Iterator[Workshop]:
    with tempfile.TemporaryDirectory(prefix="bench") as directory:
        shop = Workshop(Path(directory))
        try:
            yield shop
        finally:
            shop.agent("reset")
            listing = ["podman", "volume", "ls", "--quiet"]
            names = subprocess.run(listing, capture_output=True, text=True).stdout.split()
            volumes = [it for it in names if it.startswith(f"{shop.directory.name}-spack-agent-")]
            subprocess.run(["podman", "volume", "rm", "-f", *volumes], capture_output=True)
