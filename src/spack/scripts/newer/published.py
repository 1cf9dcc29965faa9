"""Finds what a project has published, in the places that its recipe leads to.

Spack knows those places. Its own spider cannot be used, since it takes a server's failure for an
empty list, and reads neither further pages nor what is yanked.
"""

from __future__ import annotations

import copy
import functools
import re
import threading
import time
import urllib.parse
from typing import Any, Callable, Iterator

import releases
import spack.package_base
import spack.repo
import spack.spec
import spack.util.web
from messages import Scheme
from pages import ADVERTISEMENT, Entry, Link, Page, Pages
from polite import Gap
from spelling import Pattern, ending, file_name, is_file, numbers, plain

MOST_PAGES = 200
MOST_MIRRORS = 3
NOTICE = re.compile(
    r"maintenance|unavailable|be back|\b(?:log|sign) ?in\b|password|just a moment|captcha"
    r"|rate limit|too many requests|server error|bad gateway",
    re.IGNORECASE,
)
# A word in a version that makes it a poor example of how releases are named.
ODD_WORD = re.compile(r"(?<![a-z])(?!post|pl|patch)[a-z]{2}", re.IGNORECASE)
# The search that each thread is at, for a recipe's own look-up.
CURRENT = threading.local()


class Recipe:
    """What a recipe says of where its releases are. Only the main thread may load one."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.package = spack.repo.PATH.get_pkg_class(name)(spack.spec.Spec(name))
        versions = self.package.versions
        known = [it for it in versions if not versions[it].get("branch") and numbers(str(it))]
        is_rising = len(known) > 2 and known == sorted(known)
        # Its releases, from the one that its maintainers take for the newest.
        self.releases = known[::-1] if is_rising else known
        usable = [it for it in self.releases if not versions[it].get("deprecated")]
        usual = [it for it in usable if not ODD_WORD.search(str(it))]
        self.example = next(iter(usual + usable + self.releases), None)
        self.list_url = self.package.list_url
        self.urls = self.urls_of(self.example) if self.example else []

    def arguments(self, version: Any) -> dict[str, Any]:
        return dict(self.package.versions.get(version, {}))

    def is_from_git(self, version: Any) -> bool:
        """Whether a release is fetched from a repository. With no release, whether one would be."""
        if version is None:
            return bool(self.repository(None))
        given = self.arguments(version)
        return bool(given.get("commit") or given.get("tag")) and not given.get("sha256")

    def repository(self, version: Any) -> str | None:
        url = self.arguments(version).get("git") or getattr(self.package, "git", None)
        return str(url) if url else None

    def urls_of(self, version: Any) -> list[str]:
        """The URLs that Spack would try for a version, which the recipe need not have."""
        try:
            package = type(self.package)(spack.spec.Spec(f"{self.name}@={version}"))
            # Spack would also try this page, if anything in its URL looks like a version.
            package.list_url = None
            return list(dict.fromkeys(map(str, package.all_urls_for_version(version))))
        except Exception:
            # It has no URL, or its `url_for_version` needs a concrete spec or another version.
            return []

    def spacks_listings(self) -> set[str]:
        return {it for url in self.urls[:1] for it in releases.list_urls(url)}

    def index(self) -> str | None:
        """Its project's page in a simple index, which lists all and knows what is yanked."""
        listings = [self.list_url or "", *self.spacks_listings()]
        if self.list_url and getattr(self.package, "pypi", None) and "/project/" not in listings[0]:
            return str(self.list_url)
        return next((it for it in listings if re.search(r"/\+?simple/[^/]+/?$", it)), None)

    def forge(self) -> str | None:
        """Its project's page of releases on GitHub, or of tags on a GitLab."""
        project, is_gitlab, _ = self.urls[0].partition("/-/archive/")
        if is_gitlab:
            return f"{project}/-/tags"
        others = self.spacks_listings() - {self.urls[0].rpartition("/")[0]}
        return next((it for it in others if it.endswith(("/releases", "/tags"))), None)

    def scheme(self) -> Scheme:
        classes = {it.__name__ for it in type(self.package).__mro__}
        if self.index():
            return "python"
        return "r" if "RPackage" in classes else "perl" if "PerlPackage" in classes else "plain"

    def file_patterns(self) -> list[Pattern]:
        patterns = (Pattern.of(url, str(self.example)) for url in self.urls)
        return list({(it.regex, it.clue): it for it in patterns if it}.values())


