"""The time and memory of `explain` on huge logs, against `rg -c` with the same patterns."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from workshop import FIXTURES, TOP, program, show

GIGABYTE = 10**9
FAILURE = (FIXTURES / "failure-logs/link/stage.log").read_bytes()
ROUNDS = 3
MAX_RATIO, MAX_MEGABYTES = 2, 64


def main() -> None:
    missed = []
    rows: list[list[object]] = [["Log", "rg -c, s", "explain, s", "Ratio", "explain, MB"]]
    with tempfile.TemporaryDirectory() as directory:
        patterns, log = Path(directory, "patterns"), Path(directory, "log")
        patterns.write_text("\n".join(all_patterns()))
        for name, filler, size in [
            ("1 GB of real build output", build_output(), GIGABYTE),
            ("one line of 100 MB", b"x = error; " * 1000, GIGABYTE // 10),
            ("1 GB of invalid UTF-8", (bytes(range(128, 256)) + b"\n") * 1000, GIGABYTE),
        ]:
            with log.open("wb") as file:
                for _ in range(size // len(filler)):
                    file.write(filler)
                file.write(b"\n" + FAILURE)
            rg = [measure(["rg", "-c", "--text", "-f", patterns, log]) for _ in range(ROUNDS)]
            ours = [measure([program(), "explain", "--json", log]) for _ in range(ROUNDS)]
            (theirs, _, _), (mine, peak, output) = min(rg), min(ours)
            assert json.loads(output)["category"] == "link", output
            rows.append([name, f"{theirs:.2f}", f"{mine:.2f}", f"{mine / theirs:.1f}", peak])
            if peak >= MAX_MEGABYTES or (size == GIGABYTE and mine / theirs > MAX_RATIO):
                missed.append(name)
    show(rows, missed)


def all_patterns() -> list[str]:
    """Those that are matched against a log, which the patterns of versions are not."""
    files = (TOP / "src/diagnosis/patterns").glob("*.toml")
    text = "\n".join(file.read_text() for file in files if file.name != "versions.toml")
    return [found for _, found in re.findall(r"^pattern = ('''|')(.+)\1$", text, re.M)]


def build_output() -> bytes:
    """All that the recorded builds printed, apart from Spack's own lines and the errors."""
    logs = sorted(FIXTURES.glob("failure-logs/*/stage.log"))
    lines = [line for log in logs for line in log.read_bytes().splitlines(keepends=True)]
    fatal = re.compile(rb"^==>|^Command exited|\*\*\*|[Ee]rror:|Error |Killed|Traceback|No space")
    return b"".join(line for line in lines if not fatal.search(line))


def measure(argv: list[str | Path]) -> tuple[float, int, bytes]:
    """Seconds, peak megabytes and output."""
    start = time.perf_counter()
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, argv
    return time.perf_counter() - start, usage.ru_maxrss * 1024 // 10**6, output


if __name__ == "__main__":
    main()
