#!/usr/bin/env python3
"""Stands in for Spack by replaying what the real one printed and wrote.

The recipe's flags.txt names the case: a directory of failure-logs, `pass`, or `wait`, which passes
once a file named `go` appears in the build's directory. A second word is the case for clang.
`steps` is `wait`, after saying which node it has come to.
`large` and `loud` install the dependencies, and then need 8 MiB for a file or for their output.
`stall` installs the dependencies, and then waits for ever.
`vast` passes, and leaves a sparse terabyte in a dependency, whose digest takes longer than a test.

With a file named `by-name` in its checkout, the recording stands for whichever package and version
is asked for, a release is found, and flags-VERSION.txt comes before flags.txt.
"""

from __future__ import annotations

import base64
import functools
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
IS_BY_NAME = (HERE / "by-name").exists()
RECORDED_HASH = "5lz6u4uucfkxjysoxxw3jn5hkvejpgbn"
IS_CLANG = "llvm" in (SCRIPTS / "forced/packages.yaml").read_text()


def recipe_of(name: str) -> Path:
    return next(Path.cwd().glob(f"spack_repo/*/packages/{name.replace('-', '_')}"))


def checksums(name: str) -> dict[str, str]:
    text = (recipe_of(name) / "package.py").read_text()
    return dict(re.findall(r'version\(\s*"([^"]+)",\s*sha256="(\w+)"', text))


@functools.lru_cache(maxsize=None)
def root() -> tuple[str, str]:
    """The name and the version of the package that this job is about."""
    if not IS_BY_NAME or sys.argv[2].endswith("detect.py"):
        return "hello", "1.0"
    if sys.argv[2].endswith("concretize.py"):
        request = json.loads(Path(sys.argv[3]).read_text())
        asked = re.search(r"@=?([\w.]+)", request["spec"])
        return request["name"], asked[1] if asked else next(iter(checksums(request["name"])))
    file = next(it / "spec.json" for it in (STATE, STATE.parent) if (it / "spec.json").exists())
    node = json.loads(file.read_text())["spec"]["nodes"][0]
    return node["name"], node["version"]


def root_hash() -> str:
    return base64.b32encode(hashlib.sha1("@".join(root()).encode()).digest()).decode().lower()


def recorded(name: str) -> str:
    text = (HERE / "bin/replay" / name).read_text()
    if IS_BY_NAME:
        text = text.replace(RECORDED_HASH, root_hash()).replace("hello", root()[0])
        text = re.sub(r"(?<![.\d])1\.0(?![.\d])", root()[1], text)
    return re.sub(r'"name": ?"gcc"', '"name": "llvm"', text) if IS_CLANG else text


def concretize(request: dict[str, Any]) -> None:
    print(recorded("solve.log"))
    report = json.loads(recorded("report.json"))
    for node in report["nodes"].values():
        is_root = f"/{root()[0]}-" in (node["prefix"] or "")
        node["files"] = [str(recipe_of(root()[0]))] if is_root else []
    if IS_BY_NAME:
        list_origins(*root())
    (STATE / "spec.json").write_text(recorded("spec.json"))
    (STATE / "report.json").write_text(json.dumps(report))


def list_origins(name: str, version: str) -> None:
    declared = checksums(name)
    release = {"versions": list(declared), "twins": [], "has_own_patch": False}
    source = {"node": root_hash(), "package": name, "version": version, "pin": declared[version]}
    usual = {"kind": "archive", "path": "gone", "urls": [], "is_git": False, "is_manual": False}
    sources = [{**source, **usual, "labels": [f"{name}-{version}"], "release": release}]
    (STATE / "origins.json").write_text(json.dumps({"sources": sources, "mirrors": []}))


def obtain(request: dict[str, Any]) -> None:
    url = "https://example.invalid/{package}-{version}.tar.gz".format(**request)
    found = {"version": request["version"], "url": url, "expected_url": url, "others": []}
    if not request["is_local"]:
        found["gap"] = {"kind": "untried", "url": url, "detail": "there is no network"}
    usual = {"is_expanded": True, "is_yanked": False}
    (STATE / "release.json").write_text(json.dumps({**found, **usual}))


