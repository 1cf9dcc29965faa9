"""Replays updates from upstream's history through `spack-agent update --archive`, with no model.

Usage: scripts/bench replay-updates [PACKAGE...]
The rows are in tests/fixtures/updates/upstream.tsv. The sources come from Debian and from pip's
index, and the cached spack-packages must have its history, which the replayed copy lacks. A source
that neither has, such as the patch of aspell, may be put in target/tmp/archives under its SHA-256.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any, Dict, Iterator

from stacks import source_of
from workshop import BUILTIN, CACHE, Workshop, archive, show, table, workshop

Row = Dict[str, str]

UPSTREAM = CACHE / "upstream/spack-packages"
FLAGS = ["--packages=packages", "--network=none"]
# The forms of each recipe that are compared, each in a package repository of that name.
FORMS = ("before", "ours", "upstream")
TARGET = 0.9


def rows() -> list[Row]:
    return table("updates/upstream.tsv")


def git(*args: str) -> bytes:
    return subprocess.run(
        ["git", "-C", str(UPSTREAM), *args], capture_output=True, check=True
    ).stdout


def directory_of(row: Row) -> str:
    return f"{BUILTIN}/packages/{row['package'].replace('-', '_')}"


def write_recipe(row: Row, into: Path, *, is_updated: bool) -> None:
    """Replaces a directory with the row's recipe, as it was before or after upstream's commit."""
    shutil.rmtree(into, ignore_errors=True)
    commit = row["commit"]
    if row["layout"] == "v1":
        shutil.copytree(UPSTREAM / directory_of(row), into)
        if not is_updated and row.get("undo"):
            # Later commits have rewritten these lines, so the row has a pattern for them.
            text, count = re.subn(row["undo"], "", (into / "package.py").read_text(), flags=re.M)
            assert count, f"{row['package']} has nothing to undo"
            (into / "package.py").write_text(text)
        elif not is_updated:
            change = git("diff", f"{commit}^", commit, "--", f"*/{row['package']}/package.py")
            undo = [
                "patch",
                "--reverse",
                "--fuzz=3",
                "--silent",
                "--no-backup-if-mismatch",
                "package.py",
            ]
            subprocess.run(undo, input=change, cwd=into, check=True)
        return
    tree = f"{commit}{'' if is_updated else '^'}:{directory_of(row)}"
    with tarfile.open(fileobj=io.BytesIO(git("archive", tree))) as files:
        files.extractall(into)


def new_archive(row: Row) -> Path | None:
    """The row's archive. None if its source no longer has that very file."""
    with contextlib.suppress(subprocess.CalledProcessError, FileNotFoundError):
        file = archive(row)
        if hashlib.sha256(file.read_bytes()).hexdigest() == row["sha256"]:
            return file
    return None


def add_previous_archive(shop: Workshop, row: Row) -> None:
    old = {**row, "debian_source": row["old_debian_source"], "file": row["old_file"]}
    shop.agent("cache", "add", str(archive(old)))


def add_dependencies(shop: Workshop, specs: list[str]) -> list[str]:
    """Caches what the specs need besides their own archives. Returns the URLs that it lacks."""
    own, files, lacking = [it.split()[0] for it in specs], [], []
    for missing in shop.agent("cache", "missing", *specs, *FLAGS)["archives"]:
        supplied = Path(os.environ["target"], "tmp/archives", missing["sha256"] or "-")  # noqa: SIM112
        if supplied.is_file():
            files.append(str(supplied))
        elif missing["kind"] != "archive":
            lacking.append(missing["url"])
        elif f"{missing['package']}@={missing['version']}" not in own:
            try:
                files.append(str(source_of(missing)))
            except (LookupError, subprocess.CalledProcessError):
                lacking.append(missing["url"])
    if files:
        shop.agent("cache", "add", *files)
    return lacking


def spec_of(row: Row) -> str:
    return f"{row['package']}@={row['new_version']} {row['options']}".strip()


@contextlib.contextmanager
def rewound(shop: Workshop, row: Row) -> Iterator[Path]:
    """The workshop with one recipe as it was before its commit. Yields that recipe's directory."""
    own = shop.packages / directory_of(row)
    write_recipe(row, own, is_updated=False)
    try:
        yield own
    finally:
        shutil.rmtree(own)
        shutil.copytree(UPSTREAM / directory_of(row), own)


