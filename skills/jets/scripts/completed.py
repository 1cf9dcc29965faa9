"""Finds the events for which a table has every jet, once.

An event with no jet has no row, so the number of jets to look for comes from the log.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from pathlib import Path

import call
import settings

CLUSTERED = re.compile(r"event (-?\d+): (\d+) jets")


def announced(log: Path) -> dict[int, int]:
    """How many jets each event has."""
    with log.open(errors="replace") as lines:
        matches = filter(None, map(CLUSTERED.match, lines))
        return {int(match[1]): int(match[2]) for match in matches}


def ranks(table: Path) -> dict[int, list[int]] | None:
    """Each event's jets, by their numbers, or None if this is not a table of jets."""
    found: dict[int, list[int]] = defaultdict(list)
    with table.open(errors="replace") as rows:
        if rows.readline().rstrip("\n") != ",".join(settings.COLUMNS):
            return None
        for row in rows:
            cells = row.split(",")
            # A row that lacks a cell or its end was cut short.
            if len(cells) == len(settings.COLUMNS) and row.endswith("\n"):
                found[int(cells[0])].append(int(cells[1]))
    return found


def main() -> None:
    log, out, request = call.arguments()
    found = None if request["output"] is None else ranks(Path(request["output"]))
    done = []
    if found is not None:
        counts = announced(log).items()
        done = [event for event, count in counts if found.get(event, []) == list(range(count))]
    out.write_text(json.dumps({"completed_event_ids": done}))


if __name__ == "__main__":
    main()
