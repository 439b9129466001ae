"""`python measured.py COMMAND…` runs it, and prints its seconds and peak bytes on a line after its output.

It is a small process of its own, because a child's peak starts at the size of its parent.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    started = time.perf_counter()
    code = subprocess.call(sys.argv[1:])
    print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
    sys.exit(code)
