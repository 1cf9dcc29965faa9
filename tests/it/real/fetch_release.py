"""Downloads one file of a Python project from pip's index. Usage: fetch_release.py PROJECT FILE DIR

`pip download` would also build the project's metadata, which takes far longer.
"""

import html
import os
import re
import sys
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

from pip._internal.models.index import PyPI

project, file, directory = sys.argv[1:]
index = os.environ.get("PIP_INDEX_URL", PyPI.simple_url).rstrip("/")
with urlopen(f"{index}/{project}/") as page:
    link = re.search(rf'href="([^"]*\b{re.escape(file)})["#]', page.read().decode())
    if not link:
        sys.exit(f"{project} has no {file}")
    with urlopen(urljoin(page.url, html.unescape(link[1]))) as download:
        Path(directory, file).write_bytes(download.read())
