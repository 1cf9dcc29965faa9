"""Finds a Python, R or Perl package that has no recipe. Usage: spack python find.py REQUEST

Leaves found.json in $SPACK_AGENT_STATE. The server of the package that needs it is asked first, and
then the language's public index, whose address comes from Spack's classes and recipes.
"""

from __future__ import annotations

import collections
import functools
import importlib
import inspect
import os
import re
import sys
import types
import urllib.parse
import zlib
from pathlib import Path
from typing import Any, Callable, Iterator, List, Tuple

import spack.repo

sys.path += [os.path.dirname(__file__), os.path.dirname(os.path.dirname(__file__))]

import releases
import shortcuts
import spelling
from messages import FindRequest, Publications, Published, read_request, write_report
from pages import LARGEST, LONGEST_TRANSFER, Pages
from polite import Client, Gap, chunks

CONTRIB, AUTHORS = "/src/contrib/", "/authors/id/"
BIOCONDUCTOR = ("bioc", "data/annotation", "data/experiment")
# How many Perl recipes are asked where CPAN is.
SAMPLE = 40

# A way to look, and whether it is only a guess that there is such a place.
Way = Tuple[Callable[[], List[Published]], bool]


def as_spack_has_it(module: str, base: str, attribute: str, **project: str | None) -> str:
    """What one of Spack's classes computes from a recipe's `pypi`, `cran` or `bioc`."""
    # Loading any recipe makes the repository's modules importable.
    spack.repo.PATH.get_pkg_class("gmake")
    classes = importlib.import_module(f"spack_repo.builtin.build_systems.{module}")
    computed = inspect.getattr_static(getattr(classes, base), attribute)
    return str(computed.__get__(None, types.SimpleNamespace(**project)))


def usual_cpan() -> str:
    """The CPAN that most of the builtin Perl recipes download from."""
    builtin = spack.repo.PATH.get_repo("builtin")
    names = [it for it in builtin.all_package_names() if it.startswith("perl-")][:SAMPLE]
    texts = (Path(builtin.filename_for_package_name(it)).read_text("utf-8") for it in names)
    tops = collections.Counter(re.findall(rf'"(https://[^"]*?){AUTHORS}', "".join(texts)))
    if not tops:
        raise Gap("missing", "spack-packages", "no recipe says where CPAN is")
    return str(tops.most_common(1)[0][0])


