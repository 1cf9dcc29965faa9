"""Reports what is in installed prefixes, and what happens when it is used.

Usage: python3 survey.py REQUEST
Leaves survey.json in $SPACK_AGENT_STATE. It judges nothing: the controller does.
"""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

sys.path += [os.path.dirname(__file__), os.path.dirname(os.path.dirname(__file__))]

import binaries
import modules
import owners
import programs
from contents import Contents
from messages import SurveyRequest, Surveys, read_request, write_report
from session import Session, Spack


def survey(request: SurveyRequest, state: Path) -> Surveys:
    nodes = request["nodes"]
    spack = Spack(request["spack"], state)
    loading = spack.ask("load", [node["hash"] for node in nodes])
    # The files are read while Spack starts, and before any installed program can change them.
    prefixes = [Contents(Path(node["prefix"])) for node in nodes]
    unused = [
        (contents.report(), binaries.marks(contents, node["c_sources"]))
        for node, contents in zip(nodes, prefixes)
    ]
    loaded = loading()
    surveys: Surveys = {}
    for node, contents, (files, marks) in zip(nodes, prefixes, unused):
        print(f"==> Inspecting {node['name']}")
        with tempfile.TemporaryDirectory() as scratch:
            session = Session(node, loaded[node["hash"]], Path(scratch), request["confine"])
            libraries = binaries.libraries(contents, session)
            surveys[node["hash"]] = {
                **files,
                **marks,
                "load_error": session.loaded.get("error"),
                "is_release": session.loaded.get("is_release", False),
                "is_confined": session.is_confined,
                "libraries": libraries,
                "silent_externals": owners.credit_externals(libraries, node, spack),
                **modules.report(contents, session),
                "programs": programs.report(contents, session),
            }
    return surveys


if __name__ == "__main__":
    write_report("survey.json", survey(read_request(), Path(os.environ["SPACK_AGENT_STATE"])))
