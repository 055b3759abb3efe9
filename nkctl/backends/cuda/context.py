"""CuPy's bindings, a device's context, and the memory and events that live in one."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from nkctl.backends.contract import DeviceError
from nkctl.data.errors import UnavailableError

try:
    from cupy.cuda import driver, runtime
except ImportError as error:
    raise UnavailableError(f"CuPy cannot be imported: {' '.join(str(error).split())}") from None

__all__ = ["CUDA_ERRORS", "Context", "DeviceMemory", "Owned", "PinnedMemory", "driver", "runtime"]

T = TypeVar("T")

CUDA_ERRORS = (runtime.CUDARuntimeError, driver.CUDADriverError)
_OUT_OF_MEMORY = 2
_PINNED_FOR_EVERY_DEVICE = 1


class Context:
    """A device's primary context.

    It is current only during a call, so the caller's own choice of device is left alone. Doing that
    with cudaSetDevice would make a context on device 0 on the way back.
    """

    def __init__(self, device_id: str, handle: int) -> None:
        self.device_id, self._handle = device_id, handle

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            previous = driver.ctxGetCurrent()
            if previous == self._handle:
                return function(*arguments)
            driver.ctxSetCurrent(self._handle)
            try:
                return function(*arguments)
            finally:
                driver.ctxSetCurrent(previous)
        except CUDA_ERRORS as error:
            kind = OutOfMemoryError if error.status == _OUT_OF_MEMORY else DeviceError
            raise kind(f"{self.device_id}: {error}") from None


class OutOfMemoryError(DeviceError, MemoryError):
    pass


class Owned:
    """A CUDA object that is destroyed with the last reference to it."""

    handle = 0

    def __init__(self, context: Context, handle: int, destroy: Callable[[int], None]) -> None:
        self._context, self._destroy, self.handle = context, destroy, handle

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # Freeing waits for the device, and exit must not. A lost device has nothing left to free.
        if self.handle and not is_finalizing():
            with contextlib.suppress(DeviceError):
                self._context.call(self._destroy, self.handle)


class DeviceMemory(Owned):
    def __init__(self, context: Context, nbytes: int) -> None:
        super().__init__(context, context.call(runtime.malloc, max(nbytes, 1)), runtime.free)


class PinnedMemory(Owned):
    """`numpy.asarray` gives its bytes, and keeps it alive."""

    def __init__(self, context: Context, nbytes: int) -> None:
        address = context.call(runtime.hostAlloc, max(nbytes, 1), _PINNED_FOR_EVERY_DEVICE)
        super().__init__(context, address, runtime.freeHost)
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": (nbytes,),
            "typestr": "|u1",
        }
