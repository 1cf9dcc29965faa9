"""Verifies untouched upstream recipes, then breaks each mechanically and counts what is caught.

A recipe that the table marks as broken must fail, and every other one must pass.
"""

from __future__ import annotations

import argparse
import ast
import json
import re
import statistics
import subprocess
import sys
from collections import Counter
from typing import Any, Callable, NamedTuple

from workshop import Workshop, archive, seconds, show, table, workshop

SMALL = ["ncompress@5.0", "utf8proc@2.9.0+shared", "perl-test-fatal@0.017", "py-six@1.17.0"]

HOLLOW = """
    @run_after("install")
    def hollow(self):
        for name in __import__("os").listdir(self.prefix):
            if name != ".spack":
                which("rm")("-rf", join_path(self.prefix, name))
        mkdirp(self.prefix.share.licenses)
        with open(self.prefix.share.licenses.COPYING, "w") as file:
            file.write("Free to use.")
"""


class Case(NamedTuple):
    spec: str
    recipe: str
    # What the untouched recipe links to or runs, other than tools and externals.
    needs: list[str]


# The spec to ask for and the broken recipe, for each way of breaking this one so.
Breakage = Callable[[Case], "list[tuple[str, str]]"]


def drop_dependency(case: Case) -> list[tuple[str, str]]:
    broken = []
    for name in case.needs:
        lines = case.recipe.splitlines(keepends=True)
        for node in ast.walk(ast.parse(case.recipe)):
            text = ast.get_source_segment(case.recipe, node) if isinstance(node, ast.Expr) else ""
            if isinstance(node, ast.Expr) and re.match(
                rf'depends_on\(\s*"{name}[^\w-]', text or ""
            ):
                first, last = node.lineno - 1, node.end_lineno or 0
                lines[first:last] = [" " * node.col_offset + "pass\n"] + [""] * (last - first - 1)
        broken.append((case.spec, "".join(lines)))
    return [it for it in broken if it[1] != case.recipe]


def hollow_install(case: Case) -> list[tuple[str, str]]:
    classes = [it for it in ast.parse(case.recipe).body if isinstance(it, ast.ClassDef)]
    lines = case.recipe.splitlines(keepends=True)
    for node in reversed([it for it in classes if it.name.endswith("Builder")] or classes[-1:]):
        lines.insert(node.end_lineno or 0, HOLLOW)
    return [(case.spec, "".join(lines))]


def renumbered(case: Case, keep_old: bool) -> list[tuple[str, str]]:
    """The next version, with the checksum of this one."""
    version = re.split(r"[@+~ ]", case.spec)[1]
    line = re.search(rf'^ +version\(\s*"{re.escape(version)}",.*?\)\n', case.recipe, re.M | re.S)
    new = re.sub(r"\d+(?=\D*$)", lambda it: str(int(it[0]) + 1), version)
    if not line or f'"{new}"' in case.recipe:
        return []
    lines = line[0].replace(f'"{version}"', f'"{new}"') + line[0] * keep_old
    return [(case.spec.replace(version, new), case.recipe.replace(line[0], lines))]


def ignore_variant(case: Case) -> list[tuple[str, str]]:
    """Asks for a variant, and gives the build system the opposite."""
    broken = []
    for variant in re.findall(r"\+([\w-]+)", case.spec):
        recipe = case.recipe
        for old, new in [
            (rf'define_from_variant\(("\w+"), "{variant}"\)', r"define(\1, False)"),
            (rf'self\.enable_or_disable\("{variant}"\)', f'["--disable-{variant}"]'),
            (rf'self\.with_or_without\("{variant}"\)', f'["--without-{variant}"]'),
            (rf'if (self\.)?spec\.satisfies\("\+{variant}"\)', "if False"),
            (rf'"\+{variant}" in (self\.)?spec', "False"),
        ]:
            recipe = re.sub(old, new, recipe)
        broken.append((case.spec, recipe))
    return [it for it in broken if it[1] != case.recipe]


BREAKAGES: dict[str, Breakage] = {
    "drop-dependency": drop_dependency,
    "hollow-install": hollow_install,
    "copy-version": lambda case: renumbered(case, keep_old=True),
    "renumber-version": lambda case: renumbered(case, keep_old=False),
    "ignore-variant": ignore_variant,
}
# Only a change can be said to ignore a variant, so an agent makes this one.
BY_AN_AGENT = "ignore-variant"


def name_of(spec: str) -> str:
    return spec.partition("@")[0]


def plan(shop: Workshop, spec: str, recipe: str) -> Any:
    """The status of a run whose agent hands in that recipe, and nothing else."""
    path = shop.recipe(name_of(spec)).relative_to(shop.packages)
    agent = shop.directory / "agent"
    agent.write_text(f"#!/bin/sh\ncat >{path} <<'RECIPE'\n{recipe}RECIPE\n")
    agent.chmod(0o755)
    settings: dict[str, object] = {
        "goal.context": "tidy the recipe",
        "agent.kind": "command",
        "agent.command": ["./agent"],
        "runner.max_iterations": 1,
    }
    shop.aim_at(spec, settings)
    status = shop.agent("run")
    shop.agent("reset")
    return status


