"""Finds the sources that the download volume lacks, and fetches them side by side."""

from __future__ import annotations

import concurrent.futures
import multiprocessing
import os
import re
import time
from typing import Any, NamedTuple

import spack.error
import spack.fetch_strategy
import spack.util.crypto
import steps
from messages import Answer, NeededSource
from origins import part_of
from sources import cache, cached_file, locked, offer_added_archive
from try_urls import FETCH_ERRORS, PUBLIC_MIRROR, ask, ask_repository, holds, impatience

AT_ONCE = 6
# The seconds before each further try of a server that may only be busy.
PAUSES = (1, 3)
# What those do not mend: a refusal, a host with no network, and a wait that was long already.
LASTING = re.compile(r"HTTP 4(?!08|29)|name resolution|unreachable|timed out")
# The mirrors that have kept this process waiting in vain, and that it asks no more.
SILENT: set[str] = set()


class Need(NamedTuple):
    """A node's archive, resource, URL patch or repository."""

    node: Any
    stage: Any

    def describe(self, gap: Answer | None = None, is_new: bool = False) -> NeededSource:
        fetcher = self.stage.default_fetcher
        return {
            "node": self.node.dag_hash(),
            "package": self.node.name,
            "version": str(self.node.version),
            "kind": part_of(self.node, self.stage),
            "url": str(fetcher.url),
            "checksum": getattr(fetcher, "digest", None),
            "path": self.stage.mirror_layout.path,
            "is_cachable": bool(fetcher.cachable),
            "is_manual": bool(self.node.package.manual_download),
            "is_new": is_new,
            "gap": gap,
        }


def needs_of(nodes: list[Any]) -> list[Need]:
    # A local source is built in place, and has no layout. Its resources and patches have one.
    return [
        Need(node, stage)
        for node in nodes
        if not node.external and node.package.has_code
        for stage in node.package.stage
        if getattr(stage, "mirror_layout", None)
    ]


def is_cached(need: Need) -> bool:
    """Whether the download volume has it. A file that belies its checksum is removed."""
    fetcher = need.stage.default_fetcher
    digest = getattr(fetcher, "digest", None)
    while file := fetcher.cachable and cached_file(need.stage):
        if not digest or spack.util.crypto.Checker(digest).check(str(file)):
            offer_added_archive(need.stage)
            return True
        print(f"==> Removing {file}, which is damaged")
        file.unlink(missing_ok=True)
    return False


def look_for(need: Need, may_download: bool) -> NeededSource:
    """Asks the site's mirrors for a source that is not cached, and fetches nothing."""
    mirrors = [it for it in reachable_mirrors(need.stage, may_download) if it.name != PUBLIC_MIRROR]
    with impatience():
        if any(holds(mirror, need.stage) for mirror in mirrors):
            return need.describe()
    return need.describe(untried(need.stage, "it is not in the download volume"))


# What `fetch_all` is fetching. Its workers inherit this, since a stage cannot be sent to them.
WANTED: list[Need] = []


def fetch_all(needs: list[Need], may_download: bool) -> list[NeededSource]:
    """Fetches into the download volume all that can be had, and says what became of each."""
    if not needs:
        return []
    WANTED[:] = needs
    # Processes, since Spack's fetchers change the working directory.
    context, count = multiprocessing.get_context("fork"), len(needs)
    with concurrent.futures.ProcessPoolExecutor(min(AT_ONCE, count), context) as pool:
        return list(pool.map(fetch_wanted, range(count), [may_download] * count))


def fetch_wanted(position: int, may_download: bool) -> NeededSource:
    need = WANTED[position]
    node, stage = need
    os.environ["GIT_TERMINAL_PROMPT"] = "0"
    mirrors = reachable_mirrors(stage, may_download)
    may_ask = may_download or is_local(stage.default_fetcher.url)
    if may_ask or mirrors:
        steps.say(position + 1, len(WANTED), node.name, "download")
    with impatience(), locked(stage):
        if stage.default_fetcher.cachable:
            gap = None if is_cached(need) else fetch(stage, mirrors, may_ask)
        else:
            gap = None if any(holds(it, stage) for it in mirrors) else reach(stage, may_ask)
    if gap:
        print(f"==> {node.name} lacks {gap['url']} ({gap['detail']})")
    steps.say(position + 1, len(WANTED), node.name, None)
    return need.describe(gap, is_new=not gap and stage.default_fetcher.cachable)


