"""The runtime half of the back-end contract: drivers, devices, streams, events and buffers.

Public methods check their arguments, once for every back end, before anything is queued. A back
end implements the abstract methods, and those with an underscore may trust their arguments.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nkctl.backends.survey import DeviceInfo
from nkctl.data.dtypes import numpy_dtype
from nkctl.data.errors import UsageError

if TYPE_CHECKING:
    from typing_extensions import Self

Extent = tuple[int, int, int]
HOST_BUFFER_USAGES = ("one-time", "reusable")


def _count(value: Any, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise UsageError(f"{what} must be a whole number, 0 or more, not {value!r}")
    return int(value)


class Buffer:
    """`count` elements of `dtype`, on a device, or on the host when `device` is None.

    `storage` is the back end's own object, and the memory goes when the last reference to it
    does. Queued work holds such a reference, so `free()` is safe at any time.
    """

    def __init__(
        self, driver: Driver, device: Device | None, count: int, dtype: np.dtype[Any], storage: Any
    ) -> None:
        self.driver, self.device, self.count, self.dtype = driver, device, count, dtype
        self._storage = storage

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.itemsize

    @property
    def storage(self) -> Any:
        storage = self._storage
        if storage is None:
            raise UsageError("the buffer has been freed")
        return storage

    def free(self) -> None:
        self._storage = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()


class HostBuffer(Buffer):
    """Host memory. Its storage is a NumPy array of bytes, and `numpy.asarray` gives a view."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        view = self.storage.view(self.dtype)
        return np.array(view, dtype) if copy else np.asarray(view, dtype)


class Kernel:
    """A compiled entry point, which any stream of its device can launch."""

    def __init__(self, device: Device, name: str) -> None:
        self.device, self.name = device, name


class Event(ABC):
    """A point in a stream's queue."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    @abstractmethod
    def sync_with_host(self) -> None:
        """Block until the stream has reached this point."""

    @abstractmethod
    def seconds_since(self, earlier: Event) -> float:
        """Wait for both events, and give the time between them by the device's clock."""


class Stream(ABC):
    """A queue whose work runs in order. Calls return before the work is done."""

    def __init__(self, device: Device) -> None:
        self.device = device

    @property
    @abstractmethod
    def handle(self) -> int:
        """The runtime's own stream, as an integer."""

    def copy(self, src: Buffer, src_offset: int, dst: Buffer, dst_offset: int, count: int) -> None:
        """Queue a copy of `count` elements. As with memcpy, the two ranges may not overlap."""
        count = _count(count, "count")
        src_offset = self._check_range(src, src_offset, count, "src")
        dst_offset = self._check_range(dst, dst_offset, count, "dst")
        if src.dtype != dst.dtype:
            raise UsageError(f"src holds {src.dtype} and dst {dst.dtype}; a copy does not convert")
        if src is dst and abs(src_offset - dst_offset) < count:
            raise UsageError("the two ranges of the copy overlap")
        size = src.dtype.itemsize
        self._copy(src, src_offset * size, dst, dst_offset * size, count * size)

    def _check_range(self, buffer: Buffer, offset: int, count: int, role: str) -> int:
        if not self.device.driver.acceptable_host_buffer(buffer):
            owner = getattr(buffer, "device", None)
            if not (
                owner
                and owner.acceptable_device_buffer(buffer)
                and self.device.copy_compatible(owner)
            ):
                raise UsageError(f"{role} is not a live buffer that {self.device.id} can reach")
        offset = _count(offset, f"{role}_offset")
        if offset + count > buffer.count:
            raise UsageError(
                f"{role} has {buffer.count} elements, too few for {count} from offset {offset}"
            )
        return offset

    def launch(
        self,
        kernel: Kernel,
        arguments: Sequence[Buffer | np.generic],
        groups: Extent = (1, 1, 1),
        group_size: Extent = (1, 1, 1),
    ) -> None:
        """Queue `kernel` on `groups` groups of `group_size` threads. Scalars go by value."""
        if kernel.device is not self.device:
            raise UsageError(f"{kernel.name} was built for {kernel.device.id}, not this device")
        for index, argument in enumerate(arguments):
            if not (
                self.device.acceptable_device_buffer(argument) or isinstance(argument, np.generic)
            ):
                raise UsageError(
                    f"argument {index} is neither a live buffer of {self.device.id} "
                    "nor a NumPy scalar"
                )
        self._launch(kernel, arguments, groups, group_size)

    def wait(self, event: Event) -> None:
        """Hold this stream's later work until `event` is reached."""
        if event.stream.device.driver is not self.device.driver:
            raise UsageError("a stream can wait only for a stream of the same driver")
        self._wait(event)

    def sync_with_stream(self, dst: Stream) -> None:
        """Make `dst` wait for all that this stream has queued so far."""
        if dst.device.driver is not self.device.driver:
            raise UsageError("a stream can wait only for a stream of the same driver")
        dst.wait(self.record())

    @abstractmethod
    def record(self) -> Event:
        """Queue an event."""

    @abstractmethod
    def sync_with_host(self) -> None:
        """Block until the queue is empty, and raise the first error of its work, if any."""

    @abstractmethod
    def free(self) -> None:
        """Finish the queued work, and release the stream."""

    @abstractmethod
    def _copy(
        self, src: Buffer, src_byte: int, dst: Buffer, dst_byte: int, nbytes: int
    ) -> None: ...

    @abstractmethod
    def _launch(
        self,
        kernel: Kernel,
        arguments: Sequence[Buffer | np.generic],
        groups: Extent,
        group_size: Extent,
    ) -> None: ...

    @abstractmethod
    def _wait(self, event: Event) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()


