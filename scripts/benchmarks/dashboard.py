"""How the dashboard fares in headless Chromium with a log of 1 GB, and with 2,000 cells."""

from __future__ import annotations

import contextlib
import json
import os
import re
import statistics
import subprocess
import tempfile
import urllib.request
from pathlib import Path
from typing import Any, Iterator

import stored_lists
from explain import GIGABYTE, build_output
from workshop import TOP, program, show

RUN = "20260101-000000000-verify-0000"
CAUSE = b"main.c:1:1: error: this is the cause\n"
ROUNDS = 7
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# Milliseconds from the start of loading the page until an element has been painted.
WAIT = """
const [selector, done] = arguments;
const look = () => document.querySelector(selector)
  ? requestAnimationFrame(() => setTimeout(() => done(performance.now())))
  : setTimeout(look, 2);
look();
"""
FETCHED = (
    "return performance.getEntriesByType('resource').reduce((n, it) => n + it.transferSize, 0)"
)

# Milliseconds for one poll, from its first request to the new layout, and the bytes of its answers.
POLL = """
const done = arguments[0];
performance.clearResourceTimings();
const began = performance.now();
new MutationObserver((_, observer) => {
  observer.disconnect();
  document.body.offsetHeight;
  const sizes = performance.getEntriesByType("resource").map((it) => it.encodedBodySize);
  done([performance.now() - began, sizes.reduce((a, b) => a + b, 0)]);
}).observe(document.querySelector(".figures"), { subtree: true, characterData: true });
dispatchEvent(new HashChangeEvent("hashchange"));
"""
# The page polls only while it is visible, so this leaves the polls to the benchmark.
HIDE = "Object.defineProperty(document, 'hidden', { value: true })"
CELLS = (200, 2000)


def main() -> None:
    logs()
    print()
    lists()


def lists() -> None:
    """Opens a running entry, ends one more of its cells, and polls."""
    rows: list[list[object]] = [
        ["Running", "Cells", "Opens, ms", "Poll, ms", "Poll, kB", "Whole entry, kB"]
    ]
    with chromium() as tab:
        for kind in stored_lists.Verification, stored_lists.Campaign:
            for cells in CELLS:
                with tempfile.TemporaryDirectory() as cache:
                    stored = kind(Path(cache), cells)
                    for number in range(ROUNDS, stored.length):
                        stored.end(number)
                    rows.append([kind.__name__.lower(), cells, *polling(tab, cache, stored)])
    show(rows)


def polling(tab: str, cache: str, stored: stored_lists.Stored) -> list[object]:
    with started([program(), "serve", "--port=0"], cache, r"http\S+") as url:
        origin, token = url.split("#token=")
        call(f"{tab}/url", {"url": url})
        opens, _ = opening(tab, f"{origin}#/{stored.path}", ".pick")
        call(f"{tab}/execute/sync", {"script": HIDE, "args": []})
        polls = []
        for number in range(ROUNDS):
            stored.end(number)
            polls.append(call(f"{tab}/execute/async", {"script": POLL, "args": []}))
        milliseconds, sent = (statistics.median(column) for column in zip(*polls))
        headers = {"authorization": f"Bearer {token}"}
        with DIRECT.open(
            urllib.request.Request(f"{origin}api/v1/{stored.path}", None, headers)
        ) as it:
            whole = len(it.read())
        call(f"{tab}/url", {"url": "about:blank"})
    return [round(opens), round(milliseconds), f"{sent / 1000:.1f}", whole // 1000]


def logs() -> None:
    rows: list[list[object]] = [["Opens at", "100 kB, ms", "1 GB, ms", "Ratio", "1 GB, kB fetched"]]
    with tempfile.TemporaryDirectory() as cache:
        run = Path(cache, "spack-agent/runs", RUN)
        cells = [cell(run / "small", 100_000), cell(run / "large", GIGABYTE)]
        (run / "report.json").write_text(json.dumps({"schema_version": 1, "results": cells}))
        with started([program(), "serve", "--port=0"], cache, r"http\S+") as url, chromium() as tab:
            call(f"{tab}/url", {"url": url})
            page = f"{url.split('#')[0]}#/verifications/{RUN}"
            for label, log in [("the cause, half-way", "build.log"), ("the end", "all.log")]:
                small, _ = opening(tab, f"{page}?log=small/logs/{log}")
                large, fetched = opening(tab, f"{page}?log=large/logs/{log}")
                rows.append([label, round(small), round(large), f"{large / small:.1f}", fetched])
    show(rows)


def cell(work: Path, size: int) -> dict[str, object]:
    """Writes a failed cell's logs from real build output, and gives its record."""
    output = build_output()
    filler = output[: output.rindex(b"\n", 0, 50_000) + 1]
    times = size // 2 // len(filler)
    log = work / "logs/build.log"
    log.parent.mkdir(parents=True)
    with log.open("wb") as file:
        file.writelines([filler] * times + [CAUSE] + [filler] * times)
    os.link(log, log.with_name("all.log"))
    place = {"line": filler.count(b"\n") * times + 1, "offset": len(filler) * times}
    files = {"work": str(work), "log": str(log), "place": place}
    return {"spec": work.name, "toolchain": "gcc", "outcome": "failed", **files}


def opening(tab: str, url: str, selector: str = ".line") -> tuple[float, int]:
    """The median milliseconds, and the kilobytes of the whole page."""
    times = []
    for _ in range(ROUNDS):
        call(f"{tab}/url", {"url": "about:blank"})
        call(f"{tab}/url", {"url": url})
        times.append(call(f"{tab}/execute/async", {"script": WAIT, "args": [selector]}))
    fetched = call(f"{tab}/execute/sync", {"script": FETCHED, "args": []})
    return statistics.median(times), fetched // 1000


@contextlib.contextmanager
def started(argv: list[str], cache: str, pattern: str) -> Iterator[str]:
    """Runs a server, and gives the first thing it prints that matches."""
    environment = {**os.environ, "XDG_CACHE_HOME": cache}
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stdout
        try:
            yield next(found[0] for line in process.stdout if (found := re.search(pattern, line)))
        finally:
            process.terminate()


@contextlib.contextmanager
def chromium() -> Iterator[str]:
    arguments = (TOP / "tests/it/dashboard/chromium.txt").read_text().splitlines()
    arguments += ["--no-sandbox"] if os.geteuid() == 0 else []
    wanted = {"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": arguments}}}}
    driver, announcement = ["chromedriver", "--port=0"], r"(?<=successfully on port )\d+"
    with tempfile.TemporaryDirectory() as cache, started(driver, cache, announcement) as port:
        sessions = f"http://127.0.0.1:{port}/session"
        tab = f"{sessions}/{call(sessions, wanted)['sessionId']}"
        try:
            yield tab
        finally:
            call(tab, {}, "DELETE")


def call(url: str, body: object, method: str = "POST") -> Any:  # noqa: ANN401
    request = urllib.request.Request(url, json.dumps(body).encode(), method=method)
    with DIRECT.open(request) as response:
        return json.load(response)["value"]


if __name__ == "__main__":
    main()
