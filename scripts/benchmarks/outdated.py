"""`outdated` against loopback servers with paging, 429s and outages. Usage: outdated.py [COUNT]

One set of recipes is made up, with every kind of listing and of outage. The other is a sample of
upstream's, with their hosts rewritten. Their servers list each version at the URL that stock Spack
gives it, and every other recipe is made to forget its newest version. If that version's URL has
another form than the one before, the project has moved, and its old listing may not tell of it.
"""

from __future__ import annotations

import collections
import json
import random
import re
import subprocess
import sys
import time
import zlib
from pathlib import Path
from typing import Any

from workshop import CACHE, IMAGE, TOP, Workshop, podman_run, program, show, workshop

sys.path.append(str(TOP / "tests/it/stand_in"))

import release_servers as servers  # type: ignore[import-not-found]  # noqa: E402

LINKS_A_PAGE = 5
ASK_SPACK = Path(__file__).with_name("stock_urls.py")


def outdated(shop: Workshop, *args: str) -> tuple[dict[str, Any], float]:
    command = [program(), "outdated", "--network=host", "--json", "--quiet", *args]
    start = time.perf_counter()
    ended = subprocess.run(command, cwd=shop.directory, env=shop.environment, capture_output=True)
    results = json.loads(ended.stdout).get("results") or sys.exit(ended.stderr.decode())
    return {it["package"]: it for it in results}, time.perf_counter() - start


def made_up(shop: Workshop, count: int) -> dict[str, Any]:
    root = shop.directory / "own/spack_repo/own"
    answers = servers.set_up(root / "packages", count)
    (root / "repo.yaml").write_text("repo:\n  namespace: own\n  api: v2.0\n")
    return dict(answers)


def real(shop: Workshop, count: int) -> dict[str, Any]:
    """Rewrites the copy of spack-packages, fills the servers, and returns the right answers."""
    hosts = [servers.Server(limit) for limit in (0, 0, 100, 100, 40, 20)]
    by_url = {it.url: it for it in hosts}

    def at_home(found: re.Match[str]) -> str:
        return f"{hosts[zlib.crc32(found[1].encode()) % len(hosts)].url}/{found[1]}"

    builtin = shop.recipe("zlib").parents[2]
    names = sorted(it.parent.name for it in builtin.glob("packages/*/package.py"))
    random.Random(14).shuffle(names)
    names = [it.lstrip("_").replace("_", "-") for it in names if it[0] != "_"][: count * 3]
    for file in [*builtin.glob("build_systems/*.py"), *map(shop.recipe, names)]:
        file.write_text(re.sub(r"\b(?:https?|ftp|git)://([\w.-]+)", at_home, file.read_text()))
    mounts = {CACHE / "upstream/spack": "/spack", builtin.parent: "/spack_repo", ASK_SPACK: "/ask"}
    setting = "mkdir /scope; echo 'repos:: {builtin: /spack_repo/builtin}' >/scope/repos.yaml"
    command = f"{setting}; /spack/bin/spack -C /scope python /ask {' '.join(names)}"
    volumes = [f"--volume={source}:{target}:ro" for source, target in mounts.items()]
    asked = podman_run("--network=none", *volumes, IMAGE, "bash", "-ec", command)
    found = json.loads(asked.stdout or sys.exit(asked.stderr))

    def stays_here(recipe: Any) -> bool:
        """Spack puts a version wherever the URL seems to hold one, even into the address."""
        urls = (url for release in recipe["releases"] for url in release["urls"])
        return all("/".join(url.split("/")[:3]) in by_url for url in urls)

    recipes = [it for it in found if stays_here(it)][:count]

    listings: dict[str, dict[str, None]] = collections.defaultdict(dict)
    tags: dict[str, list[str]] = collections.defaultdict(list)
    answers: dict[str, dict[str, Any]] = {}
    for number, recipe in enumerate(recipes):
        for release in recipe["releases"]:
            publish(recipe, release, listings, tags)
        newest = recipe["releases"][0]["version"]
        if number % 2:
            with shop.recipe(recipe["name"]).open("a") as text:
                text.write(f"\ndel {recipe['class']}.versions[Version({newest!r})]\n")
        answers[recipe["name"]] = {"newer": [newest] * (number % 2)}
        answers[recipe["name"]]["has_moved"] = len(set(map(form, recipe["releases"][:2]))) > 1

    def place(url: str) -> tuple[Any, str]:
        home = re.match(r"http://[^/]+", url)
        return by_url.get(home[0] if home else "", hosts[0]), url[home.end() if home else 0 :]

    for url, names in tags.items():
        server, path = place(url)
        for suffix in (servers.REFS, servers.REFS[len(".git") :]):
            server.pages[path + suffix] = servers.advertisement(names)
    for url, links in listings.items():
        (server, path), all_links = place(url), list(links)
        size = len(all_links) if len(all_links) > 20 * LINKS_A_PAGE else LINKS_A_PAGE
        for start in range(0, len(all_links), size):
            following = f"{path.partition('?')[0]}?from={start + size}"
            more = f'<a rel="next" href="{following}">»</a>' * (start + size < len(all_links))
            here = f"{path.partition('?')[0]}?from={start}" if start else path
            server.pages[here] = servers.page(all_links[start : start + size], more)
    faults = [servers.Reply("", 503), servers.NOTICE]
    for server in hosts:
        own = [it for it in server.pages if not it.endswith("/src/contrib/")]
        server.outages = {path: faults[at % 2] for at, path in enumerate(sorted(own)[::25])}
    return answers