def replay(shop: Workshop, row: Row, file: Path) -> Any:
    """Updates one recipe, and keeps its three forms for `compare`. Returns the update's report."""
    home, name = shop.directory / "stock-home", Path(directory_of(row)).name
    kept = {it: home / "spack_repo" / it / "packages" / name for it in FORMS}
    write_recipe(row, kept["before"], is_updated=False)
    write_recipe(row, kept["upstream"], is_updated=True)
    spec = f"{row['package']}@{row['new_version']} {row['options']}".strip()

    def update() -> Any:
        return json.loads(shop.attempt("update", spec, f"--archive={file}", *FLAGS).stdout)

    def apply(diff: str) -> None:
        patch = ["patch", "--silent", "-p1"]
        subprocess.run(patch, input=diff, text=True, cwd=shop.packages, check=True)

    with rewound(shop, row) as own:
        report = update()
        if report["outcome"] == "error" and report["diff"]:
            # Only the updated recipe tells which archives its dependencies are.
            apply(report["diff"])
            lacking = add_dependencies(shop, [spec_of(row)])
            write_recipe(row, own, is_updated=False)
            report = {**report, "lacking": lacking} if lacking else update()
        if report["outcome"] != "verified":
            apply(report["diff"])
        shutil.rmtree(kept["ours"], ignore_errors=True)
        shutil.copytree(own, kept["ours"])
    print(spec, report["outcome"], report["reason"] or "", file=sys.stderr)
    return report


def compare(shop: Workshop, replayed: list[Row]) -> Any:
    """What stock Spack finds in the recipes that `replay` kept."""
    home = shop.directory / "stock-home"
    for name in FORMS:
        manifest = {"repo": {"namespace": name, "api": "v2.2"}}
        (home / "spack_repo" / name / "repo.yaml").write_text(json.dumps(manifest))
    (home / "rows.json").write_text(json.dumps(replayed))
    shop.stock_python("stock_directives.py", [], [f"spack_repo/{it}" for it in FORMS])
    return json.loads((home / "findings.json").read_text())


def summarize(reports: dict[str, Any], findings: dict[str, Any], gone: list[str]) -> None:
    def having(key: str) -> list[str]:
        return [f"{name} {it}" for name, found in findings.items() for it in found[key]]

    failed = [
        name for name, it in reports.items() if it["outcome"] != "verified" or it["model_calls"]
    ]
    unbuilt = [name for name, it in reports.items() if "lacking" in it]
    added, missed, invented = having("added"), having("missed"), having("invented")
    verdicts = [
        (name, it["verdict"]) for name, report in reports.items() for it in report["previous"]
    ]
    same = [name for name, verdict in verdicts if verdict == "same"]
    moved = having("moved") + [name for name, verdict in verdicts if verdict == "changed"]
    misnamed = [name for name, it in findings.items() if not it["has_upstreams_file"]]

    def share(wrong: list[str], total: int) -> list[object]:
        return [f"{total - len(wrong)} of {total}", ", ".join(wrong)]

    lines: list[list[object]] = [
        ["What", "Count", "Exceptions"],
        ["Verified with no model", *share(failed, len(reports))],
        ["Of the exceptions, not built for lack of a source", len(unbuilt), ", ".join(unbuilt)],
        ["Upstream's constraints that the release declares, written", *share(missed, len(added))],
        ["Constraints that the release does not declare", len(invented), ", ".join(invented)],
        ["Older versions whose directives, URL or graph changed", len(moved), ", ".join(moved)],
        ["Previous versions that concretize as before", len(same), ""],
        ["New versions whose URL has upstream's file name", *share(misnamed, len(findings))],
        ["Not run, since the archive has gone", len(gone), ", ".join(gone)],
    ]
    targets = {
        "too few are verified": len(failed) > (1 - TARGET) * len(reports),
        "too few constraints are written": len(missed) > (1 - TARGET) * len(added),
        "a constraint is invented": bool(invented),
        "an older version has changed": bool(moved),
    }
    show(lines, [what for what, is_missed in targets.items() if is_missed])


def main(names: list[str]) -> None:
    unknown = set(names) - {it["package"] for it in rows()}
    if unknown:
        raise SystemExit(f"there is no update of {min(unknown)} to replay")
    chosen = [it for it in rows() if it["package"] in names or not names]
    files = {it["package"]: new_archive(it) for it in chosen}
    replayed = [it for it in chosen if files[it["package"]]]
    if not replayed:
        raise SystemExit("none of the archives can be had")
    reports = {}
    with workshop() as shop:
        (shop.directory / "spack-agent.toml").unlink()
        add_dependencies(shop, [spec_of(it) for it in replayed])
        for row in replayed:
            add_previous_archive(shop, row)
            reports[row["package"]] = replay(shop, row, archive(row))
        findings = compare(shop, replayed)
        shop.aim_at("utf8proc")
    summarize(reports, findings, [name for name, file in files.items() if not file])


if __name__ == "__main__":
    main(sys.argv[1:])
