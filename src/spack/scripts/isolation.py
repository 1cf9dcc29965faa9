"""Runs a command only if this container has no network and an empty store.

Usage: python3 isolation.py STORE COMMAND...

It runs before any recipe is loaded, asks only the kernel, and sends no packet. What it saw is left
in $SPACK_AGENT_STATE/isolation.json.
"""

from __future__ import annotations

import fcntl
import json
import os
import socket
import struct
import sys
from pathlib import Path

sys.path.append(os.path.dirname(__file__))

from messages import Isolation, write_report

SIOCGIFFLAGS = 0x8913
IFF_UP = 1
CAP_NET_ADMIN = 12


def interfaces_up() -> list[str]:
    """The interfaces that are up. Tunnel modules give every namespace some that are down."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as handle:

        def is_up(name: str) -> bool:
            answer = fcntl.ioctl(handle, SIOCGIFFLAGS, struct.pack("40s", name.encode()))
            return bool(struct.unpack_from("H", answer, 16)[0] & IFF_UP)

        return [name for _, name in socket.if_nameindex() if is_up(name)]


def routes() -> list[str]:
    """The routes that lead anywhere but to loopback."""
    found = [(row[0], row[1]) for row in table("/proc/net/route")[1:]]
    if Path("/proc/net/ipv6_route").exists():
        found += [(row[-1], row[0]) for row in table("/proc/net/ipv6_route")]
    return [f"{destination} on {device}" for device, destination in found if device != "lo"]


def may_change_the_network() -> bool:
    [bounds] = [row[1] for row in table("/proc/self/status") if row[0] == "CapBnd:"]
    return bool(int(bounds, 16) >> CAP_NET_ADMIN & 1)


def table(path: str) -> list[list[str]]:
    return [line.split() for line in Path(path).read_text(encoding="utf-8").splitlines()]


def main(store: str, command: list[str]) -> None:
    seen: Isolation = {
        "interfaces": interfaces_up(),
        "routes": routes(),
        "netAdmin": may_change_the_network(),
        "inStore": sorted(os.listdir(store)),
    }
    print(f"isolation: {json.dumps(seen)}", flush=True)
    write_report("isolation.json", seen)
    if seen != {"interfaces": ["lo"], "routes": [], "netAdmin": False, "inStore": []}:
        sys.exit("this container is not isolated")
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
