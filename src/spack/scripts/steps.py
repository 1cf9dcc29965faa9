"""Says which node a job has come to, in $SPACK_AGENT_STATE/steps.jsonl.

Spack's installers print that in different words, amid the builds' own output. The functions that
are wrapped here are the ones that all of them call.
"""

from __future__ import annotations

import contextlib
import json
import multiprocessing
import os
from pathlib import Path
from typing import Any, Callable

import spack.binary_distribution
import spack.builder
import spack.hooks
import spack.package_base
from messages import Step
from shortcuts import Function, improve

# Read now, since Spack cleans a build's environment.
STATE = Path(os.environ["SPACK_AGENT_STATE"])


def say(place: int, total: int, package: str, step: str | None) -> None:
    """Says what a node has begun, or with no `step`, that it is over."""
    append("steps.jsonl", json.dumps(Step(place=place, total=total, package=package, step=step)))


def append(name: str, line: str) -> None:
    # One write, so that the lines of several processes do not mix. No build fails for want of it.
    with contextlib.suppress(OSError), (STATE / name).open("ab", buffering=0) as file:
        file.write(f"{line}\n".encode())


def follow_installs(root: Any, nodes: list[Any]) -> None:
    """Has each of the nodes say what it is doing. Its place is its turn among those begun."""
    hashes = {node.dag_hash() for node in nodes}

    def tell(node: Any, step: str | None) -> None:
        if not node.concrete or node.dag_hash() not in hashes:
            return
        with contextlib.suppress(OSError, ValueError):
            append("places", node.dag_hash())
            begun = list(dict.fromkeys((STATE / "places").read_text(encoding="ascii").split()))
            # The root is last, also when a binary cache has spared some build tools.
            is_root = node.dag_hash() == root.dag_hash()
            place = len(hashes) if is_root else begun.index(node.dag_hash()) + 1
            say(place, len(hashes), node.name, step)

    def telling(describe: Callable[[Any], tuple[Any, str | None]]) -> Function:
        def wrap(stock: Function) -> Function:
            def told(subject: Any, *args: Any, **options: Any) -> Any:
                node, step = describe(subject)
                tell(node, step)
                try:
                    return stock(subject, *args, **options)
                except BaseException:
                    tell(node, None)
                    raise

            return told

        return wrap

    # A build has the wrappers only if it is forked, which is not the default from Python 3.14 on.
    multiprocessing.set_start_method("fork", force=True)
    package, phase = spack.package_base.PackageBase, spack.builder.InstallationPhase
    improve(package, "do_stage", telling(lambda it: (it.spec, "stage")))
    improve(phase, "execute", telling(lambda it: (it.builder.pkg.spec, it.name)))
    improve(spack.binary_distribution, "extract_tarball", telling(lambda it: (it, "extract")))
    improve(spack.hooks, "post_install", telling(lambda it: (it, None)))
