"""Writes what a running verification or campaign of many cells would store. Nothing is built."""

from __future__ import annotations

import fcntl
import json
from pathlib import Path
from typing import Any

from workshop import TOP

TOOLCHAINS = ["gcc", "clang"]
FIXTURES = TOP / "tests/fixtures"
PASSED, FAILED = json.loads((FIXTURES / "formats/v1/report.json").read_text())["results"][:2]
GRAPH = (FIXTURES / "replay/spec.json").read_text()
LOG = (FIXTURES / "failure-logs/link/stage.log").read_text()
# One in so many fails.
FAILING = 9


def store(path: Path, value: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_suffix(".new")
    staged.write_text(json.dumps({"schema_version": 1, **value}))
    staged.replace(path)


class Stored:
    """An entry that counts as running while this object holds its lock."""

    def __init__(self, directory: Path, lock: str, path: str, length: int) -> None:
        self.directory, self.path, self.length = directory, path, length
        directory.mkdir(parents=True, exist_ok=True)
        self.lock = (directory / lock).open("w")
        fcntl.flock(self.lock, fcntl.LOCK_EX)

    def end(self, number: int) -> None:
        """Ends one of its `length` items."""
        raise NotImplementedError


class Verification(Stored):
    def __init__(self, cache: Path, cells: int) -> None:
        name = "20260101-000000000-verify-0000"
        directory = cache / "spack-agent/runs" / name
        super().__init__(directory, "run.lock", f"verifications/{name}", cells)
        self.cells = [
            {"spec": f"lib{row}@1.0", "toolchain": toolchain}
            for row in range(cells // len(TOOLCHAINS))
            for toolchain in TOOLCHAINS
        ]
        plan = {"toolchains": TOOLCHAINS, "cells": self.cells, "dependents": {}}
        store(directory / "plan.json", plan)

    def end(self, number: int) -> None:
        work = self.directory / f"{number + 1:02}-lib"
        (work / "logs").mkdir(parents=True, exist_ok=True)
        for phase in "all", "solve", "build", "inspect":
            (work / f"logs/{phase}.log").write_text(LOG)
        (work / "spec.json").write_text(GRAPH)
        files = {"work": str(work), "log": str(work / "logs/build.log")}
        outcome = PASSED if (number + 1) % FAILING else FAILED
        store(work / "cell.json", {"cell": {**outcome, **self.cells[number], **files}})


class Campaign(Stored):
    def __init__(self, cache: Path, cells: int) -> None:
        directory, length = cache / "spack-agent/campaigns/update-0000", cells // len(TOOLCHAINS)
        super().__init__(directory, "campaign.lock", "campaigns/update-0000", length)
        head = {
            "kind": "update",
            "title": "update",
            "repository": "/recipes",
            "base": "0" * 40,
            "toolchains": TOOLCHAINS,
            "started": "2026-01-01T00:00:00Z",
            "began": "2026-01-01T00:00:00Z",
            "counted_since": "2026-01-01T00:00:00Z",
            "packages": [f"lib{number}" for number in range(length)],
            "passed_over": 0,
            "budgets": {},
        }
        store(directory / "campaign.json", head)

    def end(self, number: int) -> None:
        name, has_failed = f"lib{number}", (number + 1) % FAILING == 0
        outcome = FAILED if has_failed else PASSED
        member = {
            "package": name,
            "spec": f"{name}@2.0",
            "version": "2.0",
            "previous": "1.0",
            "state": "failed" if has_failed else "verified",
            "cause": {"text": FAILED["cause"], "signature": str(number % 7)}
            if has_failed
            else None,
            "branch": None if has_failed else {"name": f"update/{name}", "commit": "1" * 40},
            "cells": [{**outcome, "spec": name, "toolchain": it} for it in TOOLCHAINS],
            "seconds": 1.0,
            "usage": {"requests": 0, "input_tokens": 0, "output_tokens": 0},
            **{key: [] for key in ("blocked_by", "prerequisites", "stacked_on", "to_review")},
        }
        store(self.directory / "packages" / name / "package.json", member)
