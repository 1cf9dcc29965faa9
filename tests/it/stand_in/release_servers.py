"""Stands in for the servers that projects publish on: indexes, CRAN, directories and forges.

Usage: python3 release_servers.py PACKAGES_DIR COUNT

Writes COUNT recipes of all kinds, serves their releases on the loopback, and prints one line of
JSON with the right answers. Then, for each line that it reads, it prints what the servers have seen
since the last. The line `mend` ends the outages.
"""

from __future__ import annotations

import email.utils
import http.server
import itertools
import json
import math
import socket
import sys
import threading
import time
import zlib
from pathlib import Path
from typing import Any, Callable, Iterable, NamedTuple

# A command's first 429 from a host may cross other requests: so many, or any within this time.
IN_FLIGHT, FLIGHT_TIME = 3, 0.3
LOCK = threading.Lock()


class Reply(NamedTuple):
    body: str = ""
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()


class Handler(http.server.BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        reply = self.server.answer(self.path, self.headers)
        body = reply.body.encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(body)), **dict(reply.headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


class Server(http.server.ThreadingHTTPServer):
    """One host. It refuses each `limit`th request, in turn with seconds and with a date."""

    all: list[Server] = []
    under_way_in_all = most_in_all = 0

    def __init__(self, limit: int = 0) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.limit = f"http://127.0.0.1:{self.server_port}", limit
        self.pages: dict[str, Reply] = {}
        # What it gives in their place, until it is mended.
        self.outages: dict[str, Reply] = {}
        self.count = self.under_way = 0
        self.pause = (0.0, 0.0)
        self.seen = dict.fromkeys(["requests", "refused", "unchanged", "early", "nameless"], 0)
        self.most = self.first_refusal = 0
        self.all.append(self)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, path: str, headers: Any) -> Reply:
        with LOCK:
            self.count, self.under_way = self.count + 1, self.under_way + 1
            Server.under_way_in_all += 1
            self.most = max(self.most, self.under_way)
            Server.most_in_all = max(Server.most_in_all, Server.under_way_in_all)
            self.seen["requests"] += 1
            may_cross = self.count <= self.first_refusal + IN_FLIGHT
            self.seen["early"] += self.pause[0] < time.time() < self.pause[1] and not may_cross
            self.seen["nameless"] += "spack-agent" not in headers.get("User-Agent", "")
            turn, rest = divmod(self.count, self.limit) if self.limit else (0, 1)
        time.sleep(0.02)
        with LOCK:
            self.under_way -= 1
            Server.under_way_in_all -= 1
            now = time.time()
            if rest == 0:
                until = now + 1 if turn % 2 else math.ceil(now + 1)
                is_first = not self.seen["refused"]
                self.first_refusal = turn * self.limit if is_first else self.first_refusal
                self.pause = (now + FLIGHT_TIME * is_first, until)
                self.seen["refused"] += 1
                value = "1" if turn % 2 else email.utils.formatdate(until, usegmt=True)
                return Reply("", 429, (("Retry-After", value),))
            reply = self.outages.get(path) or self.pages.get(path, Reply("", 404))
            tag = f'"{zlib.crc32(reply.body.encode())}"'
            if reply.status == 200 and headers.get("If-None-Match") == tag:
                self.seen["unchanged"] += 1
                return Reply("", 304)
            return reply._replace(headers=(*reply.headers, ("ETag", tag)))


def seen() -> dict[str, int]:
    """What all servers have seen since the last call."""
    with LOCK:
        sums = {key: sum(it.seen[key] for it in Server.all) for key in Server.all[0].seen}
        sums["most_per_host"] = max(it.most for it in Server.all)
        sums["most_in_all"], Server.most_in_all = Server.most_in_all, 0
        for server in Server.all:
            server.seen, server.most = dict.fromkeys(server.seen, 0), 0
        return sums


def page(links: Iterable[str], more: str = "") -> Reply:
    anchors = "".join(f'<a href="{it}">{it}</a>\n' for it in links)
    return Reply(f"<html><body>{anchors}{more}</body></html>")


