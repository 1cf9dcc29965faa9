"""Gets a release that a recipe lacks, and the one before it. Usage: spack python obtain.py REQUEST

Leaves release.json in $SPACK_AGENT_STATE, and beside it each source as a file or a directory:
`new`, `previous`, and a `patch-N` for each patch.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import spack.fetch_strategy
import spack.mirrors.layout
import spack.spec
import spack.stage
import spack.util.crypto
import spack.version

sys.path += [os.path.dirname(__file__), os.path.dirname(os.path.dirname(__file__))]

import releases
import shortcuts
import spelling
from downloads import Need, fetch_from, is_cached
from messages import FoundRelease, ReleaseRequest, read_request, write_report
from pages import Link, Pages
from polite import Client, Gap, chunks
from published import Recipe, Search, is_yanked
from sources import cache, cached_file, locked
from try_urls import PUBLIC_MIRROR, git, impatience

STATE = Path(os.environ["SPACK_AGENT_STATE"])
NEW, PREVIOUS = STATE / "new", STATE / "previous"
LARGEST = 32 << 30
LONGEST_TRANSFER = 4 * 3600


def download(client: Client, url: str, target: Path, checksum: str = "") -> None:
    def save(response: Any) -> None:
        with target.open("wb") as file:
            file.writelines(chunks(response, LARGEST, LONGEST_TRANSFER))

    try:
        client.get(url, {}, save)
        print(f"==> Fetched {url}")
        with target.open("rb") as file:
            start = file.read(100).lstrip(b"\xef\xbb\xbf \t\r\n")
        if not start or (spelling.is_file(url) and start.startswith(b"<")):
            raise Gap("outage", url, "it gives a web page or nothing, and no archive")
        if checksum and not spack.util.crypto.Checker(checksum.lower()).check(str(target)):
            raise Gap("outage", url, f"it gives a file whose checksum is not {checksum}")
    except Gap:
        target.unlink(missing_ok=True)
        raise


def check_out(client: Client, repository: str, ref: str, target: Path) -> str:
    """Puts the tree of a tag or a commit into `target`, and returns the commit."""
    with tempfile.TemporaryDirectory() as clone:
        git("init", "--bare", clone)
        # A plain web server cannot leave out the history.
        for depth in (["--depth=1"], []):
            with client.host(repository).turn(repository, client.slots):
                asked = git("-C", clone, "fetch", *depth, "--", repository, ref, seconds=3600)
            if "shallow" not in asked.stderr:
                break
        if asked.returncode == 0:
            target.mkdir()
            tree = f"--work-tree={target}"
            asked = git("-C", clone, tree, "checkout", "--force", "FETCH_HEAD", seconds=3600)
        if asked.returncode != 0:
            shutil.rmtree(target, ignore_errors=True)
            raise Gap("outage", repository, asked.stderr.strip().rpartition("\n")[2] or "timed out")
        return git("-C", clone, "rev-parse", "HEAD").stdout.strip()


class Release:
    """The version that is wanted, and what is found out about it."""

    def __init__(self, request: ReleaseRequest) -> None:
        self.recipe, self.client = Recipe(request["package"]), Client(request["reach"])
        self.version = spack.version.StandardVersion.from_string(request["version"])
        known = self.recipe.releases
        self.previous = next((it for it in known if str(it) == request["previous"]), None)
        self.urls = self.recipe.urls_of(self.version)
        self.model = self.previous or self.recipe.example
        self.found: FoundRelease = {
            "version": request["version"],
            "expected_url": next(iter(self.urls), None),
            "url": None,
            "tag": None,
            "commit": None,
            "is_expanded": self.recipe.arguments(self.model).get("expand") is not False,
            "is_yanked": False,
            "others": [],
            "gap": None,
            "problem": None,
        }

    def look(self, refresh: bool) -> tuple[Search, list[Link]]:
        """Its files or its tag in the project's listing."""
        search = Search(self.recipe, Pages(self.client, refresh), self.version).run()
        self.found["others"] = [
            name for name, links in search.found.items() if not is_yanked(links)
        ]
        for name, links in search.found.items():
            with contextlib.suppress(ValueError):
                if spack.version.StandardVersion.from_string(name) == self.version:
                    self.version = spack.version.StandardVersion.from_string(name)
                    self.urls = self.recipe.urls_of(self.version)
                    self.found["version"] = name
                    self.found["expected_url"] = next(iter(self.urls), None)
                    self.found["is_yanked"] = is_yanked(links)
                    return search, [it for it in links if not it.is_yanked]
        return search, []

    def from_git(self, repository: str) -> None:
        search = Search(self.recipe, Pages(self.client, refresh=True), self.version)
        search.in_tags(repository)
        self.found["others"] = list(search.found)
        parts = re.split(r"[._-]", str(self.version))
        tags = (
            links[0] for name, links in search.found.items() if re.split(r"[._-]", name) == parts
        )
        tag = next(tags, None)
        if not tag:
            raise Gap("missing", repository, "it has no such tag")
        self.found["commit"] = check_out(self.client, repository, f"refs/tags/{tag.url}", NEW)
        self.found["url"], self.found["tag"] = repository, tag.url

    def from_the_web(self) -> None:
        began = int(time.time())
        search, links = self.look(refresh=False)
        if not links and search.time() < began:
            search, links = self.look(refresh=True)
        if self.found["is_yanked"]:
            raise Gap("missing", search.listing or "", "it is yanked")
        files = [] if search.repository else sorted(links, key=self.likeness)
        expected = self.found["expected_url"]
        gaps: list[Gap] = []
        if files and expected:
            moved = spelling.renamed(expected, spelling.file_name(files[0].url))
            others = [moved, *(it.url for it in files)]
        else:
            others = [it.url for it in files]
            is_ruled_out = self.recipe.index() and not search.gap
            if expected and not is_ruled_out:
                # The release before may have a URL of its own, since the project moved.
                before = self.recipe.urls_of(self.model)[:1] if self.model else []
                moved_before = (it.replace(str(self.model), str(self.version)) for it in before)
                others += [it for it in moved_before if it not in before]
                others += spelling.respellings(expected, str(self.version))
        sums = {spelling.file_name(it.url): it.pin for it in files}
        for url in dict.fromkeys(self.urls + others):
            is_down = any(it.kind not in ("missing", "other") for it in gaps)
            if is_down and url not in self.urls and not files:
                break
            name = spelling.file_name(url)
            try:
                download(self.client, url, NEW, sums.get(name, ""))
            except Gap as gap:
                gaps.append(gap)
                continue
            # A URL that is only down for now is still the recipe's.
            is_same = url in self.urls or (is_down and name == spelling.file_name(expected or ""))
            self.found["url"] = expected if is_same else url
            return
        if files:
            raise Gap("outage", files[0].url, f"it is listed, but {gaps[-1]}")
        gaps += [search.gap] if search.gap and search.gap.kind == "outage" else []
        if not gaps:
            raise ValueError(f"it gives no URL for version {self.version}")
        outages = [it for it in gaps if it.kind not in ("missing", "other")]
        if not outages and search.found and not search.gap and not search.repository:
            raise Gap("missing", search.listing or "", "it does not list it")
        raise (outages + gaps)[0]

    def likeness(self, link: Link) -> tuple[bool, int]:
        """A key by which the file that is most like the recipe's own comes first."""
        ending = spelling.ending(spelling.file_name(link.url))
        is_other = ending != spelling.ending(spelling.file_name(self.found["expected_url"] or ""))
        return is_other, (*spelling.ENDINGS, ending).index(ending)

    def from_file(self) -> None:
        """The user has brought the archive, so only the recipe is asked."""
        if self.recipe.is_from_git(self.model) and not self.recipe.file_patterns():
            raise ValueError("it takes its releases from git, and a file cannot tell their commit")
        if not self.urls:
            raise ValueError(f"it gives no URL for version {self.version}")
        self.found["url"] = self.urls[0]

    def get_previous(self) -> None:
        recipe, version = self.recipe, self.previous
        spec = spack.spec.Spec(f"{recipe.name}@={version}")
        fetcher = type(recipe.package)(spec).fetcher
        if self.get_pinned(fetcher, f"{recipe.name}/{recipe.name}-{version}", PREVIOUS, spec):
            return
        given, repository = recipe.arguments(version), recipe.repository(version)
        if repository and recipe.is_from_git(version):
            ref = given.get("tag") and f"refs/tags/{given['tag']}"
            commit = check_out(self.client, repository, ref or given["commit"], PREVIOUS)
            if not commit.startswith(given.get("commit", "")):
                shutil.rmtree(PREVIOUS)

    def get_pinned(self, fetcher: Any, label: str, target: Path, spec: Any = None) -> bool:
        """Gets a source whose checksum is known: from the cache, a mirror, or its own URLs."""
        if not fetcher.cachable:
            return False
        layout = spack.mirrors.layout.default_mirror_layout(fetcher, label, spec)
        stage = spack.stage.Stage(fetcher, mirror_paths=layout)
        mirrors = releases.mirrors(source=True)
        mirrors = [it for it in mirrors if not self.client.hindrance(it.fetch_url)]
        own = [it for it in mirrors if it.name != PUBLIC_MIRROR]
        with impatience(), locked(stage):
            if not is_cached(Need(None, stage)) and not any(fetch_from(it, stage) for it in own):
                for url in getattr(fetcher, "candidate_urls", []):
                    with contextlib.suppress(Gap):
                        download(self.client, url, target, fetcher.digest)
                        cache(target, stage)
                        return True
                any(fetch_from(it, stage) for it in mirrors if it not in own)
            if file := cached_file(stage):
                shutil.copyfile(file, target)
        return target.exists()


def main(request: ReleaseRequest) -> FoundRelease:
    release = Release(request)
    recipe, found = release.recipe, release.found
    repository = recipe.repository(release.model)
    try:
        if request["url"]:
            found["url"] = request["url"]
            if not request["is_local"]:
                download(release.client, request["url"], NEW)
        elif request["is_local"]:
            release.from_file()
        elif repository and recipe.is_from_git(release.model):
            release.from_git(repository)
        else:
            release.from_the_web()
    except Gap as gap:
        return {**found, "gap": gap.answer}
    except ValueError as error:
        return {**found, "problem": str(error)}
    try:
        if release.previous:
            release.get_previous()
    except Exception as error:
        print(f"==> Going on without the source of {release.previous} ({error})")
    for number, patch in enumerate(request["patches"]):
        with contextlib.suppress(Exception):
            fetcher = spack.fetch_strategy.URLFetchStrategy(
                url=patch["url"], checksum=patch["sha256"], expand=False
            )
            release.get_pinned(fetcher, f"{recipe.name}/patch", STATE / f"patch-{number}")
    return found


if __name__ == "__main__":
    releases.index_quickly()
    shortcuts.for_the_whole_job()
    write_report("release.json", main(read_request()))
