#!/usr/bin/env python3
"""Stands in for Spack with many packages: it reads graphs from the recipes, and installs a script.

A recipe's comment `# build: CASE` has its build print that directory of failure-logs and fail, or
with `# build: CASE unless NAME`, only while it does not depend on NAME. `# build: wait` waits for a
file `go` in the store, and `# build: large` takes 8 MiB. Each build adds a line to `builds` there,
and one to `installs` when it has finished.
The releases of a package are the files in `releases/NAME/`, whose file `down` is an outage.
"""

from __future__ import annotations

import base64
import fcntl
import hashlib
import json
import os
import re
import shutil
import sys
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent.parent
STATE = Path(os.environ["SPACK_AGENT_STATE"])
SCRIPTS = Path(os.environ["SPACK_PYTHON"]).parent
PROGRAM = b"#!/bin/sh\necho hello, world\n"


def directory(name: str) -> Path:
    return Path.cwd() / "spack_repo/builtin/packages" / name.replace("-", "_")


def recipe(name: str) -> str:
    return (directory(name) / "package.py").read_text()


def checksums(name: str) -> dict[str, str]:
    return dict(re.findall(r'version\(\s*"(.+?)",\s*sha256="(.+?)"', recipe(name)))


def holds(versions: str, version: str) -> bool:
    def numbers(text: str) -> list[int]:
        return [int(it) for it in re.findall(r"\d+", text)]

    low, colon, high = versions.lstrip("@=").partition(":")
    top = numbers(high if colon else low)
    return numbers(low) <= numbers(version) and numbers(version)[: len(top)] <= top


