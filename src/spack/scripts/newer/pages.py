"""Reads the links on a page: a directory, a download page, an index, or a repository's tags."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import threading
import time
import urllib.parse
import zlib
from pathlib import Path
from typing import Any, Iterator, NamedTuple

import spack.util.web
from downloads import is_local
from polite import SCHEMES, Client, Gap, cache_file, chunks
from shortcuts import keep
from try_urls import git

# The seconds for which a page is believed, unless its server allows fewer.
LIFETIME = 3600
LARGEST = 64 << 20
LONGEST_TRANSFER = 120
HEADERS = {
    "Accept": "text/html, application/vnd.pypi.simple.v1+json;q=0.9, */*;q=0.1",
    "Accept-Encoding": "gzip",
}
ADVERTISEMENT = "/info/refs?service=git-upload-pack"
# A line of `git ls-remote`, and of what a repository sends over HTTP.
REF = re.compile(r"([0-9a-f]{40})[ \t]((?:refs/|HEAD|capabilities)[^\s\0]*)")
NEXT_HEADER = re.compile(r"""<([^>]*)>[^<]*?;\s*rel=["']?(?:\w+ )*next\b""", re.IGNORECASE)
NEXT_WORDS = re.compile(r"\W*(next( page)?|older( \w+)?)\W*", re.IGNORECASE)
PAGE_NUMBER = re.compile(r"(?:[?&]page=|/page/)([0-9]{1,9})(?:$|[&/])")


class Link(NamedTuple):
    """A file or a page with its sha256, if that is stated; or else a tag with its commit."""

    url: str
    pin: str = ""
    is_yanked: bool = False


class Page(NamedTuple):
    # After any redirects.
    url: str
    links: list[Link]
    next: str | None = None
    # The parts that a browser would load into it.
    fragments: tuple[str, ...] = ()
    # Its title and first heading, and the word `password` if it asks for one.
    heading: str = ""


class Html(spack.util.web.LinkParser):  # type: ignore[misc]
    """Spack's reader of links, which here also notes what is yanked, and where the list goes on."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self.base, self.heading = url, ""
        self.yanked: set[str] = set()
        self.nexts: list[str] = []
        self.fragments: list[str] = []
        self.inside = ("", "")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        super().handle_starttag(tag, attrs)
        given = dict(attrs)
        target = given.get("href") or ""
        if tag in ("a", "title", "h1"):
            self.inside = (tag, target)
        if "data-yanked" in given:
            self.yanked.add(target)
        if target and "next" in (given.get("rel") or "").lower().split():
            self.nexts.insert(0, target)
        if tag == "base":
            self.base = urllib.parse.urljoin(self.base, target)
        elif tag == "include-fragment":
            self.fragments.append(given.get("src") or "")
        elif given.get("type") == "password":
            self.heading = f"password {self.heading}"

    def handle_endtag(self, tag: str) -> None:
        if tag == self.inside[0]:
            self.inside = ("", "")

    def handle_data(self, data: str) -> None:
        tag, target = self.inside
        if tag in ("title", "h1"):
            self.heading = f"{self.heading} {data}"[:300]
        elif target and NEXT_WORDS.fullmatch(data):
            self.nexts.append(target)


def absolute(base: str, target: str) -> str:
    """A link's whole URL. Empty if it is none, or if it leads from the web to a local file."""
    with contextlib.suppress(ValueError):
        url = urllib.parse.urljoin(base, target.strip())
        if url.partition(":")[0] in SCHEMES or (is_local(base) and url.startswith("file:")):
            return url
    return ""


def link(base: str, target: str, is_yanked: bool = False, sha256: str = "") -> Link:
    url, _, fragment = absolute(base, target).partition("#")
    return Link(url, sha256 or fragment.partition("sha256=")[2], is_yanked)


def continues(url: str, following: str) -> bool:
    """Whether a "next" link leads on in the same list. A manual's leads to its next chapter."""
    rest = following[len(os.path.commonprefix([url, following])) :]
    return "?" in following or bool(re.search(r"\d", rest))