def advertisement(tags: Iterable[str]) -> Reply:
    """What a git repository sends over HTTP, with each tag an annotated one."""
    refs = ["HEAD", *(f"refs/tags/{tag}{peeled}" for tag in tags for peeled in ("", "^{}"))]
    lines = [f"{zlib.crc32(ref.encode()):040x} {ref}\n" for ref in refs]
    packets = "".join(f"{len(line) + 4:04x}{line}" for line in lines)
    return Reply(f"001e# service=git-upload-pack\n0000{packets}0000")


NOTICE = Reply("<html><title>Down for maintenance</title><a href='/status'>Status</a></html>")
REFS = ".git/info/refs?service=git-upload-pack"


class Project:
    """A project whose recipe has 1.8 and 1.9. Each method is one way to publish its releases."""

    def __init__(self, name: str, server: Server, is_outdated: bool) -> None:
        self.name, self.server, self.host = name, server, server.url
        self.newer = ["2.0", "1.10"] if is_outdated else []
        self.versions = ["1.8", "1.9", *self.newer[::-1]]
        self.base, self.pin = "generic.Package", 'sha256="' + "0" * 64 + '"'

    def files(self, form: str = "{name}-{version}.tar.gz") -> list[str]:
        return [form.format(name=self.name, version=it) for it in self.versions]

    def put(self, path: str, reply: Reply) -> None:
        self.server.pages[path] = reply

    def url(self, directory: str) -> str:
        return f'url = "{self.host}/{directory}/{self.name}-1.9.tar.gz"'

    def index(self, is_json: bool = False) -> str:
        # The later files have the name that PEP 625 gives them.
        old, new, self.base = self.name.title(), self.name.replace("-", "_"), "python.PythonPackage"
        files = [f"{new if it in self.newer else old}-{it}.tar.gz" for it in self.versions]
        files += [f"{new}-{it}.tar.gz" for it in ("3.0rc1", "3.0b2", "3.0.dev1")]
        files += [f"{new}-3.1-py3-none-any.whl"]
        links, yanked = [f"../../f/{it}#sha256={'1' * 64}" for it in files], f"/{new}-2.1.tar.gz"
        reply = page(links, f'<a href="{yanked}" data-yanked="">2.1</a>')
        if is_json:
            entries = [{"url": it, "yanked": it == yanked and "broken"} for it in [*links, yanked]]
            reply = Reply(json.dumps({"meta": {"api-version": "1.0"}, "files": entries}))
        self.put(f"/simple/{self.name}/", reply)
        return (
            f'url = "{self.host}/f/{old}-1.9.tar.gz"\nlist_url = "{self.host}/simple/{self.name}/"'
        )

    def json_index(self) -> str:
        return self.index(is_json=True)

    def cran(self, top: str = "") -> str:
        self.base, top = "r.RPackage", f"{top}/src/contrib/"
        *old, newest = self.files("{name}_{version}.tar.gz")
        others = self.server.pages.get(top, Reply()).body
        self.put(top, page([newest, f"x{self.name}_9.0.tar.gz"], others))
        self.put(f"{top}Archive/{self.name}/", page(old))
        url, archive = f"{self.host}{top}{self.name}_1.9.tar.gz", f"{top}Archive/{self.name}/"
        return f'url = "{url}"\nlist_url = "{self.host}{archive}"'

    def directory(self) -> str:
        ends = ["3.0.tar.gz.sig", "3.0-rc1.tar.gz", "3.0-win64.zip", "20300101.tar.gz"]
        others = [f"{self.name}-{it}" for it in [*ends, "doc-3.0.tar.gz"]]
        files = [it.replace("2.0.tar.gz", "2.0.tar.xz") for it in self.files()]
        self.put(f"/{self.name}/", page([*files, *others, f"lib{self.name}-4.0.tar.gz"]))
        return self.url(self.name)

    def paged(self, is_header: bool = False) -> str:
        paths = [f"/{self.name}/all" + (f"?page={at + 1}" if at else "") for at in range(5)]
        for at, file in enumerate(self.files()):
            reply, following = page([f"/f/{file}"]), paths[at + 1]
            if at + 1 < len(self.versions) and is_header:
                reply = reply._replace(headers=(("Link", f'<{following}>; rel="next"'),))
            elif at + 1 < len(self.versions):
                reply = page([f"/f/{file}"], f'<a rel="next" href="{following}">»</a>')
            self.put(paths[at], reply)
        return f'{self.url("f")}\nlist_url = "{self.host}{paths[0]}"'

    def paged_by_header(self) -> str:
        return self.paged(is_header=True)

    def paged_by_number(self, is_json: bool = False) -> str:
        paths = [f"/{self.name}/all" + (f"?page={at + 1}" if at else "") for at in range(5)]
        for at, file in enumerate(self.files()):
            reply = page([f"/f/{file}", *paths[: len(self.versions)]])
            if is_json:
                following = paths[at + 1] if at + 1 < len(self.versions) else None
                reply = Reply(json.dumps({"next": following, "results": [{"url": f"/f/{file}"}]}))
            self.put(paths[at], reply)
        return f'{self.url("f")}\nlist_url = "{self.host}{paths[0]}"'

    def paged_json(self) -> str:
        return self.paged_by_number(is_json=True)

    def series(self) -> str:
        self.put(f"/{self.name}/", page(["../", "?C=N;O=D", *self.files("v{version}/")]))
        for version, file in zip(self.versions, self.files()):
            self.put(f"/{self.name}/v{version}/", page([file]))
        return self.url(f"{self.name}/v1.9")

    def list_depth(self) -> str:
        return f'{self.series()}\nlist_url = "{self.host}/{self.name}/"\nlist_depth = 1'

    def url_for_version(self) -> str:
        names = [it.replace(".", "_") + ".tar.bz2" for it in self.files("{name}_{version}")]
        self.put(f"/{self.name}/", page(names))
        url = f"{self.host}/{self.name}/{self.name}_{{version.underscored}}.tar.bz2"
        return f'def url_for_version(self, version):\n    return f"{url}"'

    def mirrors(self) -> str:
        self.directory()
        self.put(f"/down/{self.name}/", Reply("", 500))
        urls = [f"{self.host}/{it}{self.name}/{self.name}-1.9.tar.gz" for it in ("down/", "")]
        return f"urls = {urls}"

    def git(self) -> str:
        self.pin = 'tag="rel-{version}", commit="' + "a" * 40 + '"'
        tags = [*self.files("rel-{version}"), "rel-3.0rc1", "plugin-4.0", "v5.0"]
        self.put(f"/{self.name}{REFS}", advertisement(tags))
        return f'git = "{self.host}/{self.name}.git"'

    def forge(self) -> str:
        top = f"/github.com/lab/{self.name}"
        self.put(top + REFS, advertisement([*self.files("v{version}"), "v3", "v3.0-beta"]))
        return f'url = "{self.host}{top}/archive/refs/tags/v1.9.tar.gz"'

    def own_look_up(self) -> str:
        self.put(f"/{self.name}/odd", page(self.files("{version}.html")))
        return (
            "def fetch_remote_versions(self, concurrency=None):\n    import spack.util.web\n"
            f'    _, links = spack.util.web.spider("{self.host}/{self.name}/odd")\n'
            '    return {Version(it.rpartition("/")[2][:-5]): it for it in links}'
        )

    def failing(self, way: Callable[[], str], path: str, reply: Reply) -> str:
        self.server.outages[path.format(self.name)] = reply
        return way()

    def cran_with_notice(self) -> str:
        return self.failing(lambda: self.cran(f"/{self.name}"), "/{}/src/contrib/", NOTICE)

    def cut(self, way: Callable[[], str], path: str, before: str) -> str:
        """A listing that ends early, while its server claims that it is whole."""
        lines = way()
        self.server.outages[path] = Reply(self.server.pages[path].body.partition(before)[0])
        return lines

    def cut_directory(self) -> str:
        return self.cut(self.directory, f"/{self.name}/", "1.10")

    def cut_tags(self) -> str:
        return self.cut(self.git, f"/{self.name}{REFS}", "rel-1.10")

    def closed_series(self) -> str:
        for version in self.newer:
            self.server.outages[f"/{self.name}/v{version}/"] = Reply("", 403)
        return self.series()


