"""What the controller itself costs: for each job, for `status`, and while a build runs."""

from __future__ import annotations

import contextlib
import json
import os
import pty
import re
import shutil
import statistics
import subprocess
import threading
import time
from pathlib import Path

from workshop import TOP, Workshop, podman_run, program, seconds, show, workshop

BARE = {"podman": "podman run --rm", "apptainer": "apptainer exec"}
ROUNDS = 5
FEW, MANY = 2, 22
TRIVIAL = f'printf "event %s done\\n" {" ".join(map(str, range(MANY)))}; echo >"$0"'
WATCHED_SECONDS = 30
# About what a parallel make prints, for longer than it is watched.
TALKATIVE_BUILD = f"""
    depends_on("cxx", type="build")

    @run_before("build")
    def talk(self):
        import time

        print("the long build begins", flush=True)
        for number in range({WATCHED_SECONDS + 10} * 50):
            print(f"[ 42%] Building CXX object src/CMakeFiles/part{{number}}.cpp.o", flush=True)
            time.sleep(0.02)
"""


def main() -> None:
    with workshop() as shop:
        shop.aim_at("zlib")
        jobs = {name: job_times(shop, name) for name in BARE}
        plain, terminal = (watch_a_build(shop, on_terminal) for on_terminal in (False, True))
    figures = [
        *(
            (f"a trivial job, of `{BARE[it]}`", ours / bare, 1.2)
            for it, (bare, ours) in jobs.items()
        ),
        ("`status` during a build, ms", max(plain["status"], terminal["status"]), 20),
        ("during a build, % of a core", plain["cpu"], 1),
        ("the same on a terminal", terminal["cpu"], 1),
        ("peak memory, MB", max(plain["memory"], terminal["memory"]), 50),
    ]
    rows = [(what, f"{value:.2f}", most) for what, value, most in figures]
    for name, (bare, ours) in jobs.items():
        print(f"a job: {ours:.3f} s; `{BARE[name]}`: {bare:.3f} s")
    print(f"Podman's service during a build: {plain['service']:.0f} MB\n")
    missed = [what for what, value, most in figures if value > most]
    show([("What", "Measured", "At most"), *rows], missed)


def job_times(shop: Workshop, backend: str) -> tuple[float, float]:
    """Seconds for the bare command, and for one more shard of a run that has one at a time."""

    def assistant(*args: str) -> None:
        argv = [str(Path(program()).with_name("pkg-assistant")), *args, "--quiet"]
        argv += [f"--backend={backend}", f"--workspace={backend}"]
        done = subprocess.run(argv, cwd=shop.directory, env=shop.environment, capture_output=True)
        assert done.returncode == 0, done.stderr

    assistant("skill", "new", "trivial")
    manifest = shop.directory / backend / "skills/trivial/skill.yaml"
    command = "command: " + json.dumps(["sh", "-c", TRIVIAL, "{{ output }}"])
    # With no completion extractor, a shard is one job.
    text = re.sub("(?m)^completion:\n.*\n", "", manifest.read_text())
    manifest.write_text(re.sub("(?m)^command: .*", lambda _: command, text))
    (shop.directory / "input").write_text("".join(f"{event} 1\n" for event in range(MANY)))
    job = ["--skill=trivial", "--input=input", "--cpus=1"]
    assistant("plan", *job)

    def run(shards: int) -> float:
        return seconds(lambda: assistant("run", *job, f"--shards={shards}"))

    run(FEW)
    record = shop.directory / backend / "runs/trivial/reports/run_record.json"
    image = json.loads(record.read_text())["shards"][0]["attempts"][0]["image"]

    def direct() -> None:
        command = ["sh", "-c", TRIVIAL, "/tmp/out"]
        root = shop.directory / "cache/spack-agent/apptainer/images" / image / "root"
        bare = [
            "apptainer",
            "exec",
            "--userns",
            "--containall",
            "--net",
            "--network=none",
            str(root),
        ]
        for _ in range(MANY - FEW):
            if backend == "podman":
                podman_run("--network=none", image, *command).check_returncode()
            else:
                subprocess.run([*bare, *command], capture_output=True, check=True)

    rounds = [(seconds(direct), run(MANY) - run(FEW)) for _ in range(ROUNDS)]
    bare, ours = (statistics.median(times) / (MANY - FEW) for times in zip(*rounds))
    return bare, ours


def watch_a_build(shop: Workshop, on_terminal: bool) -> dict[str, float]:
    project = shop.directory / f"heatrod-{on_terminal}"
    shutil.copytree(TOP / "examples/heatrod", project)
    with next(project.glob("packages/**/package.py")).open("a") as recipe:
        # A recipe of its own, or the second would be built already.
        recipe.write(f"{TALKATIVE_BUILD}\n    on_terminal = {on_terminal}\n")
    with (project / "spack-agent.toml").open("a") as settings:
        settings.write('\n[runner]\nnetwork = "none"\n')
    agent = [program(), f"--config={project}/spack-agent.toml"]

    reader, writer = pty.openpty() if on_terminal else os.pipe()
    environment = {**shop.environment, "TERM": "xterm"}
    controller = subprocess.Popen([*agent, "run"], env=environment, stdout=writer, stderr=writer)
    os.close(writer)
    threading.Thread(target=drain, args=(reader,), daemon=True).start()
    log = project / ".spack-agent/work/01/logs/build.log"
    while not (log.exists() and "the long build begins" in log.read_text()):
        assert controller.poll() is None, "the build ended before it began to talk"
        time.sleep(0.2)

    family = descendants(controller.pid)
    before, start = cpu_seconds(family), time.monotonic()
    time.sleep(WATCHED_SECONDS)
    cpu = 100 * (cpu_seconds(family) - before) / (time.monotonic() - start)

    def status() -> None:
        assert b"running" in subprocess.check_output([*agent, "status"], env=environment)

    figures = {
        "cpu": cpu,
        "status": 1000 * statistics.median(seconds(status) for _ in range(51)),
        "memory": peak_megabytes(controller.pid),
        "service": max(map(peak_megabytes, family[1:])),
    }
    assert controller.wait() == 0
    return figures


def drain(descriptor: int) -> None:
    # A terminal whose program has ended gives an error in place of an end.
    with contextlib.suppress(OSError), open(descriptor, "rb", buffering=0) as file:
        while file.read(1 << 16):
            pass


def descendants(pid: int) -> list[int]:
    """A process and all below it, which includes Podman's service and no container."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in lists for child in file.read_text().split()]
    return [pid, *(below for child in children for below in descendants(child))]


def cpu_seconds(pids: list[int]) -> float:
    """From the scheduler's own count for each thread, since ticks miss short wake-ups."""
    threads = [file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    assert threads, "this kernel keeps no scheduler statistics"
    return sum(int(file.read_text().split()[0]) for file in threads) / 1e9


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


if __name__ == "__main__":
    main()
