"""Imports modules with the package's own Python, which may be as old as 3.6. See modules.py."""

import os
import sys

# This directory's modules must not stand in for the package's.
sys.path[:] = [it for it in sys.path if it != os.path.dirname(os.path.realpath(__file__))]
del sys.argv[1:]

import importlib  # noqa: E402
import json  # noqa: E402
import platform  # noqa: E402
import time  # noqa: E402


def say(*words: str) -> None:
    with open(os.environ["RESULTS"], "a", encoding="utf-8", errors="replace") as results:
        results.write("\t".join(" ".join(word.split()) for word in words) + "\n")


def markers() -> str:
    """What PEP 508 lets a requirement depend on."""
    version = ".".join(map(str, sys.version_info[:3]))
    return json.dumps(
        {
            "implementation_name": sys.implementation.name,
            "implementation_version": ".".join(map(str, sys.implementation.version[:3])),
            "os_name": os.name,
            "platform_machine": platform.machine(),
            "platform_python_implementation": platform.python_implementation(),
            "platform_release": platform.release(),
            "platform_system": platform.system(),
            "platform_version": platform.version(),
            "python_full_version": version,
            "python_version": version.rpartition(".")[0],
            "sys_platform": sys.platform,
        }
    )


def load(name: str) -> None:
    try:
        module = importlib.import_module(name)
    except BaseException as error:
        # A library for ctypes is often named like an extension.
        if "does not define module export function" in str(error):
            say("facade")
            return
        cause = error
        while not isinstance(cause, ModuleNotFoundError) and cause.__context__:
            cause = cause.__context__
        missing = cause.name if isinstance(cause, ModuleNotFoundError) else None
        say("failed", f"{type(error).__name__}: {error}"[:500], missing or "")
        return
    # A facade is a package that offers nothing until one of its modules is imported.
    public = [it for key, it in getattr(module, "__dict__", {}).items() if key[:1] != "_"]
    inner = [it for it in sys.modules if it.startswith(name + ".") and "version" not in it]
    is_facade = hasattr(module, "__path__") and not inner and not any(map(callable, public))
    say("facade" if is_facade else "loaded")


if __name__ == "__main__":
    say("markers", markers())
    say("standard", " ".join(getattr(sys, "stdlib_module_names", ["argparse"])))
    with open(os.environ["MODULES"], encoding="utf-8") as file:
        wanted = [line.rstrip("\n").split("\t") for line in file]
    for name, deadline in wanted:
        if 0 < float(deadline) < time.time():
            break
        say("begin")
        load(name)
    say("end")
    # A module may have left threads behind, which an ordinary exit would wait for.
    os._exit(0)
