"""Recipes that need another Python or CMake than the image's. Usage: other_tools.py [TOOL...]

Debian has other releases of these tools than upstream's recipes name. So each recipe gets a line
for Debian's archive, and the tools are asked for with few libraries.
"""

from __future__ import annotations

import hashlib
import sys
import time

from workshop import Workshop, archive, show, table, workshop

FEW_MODULES = "~bz2~crypt~dbm~libxml2~lzma~readline~sqlite3~ssl~uuid~pyexpat"
# For each tool: the spec to verify, and what its package gains as a dependency.
CASES = {
    "python": ("py-six", f"python@3.11.2{FEW_MODULES}"),
    "cmake": ("utf8proc@2.9.0", "cmake@4.4:~ncurses build_type=MinSizeRel"),
}
# Edits that keep the tools to the sources that Debian has.
LEAN = [
    ("python", 'depends_on("iconv"', 'depends_on("glibc"'),
    ("python", 'depends_on("libffi"', 'depends_on("libffi@3.3"'),
    ("cmake", 'depends_on("curl")', 'depends_on("curl~nghttp2 tls:=mbedtls")'),
    ("zlib-ng", 'provides("zlib-api", when="+compat")', ""),
]
# A package, its new version, and the archive in Debian.
VERSIONS = [
    ("python", "3.11.2", "python3.11/bookworm", "python3.11_3.11.2.orig.tar.gz"),
    ("zlib", "1.3.1.1", "zlib/trixie", "zlib_1.3.dfsg+really1.3.1.orig.tar.gz"),
    ("cmake", "4.4.5", "cmake/trixie-backports", "cmake_4.4.5.orig.tar.gz"),
    ("curl", "8.14.1.1", "curl/trixie", "curl_8.14.1.orig.tar.gz"),
    ("mbedtls", "2.28.3.1", "mbedtls/bookworm", "mbedtls_2.28.3.orig.tar.gz"),
]
LIBFFI = {"debian_source": "libffi/bullseye", "file": "libffi_3.3.orig.tar.gz"}
KNOWN = ("py-six@", "py-pip@", "py-wheel@", "py-setuptools@", "utf8proc@")
OPTIONS = ["--packages=packages", "--network=none"]


def main(tools: list[str]) -> None:
    rows: list[list[object]] = [["Recipe", "Outcome", "Built", "Seconds"]]
    with workshop() as shop:
        # This builds the image, which fetching an archive needs.
        shop.agent("verify", "utf8proc", "--until=concretize", *OPTIONS)
        add_sources(shop)
        for tool in tools:
            spec, dependency = CASES[tool]
            name = spec.partition("@")[0]
            insert(shop, name, "    depends_on(", f'depends_on("{dependency}")')
            start = time.perf_counter()
            (result,) = shop.agent("verify", spec, *OPTIONS)["results"]
            built = [it for it in result["built"] if it.startswith(f"{tool}@")]
            outcome = result["cause"] or result["outcome"]
            rows.append([name, outcome, ", ".join(built), f"{time.perf_counter() - start:.0f}"])
    show(rows, [str(row[0]) for row in rows[1:] if row[1] != "passed" or not row[2]])


def add_sources(shop: Workshop) -> None:
    files = [archive(it) for it in table("upstream-recipes.tsv") if it["spec"].startswith(KNOWN)]
    files.append(archive(LIBFFI))
    for name, version, source, file in VERSIONS:
        files.append(archive({"debian_source": source, "file": file}))
        checksum = hashlib.sha256(files[-1].read_bytes()).hexdigest()
        is_preferred = name not in CASES
        line = f'version("{version}", sha256="{checksum}", preferred={is_preferred})'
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
    main(sys.argv[1:] or list(CASES))
