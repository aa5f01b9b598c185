"""Runs a command, then prints its wall time and peak memory as the last line of output.

The first argument is the limit in seconds, after which the command is killed with its children.
A child inherits its parent's peak memory, so the parent has to be as small as this script.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

OVERDUE = 124

if __name__ == "__main__":
    import resource  # Windows lacks it, and the tests import OVERDUE there too.

    limit, *command = sys.argv[1:]
    # A wait with a timeout would poll, and so blur the time.
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(OVERDUE))
    for ending in signal.SIGTERM, signal.SIGHUP:  # They do not reach the command's own group.
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    signal.setitimer(signal.ITIMER_REAL, float(limit))
    start = time.perf_counter()
    child = subprocess.Popen(command, process_group=0)
    try:
        exit_code = child.wait()
        seconds = time.perf_counter() - start
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * bytes_per_unit / 1e6
    print("\n" + json.dumps({"seconds": seconds, "peak_mb": peak_mb}))
    raise SystemExit(exit_code)
