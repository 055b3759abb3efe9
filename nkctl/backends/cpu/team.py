"""Pinned threads that start a kernel together and time it, all outside the GIL."""

from __future__ import annotations

import ctypes
import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from nkctl.backends.cpu.codegen import ir
from nkctl.backends.cpu.jit import NativeModule, load_ir
from nkctl.backends.cpu.pages import address_of, aligned_zeros

T = TypeVar("T")


class Call(NamedTuple):
    """One thread's run of the function `kernel` in `module`."""

    module: NativeModule
    data: NDArray[np.generic]
    passes: int


class Timing(NamedTuple):
    # From the first thread's start to the last one's end, but no more than if they took turns: a
    # thread that lost its CPU at the barrier starts late, and that gap is not the kernel's time.
    seconds: float
    # Each thread's own time for its call, and for the call after it, if there was one.
    each: list[float]
    afterwards: list[float]


def _timer() -> tuple[int, str, float]:
    """The OS's monotonic clock: its address, IR that calls it into `{slot}`, and its tick."""
    if sys.platform == "win32":
        frequency = ctypes.c_int64()
        ctypes.windll.kernel32.QueryPerformanceFrequency(ctypes.byref(frequency))
        function = ctypes.windll.kernel32.QueryPerformanceCounter
        # The count goes where a timespec has its nanoseconds, and the seconds stay 0.
        call = (
            "{slot}.ticks = getelementptr i64, ptr {slot}, i64 1\ncall i32 %now(ptr {slot}.ticks)"
        )
        tick = 1 / frequency.value
    else:
        function = ctypes.CDLL(None).clock_gettime
        # The plain monotonic clock of macOS counts whole microseconds.
        clock = time.CLOCK_MONOTONIC_RAW if sys.platform == "darwin" else time.CLOCK_MONOTONIC
        call, tick = f"call i32 %now(i32 {clock}, ptr {{slot}})", 1e-9
    return ctypes.cast(function, ctypes.c_void_p).value or 0, call, tick


def _start_source(read_clock: str) -> str:
    """Spins until every thread is here, then runs one or two kernels between time stamps."""

    def stamp(index: int) -> str:
        slot = f"%stamp{index}"
        return f"{slot} = getelementptr [2 x i64], ptr %stamps, i64 {index}\n" + read_clock.format(
            slot=slot
        )

    return ir.function(
        "void @start(ptr %absent, ptr %now, ptr %stamps, ptr %kernel, ptr %data, i64 %passes, "
        "ptr %then, ptr %then.data, i64 %then.passes) nounwind",
        [
            "entry:",
            "%before = atomicrmw sub ptr %absent, i64 1 seq_cst",
            "br label %spin",
            "spin:",
            "%awaited = load atomic i64, ptr %absent acquire, align 8",
            "%waiting = icmp sgt i64 %awaited, 0",
            "br i1 %waiting, label %spin, label %go",
            "go:",
            stamp(0),
            "call void %kernel(ptr %data, i64 %passes)",
            stamp(1),
            "%has.then = icmp ne ptr %then, null",
            "br i1 %has.then, label %second, label %done",
            "second:",
            "call void %then(ptr %then.data, i64 %then.passes)",
            "br label %done",
            "done:",
            stamp(2),
            "ret void",
        ],
    )


def pin_thread(cpu: int) -> bool:
    """Bind the calling thread to `cpu`. macOS has no such call, and some sandboxes refuse it."""
    if sys.platform == "win32":
        from nkctl.backends.cpu.machine.windows import pin_thread as pin_on_windows

        return pin_on_windows(cpu)
    try:
        getattr(os, "sched_setaffinity")(0, {cpu})  # noqa: B009
    except (AttributeError, OSError):
        return False
    return True


class Team:
    """One thread on each of `cpus`."""

    def __init__(self, cpus: Sequence[int]) -> None:
        self.cpus = list(cpus)
        self._now, read_clock, self._tick = _timer()
        pointer, count = ctypes.c_void_p, ctypes.c_int64
        self._start = load_ir(_start_source(read_clock)).function(
            "start", None, *[pointer] * 5, count, pointer, pointer, count
        )
        self._absent = aligned_zeros(8).view(np.int64)
        self._stamps = [aligned_zeros(48).view(np.int64) for _ in cpus]
        self._threads = [ThreadPoolExecutor(1, f"nkctl-cpu{cpu}") for cpu in cpus]
        self.pinned = all(self.on_each(lambda member: pin_thread(self.cpus[member])))

    def __len__(self) -> int:
        return len(self.cpus)

    def on_each(self, job: Callable[[int], T], members: int | None = None) -> list[T]:
        """`job(member)` from each of the first `members` threads."""
        futures = []
        try:
            for member, thread in enumerate(self._threads[:members]):
                futures.append(thread.submit(job, member))
            return [future.result() for future in futures]
        except BaseException:
            # After an interrupt some threads may never arrive; the others must not spin for ever.
            self._absent[0] = 0
            wait(futures)
            raise

    def run(self, calls: Sequence[Call], afterwards: Sequence[Call] = ()) -> Timing:
        """Run each call on its own thread, then each of `afterwards` there with no pause."""

        def words(call: Call) -> tuple[int, int, int]:
            return call.module.address("kernel"), address_of(call.data), call.passes

        seconds_calls = [words(call) for call in afterwards] or [(0, 0, 0)] * len(calls)
        arguments = [
            (address_of(self._absent), self._now, address_of(stamps), *words(call), *second)
            for stamps, call, second in zip(self._stamps, calls, seconds_calls, strict=False)
        ]
        self._absent[0] = len(calls)
        self.on_each(lambda member: self._start(*arguments[member]), len(calls))
        pairs = np.array(self._stamps[: len(calls)]).reshape(-1, 3, 2)
        starts, ends, after = (pairs[:, :, 0] * 10**9 + pairs[:, :, 1]).T
        return Timing(
            float(min(ends.max() - starts.min(), (ends - starts).sum())) * self._tick,
            ((ends - starts) * self._tick).tolist(),
            ((after - ends) * self._tick).tolist(),
        )

    def close(self) -> None:
        for thread in self._threads:
            thread.shutdown()
