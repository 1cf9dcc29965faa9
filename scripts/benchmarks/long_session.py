"""One `chat` of 10,000 turns with a scripted model: its time for each turn, and its requests' size.

Usage: scripts/bench long-session [TURNS]
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from workshop import program, show

WINDOW, BYTES_PER_TOKEN = 32_000, 3
PARTS = 10
# How much longer a late turn may take than an early one.
MOST_GROWTH = 1.5
# For each turn: when it began, the agent's CPU seconds and memory by then, and its largest request.
turns: list[tuple[float, float, int, int]] = []


class ScriptedModel(BaseHTTPRequestHandler):
    """Calls one real tool in each turn, and then answers."""

    agent: subprocess.Popen[bytes]

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        delta: dict[str, object] = {"content": f"Answer {len(turns)}. " + "Some words. " * 20}
        if b'"role":"tool"' in body[body.rindex(b'"role":') :]:
            turns[-1] = (*turns[-1][:3], max(turns[-1][3], len(body)))
        else:
            turns.append((time.perf_counter(), *usage(self.agent.pid), len(body)))
            # Every tenth result is the manual, which is long enough to be trimmed.
            arguments = '{"skill": "jets"}' if len(turns) % 10 else "{}"
            function = {"name": "describe_skill", "arguments": arguments}
            delta = {"tool_calls": [{"index": 0, "id": f"c{len(turns)}", "function": function}]}
        chunk = json.dumps({"choices": [{"delta": delta, "finish_reason": "stop"}]})
        head = "HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"
        self.wfile.write(f"{head}data: {chunk}\n\ndata: [DONE]\n\n".encode())


def usage(pid: int) -> tuple[float, int]:
    """CPU seconds and resident bytes."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ticks = int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK"), int(fields[21]) * os.sysconf("SC_PAGE_SIZE")


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    server = HTTPServer(("127.0.0.1", 0), ScriptedModel)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as directory:
        patch, typed = Path(directory, "patch.toml"), Path(directory, "typed")
        patch.write_text(f"[plugins]\nbudget.window = {WINDOW}\nprovider.api_key_env = ''\n")
        typed.write_text("".join(f"Tell me of data/run-{n}.hepmc\n" for n in range(count)))
        argv = [program().removesuffix("spack-agent") + "pkg-assistant", "chat"]
        argv += [f"--workspace={directory}", f"--patch={patch}"]
        argv += [f"--base-url=http://127.0.0.1:{server.server_port}/v1"]
        with typed.open() as lines:
            quiet = subprocess.DEVNULL
            ScriptedModel.agent = subprocess.Popen(argv, stdin=lines, stdout=quiet, stderr=quiet)
            assert ScriptedModel.agent.wait() == 0
        start = time.perf_counter()
        subprocess.run([*argv, "--resume"], input=b"", capture_output=True, check=True)
        resume = time.perf_counter() - start
        size = Path(directory, "logs/agent/session.sqlite").stat().st_size
    assert len(turns) == count
    times = report(count // PARTS)
    print(f"The log holds {size / 1e6:.0f} MB, and resuming it takes {resume:.1f} s.")
    assert max(turn[3] for turn in turns) <= WINDOW * BYTES_PER_TOKEN
    for name, series in zip(["time", "CPU time"], zip(*times)):
        growth = statistics.median(series[-3:]) / statistics.median(series[:3])
        if growth > MOST_GROWTH:
            sys.exit(f"error: a turn's {name} is not flat: it grew {growth:.2f} times")


def report(step: int) -> list[tuple[float, float]]:
    """Gives each part's wall and CPU milliseconds for a turn."""
    times = []
    rows: list[list[object]] = [
        ["Turns", "Median ms", "CPU ms", "CPU, of the first", "Largest request", "Memory, MB"]
    ]
    first = 0.0
    for start in range(0, step * PARTS, step):
        part = turns[start : start + step]
        wall = statistics.median(b[0] - a[0] for a, b in zip(part, part[1:])) * 1000
        cpu = (part[-1][1] - part[0][1]) / (step - 1) * 1000
        first = first or cpu
        times.append((wall, cpu))
        share = max(turn[3] for turn in part) / (WINDOW * BYTES_PER_TOKEN)
        figures = [f"{wall:.1f}", f"{cpu:.1f}", f"{cpu / first:.2f}", f"{share:.0%} of the window"]
        rows.append([f"{start + 1} to {start + step}", *figures, part[-1][2] // 10**6])
    show(rows)
    return times


if __name__ == "__main__":
    main()