def next_by_number(url: str, links: list[Link]) -> str | None:
    """The following page of a list whose links only number its pages."""

    def place(address: str) -> tuple[str, int]:
        found = PAGE_NUMBER.search(address)
        path = address.partition("?")[0].partition("/page/")[0]
        return path.rstrip("/"), int(found[1]) if found else 1

    path, number = place(url)
    return next((it.url for it in links if place(it.url) == (path, number + 1)), None)


def next_in_json(base: str, value: Any) -> str | None:
    """The following page, which an API names at the top, or in an object such as `links`."""
    for part in [value, *value.values()] if isinstance(value, dict) else []:
        target = part.get("next") if isinstance(part, dict) else None
        if isinstance(target, str) and re.search(r"[/?]", target):
            return absolute(base, target)
    return None


def in_json(base: str, value: Any) -> Iterator[Link]:
    """The files in a simple index's JSON, or in another list of releases."""
    if isinstance(value, dict):
        if value.get("prerelease") is True or value.get("draft") is True:
            return
        target, hashes = value.get("browser_download_url") or value.get("url"), value.get("hashes")
        if isinstance(target, str):
            sha256 = str(hashes.get("sha256", "")) if isinstance(hashes, dict) else ""
            yield link(base, target, value.get("yanked") not in (None, False), sha256)
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        yield from in_json(base, item)


def tags_in(url: str, text: str) -> Page:
    refs = {name: commit for commit, name in REF.findall(text)}
    if not refs:
        raise Gap("outage", url, "it answers, but not as a git repository")
    if text.startswith("001e# service=") and not text.rstrip().endswith("0000"):
        raise Gap("outage", url, "it is cut short")
    # An annotated tag is listed twice, as itself and as its commit.
    tags = [it for it in refs if it.startswith("refs/tags/") and not it.endswith("^{}")]
    return Page(url, [Link(it[len("refs/tags/") :], refs.get(it + "^{}", refs[it])) for it in tags])


def parse(url: str, text: str) -> Page:
    if url.endswith(ADVERTISEMENT):
        return tags_in(url, text)
    if text.lstrip()[:1] in ("{", "["):
        value = json.loads(text)
        return Page(url, list(in_json(url, value)), next_in_json(url, value))
    if url.startswith("ftp:") and "<" not in text:
        rows = [row.partition(" -> ")[0].split() for row in text.splitlines() if row.strip()]
        base = url.rstrip("/") + "/"
        return Page(base, [link(base, row[-1] + "/" * row[0].startswith("d")) for row in rows])
    html = Html(url)
    html.feed(text)
    # A server that states no length may break off unnoticed.
    is_open = html.rawdata.startswith("<") or (html.inside[0] == "a" and "</a>" in text)
    if is_open and html.links and not re.search(r"</(body|html)", text, re.IGNORECASE):
        raise Gap("outage", url, "it is cut short")
    links = [link(html.base, it, it in html.yanked) for it in html.links if it]
    nexts = (link(html.base, it).url for it in html.nexts)
    named = next((it for it in nexts if it and it != url and continues(url, it)), None)
    return Page(
        url,
        [it for it in links if it.url],
        named or next_by_number(url, links),
        tuple(filter(None, (absolute(html.base, it) for it in html.fragments if it))),
        " ".join(html.heading.split()),
    )


def followed(page: Page, headers: Any) -> Page:
    """The page, with the successor that a `Link` header gives it."""
    following = NEXT_HEADER.search(", ".join(headers.get_all("Link") or []))
    return page._replace(next=absolute(page.url, following[1])) if following else page