def dependencies(name: str, version: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for other, versions, rest in re.findall(r'depends_on\("([\w-]+)(.*?)"(.*)', recipe(name)):
        when = re.search(r'when="(.*?)"', rest)
        if directory(other).exists() and (not when or holds(when[1], version)):
            found[other] = versions or found.get(other, "")
    return found


def resolve(name: str, versions: str, nodes: dict[str, Any]) -> dict[str, Any]:
    """Adds a node after its dependencies. As Spack's, its hash ignores the other versions."""
    version = next((it for it in checksums(name) if holds(versions, it)), None)
    if version is None:
        (STATE / "report.json").write_text('{"checked": true}')
        sys.exit(f"==> Error: No version exists that satisfies these input specs: {name}{versions}")
    below = [resolve(*it, nodes) for it in dependencies(name, version).items()]
    edges = [{"hash": it["hash"], "parameters": {"deptypes": ["build"]}} for it in below]
    digest = hashlib.sha1(json.dumps([name, version, edges]).encode()).digest()
    node = {"name": name, "version": version, "hash": base64.b32encode(digest).decode().lower()}
    return nodes.setdefault(node["hash"], {**node, "dependencies": edges})  # type: ignore[no-any-return]


def prefix_of(node: dict[str, Any]) -> str:
    return "linux/{name}-{version}-{hash}".format_map(node)


def url_of(node: dict[str, Any]) -> str:
    return "https://example.invalid/{name}-{version}.tar.gz".format_map(node)


def concretize(request: dict[str, Any]) -> None:
    nodes: dict[str, Any] = {}
    root = resolve(request["name"], request["spec"].removeprefix(request["name"]), nodes)
    reports = {
        key: {"files": [str(directory(it["name"]))], "prefix": prefix_of(it)}
        | {"unresolved_libraries": []}
        for key, it in nodes.items()
    }
    declared = checksums(root["name"])
    source = {"node": root["hash"], "path": "archive", "package": root["name"], "kind": "archive"}
    source |= {"version": root["version"], "pin": declared[root["version"]], "urls": [url_of(root)]}
    source |= {"is_git": False, "is_manual": False, "labels": [root["version"]]}
    source["release"] = {"versions": list(declared), "twins": [], "has_own_patch": False}
    (STATE / "origins.json").write_text(json.dumps({"sources": [source], "mirrors": []}))
    (STATE / "spec.json").write_text(json.dumps({"spec": {"nodes": list(nodes.values())[::-1]}}))
    (STATE / "report.json").write_text(json.dumps({"checked": True, "nodes": reports}))


def build(request: dict[str, Any]) -> None:
    config = json.loads((SCRIPTS / "forced/config.yaml").read_text())["config"]
    store = Path(config["install_tree:"]["root"])
    graph = next(it for it in (STATE / "spec.json", STATE.parent / "spec.json") if it.exists())
    nodes = {it["hash"]: it for it in json.loads(graph.read_text())["spec"]["nodes"]}
    for key in request["taken"]:
        register(store, key)
    for node in map(nodes.__getitem__, request["rebuild"]):
        name = node["name"]
        with (store / "builds").open("a") as builds:
            builds.write(f"{name}@{node['version']}\n")
        (STATE / "stage" / name).mkdir(parents=True)
        words = re.search(r"# build: (\S+)(?: unless (\S+))?", recipe(name))
        case = words[1] if words and f'depends_on("{words[2]}' not in recipe(name) else None
        if case == "large":
            (STATE / "stage" / name / "object").write_bytes(bytes(8 << 20))
        if case in ("wait", "large"):
            while not (store / "go").exists():
                time.sleep(0.05)
        elif case:
            (STATE / "failure" / name).mkdir(parents=True)
            log = HERE / "failure-logs" / case / "stage.log"
            shutil.copy(log, STATE / "failure" / name / "build.log")
            sys.exit(1)
        install(store, node)


def install(store: Path, node: dict[str, Any]) -> None:
    prefix = store / prefix_of(node)
    for inside in (prefix / "bin", prefix / ".spack"):
        inside.mkdir(parents=True, exist_ok=True)
    (prefix / "bin/hello").write_bytes(PROGRAM)
    (prefix / "bin/hello").chmod(0o755)
    (prefix / ".spack/spack-build-env.txt").touch()
    entry = {"hash": base64.b32encode(hashlib.sha1(PROGRAM).digest()).decode()}
    manifest = json.dumps({str(prefix / "bin/hello"): entry})
    (prefix / ".spack/install_manifest.json").write_text(manifest)
    register(store, node["hash"])
    with (store / "installs").open("a") as installs:
        installs.write("{name}@{version}\n".format_map(node))


def register(store: Path, key: str) -> None:
    index = store / ".spack-db/index.json"
    index.parent.mkdir(exist_ok=True)
    with index.with_name("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        database = json.loads(index.read_text()) if index.exists() else {"database": {}}
        database["database"].setdefault("installs", {})[key] = {"installed": True}
        index.with_name("new").write_text(json.dumps(database))
        index.with_name("new").replace(index)


def releases(name: str) -> dict[str, Path]:
    files = (HERE / "releases" / name).glob("*.tar.gz")
    return {it.name.removesuffix(".tar.gz").rpartition("-")[2]: it for it in files}


def outage(name: str) -> dict[str, str] | None:
    answer = {"kind": "outage", "url": f"https://example.invalid/{name}", "detail": "HTTP 503"}
    return answer if (HERE / "releases" / name / "down").exists() else None


def look_up(request: dict[str, Any]) -> None:
    def listing(name: str) -> dict[str, Any]:
        flags = {"is_deprecated": False, "is_preferred": False}
        return {
            "declared": [{"version": it, **flags} for it in checksums(name)],
            "versions": [] if outage(name) else [*releases(name), *checksums(name)],
            "gap": outage(name),
        } | {"scheme": "plain", "yanked": [], "time": int(time.time())}

    (STATE / "report.json").write_text(json.dumps(list(map(listing, request["packages"]))))


def obtain(request: dict[str, Any]) -> None:
    name, version = request["package"], request["version"]
    url = url_of({"name": name, "version": version})
    found = {"version": version, "url": url, "expected_url": url, "others": []}
    found |= {"is_expanded": True, "is_yanked": False}
    if not request["is_local"]:
        found["gap"] = outage(name)
        shutil.copy(releases(name)[version], STATE / "new")
    (STATE / "release.json").write_text(json.dumps(found))


def main(command: str, script: str, *arguments: str) -> None:
    script = Path(script).stem
    if command == "load":
        print('export PATH="$SPACK_AGENT_PREFIX/bin:$PATH"')
    elif script == "detect":
        shutil.copy(HERE / "bin/replay/tools.json", STATE)
    elif script == "loaded":
        Path(arguments[1]).write_text(json.dumps({it: {"environment": {}} for it in arguments[2:]}))
    elif script == "satisfies":
        (STATE / "satisfies.json").write_text("true")
    else:
        work = {it.__name__: it for it in (concretize, build, look_up, obtain)}[script]
        work(json.loads(Path(arguments[0]).read_text()))


main(*sys.argv[1:])