WAYS = (
    *("index", "json_index", "cran", "directory", "paged", "paged_by_header", "series"),
    *("list_depth", "url_for_version", "mirrors", "git", "forge", "own_look_up"),
    *("paged_by_number", "paged_json"),
)
CUT = Reply('<a href="x">', headers=(("Content-Length", "9999"),))
OUTAGES = (
    ("index", "/simple/{}/", Reply("", 503)),
    ("index", "/simple/{}/", Reply("", 404)),
    ("index", "/simple/{}/", page([])),
    ("json_index", "/simple/{}/", NOTICE),
    ("directory", "/{}/", Reply("", 302, (("Location", "/login"),))),
    ("directory", "/{}/", CUT),
    ("paged", "/{}/all?page=3", Reply("", 500)),
    ("paged", "/{}/all?page=3", Reply("", 404)),
    ("paged_by_header", "/{}/all?page=3", page([])),
    ("series", "/{}/v1.10/", Reply("", 502)),
    ("git", "/{}" + REFS, NOTICE),
    ("own_look_up", "/{}/odd", Reply("", 503)),
    ("cran_with_notice", "", Reply()),
    *((way, "", Reply()) for way in ("cut_directory", "cut_tags", "closed_series")),
)


def write(packages: Path, project: Project, body: str) -> None:
    module, base = project.base.split(".")
    lines = [*body.splitlines(), 'maintainers("spack")' * project.name.startswith("git")]
    lines += ['version("develop", branch="develop", git="unused")']
    lines += [f'version("{it}", {project.pin.format(version=it)})' for it in ("1.9", "1.8")]
    file = packages / project.name.replace("-", "_") / "package.py"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(
        f"from spack_repo.builtin.build_systems.{module} import {base}\n"
        f"from spack.package import *\n\n"
        f"class {project.name.title().replace('-', '')}({base}):\n"
        + "".join(f"    {line}\n" for line in lines)
    )


