"""Installs exactly one spec file. Usage: spack python build.py REQUEST

It builds nothing until it has every source. If one cannot be had, it lists all such in
$SPACK_AGENT_STATE/sources.json, and exits with NO_SOURCES. After a failure, the logs that matter
are in $SPACK_AGENT_STATE/failure/NAME/.
"""

from __future__ import annotations

import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import spack.spec
import spack.store

sys.path.append(os.path.dirname(__file__))

import releases
import steps
from binary_caches import offers, source_builds
from downloads import fetch_all, is_cached, needs_of
from in_process import spack_command
from local_source import remove_build_products
from messages import BuildRequest, NeededSource, read_request, write_report
from own_tests import mark_test_methods, mend_import_test
from shortcuts import Function, improve

NO_SOURCES = os.EX_TEMPFAIL

# Where build systems say more than they print, relative to a stage.
SIDE_LOGS = {
    "test.log": ["install-time-test-log.txt"],
    "configure.log": [
        "*/config.log",
        "*/*/config.log",
        "*/CMakeFiles/CMakeConfigureLog.yaml",
        "*/CMakeFiles/CMakeError.log",
        "*/meson-logs/meson-log.txt",
    ],
}


def main(request: BuildRequest, spec_file: str, state: Path) -> int:
    if request["test"]:
        mark_test_methods()
    root = spack.spec.Spec.from_specfile(spec_file)
    stale = [node for node in root.traverse() if node.dag_hash() in request["rebuild"]]
    for node in stale:
        forget(node)
    taken = [node for node in root.traverse(order="post") if node.dag_hash() in request["taken"]]
    for node in taken:
        spack.store.STORE.db.add(node)
    if taken:
        releases.install_sbang()
    may_be_binary = [node for node in stale if node.dag_hash() not in request["from_source"]]
    write_report("offers.json", offers(may_be_binary))
    # The controller examines an edited recipe's source, wherever that was built.
    edited = [node for node in taken if node.dag_hash() in request["from_source"]]
    gaps = [] if request["has_sources"] else fetch_first(root, stale + edited, request)
    if gaps:
        write_report("sources.json", gaps)
        return NO_SOURCES
    options = ["--verbose", "--yes-to-all", "--deprecated", f"--jobs={request['jobs']}"]
    options.append("--use-buildcache=package:never,dependencies:auto")
    if request["test"]:
        options.append("--test=root")
        mend_import_test(root, is_stand_alone=False)
    if request["local_source"]:
        remove_build_products(Path(request["local_source"]))
    # Spack's rule for binary caches knows only roots and dependencies.
    roots = [spec_file]
    for node in stale:
        if node is not root and node.dag_hash() in request["from_source"]:
            roots.append(str(state / f"{node.dag_hash()}.json"))
            Path(roots[-1]).write_text(node.to_json(), encoding="utf-8")
    list_each_install_at_once()
    steps.follow_installs(root, stale)
    started = time.time()
    status = spack_command("install", *options, *map(as_spec_syntax, roots))
    if status != 0:
        for node in stale:
            keep_logs(node, state, started)
    return status


def fetch_first(root: Any, stale: list[Any], request: BuildRequest) -> list[NeededSource]:
    """Fetches what the builds need and the download volume lacks, and returns what it could not."""
    absent = [need for need in needs_of(stale) if not is_cached(need)]
    if absent:
        built = source_builds(root, {it.dag_hash() for it in stale}, set(request["from_source"]))
        absent = [need for need in absent if need.node.dag_hash() in built]
    return [source for source in fetch_all(absent, request["may_download"]) if source["gap"]]


def list_each_install_at_once() -> None:
    """Has Spack write its database as each node finishes, and not after five quiet seconds.

    Only what the database lists is kept of a build that is killed. Older installers never wait.
    """

    def without_delay(handle: Function) -> Function:
        def handled(installer: Any, *args: Any, **options: Any) -> None:
            handle(installer, *args, **options)
            installer.next_database_write = 0.0

        return handled

    improve(releases.new_installer(), "_handle_finished_build", without_delay)


def as_spec_syntax(file: str) -> str:
    """A path to the file that is all letters, digits and `/._-`, as Spack needs a spec file's."""
    directory, name = os.path.split(file)
    return f"/proc/self/fd/{os.open(directory, os.O_RDONLY)}/{name}"


def forget(node: Any) -> None:
    """Takes a node off Spack's database, which would count it as installed without its prefix."""
    store = spack.store.STORE
    with store.db.write_transaction():
        if releases.is_installed(node):
            store.db.remove(node)
    store.failure_tracker.clear(node, force=True)


def keep_logs(node: Any, state: Path, started: float) -> None:
    """Copies the logs out of a node's stage. Only a build that failed leaves one."""
    if releases.is_installed(node):
        return
    stage = f"spack-stage-*{node.dag_hash()}"
    patterns = {name: [f"{stage}/{end}" for end in ends] for name, ends in SIDE_LOGS.items()}
    patterns["build.log"] = [stage + end for end in releases.BUILD_LOGS]
    for name, candidates in patterns.items():
        found = (file for pattern in candidates for file in find(state / "stage", pattern))
        log = next(found, None) or log_in_local_source(node, name, started)
        if log:
            directory = state / "failure" / node.name
            directory.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(log, directory / name)


def log_in_local_source(node: Any, name: str, started: float) -> Path | None:
    """A side log that this build has written into a local source, which stands for `spack-src`."""
    if "dev_path" not in node.variants:
        return None
    source = Path(node.variants["dev_path"].value)
    ends = [end[2:] for end in SIDE_LOGS.get(name, []) if end.startswith("*/")]
    files = (file for end in ends for file in source.glob(end) if file.is_file())
    logs = [file for file in files if file.stat().st_mtime >= started]
    # An outer configure fails with the one that it has called.
    failed = [file for file in logs if not file.read_bytes().endswith(b"configure: exit 0\n")]
    return max(failed, key=lambda file: len(file.parts), default=next(iter(logs), None))


def find(stages: Path, pattern: str) -> list[Path]:
    """The files that match, also one level down, where Spack may have put the user's name."""
    files = [*stages.glob(pattern), *stages.glob(f"*/{pattern}")]
    return [file for file in files if file.is_file()]


if __name__ == "__main__":
    state = Path(os.environ["SPACK_AGENT_STATE"])
    sys.exit(main(read_request(), os.environ["SPACK_AGENT_SPEC_FILE"], state))