class Device(ABC):
    supports_create_stream = True
    # The package of `nkctl.probes` that measures it: pinned host threads, or a grid of groups.
    probe_family: Literal["host", "grid"]

    def __init__(self, driver: Driver, info: DeviceInfo) -> None:
        self.driver, self.info = driver, info
        self.id, self.name = info.id, info.name

    @property
    @abstractmethod
    def default_stream(self) -> Stream: ...

    @abstractmethod
    def create_stream(self) -> Stream: ...

    @abstractmethod
    def compile(self, source: str, entry: str) -> Kernel:
        """Build the function `entry` from source in the device's own language."""

    def allocate_device_buffer(self, count: int, dtype: Any) -> Buffer:
        count, element = _count(count, "count"), numpy_dtype(dtype)
        return Buffer(self.driver, self, count, element, self._allocate(count * element.itemsize))

    def copy_compatible(self, other: Device) -> bool:
        """Whether a stream can copy straight between this device's buffers and `other`'s."""
        return other is self

    def acceptable_device_buffer(self, buffer: object) -> bool:
        return isinstance(buffer, Buffer) and buffer.device is self and buffer._storage is not None

    @abstractmethod
    def _allocate(self, nbytes: int) -> Any:
        """The storage of a device buffer."""


class Driver(ABC):
    name: str

    @abstractmethod
    def get_devices(self) -> list[Device]:
        """The same objects on every call, in the order of the back end's survey."""

    def allocate_host_buffer(self, count: int, dtype: Any, usage: str = "one-time") -> HostBuffer:
        """`usage="reusable"` asks for pinned memory: slower to allocate, faster to copy."""
        if usage not in HOST_BUFFER_USAGES:
            raise UsageError(f"usage must be 'one-time' or 'reusable', not {usage!r}")
        count, element = _count(count, "count"), numpy_dtype(dtype)
        storage = self._allocate_host(count * element.itemsize, usage == "reusable")
        return HostBuffer(self, None, count, element, storage)

    def acceptable_host_buffer(self, buffer: object) -> bool:
        return (
            isinstance(buffer, HostBuffer) and buffer.driver is self and buffer._storage is not None
        )

    @abstractmethod
    def _allocate_host(
        self, nbytes: int, reusable: bool
    ) -> np.ndarray[Any, np.dtype[np.uint8]]: ...
