"""Tells whether a spec file satisfies a spec. Usage: spack python satisfies.py FILE SPEC

Leaves the answer, true or false, in $SPACK_AGENT_STATE/satisfies.json.
"""

from __future__ import annotations

import os
import sys
from typing import Any

import spack.spec

sys.path.append(os.path.dirname(__file__))

from messages import write_report


def satisfies(root: Any, asked: Any) -> bool:
    # The version that a git reference stands for was looked up in a repository that is not here.
    concrete = {(node.name, git_reference(node)): node for node in root.traverse()}
    for node in asked.traverse():
        if git_reference(node) and node.version.std_version is None:
            twin = concrete.get((node.name, git_reference(node)))
            if twin is None:
                return False
            node.versions = twin.versions.copy()
    return bool(root.satisfies(asked))


def git_reference(node: Any) -> str | None:
    return getattr(node.versions.concrete, "ref", None)


if __name__ == "__main__":
    answer = satisfies(spack.spec.Spec.from_specfile(sys.argv[1]), spack.spec.Spec(sys.argv[2]))
    write_report("satisfies.json", answer)
