"""Runs a command, then prints its wall time and peak memory as the last line of output.

A child inherits its parent's peak memory, so the parent has to be as small as this script.
"""

import json
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    exit_code = subprocess.call(sys.argv[1:])
    seconds = time.perf_counter() - start
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * bytes_per_unit / 1e6
    print("\n" + json.dumps({"seconds": seconds, "peak_mb": peak_mb}))
    raise SystemExit(exit_code)
