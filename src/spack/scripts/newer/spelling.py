"""Reads versions in the names of files and tags, by the example of one that the recipe has."""

from __future__ import annotations

import re
import urllib.parse

# The endings of source archives, those that Spack is surest to unpack first.
ENDINGS = (
    *(".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".tbz", ".zip"),
    *(".tar", ".tar.Z", ".tar.lz", ".tar.zst"),
)
ENDING = re.compile("(?:" + "|".join(map(re.escape, ENDINGS)) + ")$", re.IGNORECASE)
USUAL_ENDINGS = (".tar.gz", ".tar.xz", ".tar.bz2", ".zip")
PURE_WHEEL = re.compile(r"-([\w.]+)-none-any\.whl$")
# The parts of a URL that say nothing of whose archive it is.
GENERIC = {"", "-", "archive", "refs", "tags", "releases", "download", "downloads", "get"}


def plain(url: str) -> str:
    """A URL as it is compared. SourceForge puts `/download` behind a file's name."""
    return re.sub(r"/download$", "", urllib.parse.unquote(url))


def file_name(url: str) -> str:
    """The last part of its path, or the archive that its query asks for."""
    if ending(url):
        return re.split(r"[/=]", plain(url))[-1]
    return plain(url.partition("?")[0]).rpartition("/")[2]


def ending(name: str) -> str:
    found = ENDING.search(name)
    return found[0] if found else ""


def is_file(url: str) -> bool:
    """Whether a link leads to something to download, and so to no further listing."""
    name = file_name(url)
    return bool(ending(name) or re.search(r"\.(whl|egg|jar|gem|gz|xz|bz2|exe|dmg|rpm|deb)$", name))


def numbers(text: str) -> list[int]:
    return [int(it) for it in re.findall(r"[0-9]{1,30}", text)]


def loosely(text: str) -> str:
    """A pattern for text with any separators, since projects change `-` for `_`."""
    return "[-_.]".join(map(re.escape, re.split(r"[-_.]", text)))


def any_numbers(text: str) -> str:
    """The same with any numbers too, since those behind a version count builds or days."""
    return re.sub(r"[0-9]+", "[0-9]+", loosely(text))


class Pattern:
    """The names that are like a known one, but for the version."""

    def __init__(self, version: str, before: str, written: str, after: str) -> None:
        self.version, self.written = version, written
        *path, head = re.split(r"[/=]", before) if "://" in before else [before]
        # What stands before the version, without the `v` that comes and goes.
        self.head = re.sub(r"(?<![a-z])v\.?$", "", head, flags=re.IGNORECASE)
        # A name such as `v1.0.tar.gz` could be anyone's, so its project must be in the URL.
        owners = [it for it in path[3:] if it not in GENERIC and not numbers(it)]
        words = re.findall(r"[a-z0-9]+", self.head.replace(written, "-").lower())
        self.clue = max(words, key=len, default=f"/{owners[-1].lower()}/" if owners else "")
        if PURE_WHEEL.search(after):
            tail = r"-(?:[\w.]+\.)?py3\d*-none-any\.whl"
        elif ending(after):
            tail = any_numbers(after[: -len(ending(after))]) + ENDING.pattern.rstrip("$")
        else:
            tail = any_numbers(after)
        # A name may hold its version twice.
        first = r"[0-9][\w.]*".join(
            map(loosely, self.head.split(written) if "." in written else [self.head])
        )
        start = "(?:^|[/=])" if path else "^"
        self.regex = re.compile(
            rf"{start}{first}(?:v\.?)?([0-9][\w.+!-]{{0,60}}?){tail}(?:[?&].*)?$",
            re.IGNORECASE | re.ASCII,
        )

    @classmethod
    def of(cls, example: str, version: str) -> Pattern | None:
        """From a URL or a tag and its version. `None` if that is not spelt in it."""
        example = plain(example)
        stem = len(example) - len(ending(example))
        host = re.match(r"(\w+://[^/]*)?", example)
        # A recipe's 1.2.0 may be its project's 1.2, or the other way round.
        for spelt in (version, re.sub(r"\.0$", "", version)):
            parts = "[._-]?".join(re.findall(r"[0-9]+|[A-Za-z]+", spelt))
            regex = re.compile(rf"(?<![0-9]){parts}(?:\.0)?(?![0-9])", re.IGNORECASE)
            for found in reversed(list(regex.finditer(example, host.end() if host else 0, stem))):
                return cls(spelt, example[: found.start()], found[0], example[found.end() :])
        return None

    def version_in(self, name: str) -> str | None:
        """The version in a link or a tag, spelt as the recipe spells its own."""
        name = plain(name) if "%" in name or name.endswith("/download") else name
        found = self.clue in name.lower() and self.regex.search(name)
        if not found:
            return None
        text = found[1]
        own, theirs = (re.findall(r"[._-]", it) for it in (self.version, self.written))
        if own and not theirs and text.isdigit():
            return self.parted(text)
        if own and theirs and own != theirs[: len(own)]:
            signs = iter(own)
            return re.sub("|".join(map(re.escape, theirs)), lambda _: next(signs, own[-1]), text)
        return text

    def parted(self, digits: str) -> str | None:
        """Reads `1310` as 1.3.10 if the example's `139` is 1.3.9."""
        widths = [len(it) for it in re.findall(r"[0-9]+", self.version)]
        if not 0 <= len(digits) - sum(widths) <= 1:
            return None
        starts = [sum(widths[:count]) for count in range(len(widths))]
        return ".".join(digits[a:b] for a, b in zip(starts, [*starts[1:], len(digits)]))


def renamed(url: str, name: str) -> str:
    """The URL with another file's name. An index keeps wheels below their Python tag."""
    old, new = PURE_WHEEL.search(url), PURE_WHEEL.search(name)
    if old and new:
        url = url.replace(f"/{old[1]}/", f"/{new[1]}/")
    before, found, after = url.rpartition(file_name(url) or "\0")
    return before + name + after if found else url


def respellings(url: str, version: str) -> list[str]:
    """Where an archive usually is, when it is not where its recipe says."""
    name, urls = file_name(url), []
    project, found, rest = name.rpartition(f"-{version}")
    if found:
        # Build backends write a project's name so since PEP 625.
        normal = re.sub(r"[-_.]+", "_", project).lower()
        spellings = (normal, project.lower(), project.replace("-", "_"))
        urls += [renamed(url, it + found + rest) for it in spellings]
    if ending(name):
        for base in [url, *urls[:1]]:
            stem = file_name(base)[: -len(ending(name))]
            urls += [renamed(base, stem + it) for it in USUAL_ENDINGS]
    tag = rf"/(v?)(?={re.escape(version)}(?:/|\.tar|\.zip|\.tgz))"
    urls.append(re.sub(tag, lambda it: "/" if it[1] else "/v", url))
    return [it for it in dict.fromkeys(urls) if it != url]
