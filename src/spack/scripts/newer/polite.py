"""Asks servers for pages and files without burdening them, and says why when one gives nothing."""

from __future__ import annotations

import contextlib
import email.utils
import hashlib
import http.client
import ipaddress
import math
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any, Callable, Iterator, TypeVar

import releases
import spack.error
import spack.util.web
from downloads import PAUSES, is_local
from messages import Answer, AnswerKind, Reach
from shortcuts import improve, keep
from try_urls import failure

T = TypeVar("T")

AT_ONCE = 12
AT_ONCE_PER_HOST = 4
# How often one URL is asked if its server says when to come back.
MOST_TRIES = 5
# The longest `Retry-After` that is waited for, and the most that a host may ask for in a row.
LONGEST_WAIT = 120
MOST_WAITING = 300
# A host is asked no more after so many timeouts in a row, and no URL twice after so many failures.
MOST_TIMEOUTS = 8
MOST_FAILURES = 24
MOST_REDIRECTS = 10
SCHEMES = ("http", "https", "ftp")
USER_AGENT = f"spack-agent {spack.util.web.SPACK_USER_AGENT}"
TRANSFER_ERRORS = (OSError, ValueError, http.client.HTTPException, spack.error.SpackError)


class Gap(Exception):
    """A URL that gave nothing of use."""

    def __init__(self, kind: AnswerKind, url: str, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind
        self.answer = Answer(kind=kind, url=url, detail=detail)


class OneHop(urllib.request.Request):
    """A request whose redirect is not followed for it, since the next host has limits too."""


def cache_file(kind: str, key: str) -> Path:
    """Where something about a URL or a host is kept, in the download volume."""
    directory = releases.source_cache().parent / "listings"
    return directory / f"{kind}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"


class Host:
    """One server's turns. It gets one request at a time until it has answered, and again for good
    once it has asked for a pause."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.changed = threading.Condition()
        self.under_way, self.width, self.is_strained = 0, 1, False
        self.not_before = 0.0
        # Since its last answer.
        self.waited, self.timeouts, self.failures = 0.0, 0, 0
        # Other jobs, and the next command, hold back too.
        self.record = cache_file("pause", name)

    def time_to_wait(self) -> float:
        with contextlib.suppress(OSError, ValueError):
            self.not_before = max(self.not_before, float(self.record.read_text(encoding="ascii")))
        return max(self.not_before - time.time(), 0)

    def bearable_wait(self, url: str) -> float:
        wait = self.time_to_wait()
        if wait > LONGEST_WAIT or (wait and self.waited > MOST_WAITING):
            raise Gap("outage", url, f"it asks to be left alone for {math.ceil(wait)} s")
        if self.timeouts >= MOST_TIMEOUTS:
            raise Gap("outage", url, "its host does not answer")
        return wait

    @contextlib.contextmanager
    def turn(self, url: str, slots: threading.Semaphore) -> Iterator[None]:
        with self.changed:
            while (wait := self.bearable_wait(url)) or self.under_way >= self.width:
                self.changed.wait(wait or None)
            self.under_way += 1
        try:
            with slots:
                # A pause may have begun while this waited for its slot.
                while wait := self.bearable_wait(url):
                    time.sleep(wait)
                yield
        finally:
            with self.changed:
                self.under_way -= 1
                self.changed.notify_all()

    def has_answered(self) -> None:
        with self.changed:
            self.waited, self.timeouts, self.failures = 0.0, 0, 0
            self.width = 1 if self.is_strained else AT_ONCE_PER_HOST

    def has_failed(self, is_timeout: bool) -> None:
        with self.changed:
            self.failures += 1
            self.timeouts += is_timeout

    def pause(self, seconds: float) -> None:
        with self.changed:
            self.waited += max(seconds - self.time_to_wait(), 0)
            self.not_before = max(self.not_before, time.time() + seconds)
            self.width, self.is_strained = 1, True
            keep(self.record, str(min(self.not_before, time.time() + 86400)))
        if seconds >= 5:
            print(f"==> {self.name} asks for a pause of {math.ceil(seconds)} s")


def retry_after(headers: Any) -> float | None:
    """The seconds that `Retry-After` asks for. A date is measured by the server's own clock."""

    def moment(name: str) -> float | None:
        parts = email.utils.parsedate_tz(headers.get(name) or "")
        return email.utils.mktime_tz(parts) if parts else None

    text = (headers.get("Retry-After") or "").strip()
    if text.replace(".", "", 1).isdecimal():
        return min(float(text), 1e9)
    until = moment("Retry-After")
    return None if until is None else max(until - (moment("Date") or time.time()), 0)


class Client:
    """The requests of one job, from any number of threads."""

    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        self.slots = threading.Semaphore(AT_ONCE)
        self.hosts: dict[str, Host] = {}

        def unless_one_hop(stock: Any) -> Any:
            return lambda own, asked, *rest: (
                None if isinstance(asked, OneHop) else stock(own, asked, *rest)
            )

        improve(urllib.request.HTTPRedirectHandler, "redirect_request", unless_one_hop)

    def hindrance(self, url: str) -> str | None:
        """Why this URL may not be asked."""
        if self.reach == "all" or is_local(url):
            return None
        if self.reach == "none":
            return "there is no network"
        with contextlib.suppress(ValueError):
            name = urllib.parse.urlsplit(url).hostname or ""
            if name == "localhost" or ipaddress.ip_address(name).is_loopback:
                return None
        return "SPACK_AGENT_OFFLINE is set"

    def host(self, url: str) -> Host:
        if why := self.hindrance(url):
            raise Gap("untried", url, why)
        name = urllib.parse.urlsplit(url).netloc.rpartition("@")[2].lower()
        return self.hosts.get(name) or self.hosts.setdefault(name, Host(name))

    def get(self, url: str, headers: dict[str, str], read: Callable[[Any], T]) -> T:
        """What `read` makes of the response, which may be a 304. Raises `Gap`."""
        for _ in range(MOST_REDIRECTS):
            result, target = self.hop(url, headers, read)
            if not target:
                return result[0]
            if urllib.parse.urlsplit(target).scheme not in SCHEMES:
                raise Gap("missing", url, "it redirects to no web address")
            url = target
        raise Gap("outage", url, "it redirects without end")

    def hop(
        self, url: str, headers: dict[str, str], read: Callable[[Any], T]
    ) -> tuple[list[T], str | None]:
        """Either the result, or where the URL redirects to."""
        host, pauses = self.host(url), list(PAUSES)
        for _ in range(MOST_TRIES):
            with host.turn(url, self.slots):
                try:
                    result = exchange(url, headers, read)
                    host.has_answered()
                    return result
                except TRANSFER_ERRORS as error:
                    gap, status = gap_of(url, error), getattr(error, "code", None)
                    pause = retry_after(getattr(error, "headers", None) or {})
                    if gap.kind != "outage":
                        host.has_answered()
                        raise gap from None
                    is_timeout = "timed out" in str(gap)
                    host.has_failed(is_timeout)
                    if pause is not None or status == 429:
                        host.pause(PAUSES[-1] if pause is None else pause)
                        continue
            if is_timeout or is_local(url) or not pauses or host.failures > MOST_FAILURES:
                break
            time.sleep(pauses.pop(0))
        raise gap


def exchange(
    url: str, headers: dict[str, str], read: Callable[[Any], T]
) -> tuple[list[T], str | None]:
    quoted = urllib.parse.quote(url, safe="%/:=&?~#+!$,;'@()*[]")
    request = OneHop(quoted, headers={"User-Agent": USER_AGENT, **headers})
    try:
        response = spack.util.web.urlopen(request)
    except urllib.error.HTTPError as error:
        if error.code in (301, 302, 303, 307, 308) and error.headers.get("Location"):
            return [], urllib.parse.urljoin(url, error.headers["Location"])
        if error.code != 304:
            raise
        response = error
    with response:
        return [read(response)], None


def gap_of(url: str, error: Exception) -> Gap:
    if isinstance(getattr(error, "reason", error), FileNotFoundError):
        return Gap("missing", url, "jobs see no such file")
    if isinstance(error, spack.error.SpackError):
        return Gap("outage", url, str(error))
    # Most servers answer so when asked to list a directory.
    if (
        isinstance(error, urllib.error.HTTPError)
        and error.code in (400, 401, 403, 405)
        and not error.headers.get("Retry-After")
    ):
        return Gap("other", url, f"HTTP {error.code}")
    return Gap(**failure(url, error))


def chunks(response: Any, limit: int, seconds: float) -> Iterator[bytes]:
    """A response's body, if all of it comes, within a size and a time."""
    size, deadline = 0, time.monotonic() + seconds
    # `read` would wait for a whole chunk, however slowly that comes.
    while chunk := getattr(response, "read1", response.read)(1 << 16):
        size += len(chunk)
        if size > limit:
            raise Gap("outage", response.url, f"it gives more than {limit >> 20} MiB")
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
        yield chunk
    promised = response.headers.get("Content-Length") or "0"
    if promised.isdecimal() and size < int(promised):
        raise ConnectionError(f"only {size} of {promised} bytes came")
