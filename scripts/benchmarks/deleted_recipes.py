"""Deletes real packages' recipes, one at a time, and counts how many install all the same.

Each must pass a whole verification: a compiled one with its main program or library present, and a
Python, R or Perl package with its modules loaded. Those are also held to upstream's dependencies.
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

from vendored import vendored
from workshop import CACHE, Workshop, archive, show, table, workshop

# The share of each kind that must be verified. For `MODULES`, also of upstream's dependencies.
TARGETS = {"C": 0.8, "Python": 0.9, "R": 0.9, "Perl": 0.9, "Cargo": 1.0, "Go": 1.0}
MODULES = ["Python", "R", "Perl"]
EXTERNALS = {"R": ["r"], "Cargo": ["rust"], "Go": ["go"]}


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench deleted-recipes", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="PACKAGE", help="only these")
    add("--kind", nargs="+", choices=TARGETS, default=list(TARGETS), help="only of these kinds")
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
        "goal.expect_files": [row["installs"]] if "installs" in row else [],
        "runner.externals": EXTERNALS.get(row["kind"], []),
        "runner.spack_config": "site",
        # Cargo fetches the crates.
        "runner.network": "host" if row["kind"] == "Cargo" else "none",
        "runner.toolchain": options.toolchain,
        "runner.max_iterations": options.max_iterations,
    }
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
    agent = options.agent.read_text() if options.agent else '[agent]\nkind = "rules"\n'
    (shop.directory / "spack-agent.toml").write_text("".join(lines) + agent)


def attempt(shop: Workshop, row: dict[str, str], options: argparse.Namespace) -> Any:
    """The status of one run. The recipe is put back afterwards, since others may depend on it."""
    configure(shop, row, options)
    file = vendored(row) if row["kind"] == "Go" else archive(row)
    source = shop.directory / "source"
    shop.agent("cache", "add", str(file))
    shutil.rmtree(source)
    source.mkdir()
    subprocess.run(["tar", "-xf", file, "-C", source, "--strip-components=1"], check=True)

    directory = shop.recipe(name_of(row)).parent
    if not options.repair:
        shutil.rmtree(directory)
    # A run may end in an error, as when a rule adds a package whose archive is not here.
    run = shop.attempt("run")
    if run.returncode == 1:
        print(run.stderr, file=sys.stderr)
    status = shop.agent("status") if run.returncode == 1 else json.loads(run.stdout)
    if options.save:
        saved = options.save / name_of(row)
        saved.mkdir(parents=True, exist_ok=True)
        (saved / "status.json").write_text(json.dumps(status, indent=2))
        for kept in [*directory.glob("package.py"), *shop.directory.glob(".spack-agent/step_*")]:
            if kept.is_file():
                shutil.copy(kept, saved)
    status["text"] = "".join(it.read_text() for it in directory.glob("package.py"))
    shutil.rmtree(directory, ignore_errors=True)
    original = CACHE / "upstream/spack-packages" / directory.relative_to(shop.packages)
    # With new times, so that Spack indexes it again.
    shutil.copytree(original, directory, copy_function=shutil.copy)
    return status


def prepare(shop: Workshop, rows: list[dict[str, str]], modules: list[dict[str, str]]) -> None:
    """Caches the modules' archives. Of a Debian one, Spack must prefer the version that is here."""
    shop.aim_at(rows[0]["spec"])
    # This builds the image, which fetching an archive needs.
    shop.agent("config", "--dag")
    versions = {
        name_of(row): {"prefer": ["@=" + row["spec"].partition("@")[2]]}
        for row in modules
        if row["debian_source"]
    }
    (shop.directory / "site").mkdir(exist_ok=True)
    (shop.directory / "site/packages.yaml").write_text(json.dumps({"packages": versions}))
    if any(row["kind"] in MODULES for row in rows):
        shop.agent("cache", "add", *(str(archive(row)) for row in modules))


def requirements(shop: Workshop, specs: list[str]) -> dict[str, set[str]]:
    home = shop.stock_python("stock_requirements.py", specs)
    found = json.loads((home / "requirements.json").read_text())
    return {spec: set(names) for spec, names in found.items()}


def compare(shop: Workshop, rows: list[dict[str, str]], statuses: list[Any]) -> None:
    """Gives each module's status upstream's dependencies, and those of the recipe that was left."""
    pairs = [(row, it) for row, it in zip(rows, statuses) if row["kind"] in MODULES]
    specs = [row["spec"] for row, _ in pairs]
    upstream = requirements(shop, specs)
    for row, status in pairs:
        recipe = shop.recipe(name_of(row))
        if status["text"]:
            recipe.write_text(status["text"])
        else:
            shutil.rmtree(recipe.parent)
    own = requirements(shop, specs)
    for row, status in pairs:
        status["required"], status["declared"] = upstream[row["spec"]], own[row["spec"]]
        left_out = sorted(status["required"] - status["declared"])
        if left_out:
            print(row["spec"], "has no", *left_out, file=sys.stderr)


def score(rows: list[dict[str, str]], statuses: list[Any]) -> None:
    """The table by kind. Python, R and Perl count together towards their target."""
    lines: list[list[object]] = [["Kind", "Verified", "Upstream's dependencies", "Others"]]
    missed = []
    groups = {it: [it] for it in TARGETS} | {"Python, R and Perl": MODULES}
    for name, kinds in groups.items():
        own = [it for row, it in zip(rows, statuses) if row["kind"] in kinds]
        if not own:
            continue
        verified = sum(it["state"] == "verified" for it in own)
        sets = [(it["required"], it["declared"]) for it in own if "required" in it]
        required = sum(len(theirs) for theirs, _ in sets)
        found = sum(len(theirs & ours) for theirs, ours in sets)
        others = sum(len(ours - theirs) for theirs, ours in sets)
        counts = [f"{found} of {required}", others] if sets else ["", ""]
        lines.append([name, f"{verified} of {len(own)}", *counts])
        target = TARGETS[kinds[0]]
        is_short = verified < target * len(own) or found < target * required
        if is_short and name not in MODULES:
            missed.append(f"{target:.0%} of {name}")
    show(lines, missed)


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
    modules = table("drafted-modules.tsv")
    rows = [{**row, "kind": "C"} for row in table("real-packages.tsv")] + modules
    rows += table("drafted-programs.tsv")
    rows = [row for row in rows if row["kind"] in options.kind]
    unknown = set(options.names) - set(map(name_of, rows))
    if unknown:
        print(f"error: the tables have no {', '.join(sorted(unknown))}", file=sys.stderr)
        return 1
    rows = [row for row in rows if not options.names or name_of(row) in options.names]

    statuses = []
    results: list[list[object]] = [
        ["Spec", "Result", "Attempts", "Model calls", "Tokens", "Seconds"]
    ]
    with workshop() as shop:
        prepare(shop, rows, modules)
        for row in rows:
            start = time.perf_counter()
            status = attempt(shop, row, options)
            statuses.append(status)
            counts = [len(status["attempts"]), status["model_calls"], tokens(status)]
            elapsed = round(time.perf_counter() - start)
            results.append([row["spec"], status["state"], *counts, elapsed])
            print(*results[-1], status["reason"] or "", file=sys.stderr, flush=True)
        if any(row["kind"] in MODULES for row in rows):
            compare(shop, rows, statuses)
    show(results)
    print()
    summarise(statuses)
    print()
    score(rows, statuses)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
