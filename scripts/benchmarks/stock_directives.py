"""Compares replayed updates with upstream's, as stock Spack reads them. Writes ~/findings.json.

Usage: spack python stock_directives.py
~/rows.json names the packages, which the repositories `before`, `ours` and `upstream` each have.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Dict, List, Tuple

import spack.repo
import spack.spec
import spack.version

# For a dependency or a patch: each of its conditions besides the version, with what it then says.
Needs = Dict[str, List[Tuple[str, Any, int]]]


def needs(package: Any, version: str) -> Needs:
    exactly = spack.spec.Spec(f"@={version}")
    found: Needs = {}

    def note(when: Any, name: str, what: Any, types: int) -> None:
        if exactly.versions.intersects(when.versions):
            rest = when.copy()
            rest.versions = spack.version.VersionList([":"])
            found.setdefault(name, []).append((str(rest), what, types))

    for when, dependencies in package.dependencies.items():
        for name, dependency in dependencies.items():
            note(when, name, dependency.spec, dependency.depflag)
    for when, patches in package.patches.items():
        for patch in patches:
            note(when, f"patch:{patch.sha256[:8]}", None, 0)
    return found


def allowed(entries: list[tuple[str, Any, int]]) -> Any:
    """The versions of a dependency that meet all that is said of it."""
    versions = spack.version.VersionList([":"])
    for _, spec, _ in entries:
        if spec is not None:
            versions = versions.intersection(spec.versions)
    return versions


def meaning(found: Needs) -> dict[str, object]:
    """What the directives come to, however they are split into lines."""
    summary: dict[str, object] = {}
    for name, entries in found.items():
        by_condition = {}
        for condition in {it[0] for it in entries}:
            own = [it for it in entries if it[0] == condition]
            types = 0
            for entry in own:
                types |= entry[2]
            variants = {str(it[1].variants) for it in own if it[1] is not None} - {""}
            by_condition[condition] = (str(allowed(own)), types, variants)
        summary[name] = by_condition
    return summary


def name_of(label: str) -> str:
    return label.lstrip("-").partition("@")[0]


def meets(found: Needs, label: str) -> bool:
    if label.startswith("-"):
        return name_of(label) not in found
    entries = found.get(name_of(label))
    return bool(entries and allowed(entries).satisfies(spack.spec.Spec(label).versions))


def is_declared(name: str, before: Needs, ours: Needs, labels: list[str]) -> bool:
    """Whether the release accounts for a change: it asks for that much, or for more."""
    label = next((it for it in labels if name_of(it) == name), None)
    if label is None or label.startswith("-") or name not in ours:
        return label is not None and label.startswith("-") and name not in ours
    asked = allowed([*before.get(name, []), ("", spack.spec.Spec(label), 0)])
    return bool(asked.satisfies(allowed(ours[name])))


def url(package: Any, version: str) -> str:
    return str(package(spack.spec.Spec(f"{package.name}@={version}")).fetcher.url)


def compare(row: dict[str, str]) -> dict[str, object]:
    classes = [
        spack.repo.PATH.get_repo(namespace).get_pkg_class(row["package"])
        for namespace in ("before", "ours", "upstream")
    ]
    new, labels = row["new_version"], row["declared"].split()
    before, ours, upstream = (needs(it, new) for it in classes)
    added = [it for it in labels if meets(upstream, it) and not meets(before, it)]
    then, now = meaning(before), meaning(ours)
    changed = [name for name in sorted({*then, *now}) if then.get(name) != now.get(name)]

    def state(package: Any, version: Any) -> object:
        is_archive = "sha256" in package.versions[version]
        address = url(package, str(version)) if is_archive else None
        return meaning(needs(package, str(version))), package.versions[version], address

    older = classes[0].versions
    has_line = spack.version.Version(new) in classes[1].versions
    files = [url(it, new).rpartition("/")[2] for it in classes[1:]] if has_line else None
    return {
        "added": added,
        "missed": [it for it in added if not meets(ours, it)],
        "invented": [it for it in changed if not is_declared(it, before, ours, labels)],
        "moved": [str(it) for it in older if state(classes[0], it) != state(classes[1], it)],
        "has_upstreams_file": bool(files and files[0] == files[1]),
    }


if __name__ == "__main__":
    rows = json.loads((Path.home() / "rows.json").read_text())
    findings = {row["package"]: compare(row) for row in rows}
    (Path.home() / "findings.json").write_text(json.dumps(findings))
