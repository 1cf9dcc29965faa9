"""Deletes real packages' recipes, one at a time, and counts how many install all the same.

Each must pass a whole verification, with its main program or library present.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from workshop import CACHE, Workshop, archive, show, table, workshop

TARGET = 0.8


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench deleted-recipes", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="PACKAGE", help="only these, of real-packages.tsv")
    add("--agent", type=Path, metavar="FILE", help="a TOML file with only an [agent] table")
    add("--toolchain", choices=["gcc", "clang"], default="gcc")
    add("--max-iterations", type=int, default=5, metavar="N")
    add("--repair", action="store_true", help="keep upstream's recipes, and only repair them")
    add("--save", type=Path, metavar="DIR", help="keep each recipe, status and log here")
    return parser.parse_args(argv)


def name_of(row: dict[str, str]) -> str:
    return row["spec"].partition("@")[0]


def configure(shop: Workshop, row: dict[str, str], options: argparse.Namespace) -> None:
    settings = {
        "workspace.source_repository": "source",
        "workspace.writable_repository": "packages",
        "goal.spec": row["spec"],
        # With no network, its last part picks the archive among those that were added.
        "goal.url": f"https://archives.invalid/{row['file']}",
        "goal.expect_files": [row["installs"]],
        "runner.network": "none",
        "runner.toolchain": options.toolchain,
        "runner.max_iterations": options.max_iterations,
    }
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
    agent = options.agent.read_text() if options.agent else '[agent]\nkind = "rules"\n'
    (shop.directory / "spack-agent.toml").write_text("".join(lines) + agent)


def attempt(shop: Workshop, row: dict[str, str], options: argparse.Namespace) -> Any:
    """The status of one run. The recipe is put back afterwards, since others may depend on it."""
    configure(shop, row, options)
    file, source = archive(row), shop.directory / "source"
    shop.agent("cache", "add", str(file))
    shutil.rmtree(source)
    source.mkdir()
    subprocess.run(["tar", "-xf", file, "-C", source, "--strip-components=1"], check=True)

    directory = shop.recipe(name_of(row)).parent
    if not options.repair:
        shutil.rmtree(directory)
    status = shop.agent("run")
    if options.save:
        saved = options.save / name_of(row)
        saved.mkdir(parents=True, exist_ok=True)
        (saved / "status.json").write_text(json.dumps(status, indent=2))
        for kept in [*directory.glob("package.py"), *shop.directory.glob(".spack-agent/step_*")]:
            if kept.is_file():
                shutil.copy(kept, saved)
    shutil.rmtree(directory, ignore_errors=True)
    original = CACHE / "upstream/spack-packages" / directory.relative_to(shop.packages)
    # With new times, so that Spack indexes it again.
    shutil.copytree(original, directory, copy_function=shutil.copy)
    return status


def tokens(status: Any) -> int:
    return int(status["usage"]["input_tokens"] + status["usage"]["output_tokens"])


def summarise(statuses: list[Any]) -> None:
    """How many had installed by each attempt, and the tokens of all attempts up to it."""
    rows: list[list[object]] = [["By attempt", "Installed", "Share", "Tokens"]]
    for count in range(1, max(len(status["attempts"]) for status in statuses) + 1):
        done = sum(it["state"] == "verified" and len(it["attempts"]) <= count for it in statuses)
        made = [attempt for status in statuses for attempt in status["attempts"][:count]]
        spent = sum(tokens(attempt) for attempt in made if attempt["usage"])
        rows.append([count, f"{done} of {len(statuses)}", f"{done / len(statuses):.0%}", spent])
    show(rows)


def main(argv: list[str]) -> int:
    options = parse(argv)
    rows = table("real-packages.tsv")
    unknown = set(options.names) - set(map(name_of, rows))
    if unknown:
        print(f"error: real-packages.tsv has no {', '.join(sorted(unknown))}", file=sys.stderr)
        return 1
    rows = [row for row in rows if not options.names or name_of(row) in options.names]

    statuses = []
    results: list[list[object]] = [
        ["Spec", "Result", "Attempts", "Model calls", "Tokens", "Seconds"]
    ]
    with workshop() as shop:
        shop.aim_at(rows[0]["spec"])
        # This builds the image, which fetching an archive needs.
        shop.agent("config", "--dag")
        for row in rows:
            start = time.perf_counter()
            status = attempt(shop, row, options)
            statuses.append(status)
            counts = [len(status["attempts"]), status["model_calls"], tokens(status)]
            elapsed = round(time.perf_counter() - start)
            results.append([row["spec"], status["state"], *counts, elapsed])
            print(*results[-1], status["reason"] or "", file=sys.stderr, flush=True)
    show(results)
    print()
    summarise(statuses)
    installed = sum(status["state"] == "verified" for status in statuses)
    return 0 if installed >= TARGET * len(rows) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