def form(release: Any) -> str:
    """Its URL without the numbers that a version could have."""
    return re.sub(r"(?<!\d)\d{1,4}(?!\d)[._-]?", "", "".join(release["urls"][:1]))


def publish(recipe: Any, release: Any, listings: Any, tags: Any) -> None:
    """Lists a release on its `list_url`, in the directories above it, and as a tag on a forge."""
    if release["tag"]:
        tags[re.sub(r"(\.git)?/?$", "", release["git"])].append(release["tag"])
    for url in release["urls"]:
        if recipe["list_url"]:
            listings[recipe["list_url"]][url] = None
        forge = r"(.*git(?:hub|lab)[^/]*/.+?)(?:/-)?/(?:archive|releases/download)/(?:refs/tags/)?"
        if found := re.match(forge + r"(\D*\d[^/]*?)(?:/|\.tar\.\w+$|\.zip$)", url):
            tags[found[1]].append(found[2])
            continue
        if found := re.match(r"(.*)/authors/id/.*/([^/-]+)-[^/]*$", url):
            listings[f"{found[1]}/modules/by-module/{found[2]}/"][url] = None
        parts = url.partition("?")[0].split("/")
        for depth in range(4, len(parts)):
            below = url if depth == len(parts) - 1 else "/".join(parts[: depth + 1]) + "/"
            if recipe["list_url"] != "/".join(parts[:depth]) + "/":
                listings["/".join(parts[:depth]) + "/"][below] = None


def tally(results: dict[str, Any], answers: dict[str, Any], key: str) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    for name, answer in answers.items():
        found, newer = results[name], answer["newer"]
        if found["status"] in ("unknown", "skipped"):
            # A real recipe's answer does not say whether an outage is in its way.
            verdict = "unknown" if answer.get(key, True) else "wrong"
        elif found["status"] == "up_to_date" and (newer or answer.get(key)):
            verdict = "moved unseen" if answer.get("has_moved") else "falsely up to date"
        else:
            verdict = "right" if found["newer"] == newer and not answer.get(key) else "wrong"
        counts[verdict] += 1
        if verdict != "right" and (verdict != "unknown" or key == "is_lost"):
            print(f"{verdict}: {name}: {answer} {found}", file=sys.stderr)
    return counts


def main(count: int) -> None:
    verdicts = ["right", "unknown", "moved unseen", "wrong", "falsely up to date"]
    facts = ["requests", "refused", "early", "most_per_host", "most_in_all"]
    heading = ["Requests", "429s", "Before Retry-After", "Most at once, one host", "all hosts"]
    rows: list[list[object]] = [["Run", *map(str.capitalize, verdicts), *heading, "Seconds"]]
    missed = []
    with workshop() as shop:
        own = made_up(shop, count)
        upstream = real(shop, count)
        outages = {it: dict(it.outages) for it in servers.Server.all}
        for title, answers, args in [
            ("made up", own, ["--packages=own"]),
            ("upstream's", upstream, list(upstream)),
        ]:
            for server, faults in outages.items():
                server.outages = dict(faults)
            for stage, key in [("outages", "is_down"), ("mended", "is_lost")]:
                results, seconds = outdated(shop, *args)
                counts, seen = tally(results, answers, key), servers.seen()
                figures = [*(counts[it] for it in verdicts), *(seen[it] for it in facts)]
                rows.append([f"{len(answers)} {title}, {stage}", *figures, f"{seconds:.1f}"])
                is_rude = seen["early"] or seen["most_per_host"] > 4 or seen["most_in_all"] > 12
                if counts["wrong"] or counts["falsely up to date"] or is_rude:
                    missed.append(f"{title}, {stage}")
                servers.mend()
    show(rows, missed)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