def fetch(stage: Any, mirrors: list[Any], may_ask: bool) -> Answer | None:
    """Tries the mirrors and then the source's own URLs, as Spack does."""
    pauses = [] if is_local(stage.default_fetcher.url) else list(PAUSES)
    while not any(fetch_from(mirror, stage) for mirror in mirrors if mirror.name not in SILENT):
        if not may_ask:
            return untried(stage, "there is no network")
        answer = fetch_from_origin(stage, is_last=not pauses)
        if answer["kind"] == "gave":
            break
        if answer["kind"] != "outage" or LASTING.search(answer["detail"]) or not pauses:
            return answer
        time.sleep(pauses.pop(0))
    return None


def fetch_from(mirror: Any, stage: Any) -> bool:
    """Caches a mirror's copy, unless that is absent or wrong."""
    stage.mirrors = [mirror]
    try:
        with stage:
            stage.fetch(mirror_only=True)
            stage.check()
            # Spack would cache no repository's snapshot that came from a mirror.
            cache(stage.archive_file, stage)
    except FETCH_ERRORS as error:
        # What it gave would be taken for the next one's answer.
        stage.destroy()
        if "timed out" in str(error):
            SILENT.add(mirror.name)
        return False
    finally:
        stage.fetcher = stage.default_fetcher
    print(f"==> The mirror {mirror.name} gave {stage.default_fetcher.url}")
    return True


def fetch_from_origin(stage: Any, is_last: bool) -> Answer:
    fetcher = stage.default_fetcher
    if isinstance(fetcher, spack.fetch_strategy.URLFetchStrategy):
        urls = list(dict.fromkeys(fetcher.candidate_urls))
        return ask(stage, urls, may_search=not is_local(fetcher.url))
    print(f"==> Trying {fetcher.url}")
    with stage:
        try:
            fetcher.fetch()
            stage.cache_local()
            return {"kind": "gave", "url": fetcher.url, "detail": ""}
        except spack.error.SpackError as error:
            detail = str(error).strip().partition("\n")[0]
    if fault := git_fault(fetcher):
        return fault
    # The repository answers and has the commit, so the recipe asks it for something else in vain.
    if is_last and isinstance(fetcher, spack.fetch_strategy.GitFetchStrategy):
        return {"kind": "missing", "url": fetcher.url, "detail": f"the clone fails: {detail}"}
    return {"kind": "outage", "url": fetcher.url, "detail": detail}


def reach(stage: Any, may_ask: bool) -> Answer | None:
    """Why the build could not fetch a branch, which no cache can hold, if that can be foreseen."""
    fetcher = stage.default_fetcher
    if isinstance(fetcher, spack.fetch_strategy.URLFetchStrategy) and not fetcher.digest:
        # Spack refuses it, with or without a network.
        return None
    return git_fault(fetcher) if may_ask else untried(stage, "there is no network")


def git_fault(fetcher: Any) -> Answer | None:
    if not isinstance(fetcher, spack.fetch_strategy.GitFetchStrategy):
        return None
    answer = ask_repository(fetcher.url, fetcher.commit or "", None)
    return None if answer["kind"] == "gave" else answer


def reachable_mirrors(stage: Any, may_download: bool) -> list[Any]:
    return [it for it in stage.mirrors if may_download or is_local(it.fetch_url)]


def is_local(url: str) -> bool:
    return url.startswith(("file:", "/"))


def untried(stage: Any, why: str) -> Answer:
    return {"kind": "untried", "url": stage.default_fetcher.url, "detail": why}