def build(request: dict[str, Any]) -> None:
    name, version = root()
    files = (recipe_of(name) / it for it in (f"flags-{version}.txt", "flags.txt"))
    case = next(it for it in files if it.exists()).read_text().split()[-1 if IS_CLANG else 0]
    if case == "steps":
        say_steps()
        case = "wait"
    if case == "wait":
        print(f"waiting in {time.time_ns()}")
        while not (STATE / "go").exists():
            time.sleep(0.05)
    elif case in ("large", "loud"):
        install_all([node for node in request["rebuild"] if "/hello-" not in prefix_of(node)])
        fill(case)
    elif case == "stall":
        install_all([node for node in request["rebuild"] if "/hello-" not in prefix_of(node)])
        (STATE / "stalled").touch()
        time.sleep(3600)
    elif case == "vast":
        install_all(request["rebuild"])
        with next(store_root().glob("*/gcc-runtime-*")).joinpath("vast").open("wb") as file:
            file.truncate(1 << 40)
    elif case != "pass":
        print((HERE / "failure-logs" / case / "install.log").read_text())
        (STATE / "failure" / name).mkdir(parents=True)
        shutil.copy(HERE / "failure-logs" / case / "stage.log", STATE / f"failure/{name}/build.log")
        sys.exit(1)
    print(recorded("build.log"))
    install_all(request["rebuild"])


def say_steps() -> None:
    steps = [
        (2, "gcc-runtime", "install"),
        (2, "gcc-runtime", None),
        (1, "hello\n::error::forged", "build"),
        (3, "hello", "build"),
    ]
    lines = [
        json.dumps({"place": at, "total": 3, "package": of, "step": it}) for at, of, it in steps
    ]
    (STATE / "steps.jsonl").write_text("\n".join(lines) + "\n")


def fill(case: str) -> None:
    if case == "loud":
        print(("x" * 4000 + "\n") * 2100)
        return
    try:
        (STATE / "hello.o").write_bytes(bytes(8 << 20))
    except OSError:
        sys.exit(1)


def prefix_of(node: str) -> Any:
    return json.loads(recorded("report.json"))["nodes"][node]["prefix"]


def store_root() -> Path:
    config = json.loads((SCRIPTS / "forced/config.yaml").read_text())["config"]
    return Path(config["install_tree:"]["root"])


def install_all(stale: list[str]) -> None:
    store = store_root()
    for node in stale:
        if not (store / prefix_of(node)).exists():
            install(store / prefix_of(node))
    (store / ".spack-db").mkdir(exist_ok=True)
    installs = {node: {"installed": True} for node in json.loads(recorded("report.json"))["nodes"]}
    # In one step, as Spack does it.
    (store / ".spack-db/new").write_text(json.dumps({"database": {"installs": installs}}))
    (store / ".spack-db/new").replace(store / ".spack-db/index.json")


def install(prefix: Path) -> None:
    program = b"#!/bin/sh\necho hello, world\n"
    for directory in ("bin", ".spack"):
        (prefix / directory).mkdir(parents=True)
    (prefix / "bin/hello").write_bytes(program)
    (prefix / "bin/hello").chmod(0o755)
    (prefix / ".spack/spack-build-env.txt").write_text("")
    digest = base64.b32encode(hashlib.sha1(program).digest()).decode()
    manifest = {str(prefix / "bin/hello"): {"hash": digest}}
    (prefix / ".spack/install_manifest.json").write_text(json.dumps(manifest))


if sys.argv[1] == "load":
    print('export PATH="$SPACK_AGENT_PREFIX/bin:$PATH"')
elif sys.argv[2].endswith("detect.py"):
    tools = json.loads(recorded("tools.json"))
    (STATE / "tools.json").write_text(json.dumps({"llvm": tools["gcc"], **tools}))
elif sys.argv[2].endswith("loaded.py"):
    Path(sys.argv[4]).write_text(json.dumps({node: {"environment": {}} for node in sys.argv[5:]}))
elif sys.argv[2].endswith("satisfies.py"):
    (STATE / "satisfies.json").write_text("true")
elif sys.argv[2].endswith("fetch.py"):
    (STATE / "sources.json").write_text("[]")
elif sys.argv[2].endswith("obtain.py"):
    obtain(json.loads(Path(sys.argv[3]).read_text()))
else:
    phase = concretize if sys.argv[2].endswith("concretize.py") else build
    phase(json.loads(Path(sys.argv[3]).read_text()))
