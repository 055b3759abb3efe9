"""GPUs on the PCI bus, which Linux lists whether or not they have a driver."""

from __future__ import annotations

import os

_DEVICES = "/sys/bus/pci/devices"
# A display controller, or a processing accelerator such as an MI300.
_GPU_CLASSES = (0x03, 0x12)


def folder_of(address: str) -> str:
    return os.path.join(_DEVICES, address)


def gpu_addresses(vendor: int) -> list[str]:
    try:
        addresses = sorted(os.listdir(_DEVICES))
    except OSError:
        return []
    return [
        address
        for address in addresses
        if _number(address, "vendor") == vendor and _number(address, "class") >> 16 in _GPU_CLASSES
    ]


def _number(address: str, name: str) -> int:
    try:
        with open(os.path.join(_DEVICES, address, name), "rb") as file:
            return int(file.read(), 16)
    except (OSError, ValueError):
        return 0