class Search:
    """One package's look through its listings."""

    def __init__(self, recipe: Recipe, pages: Pages, floor: Any) -> None:
        self.recipe, self.pages = recipe, pages
        # The oldest version that matters. A listing without it, or a newer one, is not the one.
        self.floor = numbers(str(floor or ""))
        # The same for the directories that are worth entering.
        self.lowest_series = self.floor
        self.patterns = recipe.file_patterns()
        self.found: dict[str, list[Link]] = {}
        # The listing that answered, and the repository if the links are tags.
        self.listing: str | None = None
        self.repository: str | None = None
        self.gap: Gap | None = None
        self.entries: list[Entry] = []

    def run(self) -> Search:
        gaps: list[Gap] = []
        for way, is_final in self.ways():
            self.found, self.entries, self.repository = {}, [], None
            try:
                way()
                if not self.found:
                    raise Gap("missing", self.listing or "", "it lists no release")
            except Gap as gap:
                gaps.append(gap)
                if self.found or (is_final and gap.kind not in ("untried", "no-host")):
                    break
            else:
                # Only what has made an answer is kept, so a notice is never believed for long.
                for entry in self.entries if self.is_current() else []:
                    entry.save()
                self.add_the_usual_place()
                return self
        ranks = {"outage": 0, "no-host": 1, "untried": 2}
        self.gap = min(gaps, key=lambda it: ranks.get(it.kind, 3)) if gaps else None
        return self

    def add_the_usual_place(self) -> None:
        """If the example has a URL of its own, looks too where the recipe expects new releases."""
        recipe = copy.copy(self.recipe)
        own = recipe.arguments(recipe.example).get("url")
        if own not in recipe.urls or recipe.list_url or recipe.index():
            return
        recipe.urls = [it for it in recipe.urls if it != own]
        other = Search(recipe, self.pages, ".".join(map(str, self.floor))).run()
        for version, links in other.found.items() if not other.gap else []:
            # A tag must not be taken for a file.
            is_alike = bool(other.repository) == bool(self.repository)
            self.found.setdefault(version, links if is_alike else [])
        if other.gap and other.gap.kind == "outage" and is_near(own, other.gap.answer["url"]):
            self.gap = other.gap

    def is_current(self) -> bool:
        return any(numbers(it) >= self.floor for it in self.found)

    def time(self) -> int:
        """When its oldest page was seen."""
        return int(min((it.time for it in self.entries), default=time.time()))

    def ways(self) -> Iterator[tuple[Callable[[], None], bool]]:
        """The places to look, the best first, and whether no other can stand in for each."""
        recipe, way = self.recipe, functools.partial
        repository, stock = recipe.repository(recipe.example), spack.package_base.PackageBase
        if type(recipe.package).fetch_remote_versions is not stock.fetch_remote_versions:
            yield self.as_the_recipe_does, True
        is_from_git = repository and recipe.is_from_git(recipe.example)
        if repository and is_from_git:
            yield way(self.in_tags, repository), True
            return
        if self.patterns and (index := recipe.index()):
            yield way(self.in_listing, index, 0), True
        elif self.patterns and recipe.list_url:
            yield self.in_list_url, True
        if self.patterns and (forge := recipe.forge()):
            # One request for all tags, where the pages would take ten for every ten releases.
            yield way(self.in_tags, re.sub(r"(/-)?/\w+$", ".git", forge)), False
            yield way(self.in_listing, forge, 0), True
        mirrors = recipe.urls[:MOST_MIRRORS] if self.patterns else []
        for url in mirrors:
            yield way(self.beside, url), False
        if repository:
            yield way(self.in_tags, repository), False

    def page(self, url: str) -> Page:
        if len(self.entries) >= MOST_PAGES:
            raise Gap("outage", url, f"the listing has more than {MOST_PAGES} pages")
        entry = self.pages.get(url)
        self.entries.append(entry)
        if not entry.page:
            raise entry.gap or Gap("outage", url, "it gives nothing")
        page = entry.page
        if NOTICE.search(page.heading) and not any(is_file(it.url) for it in page.links):
            raise Gap("outage", url, f'it shows a notice: "{page.heading[:80]}"')
        return page

    def collect(self, links: list[Link], patterns: list[Pattern]) -> None:
        for pattern in patterns:
            for link in links:
                if version := pattern.version_in(link.url):
                    self.found.setdefault(version, []).append(link)

    def read(self, url: str) -> tuple[Page, list[Link]]:
        """A list's first page, and the links on all its pages."""
        first = page = self.page(url)
        links, seen = [], {url, first.url}
        try:
            while True:
                parts = [self.page(it) for it in page.fragments if "/expanded_assets/" in it]
                own = [link for part in (page, *parts) for link in part.links]
                if page is not first and not any(map(is_release, own)):
                    raise Gap("outage", page.url, "this page of the list is empty")
                links += own
                self.collect(own, self.patterns)
                if not page.next or page.next in seen:
                    return first, links
                seen.add(page.next)
                page = self.page(page.next)
        except Gap as gap:
            # What is missing from the middle of a list is an outage, whatever the server calls it.
            raise Gap("outage", gap.answer["url"], str(gap)) from None

    def in_listing(self, url: str, depth: int, only: str = "") -> None:
        """Reads a listing, and `depth` levels of pages below it. `only` sifts the first level."""
        self.listing, start = url, len(self.entries)
        first, links = self.read(url)
        top, seen = first.url.partition("?")[0].rpartition("/")[0] + "/", {url, first.url}
        hidden: Gap | None = None
        for _ in range(depth):
            seen.update(it.url for it in self.entries[start:])
            below = [it.url for it in links if it.url.startswith(top) and self.is_worth(it.url)]
            below = [it for it in below if re.search(only, it[len(top) :]) and it not in seen]
            links = []
            for page in dict.fromkeys(below):
                try:
                    links += self.read(page)[1]
                except Gap as gap:
                    if gap.kind == "outage":
                        raise
                    # Any link may be dead, but the directory of a new series may hide releases.
                    if only or re.search(r"[0-9][._][0-9][^/]*/$", page[len(top) :]):
                        hidden = gap
            only = ""
        if hidden:
            raise hidden

    def is_worth(self, url: str) -> bool:
        """Whether a link may lead to more releases: no file, sorting or directory of older ones."""
        name = file_name(url.rstrip("/"))
        is_page = url.endswith("/") or not re.search(r"\.(?!s?html?$|php$|asp|cgi$)[a-z]\w*$", name)
        dotted = re.search(r"[0-9]+(?:[._][0-9]+)+", name)
        own = numbers(dotted[0]) if dotted else []
        return is_page and not re.search(r"\?[A-Z]=", url) and own >= self.lowest_series[: len(own)]

    def if_there(self, url: str) -> list[Link]:
        """Reads a page that need not exist."""
        try:
            return self.read(url)[1]
        except Gap as gap:
            if gap.kind == "outage":
                raise
            return []

    def in_list_url(self) -> None:
        """Reads `list_url`, and the archive's own directory, which often has the newest alone."""
        listed, own = str(self.recipe.list_url), self.recipe.urls[0].rpartition("/")[0] + "/"
        if "/Archive/" in listed and ("/src/contrib/" in own or self.recipe.scheme() == "r"):
            # CRAN has an archive only of the packages with a second release.
            own = own.partition("Archive/")[0]
            self.listing = own
            if not any(is_file(it.url) for it in self.read(own)[1]):
                raise Gap("outage", own, "it lists no package at all")
            self.if_there(listed)
            return
        self.in_listing(listed, self.recipe.package.list_depth)
        if not self.found:
            return
        if own.rstrip("/") == listed.rstrip("/") or any(map(self.series_of, own.split("/")[3:])):
            return
        try:
            self.if_there(own)
        except Gap:
            # Another host's directory is only a guess, and may never have been a listing.
            if is_near(own, listed):
                raise

    def series_of(self, directory: str) -> list[int]:
        """The numbers of the one release, series or year that a directory is for, if it is."""
        known, directory = numbers(str(self.recipe.example)), plain(directory)
        if dotted := re.search(r"[0-9]+(?:\.[0-9]+)+|^(?:19|20)[0-9][0-9]$", directory):
            return numbers(dotted[0])
        found = re.search(r"(?:^|[-_.]|\bv)([0-9]+(?:[_-][0-9]+)*)(?![0-9a-wyz])", directory)
        own = numbers(found[1]) if found else []
        return own if own == known[: len(own)] else []

    def beside(self, url: str) -> None:
        """Reads an archive's directory. One that is for one series cannot tell of the next."""
        parts = url.partition("?")[0].split("/")[:-1]
        directory = "/".join(parts) + "/"
        at = next((at for at in range(3, len(parts)) if self.series_of(parts[at])), None)
        if at is None:
            self.in_listing(directory, self.recipe.package.list_depth)
            if perl := re.match(r"(.*)/authors/id/.*/([^/-]+)-[^/]*$", url):
                # CPAN files a release under whoever uploaded it.
                self.if_there(f"{perl[1]}/modules/by-module/{perl[2]}/")
            return
        self.if_there(directory)
        series = self.series_of(parts[at])
        if series != numbers(str(self.recipe.example))[: len(series)]:
            # They are those of something else, such as a distribution that holds the package.
            self.lowest_series = series
        before = re.split(r"[0-9]", parts[at])[0]
        parent, is_seen = "/".join(parts[:at]) + "/", len(self.entries)
        self.in_listing(parent, len(parts) - at, rf"^{re.escape(before)}[0-9]")
        if len(self.entries) == is_seen + 1:
            raise Gap("missing", parent, f"it does not list {parts[at]}/, or any like it")

    def in_tags(self, repository: str) -> None:
        self.listing = self.repository = repository
        try:
            tags = self.page(repository.rstrip("/") + ADVERTISEMENT).links
        except Gap as gap:
            raise Gap(gap.kind, repository, str(gap)) from None
        if not tags:
            raise Gap("gave", repository, "it has no tags")
        self.collect(tags, self.tag_patterns(tags))

    def tag_patterns(self, tags: list[Link]) -> list[Pattern]:
        """The form of the recipe's own tag. One repository may hold several projects."""
        recipe = self.recipe
        for version in [recipe.example, *recipe.releases] if recipe.example else []:
            given = recipe.arguments(version)
            names = [given["tag"]] if given.get("tag") else []
            names += [it.url for it in tags if it.pin == given.get("commit")]
            if version == recipe.example and recipe.urls:
                url = plain(recipe.urls[0])
                in_url = (it.url for it in tags if is_tag_of(url, it.url))
                names += sorted(in_url, key=len, reverse=True)
            for name in names:
                if pattern := Pattern.of(str(name), str(version)):
                    return [pattern]
        project = re.sub(r"\.git$", "", file_name(str(self.repository).rstrip("/")))
        return [Pattern("1.0", head, "1.0", "") for head in ("", f"{project}-", "release-")]

    def as_the_recipe_does(self) -> None:
        CURRENT.search = self
        for version, url in self.recipe.package.fetch_remote_versions().items():
            self.found[str(version)] = [Link(str(url))]