class Finder:
    def __init__(self, request: FindRequest) -> None:
        self.request, self.name, self.near = request, request["name"], request["near"] or ""
        self.client = Client(request["reach"])
        self.pages = Pages(self.client, refresh=True)

    def text(self, url: str) -> str:
        def read(response: Any) -> bytes:
            return b"".join(chunks(response, LARGEST, LONGEST_TRANSFER))

        body = self.client.get(url, {}, read)
        try:
            if body.startswith(b"\x1f\x8b"):
                body = zlib.decompressobj(wbits=31).decompress(body, LARGEST)
        except zlib.error:
            raise Gap("outage", url, "what it gives cannot be read") from None
        return body.decode(errors="replace").replace("\r\n", "\n")

    def listed(self, url: str, project: str = "") -> list[Published]:
        """The source archives of the project that a page links to."""
        entry = self.pages.get(url)
        if not entry.page:
            raise entry.gap or Gap("outage", url, "it gives nothing")
        form = re.compile(
            rf"{spelling.loosely(project or self.name)}[-_]v?([0-9].*)", re.IGNORECASE
        )
        found = []
        for ending in spelling.ENDINGS:
            for link in entry.page.links:
                name = spelling.file_name(link.url)
                own = name.endswith(ending) and form.fullmatch(name[: -len(ending)])
                if own and not link.is_yanked:
                    found.append(Published(version=own[1], url=link.url, sha256=link.pin or None))
        if not found:
            raise Gap("missing", url, "it lists no source archive of it")
        return found

    def beside(self, project: str = "") -> Iterator[Way]:
        if self.near:
            directory = urllib.parse.urljoin(self.near, ".")
            yield functools.partial(self.listed, directory, project), True

    def python(self) -> Iterator[Way]:
        project = re.sub(r"[-_.]+", "-", self.name).lower()
        if index := self.request["index"]:
            yield functools.partial(self.listed, f"{index.rstrip('/')}/{project}/"), False
            return
        if self.near:
            # An index may lie below a path of its server, beside the files.
            top = re.match(r"(.*?)/(?:packages|simple)/|(\w+://[^/]*)", self.near)
            own = (top[1] or top[2]) if top else ""
            yield functools.partial(self.listed, f"{own}/simple/{project}/"), True
        yield from self.beside()
        page = as_spack_has_it("python", "PythonPackage", "list_url", pypi=f"{project}/")
        yield functools.partial(self.listed, page), False

    def in_r_repository(self, top: str) -> list[Published]:
        url = f"{top}PACKAGES.gz"
        try:
            listing = self.text(url)
        except Gap as gap:
            if gap.kind not in ("missing", "other"):
                raise
            return self.listed(top)
        own = rf"^Package: {re.escape(self.name)}\n(?:.+\n)*?Version: (\S+)"
        versions = re.findall(own, listing, re.MULTILINE)
        if not versions:
            raise Gap("missing", url, "it does not list it")
        return [
            Published(version=it, url=f"{top}{self.name}_{it}.tar.gz", sha256=None)
            for it in versions
        ]

    def r(self) -> Iterator[Way]:
        if CONTRIB in self.near:
            own = self.near.partition(CONTRIB)[0] + CONTRIB
            yield functools.partial(self.in_r_repository, own), False
        else:
            yield from self.beside()
        archive = as_spack_has_it("r", "RPackage", "list_url", cran=self.name)
        yield functools.partial(self.in_r_repository, archive.partition("Archive/")[0]), False
        page = as_spack_has_it("r", "RPackage", "homepage", cran=None, bioc=self.name)
        for part in BIOCONDUCTOR:
            top = f"{page.rpartition('/')[0]}/release/{part}{CONTRIB}"
            yield functools.partial(self.in_r_repository, top), False
        # CRAN keeps there what it has withdrawn.
        yield functools.partial(self.listed, archive), False

    def in_cpan(self, top: str) -> list[Published]:
        url = f"{top}/modules/02packages.details.txt.gz"
        own = re.search(rf"^{re.escape(self.name)} +\S+ +(\S+)$", self.text(url), re.MULTILINE)
        if not own:
            raise Gap("missing", url, "it does not list it")
        name = spelling.ENDING.sub("", spelling.file_name(own[1]))
        version = name.rpartition("-")[2].lstrip("v")
        return [Published(version=version, url=f"{top}{AUTHORS}{own[1]}", sha256=None)]

    def perl(self) -> Iterator[Way]:
        distribution = self.name.replace("::", "-")
        if AUTHORS in self.near:
            top = self.near.partition(AUTHORS)[0]
            yield functools.partial(self.in_cpan, top), False
            by_module = f"{top}/modules/by-module/{distribution.partition('-')[0]}/"
            yield functools.partial(self.listed, by_module, distribution), True
        yield from self.beside(distribution)
        yield lambda: self.in_cpan(usual_cpan()), False

    def run(self) -> Publications:
        """Stops at an index that fails, since the next may have another project by that name."""
        gaps = []
        for way, is_guess in getattr(self, self.request["scheme"])():
            try:
                return {"files": way(), "gap": None}
            except Gap as gap:
                if not is_guess and gap.kind not in ("missing", "other"):
                    return {"files": [], "gap": gap.answer}
                gaps += [] if is_guess else [gap.answer]
        return {"files": [], "gap": {**gaps[0], "kind": "missing"}}


if __name__ == "__main__":
    releases.index_quickly()
    shortcuts.for_the_whole_job()
    write_report("found.json", Finder(read_request()).run())
