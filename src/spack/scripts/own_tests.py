"""Runs the root's stand-alone tests, and reports which kinds of test it has had.

Usage: spack python own_tests.py
Spack exits with 0 when there is nothing to run, so tests.json lists only what did run.
"""

from __future__ import annotations

import functools
import gzip
import importlib
import multiprocessing
import os
import re
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import spack.install_test
import spack.package
import spack.spec

sys.path.append(os.path.dirname(__file__))

import releases
from in_process import spack_command
from messages import TestKind, TestReport, write_report

# Spack's own lines, and its probes for a target, are in the log even if no test is.
COMMAND = re.compile(r"^==> \[[^\]]*\] '?/(?!.* '?-[nt]'? ).*$", re.M)
NOTHING_RAN = re.compile(
    r"No tests were found|No tests defined|Nothing to be done for|no tests ran|Ran 0 tests"
    r"|Result: NOTESTS|# TOTAL: +0\b"
)
# Not Spack's own `PASSED:`, Automake's `# PASS: 0`, or unittest's `OK` after no test.
SOMETHING_RAN = re.compile(r"\b(PASS\b(?!: +0\b)|PASSED\b(?!:)|Passed|passed|ok)\b|Ran [1-9]")

# Around what a method that runs only with --test prints into the build's log.
BEGIN, END = "==> Test method begins", "==> Test method ends"


def mark_test_methods() -> None:
    """Has the methods that run only with --test mark the log. Call it before a recipe loads."""
    original = spack.package.on_package_attributes

    def marked(method: Any) -> Any:
        @functools.wraps(method)
        def run(*args: Any, **kwargs: Any) -> None:
            print(f"{BEGIN}: {method.__name__}", flush=True)
            method(*args, **kwargs)
            print(END, flush=True)

        return run

    def on_package_attributes(**attributes: Any) -> Any:
        decorate = original(**attributes)
        return (lambda it: decorate(marked(it))) if attributes.get("run_tests") else decorate

    spack.package.on_package_attributes = on_package_attributes
    releases.keep_the_whole_test_log()
    # Only a forked build process inherits this.
    multiprocessing.set_start_method("fork", force=True)


def mend_import_test(root: Any, is_stand_alone: bool) -> None:
    """Lets `test_imports` find a package's modules, and skip itself where there are none.

    Spack looks where Python itself would install, and Debian's differs in that from the virtual
    environment that pip was run in.
    """
    if not root.dependencies("python-venv"):
        return
    extension = importlib.import_module("spack_repo.builtin.build_systems.python").PythonExtension
    search, test = extension.import_modules.fget, extension.test_imports

    def import_modules(package: Any) -> Any:
        (venv,) = package.spec.dependencies("python-venv") or [package.spec["python"]]
        directories = {"platlib": venv.package.platlib, "purelib": venv.package.purelib}
        with mock.patch.multiple(type(package.spec["python"].package), **directories):
            return search(package)

    @functools.wraps(test)
    def test_imports(package: Any) -> None:
        if list(package.import_modules):
            # During the build, the prefix was still empty when the environment was set up.
            path = [package.module.python_platlib, package.module.python_purelib]
            path += filter(None, [os.environ.get("PYTHONPATH")])
            with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(path)):
                test(package)
        elif is_stand_alone:
            raise spack.install_test.SkipTest("it installs no module")

    extension.import_modules = property(import_modules)
    extension.test_imports = test_imports
    multiprocessing.set_start_method("fork", force=True)


def has_run(output: str) -> bool:
    return bool(SOMETHING_RAN.search(output) or not NOTHING_RAN.search(output))


def ran_during_build(root: Any) -> bool:
    directory = Path(root.prefix, ".spack")
    tests, build = directory / "install-time-test-log.txt", directory / "spack-build-out.txt.gz"
    parts = [tests.read_text(errors="replace")] if tests.is_file() else []
    if build.is_file():
        text = gzip.decompress(build.read_bytes()).decode(errors="replace")
        parts += re.findall(f"{BEGIN}(.*?){END}", text, re.S)
    return any(COMMAND.search(part) and has_run(part) for part in parts)


def main(root: Any, state: Path) -> int:
    mend_import_test(root, is_stand_alone=True)
    kinds: list[TestKind] = ["build-time"] if ran_during_build(root) else []
    if spack.install_test.test_function_names(root.package, add_virtuals=True):
        status = spack_command("test", "run", f"/{root.dag_hash()}")
        text = "".join(it.read_text(errors="replace") for it in state.glob("test/*/*-test-out.txt"))
        print(text)
        if status != 0:
            failure = re.search(r"^FAILED: (.*)", text, re.M)
            cause = failure[1] if failure else f"spack test run exited with {status}"
            write_report("tests.json", TestReport(passed=kinds, failure=cause))
            return 1
        if re.search(r"^PASSED: ", text, re.M) and has_run(text):
            kinds.append("stand-alone")
    write_report("tests.json", TestReport(passed=kinds, failure=None))
    return 0


if __name__ == "__main__":
    spec = spack.spec.Spec.from_specfile(os.environ["SPACK_AGENT_SPEC_FILE"])
    sys.exit(main(spec, Path(os.environ["SPACK_AGENT_STATE"])))
