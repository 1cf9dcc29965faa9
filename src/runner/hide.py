"""Runs a command on the host, in a mount namespace where some paths are covered.

Usage: hide.py LIST NOTE COMMAND...

LIST holds the paths, each followed by a zero byte. A directory is covered by an empty one, and a
file by the file NOTE. No other process sees the mounts, and they go with the command.
"""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000

libc = ctypes.CDLL(None, use_errno=True)


def check(status: int, path: bytes | None = None) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)


def mount(source: bytes, target: bytes, kind: bytes | None, flags: int) -> None:
    check(libc.mount(source, target, kind, ctypes.c_ulong(flags), None), target)


def enter_namespace() -> None:
    """Enters a new mount namespace. Without privileges that takes a user namespace too."""
    user, group = os.geteuid(), os.getegid()
    if libc.unshare(CLONE_NEWNS) != 0:
        check(libc.unshare(CLONE_NEWUSER | CLONE_NEWNS))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    mount(b"none", b"/", None, MS_REC | MS_SLAVE)


def main(listing: str, note: str, *command: str) -> None:
    enter_namespace()
    for path in Path(listing).read_bytes().split(b"\0"):
        if os.path.isdir(path):
            mount(b"tmpfs", path, b"tmpfs", 0)
        elif os.path.isfile(path):
            mount(os.fsencode(note), path, None, MS_BIND)
    # Python ignores these, and an ignored signal would stay ignored in the command.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(str(error))
