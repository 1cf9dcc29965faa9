"""Reads an environment's manifest and its includes. Usage: spack python environment.py REQUEST

It loads no recipe, and writes nothing but $SPACK_AGENT_STATE/environment.json. A job sees few of
the host's files and none of its variables, so the report names those that it lacked.
"""

from __future__ import annotations

import functools
import os
import re
import socket
import sys
from pathlib import Path
from typing import Any

import spack.config
import spack.schema.env
import spack.spec

sys.path.append(os.path.dirname(__file__))

import releases
from messages import EnvironmentReport, EnvironmentRequest, read_request, write_report

LANGUAGES = ("c", "cxx", "fortran")
LOCK = "spack.lock"
# `$NAME` in a path, and `env["NAME"]`, `env.get("NAME")` or `"NAME" in env` in a condition.
VARIABLE = re.compile(r"""\$\{?(\w+)|env(?:\[|\.get\()\W*(\w+)|(\w+)\W+(?:not )?in env\b""")
# The sections that are read for what they name, and are not passed on as settings.
READ_APART = ("definitions", "include", "repos")


class Refusal(Exception):
    """The environment asks for what no verification can do."""


class Reading:
    """What has been found so far. Scopes are read from the lowest priority to the highest."""

    def __init__(self, is_for_lock: bool) -> None:
        self.is_for_lock = is_for_lock
        self.report: EnvironmentReport = {
            "absent": [],
            "variables": [],
            "problem": None,
            "specs": [],
            "definitions": [],
            "scopes": [],
            "repositories": [],
            "mirrors": [],
            "locks": [],
            "unused": [],
        }

    def read(self, file: str) -> None:
        if not self.reach(file):
            raise Refusal(f"{file} does not exist")
        self.look_through(Path(file))
        whole = spack.config.read_config_file(file, spack.schema.env.schema)
        if not whole or "spack" not in whole:
            raise Refusal("it has no `spack:` section")
        schema, manifest = spack.schema.env.schema, whole["spack"]
        self.walk(spack.config.SingleFileScope("environment", file, schema, yaml_path=["spack"]))
        if self.is_for_lock:
            return
        for directory in manifest.get("include_concrete", []):
            self.report["locks"].append(os.path.join(releases.canonical_path(directory), LOCK))
        for item in (it for it in manifest.get("specs", []) if it):
            entry = plain(item)
            if isinstance(item, dict) and "override" in item:
                # Spack applies an override only to the concretization.
                own = {key: value for key, value in item["override"].items() if key != "mirrors"}
                entry["override"] = self.settings(own)
            self.report["specs"].append(entry)

    def reach(self, path: str) -> bool:
        """Whether the job has a path. One that it lacks is asked for."""
        if not os.path.exists(path):
            self.report["absent"].append(os.path.realpath(path))
        return os.path.exists(path)

    def look_through(self, path: Path) -> None:
        """Asks for the variables that a scope's files name."""
        for file in sorted(path.glob("*.yaml")) if path.is_dir() else [path]:
            if self.reach(str(file)):
                text = file.read_text(encoding="utf-8", errors="replace")
                self.report["variables"].extend(map("".join, VARIABLE.findall(text)))

    def walk(self, scope: Any) -> None:
        self.look_through(Path(scope.path))
        found = (scope.get_section(name) or {} for name in spack.config.SECTION_SCHEMAS)
        sections = {key: value for section in found for key, value in section.items()}
        for entry in sections.get("include", []):
            self.prepare_include(entry if isinstance(entry, dict) else {"path": entry})
        for included in reversed(scope.included_scopes):
            self.walk(included)
        definitions = [
            {**plain(it), "when": str(holds(it))} for it in sections.get("definitions", [])
        ]
        self.report["definitions"][:0] = definitions
        self.add_repositories(sections.get("repos", {}))
        own = {key: value for key, value in sections.items() if key not in READ_APART}
        self.report["scopes"].append(self.settings(own))

    def prepare_include(self, entry: Any) -> None:
        if not holds(entry):
            return
        path = releases.canonical_path(entry["path"]) if "path" in entry else entry.get("git")
        if not os.path.isabs(path):
            raise Refusal(f"it includes {path}, which is not on this host; include a copy of that")
        if os.path.basename(path) != LOCK:
            self.reach(path)
        elif not self.is_for_lock:
            self.report["locks"].append(path)

    def add_repositories(self, section: Any) -> None:
        named = section.items() if isinstance(section, dict) else (("", it) for it in section)
        found = []
        for name, place in named:
            if isinstance(place, str):
                found.append(releases.canonical_path(place))
            elif "destination" in place and self.reach(
                releases.canonical_path(place["destination"])
            ):
                found.append(releases.canonical_path(place["destination"]))
            elif name == "builtin":
                self.report["unused"].append("repos:builtin")
            else:
                raise Refusal(f"the repository {name} is not on this host; give a clone's path")
        self.report["repositories"][:0] = found

    def settings(self, sections: Any) -> dict[str, object]:
        """Those of a scope's settings that decide a graph, or say where sources are."""
        kept: dict[str, object] = {}
        for name, section in sections.items():
            if name == "packages":
                # As `packages::`, it would take the toolchain's compilers away.
                kept["packages"] = self.packages(section)
            elif name == "mirrors":
                kept[plain(name)] = self.mirrors(section)
            elif self.is_for_lock:
                continue
            elif name == "toolchains":
                kept[plain(name)] = plain(section)
            elif name == "concretizer":
                kept["concretizer"] = self.part_of(
                    name, section, set(section) - {"reuse", "splice"}
                )
            elif name == "config":
                kept["config"] = self.part_of(name, section, {"deprecated"})
            elif name == "develop" and section:
                packages = ", ".join(section)
                raise Refusal(f"it develops {packages}, and only released sources are verified")
            elif section:
                self.report["unused"].append(str(name))
        return kept

    def part_of(self, name: str, section: Any, keys: set[str]) -> dict[str, object]:
        lost = (key for key, value in section.items() if key not in keys and value is not False)
        self.report["unused"].extend(f"{name}:{key}" for key in lost)
        return {plain(key): plain(value) for key, value in section.items() if key in keys}

    def packages(self, section: Any) -> dict[str, object]:
        kept: dict[str, object] = {}
        for name, settings in section.items():
            if name in LANGUAGES or name in ready_made():
                self.report["unused"].append(f"packages:{name}")
                continue
            externals = settings.get("externals", [])
            if any("compilers" in it.get("extra_attributes", {}) for it in externals):
                self.report["unused"].append(f"packages:{name}")
                continue
            for external in externals:
                if "prefix" in external:
                    external["prefix"] = releases.canonical_path(external["prefix"])
            # A lock holds the outcome of the requirements and preferences.
            keys = {"externals", "buildable"} if self.is_for_lock else set(settings)
            kept[plain(name)] = {plain(k): plain(v) for k, v in settings.items() if k in keys}
        return kept

    def mirrors(self, section: Any) -> dict[str, object]:
        """The mirrors, for fetching only, and with the directories among them in full."""
        kept: dict[str, object] = {}
        for name, written in section.items():
            mirror = dict(written) if isinstance(written, dict) else {"url": written}
            mirror.pop("push", None)
            if mirror.pop("autopush", False):
                self.report["unused"].append(f"mirrors:{name}:autopush")
            fetch = mirror.pop("fetch", {})
            mirror.update(fetch if isinstance(fetch, dict) else {"url": fetch})
            if "url" in mirror:
                mirror["url"] = releases.canonical_path(mirror["url"])
                if os.path.isabs(mirror["url"]):
                    self.report["mirrors"].append(mirror["url"])
                kept[str(name)] = plain(mirror)
        return kept


