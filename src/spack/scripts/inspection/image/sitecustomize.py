"""Takes the interpreter's own site-packages off the path, as Python starts."""

import os
import site
import sys

script = sys.argv[0] if getattr(sys, "argv", None) else ""
# Spack and the image's tools, such as Meson, keep theirs.
if not script.startswith("/usr/") and os.path.basename(script) != "spack":
    declared = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    hidden = {*site.getsitepackages(), site.getusersitepackages()}.difference(declared)
    sys.path[:] = [directory for directory in sys.path if directory not in hidden]
