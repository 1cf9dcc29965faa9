"""Replays build fixes from upstream's history through `spack-agent run`, with no model.

Usage: scripts/bench replay-fixes [PACKAGE...]
The rows are in tests/fixtures/updates/fixes.tsv. Each starts from the recipe before its commit, or
from today's without the lines that `undo` matches. Those include the patches that are downloaded.
A row whose recipe passes as it is does not count. The older Pythons that a ceiling asks for are
externals from conda-forge, by micromamba; with a network, Spack would build them.
"""

from __future__ import annotations

import difflib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from replay_updates import Row, add_dependencies, new_archive, rewound
from workshop import Workshop, show, table, workshop

IMAGES_PYTHON = "@3.13"
PYTHONS = ("3.11", "3.12")
TARGET = 0.7


def offer_pythons(shop: Workshop) -> dict[str, object]:
    """Declares the older Pythons as a site's externals. Returns the settings that bring them in."""
    tree, externals = Path(os.environ["target"], "tmp/pythons"), []  # noqa: SIM112
    for series in PYTHONS:
        prefix = tree / series
        if not prefix.exists():
            create = ["micromamba", "create", "--yes", "--quiet", f"--prefix={prefix}"]
            # With pip would come a setuptools that no recipe has asked for.
            bare = {**os.environ, "MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY": "false"}
            source = ["--override-channels", "--channel=conda-forge", f"python={series}"]
            subprocess.run([*create, *source], env=bare, check=True, stdout=sys.stderr)
        version = subprocess.check_output([prefix / "bin/python3", "--version"], text=True)
        externals.append({"spec": f"python@{version.split()[1]}", "prefix": str(prefix)})
    site = shop.directory / "site"
    site.mkdir(exist_ok=True)
    # Spack would otherwise take one of these before a ceiling asks for it.
    python = {"externals": externals, "prefer": [IMAGES_PYTHON]}
    (site / "packages.yaml").write_text(json.dumps({"packages": {"python": python}}))
    return {"runner.spack_config": "site", "runner.mounts": [str(tree)]}


def replay(shop: Workshop, row: Row, file: Path, site: dict[str, object]) -> Any:
    """The status of a run on the recipe as it was, with the lines that the run `added`."""
    spec = f"{row['package']}@={row['version']} {row['options']}".strip()
    shop.aim_at(spec, {"runner.toolchain": row["toolchain"], **site})
    shop.agent("cache", "add", str(file))
    with rewound(shop, row) as own:
        before = (own / "package.py").read_text()
        add_dependencies(shop, [spec])
        result = shop.attempt("run")
        # Only the repaired recipe tells which archives it needs, such as an older setuptools.
        if result.returncode == 1:
            add_dependencies(shop, [spec])
            status = shop.agent("run", "--resume")
        else:
            status = json.loads(result.stdout)
        after = (own / "package.py").read_text()
    lines = difflib.ndiff(before.splitlines(), after.splitlines())
    status["added"] = [it[2:] for it in lines if it.startswith("+ ")]
    print(spec, status["state"], status["reason"] or "", file=sys.stderr)
    print(*status["added"], sep="\n", file=sys.stderr, flush=True)
    return status


def summarize(rows: list[Row], statuses: dict[str, Any]) -> None:
    lines: list[list[object]] = [["Spec", "Upstream's fix", "Result", "Plans", "Lines added"]]
    failing = repaired = 0
    for row in rows:
        cells: list[object] = ["not run, since the archive has gone", "", ""]
        status = statuses.get(row["package"])
        if status and status["attempts"][0]["outcome"] == "passed":
            cells[0] = "passes as it is"
        elif status:
            failing += 1
            repaired += status["state"] == "verified" and not status["model_calls"]
            plans = sum(bool(it["planner"]) for it in status["attempts"])
            cells = [status["state"], plans, len(status["added"])]
        lines.append([f"{row['package']}@{row['version']}", row["kind"], *cells])
    lines.append(["Those that fail", "", f"{repaired} of {failing} verified", "", ""])
    show(lines, ["too few are verified"] if repaired < TARGET * failing else [])


def main(names: list[str]) -> None:
    rows = table("updates/fixes.tsv")
    unknown = set(names) - {it["package"] for it in rows}
    if unknown:
        raise SystemExit(f"there is no fix of {min(unknown)} to replay")
    rows = [it for it in rows if it["package"] in names or not names]
    statuses = {}
    with workshop() as shop:
        # This builds the image, which fetching an archive needs.
        shop.agent("config", "--dag")
        site = offer_pythons(shop)
        for row in rows:
            if file := new_archive(row):
                statuses[row["package"]] = replay(shop, row, file, site)
    if not statuses:
        raise SystemExit("none of the archives can be had")
    summarize(rows, statuses)


if __name__ == "__main__":
    main(sys.argv[1:])
