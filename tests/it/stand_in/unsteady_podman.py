#!/usr/bin/env python3
"""Podman, whose service fails each look-up and removal once, and notes it in `refused`."""

import asyncio
import json
import os
import shutil
import sys
from pathlib import Path

CAUSE = "runtime error: invalid memory address or nil pointer dereference"
BODY = json.dumps({"cause": CAUSE, "message": CAUSE, "response": 500})
REFUSAL = f"HTTP/1.1 500 Internal Server Error\r\nContent-Length: {len(BODY)}\r\n\r\n{BODY}"
refused = set()


def refuses(data):
    request = data.partition(b"\r\n")[0]
    if not request.startswith((b"GET ", b"DELETE ")) or request in refused:
        return False
    refused.add(request)
    with Path(__file__).with_name("refused").open("ab") as file:
        file.write(request + b"\n")
    return True


async def relay(reader, writer, client=None):
    while data := await reader.read(1 << 16):
        if client and refuses(data):
            client.write(REFUSAL.encode())
        else:
            writer.write(data)
    writer.close()


async def serve(public, real, service):
    async def connected(requests, client):
        answers, server = await asyncio.open_unix_connection(real)
        await asyncio.gather(relay(requests, server, client), relay(answers, client))

    server = None
    while os.getppid() == service:
        if not server and os.path.exists(real):
            server = await asyncio.start_unix_server(connected, public)
        await asyncio.sleep(0.02)


words = sys.argv[1:]
if "service" in words:
    public, service = words[-1].removeprefix("unix://"), os.getpid()
    words[-1] += ".real"
    if os.fork() == 0:
        asyncio.run(serve(public, public + ".real", service))
        sys.exit()
elsewhere = [it for it in os.get_exec_path() if Path(it) != Path(__file__).parent]
podman = shutil.which("podman", path=":".join(elsewhere))
os.execv(podman, [podman, *words])
