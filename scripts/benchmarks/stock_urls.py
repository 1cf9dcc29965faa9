"""Prints where stock Spack looks for recipes' releases. Usage: spack python stock_urls.py NAME...

A release here is a version of numbers alone, with a checksum or a tag. A recipe counts if it has
two, and no other version among or above them, so that its newest is beyond doubt.
"""

from __future__ import annotations

import contextlib
import json
import re
import sys
from typing import Any

import spack.repo
import spack.spec


def describe(name: str) -> dict[str, Any] | None:
    recipe = spack.repo.PATH.get_pkg_class(name)
    releases = []
    for version in sorted((it for it in recipe.versions if not it.isdevelop()), reverse=True):
        given = recipe.versions[version]
        if not re.fullmatch(r"[0-9.-]+", str(version)) or not {"sha256", "tag"} & set(given):
            break
        package = recipe(spack.spec.Spec(f"{name}@={version}"))
        urls = package.all_urls_for_version(version) if "sha256" in given else []
        git = given.get("git") or getattr(package, "git", None)
        release = {"version": str(version), "urls": urls, "tag": given.get("tag"), "git": git}
        releases.append(release)
    if len(releases) < 2 or recipe.manual_download:
        return None
    facts = {"name": name, "class": recipe.__name__, "list_url": package.list_url}
    return {**facts, "releases": releases}


def main() -> None:
    found = []
    for name in sys.argv[1:]:
        # Some recipes give a URL only for a concrete spec.
        with contextlib.suppress(Exception):
            found.append(describe(name))
    print(json.dumps([it for it in found if it]))


if __name__ == "__main__":
    main()
