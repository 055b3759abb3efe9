"""nkctl's f32 and read figures on the first OpenCL device, beside clpeak's best of each.

It reads the output of clpeak 1.1, which Debian has. The two take turns, so that a change in the
machine's load falls on both alike. Exits 1 if a target is missed.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys

LEAST_TIMES_CLPEAK = 1.0
# For each of nkctl's figures: its arguments, clpeak's flag, and the unit of both in billions.
FIGURES = {
    "f32": (["compute-direct", "--dtype", "f32"], "--compute-sp", "GFLOP/s"),
    "read": (["memory-read"], "--global-bandwidth", "GB/s"),
}


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def from_nkctl(arguments):
    text = output_of(sys.executable, "-m", "nkctl", "bench", "-d", "opencl:0", "--json", *arguments)
    [result] = json.loads(text)["results"]
    return result["value"] / 1e9


def from_clpeak(flag):
    text = output_of("clpeak", "--platform", "0", "--device", "0", flag)
    return max(float(figure) for figure in re.findall(r"float\d*\s*:\s*([\d.]+)", text))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=FIGURES)
    options = parser.parse_args()
    missed = False
    for name in [options.only] if options.only else FIGURES:
        arguments, flag, unit = FIGURES[name]
        turns = [(from_nkctl(arguments), from_clpeak(flag)) for _ in range(max(1, options.rounds))]
        ours, theirs = (statistics.median(side) for side in zip(*turns, strict=True))
        ratios = [mine / other for mine, other in turns]
        print(
            f"{name:<5} nkctl {ours:.1f} {unit}  clpeak {theirs:.1f} {unit}  "
            f"ratio {statistics.median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f} "
            f"(at least {LEAST_TIMES_CLPEAK})"
        )
        missed |= statistics.median(ratios) < LEAST_TIMES_CLPEAK
    return missed


if __name__ == "__main__":
    sys.exit(main())
