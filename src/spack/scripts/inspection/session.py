"""Runs things as a user would after `spack load`, and stops them when they have shown enough."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, NamedTuple

from messages import NodeToSurvey

HERE = Path(__file__).parent
# A process that has used no CPU for this many seconds is waiting for something.
IDLE = 0.3
OUTPUT_LIMIT = 1 << 20
# How the names begin of the job's variables that let MPI start.
MPI_VARIABLES = ("OMPI_", "PRTE_")

# On the host, this keeps a program from the network, other processes, the store and $HOME.
CONFINED = ["unshare", "--map-root-user", "--mount", "--net", "--pid", "--fork", "--kill-child"]
READ_ONLY = """for directory in "$1" "$2"; do
    mount --rbind "$directory" "$directory" && mount -o remount,bind,ro "$directory" || exit
done
shift 2
"$@"
exit"""


class Spack:
    """Puts questions to `loaded.py`, which runs inside Spack."""

    def __init__(self, argv: list[str], state: Path) -> None:
        self.argv = argv
        self.answer = state / "answer.json"

    def ask(self, question: str, hashes: list[str]) -> Callable[[], Any]:
        """Starts Spack on a question, and returns a function that waits for the answer."""
        process = subprocess.Popen([*self.argv, question, str(self.answer), *hashes])

        def wait() -> Any:
            if process.wait() != 0:
                raise SystemExit(f"Spack exited with {process.returncode}")
            return json.loads(self.answer.read_bytes())

        return wait


class Ended(NamedTuple):
    # None if it was still waiting or working. 128 is added to a signal's number.
    status: int | None
    output: str


class Session:
    """One package, loaded with its run-time dependencies and nothing of the image's modules."""

    def __init__(
        self, node: NodeToSurvey, loaded: dict[str, Any], scratch: Path, confine: str | None
    ) -> None:
        """`confine` names the store where no container protects it."""
        self.node = node
        self.loaded = loaded
        self.scratch = scratch
        self.environment = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(scratch),
            "TMPDIR": str(scratch),
            "TERM": "dumb",
            "PYTHONDONTWRITEBYTECODE": "1",
            "SPACK_AGENT_EXTERNALS": " ".join(node["externals"]),
            **{name: it for name, it in os.environ.items() if name.startswith(MPI_VARIABLES)},
            **loaded["environment"],
        }
        self.environment = without_the_images_modules(self.environment)
        self.launcher: list[str] = []
        self.is_confined = True
        if confine:
            home = Path.home()
            home = home if home.is_dir() and home not in scratch.parents else Path(confine)
            self.launcher = [*CONFINED, "sh", "-c", READ_ONLY, "sh", confine, str(home)]
            self.is_confined = self.run(["true"], busy=10, idle=10).status == 0
            self.launcher = self.launcher if self.is_confined else []

    def interpreter(self, name: str) -> str | None:
        """The command of `python`, `perl` or `r`, if it is a run-time dependency."""
        found: str | None = self.loaded.get("interpreters", {}).get(name)
        return found

    def run(
        self,
        argv: list[str],
        busy: float,
        idle: float = IDLE,
        variables: dict[str, str] | None = None,
        may_wait: bool = False,
    ) -> Ended:
        """Runs a command in an empty directory, for up to `busy` seconds of CPU or `idle` of none.

        Counting CPU time gives the same answer on a loaded machine. With `may_wait`, its input is
        open and silent, in place of empty.
        """
        with tempfile.TemporaryFile() as output:
            try:
                process = subprocess.Popen(
                    self.launcher + argv,
                    cwd=tempfile.mkdtemp(dir=self.scratch),
                    env={**self.environment, **(variables or {})},
                    stdin=subprocess.PIPE if may_wait else subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                return Ended(126, str(error.strerror))
            with process:
                status = watch(process, busy, idle, lambda: output.tell() > OUTPUT_LIMIT)
                for member in members(process.pid):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(member, signal.SIGKILL)
                process.kill()
            output.seek(max(0, output.tell() - 4000))
            return Ended(status, output.read(4000).decode(errors="replace"))


def without_the_images_modules(environment: dict[str, str]) -> dict[str, str]:
    """Adds what `image/hide.sh` sets, which the expectations share."""
    script = '. "$0" && env -0'
    variables = {**environment, "SPACK_AGENT_IMAGE": str(HERE / "image")}
    dump = subprocess.run(
        ["/bin/sh", "-c", script, str(HERE / "image/hide.sh")],
        env=variables,
        stdout=subprocess.PIPE,
        check=True,
    )
    entries = (os.fsdecode(entry).partition("=") for entry in dump.stdout.split(b"\0"))
    return {name: value for name, _, value in entries if name not in ("", "PWD", "OLDPWD")}


def watch(
    process: subprocess.Popen[bytes], busy: float, idle: float, has_said_enough: Callable[[], bool]
) -> int | None:
    began = active = time.monotonic()
    most = 0.0
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = process.wait(0.05)
            return status if status >= 0 else 128 - status
        states = members(process.pid).values()
        now, used = time.monotonic(), sum(seconds for _, seconds in states)
        if used > most or any(is_working for is_working, _ in states):
            active, most = now, max(most, used)
        if now - active > idle or most > busy or now - began > 20 * busy or has_said_enough():
            return None


def members(session: int) -> dict[int, tuple[bool, float]]:
    """Each process of a session: whether it is running or on the disk, and its seconds of CPU."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            fields = Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].split()
            if int(fields[3]) == session:
                ticks = sum(map(int, fields[11:15]))
                found[int(pid)] = (fields[0] in (b"R", b"D"), ticks / os.sysconf("SC_CLK_TCK"))
    return found
