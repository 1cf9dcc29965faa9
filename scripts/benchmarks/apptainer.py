"""A cluster with no Podman: an ordinary user imports an image, and verifies and proves a recipe.

Each side then checks the other's proof. Run it as root, who plays the machine with Podman.
"""

from __future__ import annotations

import json
import os
import pwd
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from workshop import CACHE, archive, program, show, table, workshop

SPEC = "utf8proc@2.9.0"
USER = "nobody"
SELECTION = ("--packages=packages", "--network=none")


class Cluster:
    """A home directory, whose user has no subuid range, and every program but Podman."""

    def __init__(self, home: Path, *checkouts: str) -> None:
        self.home, self.user = home, pwd.getpwnam(USER)
        assert os.geteuid() == 0, "only root can become another user"
        assert f"{USER}:" not in Path("/etc/subuid").read_text()
        apptainer = shutil.which("apptainer")
        assert apptainer, "apptainer is not on PATH"
        (home / "bin").mkdir()
        for path in Path("/usr/bin").iterdir():
            if path.name != "podman":
                (home / "bin" / path.name).symlink_to(path)
        self.path = f"{home}/bin:{Path(apptainer).parent}"
        assert not shutil.which("podman", path=self.path)
        shutil.copy(program(), home)
        upstream = home / ".cache/spack-agent/upstream"
        upstream.mkdir(parents=True)
        for name in checkouts:
            clone = ["git", "clone", "--quiet", "--depth=1", (CACHE / "upstream" / name).as_uri()]
            subprocess.run(clone, cwd=upstream, check=True, capture_output=True)

    def hand_over(self) -> None:
        """Makes all that is in the home directory the user's."""
        owner = f"{self.user.pw_uid}:{self.user.pw_gid}"
        subprocess.run(["chown", "-R", "--no-dereference", owner, self.home], check=True)

    def agent(self, *args: str) -> Any:
        ids = [f"--reuid={self.user.pw_uid}", f"--regid={self.user.pw_gid}", "--clear-groups"]
        return self.run(["setpriv", *ids], "./spack-agent", *args)

    def run(self, as_user: list[str], *argv: str) -> Any:
        """Runs either program for its JSON, behind a command that becomes the user."""
        own = ["env", f"HOME={self.home}", f"PATH={self.path}", "SPACK_AGENT_OFFLINE=1"]
        line = [*as_user, *own, *argv, "--backend=apptainer", "--json", "--quiet"]
        variables = {"PATH": self.path}
        done = subprocess.run(line, cwd=self.home, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)


def image_of(proof: Path) -> str:
    inputs = json.loads(proof.read_text())["predicate"]["buildDefinition"]["resolvedDependencies"]
    [image] = [it for it in inputs if it["annotations"]["kind"] == "image"]
    return str(image["digest"]["sha256"])


def main() -> None:
    source = archive(next(it for it in table("real-packages.tsv") if it["spec"] == SPEC))
    rows: list[tuple[str, str, str, str]] = []

    def step(what: str, side: Any, *args: str) -> Any:
        start, before = time.perf_counter(), sum(os.times()[2:4])
        report = side.agent(*args)
        took, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - before
        outcome = report["results"][0]["outcome"] if "results" in report else "done"
        rows.append((what, outcome, f"{took:.0f}", f"{cpu:.0f}"))
        return report

    with workshop() as shop, tempfile.TemporaryDirectory(prefix="cluster", dir="/tmp") as name:
        home = Path(name)
        cluster = Cluster(home, "spack", "compiler-wrapper")
        shutil.copytree(shop.packages, home / "packages", symlinks=True)
        cluster.hand_over()
        for side in (shop, cluster):
            side.agent("cache", "add", shutil.copy(source, home))
        images, proof = home / "images.tar", home / "utf8proc-gcc.proof.json"
        sent = step("Podman: `image export`", shop, "image", "export", str(images))
        images.chmod(0o644)
        taken = step("Apptainer: `image import`", cluster, "image", "import", str(images))
        step("Apptainer: `verify`", cluster, "verify", SPEC, *SELECTION)
        step("Apptainer: `prove`", cluster, "prove", SPEC, *SELECTION)
        step("Podman: `prove --check` of that", shop, "prove", f"--check={proof}", *SELECTION)
        ids = {sent["images"][0]["id"], taken["images"][0]["id"], image_of(proof)}
        proof = home / "podman.proof.json"
        step("Podman: `prove`", shop, "prove", SPEC, f"--out={proof}", *SELECTION)
        check = ["prove", f"--check={proof}", *SELECTION]
        step("Apptainer: `prove --check` of that", cluster, *check)
        ids.add(image_of(proof))
    good = ("done", "passed", "proven", "confirmed")
    missed = [what for what, outcome, _, _ in rows if outcome not in good]
    missed += ["one image id on both sides"] * (len(ids) != 1)
    show([("Step", "Outcome", "Seconds", "CPU seconds of the command"), *rows], missed)


if __name__ == "__main__":
    main()