def is_yanked(links: list[Link]) -> bool:
    return bool(links) and all(it.is_yanked for it in links)


def is_tag_of(url: str, tag: str) -> bool:
    """Whether a forge's URL for an archive is one of that tag."""
    _, found, rest = url.partition(f"/{tag}")
    return bool(found) and (rest.startswith("/") or rest == ending(url))


def is_near(url: str, other: str) -> bool:
    return urllib.parse.urlsplit(url).netloc == urllib.parse.urlsplit(other).netloc


def is_release(link: Link) -> bool:
    """Whether a link could be to a release or to its directory, as a page's number is not."""
    return is_file(link.url) or bool(re.search(r"[0-9][._][0-9]", file_name(link.url.rstrip("/"))))


def spider(roots: Any, depth: int = 0, concurrency: Any = None) -> tuple[dict[str, str], set[str]]:
    """Stands in for Spack's spider, when a recipe's own `fetch_remote_versions` calls that."""
    search: Search = CURRENT.search
    for url in [roots] if isinstance(roots, str) else roots:
        try:
            search.in_listing(url, depth)
        except Gap as gap:
            if gap.kind == "outage":
                raise
    search.found = {}
    links = {link.url for it in search.entries if it.page for link in it.page.links}
    if not links:
        raise Gap("missing", search.listing or "", "it lists no release")
    return {}, links


spack.util.web.spider = spider