def set_up(packages: Path, count: int) -> dict[str, dict[str, Any]]:
    """Each package's `newer` releases, and whether it `is_down` for now or `is_lost` for good."""
    servers = [Server(limit) for limit in (0, 0, 0, 0, 40, 12)]
    for server in servers:
        server.pages["/login"] = Reply('<form><input type="password"></form>')
    kinds: list[Any] = [(way, is_outdated, None) for way in WAYS for is_outdated in (True, False)]
    kinds += [(way, True, outage) for way, *outage in OUTAGES]
    answers = {}
    for number, (way, is_outdated, outage) in zip(range(count - 2), itertools.cycle(kinds)):
        # Spack would take digits for a part of the version.
        name = f"{way.replace('_', '-')}-{''.join('abcdefghij'[int(it)] for it in str(number))}"
        project = Project(name, servers[number % len(servers)], is_outdated)
        publish = getattr(project, way)
        write(packages, project, project.failing(publish, *outage) if outage else publish())
        answers[name] = {"newer": project.newer, "is_down": bool(outage), "is_lost": False}

    # One host wants a pause of an hour, and nothing listens on another.
    patient, gone = Project("patient", Server(), True), Project("gone", servers[0], True)
    patient.put("/patient/", Reply("", 429, (("Retry-After", "3600"),)))
    DEAF.bind(("127.0.0.1", 0))
    gone.host = f"http://127.0.0.1:{DEAF.getsockname()[1]}"
    for project in (patient, gone):
        write(packages, project, project.url(project.name))
        answers[project.name] = {"newer": [], "is_down": True, "is_lost": True}
    return answers


# Holds a port, so that no other server gets it.
DEAF = socket.socket()


def mend() -> None:
    for server in Server.all:
        server.outages.clear()


if __name__ == "__main__":
    print(json.dumps(set_up(Path(sys.argv[1]), int(sys.argv[2]))), flush=True)
    for line in sys.stdin:
        if line.strip() == "mend":
            mend()
        print(json.dumps(seen()), flush=True)
