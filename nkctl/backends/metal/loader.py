"""Asking Metal what its devices are. It runs in a child."""

from __future__ import annotations

import re
import subprocess
from typing import Any

# Values of MTLGPUFamily, which an older PyObjC may not name. A device denies one that it does
# not know.
_FAMILIES = {
    **{f"Apple{number}": 1000 + number for number in range(7, 12)},
    "Mac2": 2002,
    "Metal3": 5001,
    "Metal4": 5002,
}
_IOREG = ("/usr/sbin/ioreg", "-r", "-d", "1", "-c", "AGXAccelerator")
_IOREG_SECONDS = 5


def list_devices() -> list[dict[str, Any]]:
    """The fastest first. Metal's own order can change when a GPU is plugged in."""
    from nkctl.backends.metal.binding import Metal

    found = [_properties(device) for device in Metal.MTLCopyAllDevices() or ()]
    return sorted(found, key=lambda each: (each["low_power"], each["registry_id"]))


def _properties(device: Any) -> dict[str, Any]:
    """Plain values, since PyObjC's own strings and numbers would need it to be unpickled."""
    families = [name for name, value in _FAMILIES.items() if device.supportsFamily_(value)]
    return {
        "name": str(device.name()),
        "registry_id": int(device.registryID()),
        "families": families,
        "compute_units": _apple_gpu_cores() if "Apple7" in families else None,
        "memory_bytes": int(device.recommendedMaxWorkingSetSize()),
        "largest_buffer_bytes": int(device.maxBufferLength()),
        "local_memory_bytes": int(device.maxThreadgroupMemoryLength()),
        "largest_group": int(device.maxThreadsPerThreadgroup().width),
        "unified_memory": bool(device.hasUnifiedMemory()),
        "low_power": bool(device.isLowPower()),
        "removable": bool(device.isRemovable()),
    }


def _apple_gpu_cores() -> int | None:
    """Metal does not count cores, but the I/O Registry does."""
    try:
        listed = subprocess.run(_IOREG, capture_output=True, timeout=_IOREG_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(rb'"gpu-core-count" = ([0-9]+)', listed.stdout)
    return int(found[1]) if found else None
