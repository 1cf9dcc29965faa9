"""Clusters the listed events, a batch at a time, and writes one row for each jet."""

from __future__ import annotations

import argparse
import io
import itertools
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import awkward
import fastjet
import listing
import numpy
import pyhepmc
import settings
import yaml

NEUTRINOS = (12, 14, 16)
MOMENTUM = ("px", "py", "pz", "E")


def momenta(event: listing.Event, config: dict[str, Any]) -> Any:
    """The four-momenta to cluster, in GeV, one particle to a row."""
    text = event.header + b"\n".join(event.lines) + b"\n\n"
    with pyhepmc.open(io.BytesIO(text), format=f"hepmc{event.version}") as file:
        parsed = file.read()
    if parsed is None:
        sys.exit(f"cannot read event {event.id}")
    parsed.set_units(pyhepmc.Units.GEV, parsed.length_unit)
    found = parsed.numpy.particles
    px, py, pz = found.px, found.py, found.pz
    pt = numpy.hypot(px, py)
    kept = (found.status == 1) & (pt > 0)
    kept[kept] = numpy.abs(numpy.arcsinh(pz[kept] / pt[kept])) <= config["max_abs_eta"]
    if not config["neutrinos"]:
        kept &= ~numpy.isin(numpy.abs(found.pid), NEUTRINOS)
    return numpy.stack([px, py, pz, found.e], axis=1)[kept]


def cluster(batch: list[Any], config: dict[str, Any]) -> Iterator[list[tuple[Any, ...]]]:
    """For each event, its jets as (pt, rapidity, phi, mass, constituents)."""
    counts, flat = [len(event) for event in batch], numpy.concatenate(batch)
    if not len(flat):
        yield from ([] for _ in batch)
        return
    columns = {name: flat[:, index].copy() for index, name in enumerate(MOMENTUM)}
    algorithm = getattr(fastjet, f"{config['algorithm']}_algorithm")
    sequence = fastjet.ClusterSequence(
        awkward.unflatten(awkward.zip(columns), counts),
        fastjet.JetDefinition(algorithm, float(config["radius"])),
    )
    cut = float(config["min_pt"])
    jets = sequence.inclusive_jets(min_pt=cut).to_list()
    sizes = awkward.num(sequence.constituent_index(min_pt=cut), axis=2).to_list()
    for own_jets, own_sizes in zip(jets, sizes):
        found = [fastjet.PseudoJet(*(jet[name] for name in MOMENTUM)) for jet in own_jets]
        yield [
            (jet.pt(), jet.rap(), math.remainder(jet.phi(), math.tau), max(jet.m(), 0.0), size)
            for jet, size in zip(found, own_sizes)
        ]


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("--config", "--input", "--output"):
        parser.add_argument(name, type=Path, required=True)
    args = parser.parse_args()
    config = {**settings.DEFAULTS, **yaml.safe_load(args.config.read_text())}
    wanted = set(config["events"])
    every = listing.events(args.input, config["event_ids"])
    own = itertools.islice((event for event in every if event.id in wanted), len(wanted))
    parsed = ((event.id, momenta(event, config)) for event in own)

    with args.output.open("w") as output:
        print(*settings.COLUMNS, sep=",", file=output)
        while batch := dict(itertools.islice(parsed, config["batch_size"])):
            for event, jets in zip(batch, cluster(list(batch.values()), config)):
                for rank, jet in enumerate(sorted(jets, reverse=True)):
                    print(event, rank, *jet, sep=",", file=output)
                print(f"event {event}: {len(jets)} jets")


if __name__ == "__main__":
    main()
