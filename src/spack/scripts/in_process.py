"""Runs a Spack command in this process. Usage: spack python in_process.py ARGUMENT...

`python.sh` sends `spack test` this way, so that a script's tests can start MPI as the phase's do.
"""

from __future__ import annotations

import multiprocessing
import os
import sys
from typing import Any

import spack.build_environment
import spack.main

sys.path.append(os.path.dirname(__file__))

from shortcuts import Function, improve

AS_ROOT = "OMPI_ALLOW_RUN_AS_ROOT"


def spack_command(*argv: str) -> int:
    """Runs a Spack command here, since a new process costs as much as a small build."""
    undo = improve(spack.build_environment, "clean_environment", letting_mpi_run_as_root)
    # Only a forked build process inherits this.
    multiprocessing.set_start_method("fork", force=True)
    try:
        return int(spack.main.main(list(argv)) or 0)
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else int(end.code is not None)
    finally:
        undo()


def letting_mpi_run_as_root(clean: Function) -> Function:
    """Keeps Open MPI's variable. Spack unsets all that end in `_ROOT`, for CMake's sake."""

    def cleaned(*args: Any, **options: Any) -> Any:
        changes = clean(*args, **options)
        if AS_ROOT in os.environ:
            changes.set(AS_ROOT, os.environ[AS_ROOT])
        return changes

    return cleaned


if __name__ == "__main__":
    sys.exit(spack_command(*sys.argv[1:]))
