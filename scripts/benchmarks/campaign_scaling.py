"""The time around the builds, in campaigns of 20 and of 200 updates.

Usage: scripts/bench campaign-scaling [PACKAGES]
The tests' stand-in for Spack builds at once, on the host backend, so all the time is around builds.
"""

from __future__ import annotations

import json
import os
import resource
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from scaling import FACTOR, MOST
from workshop import FIXTURES, TOP, commit_all, program, show

RECIPE = '''from spack.package import *


class {cls}(Package):
    """A toy."""

    url = "https://example.invalid/{name}-1.0.tar.gz"

    maintainers("me")

    version("1.0", sha256="{checksum}")
'''
SETTINGS = """workspace.source_repository = "source"
workspace.writable_repository = "packages"
workspace.host_spack_executable = "spack/bin/spack"
goal.spec = "shared"
agent.kind = "rules"
"""


def lay_out(top: Path, count: int) -> None:
    """A clone whose packages all depend on one more, and each have a newer release."""
    shutil.copytree(FIXTURES / "replay", top / "spack/bin/replay")
    shutil.copy(TOP / "tests/it/stand_in/toy_spack.py", top / "spack/bin/spack")
    (top / "spack/bin/spack").chmod(0o755)
    (top / "spack-agent.toml").write_text(SETTINGS)
    (top / "source").mkdir()
    repository = top / "packages/spack_repo/builtin"
    for name in ["shared", *(f"toy{number}" for number in range(count))]:
        text = RECIPE.format(cls=name.title(), name=name, checksum="ab" * 32)
        if name != "shared":
            text += '\n    depends_on("shared")\n'
            (top / "source/README").write_text(name)
            (top / "spack/releases" / name).mkdir(parents=True)
            with tarfile.open(top / f"spack/releases/{name}/{name}-1.1.tar.gz", "w:gz") as release:
                release.add(top / "source", f"{name}-1.1")
        (repository / "packages" / name).mkdir(parents=True)
        (repository / "packages" / name / "package.py").write_text(text)
    (repository / "repo.yaml").write_text("repo:\n  namespace: builtin\n  api: v2.0\n")
    commit_all(top / "packages")


def measure(count: int) -> dict[str, float]:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with tempfile.TemporaryDirectory(prefix="bench") as directory:
        top = Path(directory)
        lay_out(top, count)
        argv = [program(), "update", "--maintainer=me", "--parallel=2", "--json", "--quiet"]
        environment = {**os.environ, "XDG_CACHE_HOME": str(top / "cache")}
        start, used = time.perf_counter(), cpu()
        done = subprocess.run(argv, cwd=top, env=environment, capture_output=True, check=False)
        seconds, used = time.perf_counter() - start, cpu() - used
        assert done.returncode == 0, done.stderr[-2000:] + done.stdout[-2000:]
        summary = json.loads(done.stdout)
        builds = next(top.glob("cache/spack-agent/*volumes/*/builds")).read_text().split()
        assert summary["totals"]["verified"] == count and len(builds) == count + 1
        assert len(list(top.glob("cache/spack-agent/campaigns/checkouts/*/*"))) == 2
        kept = sum(it.lstat().st_size for it in Path(summary["folder"]).rglob("*") if it.is_file())
        return {"seconds": seconds, "CPU seconds": used, "MB kept": kept / 1e6}


def main(usual: int = 20) -> None:
    # The smaller one is measured before and after, since the machine's load may drift.
    before, large, after = measure(usual), measure(usual * FACTOR), measure(usual)
    rows: list[list[object]] = [["", f"{usual} packages", f"{usual * FACTOR} packages", "Ratio"]]
    missed = []
    for figure, value in large.items():
        small = (before[figure] + after[figure]) / 2
        rows.append([figure, f"{small:.1f}", f"{value:.1f}", f"{value / small:.1f}"])
        if value / small > MOST:
            missed.append(figure)
    show(rows, missed)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
