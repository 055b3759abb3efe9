"""Blocking copies between NumPy arrays and buffers, for code that is not timing them."""

from __future__ import annotations

from typing import Any

import numpy as np

from nkctl.backends.contract import Buffer, Device

Array = np.ndarray[Any, Any]


def to_device(device: Device, values: Array) -> Buffer:
    """A new device buffer that holds `values`, flattened."""
    buffer = device.allocate_device_buffer(values.size, values.dtype)
    upload(values, buffer)
    return buffer


def to_host(device: Device, values: Array, usage: str = "one-time") -> Buffer:
    """A new host buffer for `device` that holds `values`, flattened."""
    buffer = device.driver.allocate_host_buffer(values.size, values.dtype, usage, device=device)
    upload(values, buffer)
    return buffer


def upload(values: Array, buffer: Buffer, offset: int = 0) -> None:
    """A device buffer is written through its device's default stream."""
    if buffer.device is None:
        np.asarray(buffer)[offset : offset + values.size] = values.ravel()
        return
    stream = buffer.device.default_stream
    with to_host(buffer.device, values) as staging:
        stream.copy(staging, 0, buffer, offset, values.size)
        stream.sync_with_host()


def download(buffer: Buffer, offset: int = 0, count: int | None = None) -> Array:
    """A view of a host buffer's elements, or a copy of a device buffer's."""
    count = buffer.count - offset if count is None else count
    if buffer.device is None:
        return np.asarray(buffer)[offset : offset + count]
    stream = buffer.device.default_stream
    with buffer.driver.allocate_host_buffer(count, buffer.dtype) as staging:
        stream.copy(buffer, offset, staging, 0, count)
        stream.sync_with_host()
        return np.asarray(staging)
