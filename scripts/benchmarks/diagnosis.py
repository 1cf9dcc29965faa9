"""How often `explain` gives the expected category and causal line, on the recorded failures."""

from __future__ import annotations

import json
import subprocess

from workshop import FIXTURES, program, show, table

TARGET = 1


def main() -> None:
    cases = table("failure-logs/expected.tsv")
    right = 0
    for case in cases:
        logs = sorted((FIXTURES / "failure-logs" / case["case"]).iterdir())
        found = json.loads(subprocess.check_output([program(), "explain", "--json", *logs]))
        if found["category"] == case["category"] and case["cause_contains"] in found["cause"]:
            right += 1
        else:
            print(f"{case['case']}: {found['category']}: {found['cause']}")
    share = right / len(cases)
    rows: list[list[object]] = [["Failures", "Right"], [len(cases), f"{right} ({share:.0%})"]]
    show(rows, ["diagnosis"] if share < TARGET else [])


if __name__ == "__main__":
    main()
