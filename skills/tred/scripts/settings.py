"""Checks the configuration, in which TRED itself ignores what it does not understand."""

from __future__ import annotations

import difflib
import math
from typing import Any, Callable

# A minimum-ionising track leaves some 20 ke on a pixel.
HIGHEST_THRESHOLD_KE = 500
# How like a known key an unknown one has to be to count as a slip, from 0 to 1.
MISSPELT = 0.8


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < math.inf


def is_count(value: Any) -> bool:
    return type(value) is int and value > 0


def counts(length: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is list and len(value) == length and all(map(is_count, value))


KINDS: list[tuple[str, str, Callable[[Any], bool]]] = [
    ("response_path module_yaml tile_yaml convo_o_shape const_recomb", "anything", lambda _: True),
    ("batch_scheme", "two positive integers", counts(2)),
    ("npoints", "three positive integers", counts(3)),
    ("effq_out_nt nburst", "a positive integer", is_count),
    ("lifetime one_tick", "a positive number", lambda it: is_number(it) and it > 0),
    ("drtoa tspace adc_hold_delay adc_down_time csa_reset_time", "a number", is_number),
    ("uncorr_noise thres_noise reset_noise", "a number", lambda it: it is None or is_number(it)),
    ("threshold", "a number of ke or a file", lambda it: is_number(it) or type(it) is str),
    (
        "fluctuate save_waveform old_geo_config benchmark_each_stage",
        "true or false",
        lambda it: type(it) is bool,
    ),
    (
        "event_list",
        "a list of integers",
        lambda it: it is None or type(it) is list and all(type(item) is int for item in it),
    ),
]
KEYS = {key: (kind, fits) for keys, kind, fits in KINDS for key in keys.split()}
# TRED reads these, and then does not use them.
IGNORED = {
    "const_recomb": "recombination always follows Birks' law",
    "convo_o_shape": "the convolution has a fixed size",
    "drtoa": "it takes `drift_length` from the response file",
    "tspace": "it takes `time_tick` from the response file",
    "benchmark_each_stage": "the stages are always timed",
}


def meant(key: str) -> str | None:
    """The setting that an unknown key is probably a misspelling of."""
    near = difflib.get_close_matches(key, KEYS, n=1, cutoff=MISSPELT)
    return near[0] if near and key not in KEYS else None


def faults(config: dict[str, Any]) -> list[str]:
    found = [
        f"`{key}` must be {kind}, not {config[key]!r}"
        for key, (kind, fits) in KEYS.items()
        if key in config and not fits(config[key])
    ]
    # TRED would use its default in place of a misspelt setting.
    found += [
        f"TRED ignores the unknown key `{key}`; did you mean `{known}`?"
        for key in config
        if (known := meant(str(key)))
    ]
    threshold = config.get("threshold", 5000)
    if is_number(threshold) and threshold >= HIGHEST_THRESHOLD_KE:
        said = "" if "threshold" in config else "by default "
        found.append(
            f"`threshold` is {said}{threshold:g}, but its unit is ke, so there would be no hits; "
            f"for {threshold:g} electrons, write {threshold / 1000:g}"
        )
    return found


def doubts(config: dict[str, Any]) -> list[str]:
    found = []
    for key in config:
        if key in IGNORED:
            found.append(f"TRED ignores `{key}`: {IGNORED[key]}")
        elif key not in KEYS and not meant(str(key)):
            near = difflib.get_close_matches(str(key), KEYS, n=1)
            hint = f"; did you mean `{near[0]}`?" if near else ""
            found.append(f"TRED ignores the unknown key `{key}`{hint}")
    return found
