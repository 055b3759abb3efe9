"""The runtime half of the back-end contract: drivers, devices, streams, events and buffers.

Public methods check their arguments, once for every back end, before anything is queued. A back
end implements the abstract methods, and those with an underscore may trust their arguments.
"""

from nkctl.backends.contract.buffers import Buffer, Bytes, HostBuffer
from nkctl.backends.contract.devices import HOST_BUFFER_USAGES, Device, Driver
from nkctl.backends.contract.streams import (
    ONE,
    Argument,
    DeviceError,
    Event,
    Extent,
    Kernel,
    Stream,
)

__all__ = [
    "HOST_BUFFER_USAGES",
    "ONE",
    "Argument",
    "Buffer",
    "Bytes",
    "Device",
    "DeviceError",
    "Driver",
    "Event",
    "Extent",
    "HostBuffer",
    "Kernel",
    "Stream",
]
