"""Runs a command while a loopback port leads to the broker's unix socket.

Usage: forward.py PORT SOCKET COMMAND...

The command replaces this process, so its signals and exit status are the job's own. The port is
served by a detached child, which ends with the container. It serves only this user, since a
container that has the host's network shares its loopback with all others.
"""

import contextlib
import os
import signal
import socket
import sys
import threading
from pathlib import Path


def pump(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def is_own(client: socket.socket) -> bool:
    """Whether the kernel lists the other end of a loopback connection as this user's."""
    ends = [
        f"{int.from_bytes(socket.inet_aton(address), sys.byteorder):08X}:{port:04X}"
        for address, port in (client.getpeername(), client.getsockname())
    ]
    # An IPv6 socket can connect to an IPv4 address, which then ends its own.
    for table in Path("/proc/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, local, remote, _, _, _, _, user, _, inode, *_ = line.split()
            # A socket that has been closed has no inode, and is listed as root's.
            if local.endswith(ends[0]) and remote.endswith(ends[1]) and inode != "0":
                return int(user) == os.geteuid()
    return False


def relay(client: socket.socket, path: str) -> None:
    with client, socket.socket(socket.AF_UNIX) as broker, contextlib.suppress(OSError):
        if not is_own(client):
            return
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        broker.connect(path)
        upload = threading.Thread(target=pump, args=(client, broker))
        upload.start()
        pump(broker, client)
        upload.join()


def serve(listener: socket.socket, path: str) -> None:
    os.setsid()
    while True:
        client, _ = listener.accept()
        threading.Thread(target=relay, args=(client, path)).start()


def main() -> None:
    port, path, *command = sys.argv[1:]
    # Listening before the fork means that the command can never connect too early.
    # On the host's loopback, the broker keeps this port reserved.
    listener = socket.create_server(("127.0.0.1", int(port)), reuse_port=True)
    if os.fork() == 0:
        # Forking again keeps a command that waits for all its children from waiting for this one.
        if os.fork() == 0:
            serve(listener, path)
        os._exit(0)
    os.wait()
    # Python ignores these, and an ignored signal would stay ignored in the command.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    main()
