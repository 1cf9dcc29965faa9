"""Tells whether a spec file is a solution of a spec. Usage: spack python satisfies.py FILE SPEC

Leaves the answer, true or false, in $SPACK_AGENT_STATE/satisfies.json.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

import spack.spec


def satisfies(root: Any, asked: Any) -> bool:
    # The version that a git reference stands for was looked up in a repository that is not here.
    solved = {(node.name, git_reference(node)): node for node in root.traverse()}
    for node in asked.traverse():
        if git_reference(node) and node.version.std_version is None:
            twin = solved.get((node.name, git_reference(node)))
            if twin is None:
                return False
            node.versions = twin.versions.copy()
    return bool(root.satisfies(asked))


def git_reference(node: Any) -> str | None:
    return getattr(node.versions.concrete, "ref", None)


if __name__ == "__main__":
    answer = satisfies(spack.spec.Spec.from_specfile(sys.argv[1]), spack.spec.Spec(sys.argv[2]))
    out = Path(os.environ["SPACK_AGENT_STATE"], "satisfies.json")
    out.write_text(json.dumps(answer), encoding="utf-8")
