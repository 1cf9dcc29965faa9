"""The configuration's keys, their defaults, and what each may hold."""

from __future__ import annotations

import difflib
from typing import Any

DEFAULTS: dict[str, Any] = {
    "algorithm": "antikt",
    "radius": 0.4,
    "min_pt": 20.0,
    "max_abs_eta": 5.0,
    "neutrinos": False,
    "event_ids": "number",
    "events": None,
    "batch_size": 100,
}
COLUMNS = ("event_id", "jet", "pt", "rapidity", "phi", "mass", "constituents")
CHOICES = {"algorithm": ("antikt", "kt", "cambridge"), "event_ids": ("number", "position")}
RANGES = {"radius": (0.001, 1000), "min_pt": (0, 1e9), "max_abs_eta": (0.001, 1000)}


def problems(config: dict[str, Any]) -> list[str]:
    found = []
    for key, value in config.items():
        if key not in DEFAULTS:
            # An error, since a misspelt cut would silently be the default one.
            near = difflib.get_close_matches(key, DEFAULTS, n=1)
            found.append(f"unknown key `{key}`" + (f"; did you mean `{near[0]}`?" if near else ""))
        elif key in CHOICES and value not in CHOICES[key]:
            found.append(f"`{key}` has to be one of {', '.join(CHOICES[key])}")
        elif key in RANGES:
            low, high = RANGES[key]
            if type(value) not in (int, float) or not low <= value <= high:
                found.append(f"`{key}` has to be a number from {low:g} to {high:g}")
        elif key == "neutrinos" and not isinstance(value, bool):
            found.append("`neutrinos` has to be true or false")
    return found
