"""Lists what the projects of some recipes have published. Usage: spack python look_up.py REQUEST

Leaves report.json in $SPACK_AGENT_STATE. Which versions are releases, and newer, is for the
controller to say.
"""

from __future__ import annotations

import collections
import concurrent.futures
import os
import sys
import urllib.parse

sys.path += [os.path.dirname(__file__), os.path.dirname(os.path.dirname(__file__))]

import releases
import shortcuts
from messages import Listing, ListingRequest, read_request, write_report
from pages import Pages
from polite import Client
from published import Recipe, Search, is_yanked

# More than may ask at once, since many only wait for their host.
THREADS = 64
# After so many packages, a line says how far it is.
STRIDE = 100


def blank() -> Listing:
    return {
        "declared": [],
        "scheme": "plain",
        "versions": [],
        "yanked": [],
        "url": None,
        "time": 0,
        "gap": None,
        "skip": None,
        "problem": None,
    }


def broken(error: BaseException) -> Listing:
    return {**blank(), "problem": " ".join(str(error).split()) or type(error).__name__}


def look_up(recipe: Recipe, pages: Pages) -> Listing:
    listing, package = blank(), recipe.package
    listing["scheme"] = recipe.scheme()
    for version in recipe.releases:
        given = recipe.arguments(version)
        listing["declared"].append(
            {
                "version": str(version),
                "is_deprecated": bool(given.get("deprecated")),
                "is_preferred": bool(given.get("preferred")),
            }
        )
    if not package.has_code:
        return {**listing, "skip": "it has no source"}
    if package.manual_download:
        return {**listing, "skip": "it is a manual download"}
    search = Search(recipe, pages, recipe.example).run()
    gap = search.gap
    if not recipe.releases and not search.found and (not gap or gap.kind == "gave"):
        return {**listing, "skip": "it has only branches"}
    if gap and gap.kind == "gave" and recipe.is_from_git(recipe.example):
        if not any("tag" in recipe.arguments(it) for it in recipe.releases):
            return {**listing, "skip": "its versions are commits, and its repository has no tags"}
    elif not gap and not search.found:
        return {**listing, "problem": f"it has no URL that spells {recipe.example}, and no git"}
    for name, links in search.found.items():
        listing["yanked" if is_yanked(links) else "versions"].append(name)
    listing["gap"] = gap.answer if gap else None
    return {**listing, "url": search.listing, "time": search.time()}


def main(request: ListingRequest) -> None:
    names, pages = request["packages"], Pages(Client(request["reach"]), request["refresh"])
    listings: dict[str, Listing] = {}
    turns: collections.Counter[str] = collections.Counter()
    queue = []
    for name in names:
        try:
            recipe = Recipe(name)
            host = urllib.parse.urlsplit(str(recipe.list_url or "".join(recipe.urls[:1]))).netloc
        except (Exception, SystemExit) as error:
            listings[name] = broken(error)
            continue
        turns[host] += 1
        queue.append((turns[host], name, recipe))
    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        # The hosts take turns, so that a slow one holds up few others.
        asked = {pool.submit(look_up, recipe, pages): name for _, name, recipe in sorted(queue)}
        for future in concurrent.futures.as_completed(asked):
            fault = future.exception()
            listings[asked[future]] = broken(fault) if fault else future.result()
            if len(listings) % STRIDE == 0:
                print(f"==> {len(listings)} of {len(names)} packages")
    write_report("report.json", [listings[name] for name in names])


if __name__ == "__main__":
    releases.index_quickly()
    shortcuts.for_the_whole_job()
    main(read_request())
