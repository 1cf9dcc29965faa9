"""The image's own package manager: apt or dnf."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

# Debian's Python brings these along. An image hides their headers, which would otherwise cover up a
# recipe's missing dependency.
HIDDEN = ("zlib1g-dev", "libexpat1-dev")


def fail(reason: str) -> NoReturn:
    """Ends the build. The controller shows the first line that starts this way."""
    sys.exit(f"ERROR: {reason}")


def run(*argv: str) -> None:
    status = subprocess.run(argv, check=False).returncode
    if status:
        fail(f"{argv[0]} ended with status {status}")


def ask(*argv: str) -> str | None:
    """What a command prints, or None if it fails."""
    environment = {**os.environ, "LC_ALL": "C"}
    result = subprocess.run(argv, capture_output=True, text=True, env=environment, check=False)
    return None if result.returncode else result.stdout


def distribution() -> str:
    """The image's system as its users call it, such as `Debian GNU/Linux 13 (trixie)`."""
    release = Path("/etc/os-release")
    text = release.read_text(errors="replace") if release.is_file() else ""
    found = re.search(r'^PRETTY_NAME="?([^"\n]+)', text, re.M)
    return found[1] if found else "the image's system"


class Apt:
    name = "apt"
    # Without Pattern-Only, a name that apt does not know is tried as a regular expression.
    INSTALL = ("apt-get", "install", "--yes", "--no-install-recommends", "--no-remove")
    INSTALL_EXACTLY = (*INSTALL, "-oAPT::Cmd::Pattern-Only=true")

    def __init__(self) -> None:
        os.environ["DEBIAN_FRONTEND"] = "noninteractive"
        update = ["apt-get", "update", "-oAPT::Update::Error-Mode=any"]
        result = subprocess.run(update, stderr=subprocess.PIPE, text=True, check=False)
        # One dead repository matters only if a package turns out to be missing.
        self.outage = result.stderr.strip().partition("\n")[0] if result.returncode else None

    def lacking(self, packages: list[str]) -> list[str]:
        if self.fits(packages):
            return []
        lacking = [it for it in packages if not self.fits([it]) and not self.version(it)]
        if lacking and self.outage is not None:
            fail(f"cannot look for {', '.join(lacking)}: {self.outage}")
        return lacking

    def fits(self, packages: list[str]) -> bool:
        return ask(*self.INSTALL_EXACTLY, "--simulate", *packages) is not None

    def version(self, package: str) -> str:
        policy = ask("apt-cache", "-oAPT::Cmd::Pattern-Only=true", "policy", package) or ""
        found = re.search(r"Candidate: (?:\d+:)?(\d\S*)", policy)
        return found[1] if found else ""

    def install(self, packages: list[str]) -> None:
        run(*self.INSTALL_EXACTLY, *packages)

    def install_what_fits(self, packages: list[str]) -> None:
        """Installs those that are there, and that leave the installed compilers as they are."""
        shown = "${db:Status-Status} ${Package}=${Version}\n"
        listed = ask("dpkg-query", "--show", "--showformat", shown) or ""
        pins = re.findall(r"^installed ((?:gcc|clang)-[\d.]+=.+)$", listed, re.M)
        if not self.fits(packages + pins):
            packages = [it for it in packages if self.fits([it, *pins])]
        self.install(packages + pins)

    def installed(self, package: str) -> bool:
        return ask("dpkg-query", "--show", "-f", "${db:Status-Status}", package) == "installed"

    def hide(self, packages: list[str]) -> None:
        for package in packages:
            files = ask("dpkg", "--listfiles", package) or ""
            for file in re.findall(r"^.*\.(?:h|a|so|pc|cmake)$", files, re.M):
                Path(file).unlink(missing_ok=True)

    def unhide(self, packages: list[str]) -> None:
        """Brings back the hidden headers that these packages are, or depend on."""
        names = [it.partition("=")[0] for it in packages]
        tree = ask("apt-cache", "depends", "--recurse", "--important", "--installed", *names) or ""
        needed = [it for it in HIDDEN if it in tree.splitlines() and self.installed(it)]
        if needed:
            run(*self.INSTALL_EXACTLY, "--reinstall", *needed)
            run("apt-mark", "manual", *needed)

    def clean(self) -> None:
        run("sh", "-c", "rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb")


class Dnf:
    name = "dnf"
    INSTALL = ("dnf", "install", "--assumeyes", "--setopt=install_weak_deps=False")

    def __init__(self) -> None:
        # An outage ends the build here, and is not taken for a missing package.
        run("dnf", "makecache", "--assumeyes")

    def lacking(self, packages: list[str]) -> list[str]:
        return [it for it in packages if not self.version(it)]

    def version(self, package: str) -> str:
        query = ("dnf", "repoquery", "--quiet", "--latest-limit=1", "--queryformat=%{version}\n")
        found = ask(*query, package) or ask(*query, "--whatprovides", package) or ""
        return next(iter(found.split()), "")

    def install(self, packages: list[str]) -> None:
        run(*self.INSTALL, *packages)

    def install_what_fits(self, packages: list[str]) -> None:
        """Installs those that are there, and that leave the installed compilers as they are."""
        kept = [f"--exclude={it}" for it in ("gcc", "clang") if ask("rpm", "--query", it)]
        lacking = self.lacking(packages)
        offered = [it for it in packages if it not in lacking]
        if offered:
            run(*self.INSTALL, "--skip-broken", "--nobest", *kept, *offered)

    def clean(self) -> None:
        run("dnf", "clean", "all")


def manager() -> Apt | Dnf | None:
    """The package manager, with its lists up to date."""
    if shutil.which("apt-get"):
        return Apt()
    return Dnf() if shutil.which("dnf") else None
