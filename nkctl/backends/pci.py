"""GPUs on the PCI bus, which Linux lists whether or not they have a driver."""

from __future__ import annotations

import os

_DEVICES = "/sys/bus/pci/devices"
_DISPLAY_CLASS = 0x03


def gpu_addresses(vendor: int) -> list[str]:
    try:
        addresses = sorted(os.listdir(_DEVICES))
    except OSError:
        return []
    return [
        address
        for address in addresses
        if _number(address, "vendor") == vendor
        and _number(address, "class") >> 16 == _DISPLAY_CLASS
    ]


def _number(address: str, name: str) -> int:
    try:
        with open(os.path.join(_DEVICES, address, name), "rb") as file:
            return int(file.read(), 16)
    except (OSError, ValueError):
        return 0
