"""CPU streams beside their peers: a launch-and-wait beside pyopencl's on PoCL, and a large copy
beside numpy.copyto.

The two sides take turns, so that a change in the machine's load falls on both alike. Exits 1 if a
target is missed.
"""

import argparse
import os
import statistics
import sys
import time

import numpy as np
import pyopencl as cl

import nkctl
from nkctl.backends.cpu.codegen.chains import launch_source
from nkctl.backends.transfers import download, to_device

MOST_TIMES_POCL = 1.0
LEAST_TIMES_COPYTO = 0.95
LAUNCHES = 1000
COPY_BYTES = 256 * 2**20


def medians_in_turns(rounds, *calls):
    """The median seconds of each call, less its first."""
    samples = [[] for _ in calls]
    for _ in range(rounds + 1):
        for call, seconds in zip(calls, samples, strict=True):
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds[1:]) for seconds in samples]


def launch_seconds(rounds):
    device = nkctl.get_device("cpu")
    stream, kernel = device.default_stream, device.compile(launch_source(), "count")
    counter = to_device(device, np.zeros(1, np.uint32))

    def ours():
        for _ in range(LAUNCHES):
            stream.launch(kernel, [counter])
            stream.sync_with_host()

    [pocl] = [each for each in cl.get_platforms() if each.name == "Portable Computing Language"]
    context = cl.Context(pocl.get_devices()[:1])
    queue = cl.CommandQueue(context)
    their_kernel = cl.Program(context, "kernel void f(global uint* n) { n[0]++; }").build().f
    their_count = np.zeros(1, np.uint32)
    their_counter = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=their_count)

    def theirs():
        for _ in range(LAUNCHES):
            their_kernel(queue, (1,), (1,), their_counter)
            queue.finish()

    medians = medians_in_turns(rounds, ours, theirs)
    cl.enqueue_copy(queue, their_count, their_counter)
    assert download(counter)[0] == their_count[0] == LAUNCHES * (rounds + 1)
    return [seconds / LAUNCHES for seconds in medians]


def copy_rates(rounds):
    # Two cores of a virtual machine differ by a tenth or more, so both copies get the same one.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    device = nkctl.get_device("cpu")
    stream = device.create_stream()
    source = np.random.default_rng(0).integers(0, 256, COPY_BYTES, np.uint8)
    target = np.empty_like(source)
    src, dst = to_device(device, source), device.allocate_device_buffer(COPY_BYTES, "u8")

    def ours():
        stream.copy(src, 0, dst, 0, COPY_BYTES)
        stream.sync_with_host()

    medians = medians_in_turns(rounds, ours, lambda: np.copyto(target, source))
    assert np.array_equal(download(dst), source)
    return [COPY_BYTES / seconds for seconds in medians]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=41)
    rounds = max(1, parser.parse_args().rounds)
    ours, pocl = launch_seconds(rounds)
    print(
        f"launch and wait  nkctl {ours * 1e6:.1f} us  pyopencl on PoCL {pocl * 1e6:.1f} us  "
        f"ratio {ours / pocl:.2f} (at most {MOST_TIMES_POCL})"
    )
    stream, copyto = copy_rates(rounds)
    print(
        f"256 MiB copy     nkctl {stream / 1e9:.1f} GB/s  numpy.copyto {copyto / 1e9:.1f} GB/s  "
        f"ratio {stream / copyto:.2f} (at least {LEAST_TIMES_COPYTO})"
    )
    return ours / pocl > MOST_TIMES_POCL or stream / copyto < LEAST_TIMES_COPYTO


if __name__ == "__main__":
    sys.exit(main())
