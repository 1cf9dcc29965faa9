"""Fetches sources from their own URLs, past the cache and the mirrors, which go by checksum.

Usage: spack python try_urls.py SPEC_FILE REQUEST

Leaves what became of each source in $SPACK_AGENT_STATE/trials.json.
"""

from __future__ import annotations

import contextlib
import http.client
import os
import re
import socket
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from typing import Any, Iterator

import spack.error
import spack.spec
import spack.util.crypto
import spack.util.url
import spack.util.web

sys.path.append(os.path.dirname(__file__))

from messages import (
    Answer,
    AnswerKind,
    SourceToTry,
    Trial,
    TrialRequest,
    read_request,
    write_report,
)
from origins import pinned_stages, read_labels
from shortcuts import improve
from sources import cached_file, fetch_once

PUBLIC_MIRROR = "spack-public"
GIT_SECONDS = 60
# Before 1.2, Spack lets the error of a transfer that breaks off through.
FETCH_ERRORS = (spack.error.SpackError, http.client.HTTPException)
GIT_FAULTS: dict[AnswerKind, str] = {
    # GitHub asks for a name where it has no such repository.
    "missing": r"repository .* not found|not our ref|could not read Username"
    r"|remote helper|git: 'remote-|does not appear to be a git repository",
    "no-host": "Could not resolve host",
}


def trial(root: Any, wanted: SourceToTry, request: TrialRequest) -> Trial:
    node = next(node for node in root.traverse() if node.dag_hash() == wanted["node"])
    stage = next(
        stage
        for stage in pinned_stages(node)
        if stage.mirror_layout.path == wanted["path"] and stage.default_fetcher.url == wanted["url"]
    )
    stage.mirrors = [mirror for mirror in stage.mirrors if mirror.fetch_url in request["mirrors"]]
    answer = None
    if wanted["is_git"]:
        answer = ask_repository(wanted["url"], stage.default_fetcher.commit, wanted["tag"])
    elif wanted["urls"]:
        answer = ask(stage, wanted["urls"], request["may_search"])
    found = Trial(answer=answer)
    if answer and answer["kind"] != "gave":
        found["mirror"] = next((it.name for it in stage.mirrors if holds(it, stage)), None)
    if answer and answer["kind"] == "no-host":
        public = [it.fetch_url for it in stage.mirrors if it.name == PUBLIC_MIRROR]
        found["is_online"] = any(is_answered(probe(url)) for url in public)
    if wanted["is_git"]:
        return {**found, "labels": []}
    if not cached_file(stage):
        with contextlib.suppress(*FETCH_ERRORS):
            fetch_once(stage, mirror_only=True)
    return {**found, "labels": read_labels(stage)}


def impatience() -> contextlib.ExitStack:
    """Keeps Spack from waiting out an outage, where another place may have the file."""
    undo = contextlib.ExitStack()
    undo.callback(improve(spack.util.web, "is_transient_error", lambda _: lambda _: False))
    return undo


def ask(stage: Any, urls: list[str], may_search: bool) -> Answer:
    """Goes through the URLs as Spack does: the first that gives a file decides."""
    fetcher, failures = stage.default_fetcher, []
    declared = fetcher.url, fetcher.mirrors
    try:
        with impatience(), stage:
            for url in candidates(stage, urls, may_search):
                fetcher.url, fetcher.mirrors = url, []
                print(f"==> Trying {url}")
                try:
                    fetcher.fetch()
                except FETCH_ERRORS as error:
                    failures.append(failure(url, getattr(error, "exceptions", [error])[0]))
                    continue
                return received(stage, url)
    finally:
        fetcher.url, fetcher.mirrors = declared
    # One URL that may only be down is reason enough to wait.
    return next((it for it in failures if it["kind"] == "outage"), failures[0])


def candidates(stage: Any, urls: list[str], may_search: bool) -> Iterator[str]:
    """The URLs, and then Spack's last resort: the links on the recipe's `list_url`."""
    yield from urls
    if may_search and stage.search_fn:
        yield from (found.url for found in stage.search_fn() if found.url not in urls)


