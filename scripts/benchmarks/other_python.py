"""Verifies a recipe that needs another Python than the image's, with no setting.

Debian has other releases of Python and zlib than upstream's recipes name. So each recipe gets a
line for Debian's archive, and Python is asked for with few libraries.
"""

from __future__ import annotations

import hashlib
import time

from workshop import Workshop, archive, show, table, workshop

PYTHON = "python@3.11.2~bz2~crypt~dbm~libxml2~lzma~readline~sqlite3~ssl~uuid~pyexpat"
# A package, its new version, and the archive in Debian.
VERSIONS = [
    ("python", "3.11.2", "python3.11/bookworm", "python3.11_3.11.2.orig.tar.gz"),
    ("zlib", "1.3.1.1", "zlib/trixie", "zlib_1.3.dfsg+really1.3.1.orig.tar.gz"),
]
# Edits that keep Python to the sources that Debian has.
LEAN = [
    ("python", 'depends_on("iconv"', 'depends_on("glibc"'),
    ("python", 'depends_on("libffi"', 'depends_on("libffi@3.3"'),
    ("zlib-ng", 'provides("zlib-api", when="+compat")', ""),
]
LIBFFI = {"debian_source": "libffi/bullseye", "file": "libffi_3.3.orig.tar.gz"}
KNOWN = ("py-six@", "py-pip@", "py-wheel@", "py-setuptools@")


def main() -> None:
    with workshop() as shop:
        # This builds the image, which fetching an archive needs.
        shop.agent("config", "--dag")
        add_sources(shop)
        insert(shop, "py-six", "    depends_on(", f'depends_on("{PYTHON}")')
        start = time.perf_counter()
        (result,) = shop.agent("verify", "py-six")["results"]
        took = time.perf_counter() - start
    row = [result["cause"] or result["outcome"], ", ".join(result["built"]), f"{took:.0f}"]
    is_shown = result["outcome"] == "passed" and "python@3.11.2" in result["built"]
    show([["Outcome", "Built", "Seconds"], row], [] if is_shown else ["py-six"])


def add_sources(shop: Workshop) -> None:
    files = [archive(it) for it in table("upstream-recipes.tsv") if it["spec"].startswith(KNOWN)]
    files.append(archive(LIBFFI))
    for name, version, source, file in VERSIONS:
        files.append(archive({"debian_source": source, "file": file}))
        checksum = hashlib.sha256(files[-1].read_bytes()).hexdigest()
        line = f'version("{version}", sha256="{checksum}", preferred={name != "python"})'
        insert(shop, name, "    version(", line)
    for name, old, new in LEAN:
        text = shop.recipe(name).read_text()
        assert old in text, f"{name} has no {old}"
        shop.recipe(name).write_text(text.replace(old, new))
    shop.agent("cache", "add", *map(str, files))


def insert(shop: Workshop, name: str, before: str, statement: str) -> None:
    """Puts a statement before the first line of the class's body that starts with `before`."""
    recipe = shop.recipe(name)
    recipe.write_text(recipe.read_text().replace(f"\n{before}", f"\n    {statement}\n{before}", 1))


if __name__ == "__main__":
    main()
