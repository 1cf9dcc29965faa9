"""Installs packages from conda-forge into a prefix. Usage: python3 conda.py REQUEST

REQUEST is a `Conda` in JSON. The installer is fetched for this one call, and leaves nothing behind.
"""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from fnmatch import fnmatchcase
from typing import TypedDict

from system import fail, run

# An older Python gets the last release that runs on it.
INSTALLER = "py-rattler<=0.30.0"
# The exit status when conda-forge answers, and has no such packages.
NOT_THERE = 3


class Conda(TypedDict, total=False):
    prefix: str
    packages: list[str]
    only: list[str]
    without: list[str]


def install(request: Conda) -> bool:
    """Whether conda-forge has the packages, which are then installed."""
    with tempfile.TemporaryDirectory() as scratch:
        python = f"{scratch}/bin/python"
        run(sys.executable, "-m", "venv", scratch)
        quietly = ("--quiet", "--no-cache-dir", "--disable-pip-version-check")
        run(python, "-m", "pip", "install", *quietly, "--only-binary=:all:", INSTALLER)
        argv = [python, "-B", __file__, json.dumps(request), "here"]
        environment = {**os.environ, "XDG_CACHE_HOME": f"{scratch}/cache"}
        status = subprocess.run(argv, env=environment, check=False).returncode
    if status not in (0, NOT_THERE):
        fail(f"the installer of conda-forge's packages ended with status {status}")
    return status == 0


async def install_here(request: Conda) -> int:
    import rattler
    from rattler.exceptions import SolverError

    def is_wanted(name: str) -> bool:
        only, without = request.get("only") or ["*"], request.get("without", [])
        is_listed = any(fnmatchcase(name, it) for it in only)
        return is_listed and not any(fnmatchcase(name, it) for it in without)

    try:
        host = rattler.VirtualPackage.detect()
        solved = await rattler.solve(["conda-forge"], request["packages"], virtual_packages=host)
        records = [it for it in solved if is_wanted(it.name.normalized)]
        print("from conda-forge:", *sorted(f"{it.name.normalized}={it.version}" for it in records))
        await rattler.install(records, request["prefix"], show_progress=False)
    except SolverError as error:
        print(error)
        return NOT_THERE
    except Exception as error:
        print("ERROR: cannot install from conda-forge:", *str(error).split())
        return 1
    return 0


if __name__ == "__main__":
    wanted: Conda = json.loads(sys.argv[1])
    if sys.argv[2:]:
        status = asyncio.run(install_here(wanted))
        sys.stdout.flush()
        # The installer's threads can crash Python as it shuts down.
        os._exit(status)
    if not install(wanted):
        fail(f"conda-forge has no {', '.join(wanted['packages'])} for this machine")
