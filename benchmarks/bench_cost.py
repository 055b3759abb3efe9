"""The time and peak memory of whole runs of `nkctl bench`, each with a cold compile cache.

The targets are for two cores with about 32 MiB of L3. Exits 1 if one is missed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

# Arguments -> the most seconds, and the most GiB.
TARGETS = {(): (6, 1.3), ("--quick",): (2, 1.3), ("--health", "--quick", "--brief"): (5, 1.3)}


def cost(arguments):
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, "-m", "nkctl", "bench", *arguments],
            env={**os.environ, "NKCTL_CACHE_DIR": cache},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 3):
        sys.exit(f"nkctl bench {' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, missed = parser.parse_args().rounds, False
    for arguments, (most_seconds, most_gib) in TARGETS.items():
        seconds, gib = zip(*(cost(arguments) for _ in range(rounds)), strict=True)
        missed |= statistics.median(seconds) > most_seconds or max(gib) > most_gib
        print(
            f"{' '.join(['bench', *arguments]):<32}median {statistics.median(seconds):.2f} s, "
            f"slowest {max(seconds):.2f} s (at most {most_seconds}); "
            f"{max(gib):.2f} GiB in its largest process (at most {most_gib})"
        )
    return missed


if __name__ == "__main__":
    sys.exit(main())
