"""Concretizes a seeded sample of upstream's recipes. Usage: recipe_sample.py [COUNT [SEED]]

Stock Spack, with only the image's compilers, is asked about each recipe that fails or does not get
its preferred version. None may do better there.
"""

from __future__ import annotations

import json
import random
import sys
from typing import Any

from workshop import BUILTIN, Workshop, show, workshop


def main(count: int = 300, seed: int = 1) -> None:
    with workshop() as shop:
        recipes = (shop.packages / BUILTIN).glob("packages/*/package.py")
        names = sorted(it.parent.name.strip("_").replace("_", "-") for it in recipes)
        names = random.Random(seed).sample(names, count)
        options = ["--until=concretize", "--packages=packages", "--network=none"]
        results = {it["spec"]: it for it in shop.agent("verify", *names, *options)["results"]}
        ours = {name: it.get("version") for name, it in results.items()}
        preferred = stock(shop, "preferred", names)
        doubtful = [name for name in names if ours[name] != preferred[name]]
        theirs = stock(shop, "concretized", doubtful)

    for name in doubtful:
        why = results[name]["cause"] or f"prefers {preferred[name]}"
        print(name, ours[name], f"stock: {theirs[name]}", why, sep="\t", file=sys.stderr)
    worse = [name for name in doubtful if theirs[name] not in (None, ours[name])]
    alike = [name for name in doubtful if theirs[name] == ours[name]]
    rows: list[list[object]] = [
        ["Recipes", count],
        ["get their preferred version", count - len(doubtful)],
        ["get an older one, as with stock Spack", sum(bool(ours[name]) for name in alike)],
        ["fail, as with stock Spack", sum(not ours[name] for name in alike)],
        ["fail only with stock Spack", len(doubtful) - len(alike) - len(worse)],
        ["fail or get another version only here", len(worse)],
    ]
    show(rows, worse)


def stock(shop: Workshop, question: str, names: list[str]) -> Any:
    """Asks `stock_versions.py`, in a container that has nothing of spack-agent's."""
    home = shop.stock_python("stock_versions.py", [question, *names])
    return json.loads((home / "versions.json").read_text())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
