"""Runs another script, and reports if this Spack breaks it, so that no recipe gets the blame.

Usage: spack python misfit.py SCRIPT [ARGUMENT...]
`python.sh` puts it in front of each of ours. It leaves misfit.json in $SPACK_AGENT_STATE.
"""

from __future__ import annotations

import os
import re
import runpy
import sys
import traceback

import spack
import spack.error

HERE = os.path.dirname(__file__)
sys.path.append(HERE)

from messages import Misfit, write_report  # noqa: E402

RECIPE_MODULES = ("spack_repo.", "spack.pkg.")
# How Python says that one of Spack's modules lacks a name, or is not there.
GONE = re.compile(r"(?:^module|^No module named|^cannot import name \S+ from) '(?:spack|llnl)[.']")


def found_in(error: BaseException, is_fatal: bool = False) -> Misfit | None:
    """Describes an exception, unless a recipe's code had a part in it, or Spack meant it.

    One that a script can go on after counts only if that script's own line raised it.
    """
    frames = list(traceback.walk_tb(error.__traceback__))
    modules = [str(frame.f_globals.get("__name__")) for frame, _ in frames]
    is_meant = isinstance(error, (spack.error.SpackError, OSError, MemoryError, SystemExit))
    if is_meant or any(module.startswith(RECIPE_MODULES) for module in modules):
        return None
    ours = [it for it in frames if it[0].f_code.co_filename.startswith(HERE + os.sep)]
    is_gone = isinstance(error, (AttributeError, ImportError)) and bool(GONE.search(str(error)))
    is_bad_call = isinstance(error, TypeError) and "argument" in str(error)
    is_our_line = ours[-1:] == frames[-1:] and (is_bad_call or isinstance(error, AttributeError))
    if not ours or not (is_fatal or is_gone or is_our_line):
        return None
    frame, line = ours[-1]
    place = f"{os.path.basename(frame.f_code.co_filename)}, line {line}"
    return {
        "version": str(spack.spack_version),
        "error": f"{type(error).__name__}: {str(error)[:300]} ({place})",
        "is_certain": is_gone or (is_fatal and is_our_line),
    }


def report(found: Misfit | None) -> None:
    if found:
        write_report("misfit.json", found)


def main() -> None:
    del sys.argv[0]
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except Exception as error:
        report(found_in(error, is_fatal=True))
        raise


if __name__ == "__main__":
    main()