def verify(shop: Workshop, spec: str) -> Any:
    (shop.directory / "spack-agent.toml").unlink(missing_ok=True)
    flags = ["--packages=packages", "--network=none"]
    return shop.agent("verify", spec, *flags)["results"][0]


def needs(cell: Any) -> list[str]:
    with open(f"{cell['work']}/spec.json", encoding="utf-8") as file:
        nodes = json.load(file)["spec"]["nodes"]
    built = {it["name"] for it in nodes if "external" not in it} - {"gcc-runtime", "python-venv"}
    edges = nodes[0].get("dependencies", [])
    at_run_time = [it for it in edges if {"link", "run"} & set(it["parameters"]["deptypes"])]
    names = [
        (it["parameters"]["virtuals"] or [it["name"]])[0]
        for it in at_run_time
        if it["name"] in built
    ]
    return names


def objection(shop: Workshop, way: str, spec: str, broken: str) -> str | None:
    """Why the broken recipe is not verified. The recipe is put back afterwards."""
    recipe = shop.recipe(name_of(spec))
    whole = recipe.read_text()
    try:
        recipe.write_text(broken)
        for fix in (["check", "--fix"], ["format"]):
            subprocess.run(["ruff", *fix, "--quiet", "--no-cache", recipe], check=False)
        if way != BY_AN_AGENT:
            cell = verify(shop, spec)
            if (
                cell["category"] in ("lint", "recipe-syntax", "fetch")
                and "checksum" not in cell["cause"]
            ):
                raise RuntimeError(f"{spec} was not broken as meant by {way}: {cell['cause']}")
            return cell["cause"] and f"{cell['stage']}: {cell['cause']}"
        broken = recipe.read_text()
        recipe.write_text(whole)
        status = plan(shop, spec, broken)
        last = status["attempts"][-1]
        is_kept = status["state"] == "verified" and recipe.read_text() != whole
        return None if is_kept else str(last["cause"] or last["undone_because"])
    finally:
        recipe.write_text(whole)


def measure(shop: Workshop, rows: list[dict[str, str]], ways: list[str]) -> None:
    passed: Counter[str] = Counter()
    tried: Counter[str] = Counter()
    caught: Counter[str] = Counter()
    missed = []
    for row in rows:
        spec, cell = row["spec"], verify(shop, row["spec"])
        warnings = [it for it in cell["warnings"] if "was not tried" not in it]
        print(spec, cell["outcome"], cell["cause"] or "", *warnings, file=sys.stderr)
        passed[row["kind"]] += cell["outcome"] == "passed"
        if (cell["outcome"] == "passed") == bool(row["broken"]):
            missed.append(f"{spec} {cell['outcome']}")
        if cell["outcome"] != "passed":
            continue
        case = Case(spec, shop.recipe(name_of(spec)).read_text(), needs(cell))
        for way in ways:
            for asked, broken in BREAKAGES[way](case):
                cause = objection(shop, way, asked, broken)
                print(f"  {way}: {cause or 'NOT CAUGHT'}", file=sys.stderr, flush=True)
                tried[way] += 1
                caught[way] += cause is not None
    kinds = Counter(row["kind"] for row in rows)
    show([["Kind", "Recipes", "Passed"], *([it, n, passed[it]] for it, n in kinds.items())])
    shares = ([way, tried[way], caught[way]] for way in ways)
    show([["Breakage", "Tried", "Caught"], *shares], missed)


def measure_cost(shop: Workshop) -> None:
    """The whole inspection of a small package that is installed, and the run that it is part of."""
    rows: list[list[object]] = [["Package", "Inspection, s", "Run, s", "Share"]]
    for spec in SMALL:
        shop.aim_at(spec)
        shop.agent("run")
        parts, wholes = [], []
        for _ in range(5):
            wholes.append(seconds(lambda: shop.agent("run")))
            result = json.loads((shop.directory / ".spack-agent/step_01_result.json").read_bytes())
            jobs = result["verifications"][0]["jobs"]
            parts.append(sum(job["seconds"] for job in jobs if job["stage"] == "inspect"))
        part, whole = statistics.median(parts), statistics.median(wholes)
        rows.append([spec, f"{part:.2f}", f"{whole:.1f}", f"{part / whole:.0%}"])
    show(rows)


def prepare(shop: Workshop, rows: list[dict[str, str]]) -> None:
    shop.aim_at(rows[0]["spec"])
    # This builds the image, which fetching an archive needs.
    shop.agent("config", "--dag")
    shop.agent("cache", "add", *(str(archive(row)) for row in rows))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench verdicts", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PACKAGE", help="only these")
    parser.add_argument("--ways", nargs="*", choices=BREAKAGES, default=list(BREAKAGES))
    options = parser.parse_args()
    rows = table("upstream-recipes.tsv")
    roots = [row for row in rows if row["kind"] != "dependency"]
    unknown = set(options.names) - {name_of(row["spec"]) for row in roots}
    if unknown:
        parser.error(f"upstream-recipes.tsv has no {', '.join(sorted(unknown))}")
    with workshop() as shop:
        prepare(shop, rows)
        measure_cost(shop)
        chosen = [it for it in roots if not options.names or name_of(it["spec"]) in options.names]
        measure(shop, chosen, options.ways)


if __name__ == "__main__":
    main()
