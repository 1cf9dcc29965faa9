"""Reports what is in installed prefixes, and what happens when it is used.

Usage: python3 survey.py REQUEST
Leaves survey.json in $SPACK_AGENT_STATE. It judges nothing: the controller does.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.append(os.path.dirname(__file__))

import binaries
import modules
import programs
from contents import Contents
from session import Session, Spack


def main(request: dict[str, Any], state: Path) -> None:
    nodes = request["nodes"]
    spack = Spack(request["spack"], state)
    loading = spack.ask("load", [node["hash"] for node in nodes])
    # The files are read while Spack starts, and before any installed program can change them.
    contents = [Contents(Path(node["prefix"])) for node in nodes]
    surveys = [
        {**files.report(), **binaries.origins(files, node["c_sources"])}
        for node, files in zip(nodes, contents)
    ]
    loaded = loading()
    for node, files, survey in zip(nodes, contents, surveys):
        print(f"==> Inspecting {node['name']}")
        with tempfile.TemporaryDirectory() as scratch:
            session = Session(node, loaded[node["hash"]], Path(scratch), request["confine"])
            survey.update(session.report())
            survey.update(binaries.libraries(files, session, spack))
            survey.update(modules.report(files, session))
            survey.update(programs.report(files, session))
    found = {node["hash"]: survey for node, survey in zip(nodes, surveys)}
    (state / "survey.json").write_text(json.dumps(found), encoding="utf-8")


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_bytes()), Path(os.environ["SPACK_AGENT_STATE"]))