def received(stage: Any, url: str) -> Answer:
    checker = spack.util.crypto.Checker(stage.default_fetcher.digest)
    if not checker.check(stage.archive_file):
        # Python takes a connection that breaks for the end of the file.
        size, promised = os.path.getsize(stage.archive_file), promised_size(url)
        if size < promised:
            return {"kind": "outage", "url": url, "detail": f"only {size} of {promised} bytes came"}
        return {"kind": "other", "url": url, "detail": checker.sum}
    if not cached_file(stage):
        stage.cache_local()
    return {"kind": "gave", "url": url, "detail": checker.sum}


def promised_size(url: str) -> int:
    """The length that the server announces, or 0."""
    with contextlib.suppress(Exception), spack.util.web.urlopen(
        urllib.request.Request(url)
    ) as response:
        return int(response.headers["Content-Length"])
    return 0


def failure(url: str, error: Exception) -> Answer:
    if isinstance(error, spack.error.SpackError):
        # With `url_fetch_method: curl`, Spack has one message for every status.
        error = probe(url) or error
    reason = getattr(error, "reason", error)
    kind: AnswerKind
    if isinstance(error, urllib.error.HTTPError):
        kind, reason = "missing" if error.code in (404, 410) else "outage", f"HTTP {error.code}"
    elif isinstance(reason, socket.gaierror) and reason.errno == socket.EAI_NONAME:
        kind = "no-host"
    elif (url.startswith("ftp:") and "550" in str(reason)) or "unknown url type" in str(reason):
        kind = "missing"
    else:
        kind = "outage"
    return {"kind": kind, "url": url, "detail": str(reason)}


def probe(url: str) -> Exception | None:
    try:
        spack.util.web.urlopen(urllib.request.Request(url, method="HEAD")).close()
    except Exception as error:
        return error
    return None


def is_answered(error: Exception | None) -> bool:
    return error is None or isinstance(error, urllib.error.HTTPError)


def holds(mirror: Any, stage: Any) -> bool:
    url = spack.util.url.join(mirror.fetch_url, *stage.mirror_layout.path.split(os.sep))
    return not url.startswith("oci") and bool(spack.util.web.url_exists(url))


def ask_repository(url: str, commit: str, tag: str | None) -> Answer:
    """Whether the tag is at that commit, or with no tag, whether the repository has the commit."""

    def answer(kind: AnswerKind, detail: str) -> Answer:
        return {"kind": kind, "url": url, "detail": detail}

    # An annotated tag is listed twice, as itself and as its commit.
    asked = git(
        "ls-remote", "--", url, *([f"refs/tags/{tag}", f"refs/tags/{tag}^{{}}"] if tag else [])
    )
    commits = [line.split()[0] for line in asked.stdout.splitlines()]
    if any(it.startswith(commit.lower()) for it in commits):
        return answer("gave", commit)
    if asked.returncode == 0 and tag:
        return (
            answer("other", commits[-1]) if commits else answer("missing", f"it has no tag {tag}")
        )
    if asked.returncode == 0:
        with tempfile.TemporaryDirectory() as empty:
            git("init", "--bare", empty)
            asked = git("-C", empty, "fetch", "--depth=1", "--filter=tree:0", "--", url, commit)
    if asked.returncode == 0:
        return answer("gave", commit)
    kinds = (kind for kind, words in GIT_FAULTS.items() if re.search(words, asked.stderr))
    return answer(next(kinds, "outage"), asked.stderr.strip().rpartition("\n")[2])


def git(*arguments: str, seconds: int = GIT_SECONDS) -> subprocess.CompletedProcess[str]:
    command = ["timeout", str(seconds), "git", *arguments]
    environment = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


if __name__ == "__main__":
    spec = spack.spec.Spec.from_specfile(sys.argv[1])
    request: TrialRequest = read_request()
    write_report("trials.json", [trial(spec, source, request) for source in request["sources"]])
