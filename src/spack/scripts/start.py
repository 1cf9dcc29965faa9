"""Runs Spack with less garbage collection. Usage: python3 start.py LAUNCHER [ARGUMENT...]

Nearly all that Spack allocates stays, so Python's searches for cycles find little. They would be a
third of each start.
"""

import atexit
import gc
import os
import runpy
import sys

if __name__ == "__main__":
    gc.set_threshold(200_000)
    # Python would search all of Spack's objects once more, only to exit.
    atexit.register(gc.freeze)
    del sys.argv[0]
    # Our scripts must not shadow the modules that Spack and recipes import.
    sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
