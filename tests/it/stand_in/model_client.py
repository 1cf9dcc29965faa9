#!/usr/bin/env python3
"""Stands in for an agent CLI's client: sends standard input to the broker, and prints the stream.

Usage: model_client.py chat/completions|responses
"""

import json
import os
import sys
import urllib.request

path = sys.argv[1]
messages = [{"role": "user", "content": sys.stdin.read()}]
if path == "responses":
    body = {"input": messages}
else:
    body = {"messages": messages, "stream_options": {"include_usage": True}}
request = urllib.request.Request(
    f"{os.environ['OPENAI_BASE_URL']}/{path}",
    json.dumps({**body, "stream": True}).encode(),
    {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"},
)
with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
    sys.stdout.buffer.write(answer.read())