class Entry:
    """What one URL gave, in this job or in an earlier one."""

    def __init__(self, url: str) -> None:
        self.url, self.file, self.lock = url, cache_file("page", url), threading.Lock()
        self.page: Page | None = None
        self.gap: Gap | None = None
        self.time, self.lifetime = 0.0, 0
        # The headers that ask whether it has changed.
        self.validators: dict[str, str] = {}
        self.is_new = False

    def load(self) -> None:
        # A file that is damaged, or of another form, is as good as none.
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            kept = json.loads(self.file.read_bytes())
            page = kept["page"] and Page(*kept["page"])
            self.page = page and page._replace(links=[Link(*it) for it in page.links])
            self.gap = kept["gap"] and Gap(**kept["gap"])
            self.validators, self.lifetime = dict(kept["validators"]), int(kept["lifetime"])
            self.time = float(kept["time"])

    def save(self) -> None:
        with self.lock:
            if self.is_new:
                kept = {it: getattr(self, it) for it in ("page", "time", "lifetime", "validators")}
                keep(self.file, json.dumps({**kept, "gap": self.gap and self.gap.answer}))
                self.is_new = False

    def read(self, response: Any) -> None:
        headers = response.headers
        control = headers.get("Cache-Control") or ""
        ages = [int(it or 0) for it in re.findall(r"\bmax-age=(\d+)|no-cache|no-store", control)]
        self.lifetime, self.is_new = min([LIFETIME, *ages]), "no-store" not in control
        if getattr(response, "code", None) == 304 and self.page:
            # A page that was the last may have got a successor, and be the same for all that.
            self.page = followed(self.page, headers)
            return
        body = b"".join(chunks(response, LARGEST, LONGEST_TRANSFER))
        try:
            if body.startswith(b"\x1f\x8b"):
                stream = zlib.decompressobj(wbits=31)
                body = stream.decompress(body, LARGEST)
                if not stream.eof:
                    raise Gap("outage", self.url, "it is cut short, or too large")
            page = parse(response.url, body.decode("utf-8-sig", errors="replace"))
        except (zlib.error, ValueError, AssertionError, RecursionError):
            raise Gap("outage", self.url, "what it gives cannot be read") from None
        self.page = followed(page, headers)
        asked = {"If-None-Match": headers["ETag"], "If-Modified-Since": headers["Last-Modified"]}
        self.validators = {name: value for name, value in asked.items() if value}


class Pages:
    """Gives each page from the cache or from its server, once for all who want it."""

    def __init__(self, client: Client, refresh: bool) -> None:
        self.client, self.refresh = client, refresh
        self.lock = threading.Lock()
        # Enough for the pages that many packages share, such as CRAN's one directory.
        self.entry = functools.lru_cache(maxsize=256)(Entry)

    def get(self, url: str) -> Entry:
        with self.lock:
            entry = self.entry(url)
        with entry.lock:
            if not entry.page and not entry.gap:
                entry.load()
                if self.refresh or not 0 <= time.time() - entry.time < entry.lifetime:
                    self.renew(entry)
        return entry

    def renew(self, entry: Entry) -> None:
        url, entry.gap, entry.time = entry.url, None, time.time()
        try:
            if url.endswith(ADVERTISEMENT) and not url.startswith("http"):
                entry.page = self.ask_git(url[: -len(ADVERTISEMENT)])
            elif url.startswith("file:") and (directory := local_directory(url)):
                names = [urllib.parse.quote(it.name) + "/" * it.is_dir() for it in directory]
                base = url.rstrip("/") + "/"
                entry.page = Page(base, [link(base, it) for it in names])
            else:
                # Some forges tell a repository from its web page by who asks.
                agent = {"User-Agent": "git/2 (spack-agent)"} if url.endswith(ADVERTISEMENT) else {}
                validators = entry.validators if entry.page else {}
                self.client.get(url, {**HEADERS, **agent, **validators}, entry.read)
        except Exception as error:
            # Whatever went wrong, the page that was cached is no answer now.
            gap = error if isinstance(error, Gap) else Gap("outage", url, repr(error))
            entry.page, entry.gap = None, gap
            entry.lifetime, entry.is_new = LIFETIME, gap.kind in ("missing", "other")

    def ask_git(self, repository: str) -> Page:
        with self.client.host(repository).turn(repository, self.client.slots):
            asked = git("ls-remote", "--", repository)
        if asked.returncode != 0:
            raise Gap("outage", repository, asked.stderr.strip().partition("\n")[0] or "timed out")
        return tags_in(repository, asked.stdout)


def local_directory(url: str) -> list[Path]:
    with contextlib.suppress(OSError):
        return list(Path(urllib.parse.unquote(urllib.parse.urlsplit(url).path)).iterdir())
    return []
