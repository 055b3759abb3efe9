"""What macOS says of the CPU, through `sysctlbyname`."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterable

from nkctl.capabilities.features import aarch64, x86_64
from nkctl.capabilities.snapshot import Snapshot

_BRAND = "machdep.cpu.brand_string"
_LONGEST_VALUE = 2048


def read_snapshot(architecture: str) -> Snapshot:
    if architecture == "aarch64":
        values = read_sysctls((*aarch64.SYSCTL_KEYS, _BRAND))
    else:
        values = read_sysctls((*x86_64.SYSCTL_KEYS, *x86_64.FALLBACK_SYSCTL_KEYS, _BRAND))
    return Snapshot(architecture, values.pop(_BRAND, None), sysctl=values)


def sysctl_bytes(key: str) -> bytes | None:
    """The raw value of `key`, or None where there is no such key."""
    buffer, size = ctypes.create_string_buffer(_LONGEST_VALUE), ctypes.c_size_t(_LONGEST_VALUE)
    sysctlbyname = ctypes.CDLL(None).sysctlbyname
    if sysctlbyname(key.encode(), buffer, ctypes.byref(size), None, ctypes.c_size_t(0)) != 0:
        return None
    return buffer.raw[: size.value]


def read_sysctls(keys: Iterable[str]) -> dict[str, str]:
    """The keys that exist, with their values as the `sysctl` command prints them."""
    values = {}
    for key in keys:
        raw = sysctl_bytes(key)
        if raw is None:
            continue
        if key.endswith(("features", "string")):
            values[key] = raw.partition(b"\0")[0].decode(errors="replace")
        else:
            values[key] = " ".join(map(str, struct.unpack_from(f"{len(raw) // 4}I", raw)))
    return values