@functools.lru_cache(maxsize=None)
def ready_made() -> set[str]:
    """The packages and virtuals that `--externals` decides."""
    directories = os.environ.get("SPACK_AGENT_READY_MADE", "").split()
    scopes = (spack.config.DirectoryConfigScope(it, it) for it in directories)
    sections = ((scope.get_section("packages") or {}).get("packages", {}) for scope in scopes)
    return {name for section in sections for name in section} - {"all"}


def holds(entry: Any) -> bool:
    return "when" not in entry or bool(spack.spec.eval_conditional(entry["when"]))


def plain(data: Any) -> Any:
    """What Spack has read from YAML, as JSON from which it would read the same."""
    if isinstance(data, dict):
        return {plain(key): plain(value) for key, value in data.items()}
    if isinstance(data, list):
        return [plain(item) for item in data]
    return f"{data}:" if getattr(data, "override", False) else data


def main(request: EnvironmentRequest) -> None:
    # Spack leaves `$env` to the process's variables while no environment is active.
    os.environ.update(request["variables"], env=os.path.dirname(request["file"]))
    socket.gethostname = lambda: request["hostname"]
    reading = Reading(request["is_for_lock"])
    try:
        reading.read(request["file"])
    # The conditions are Python, so reading can raise anything.
    except Exception as error:
        reading.report["problem"] = " ".join(str(error).split()) or type(error).__name__
    write_report("environment.json", reading.report)


if __name__ == "__main__":
    main(read_request())
