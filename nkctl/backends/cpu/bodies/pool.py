"""This process's one pool of native threads, with a core's scratch memory for each."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
import sys
import threading
from pathlib import Path

from nkctl.backends.contract import DeviceError
from nkctl.backends.cpu.bodies import compiler
from nkctl.backends.cpu.topology import usable_cpus

# As `scratch_bytes` in lowering/headers/cpu.h.
_SCRATCH_BYTES = 256 * 2**20
# The mmap module has this flag only from Python 3.13.
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0


class Reservation:
    """Addresses that cost no memory until they are touched."""

    def __init__(self, nbytes: int) -> None:
        if sys.platform == "win32":
            self.mapping = mmap.mmap(-1, nbytes)
        else:
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
            self.mapping = mmap.mmap(-1, nbytes, flags=flags)
        if sys.platform == "linux":
            # A fiber touches one page of its stack, which must not bring in a huge page.
            with contextlib.suppress(OSError):
                self.mapping.madvise(mmap.MADV_NOHUGEPAGE)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.mapping))


class Pool:
    def __init__(self) -> None:
        library = compiler.load(Path(__file__).with_name("pool.cpp").read_text(encoding="utf-8"))
        pointer, count = ctypes.c_void_p, ctypes.c_ulong
        library.nk_pool_create.restype = pointer
        library.nk_pool_create.argtypes = [count, pointer]
        self._run = library.nk_pool_run
        self._run.restype, self._run.argtypes = None, [pointer, pointer, pointer, count, count]
        self.size = len(usable_cpus())
        try:
            self._scratch = [Reservation(2 * _SCRATCH_BYTES) for _ in range(self.size)]
        except OSError as error:
            raise DeviceError(f"no address space for the kernel's threads: {error}") from None
        aligned = [each.address + -each.address % _SCRATCH_BYTES for each in self._scratch]
        self._handle = library.nk_pool_create(self.size, (pointer * self.size)(*aligned))
        if not self._handle:
            raise DeviceError("no memory for the kernel's threads")
        self._lock = threading.Lock()

    def run(self, function: int, launch: int, groups: int, workers: int) -> None:
        """Launches from several streams take turns, as each would fill the cores anyway."""
        with self._lock:
            self._run(self._handle, function, launch, groups, workers)


_lock = threading.Lock()


@functools.cache
def _pool_of(process: int) -> Pool:
    return Pool()


def shared_pool() -> Pool:
    """A forked child has none of its parent's threads, and gets a pool of its own."""
    with _lock:
        return _pool_of(os.getpid())
