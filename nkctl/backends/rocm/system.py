"""What Linux shows of ROCm and of AMD's GPUs. It loads no library and wakes no GPU."""

from __future__ import annotations

import os
import sys

from nkctl.backends import pci

# Tests put a machine of their own under it.
ROOT = "/"
PCI_VENDOR = 0x1002

# Newest first. Version 5 is looked for so that the answer can be "too old".
_MAJOR_VERSIONS = range(12, 4, -1)
_LIBRARY_FOLDERS = ("lib", "lib64", "lib/x86_64-linux-gnu")
_VISIBILITY = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def path_of(*parts: str) -> str:
    return os.path.join(ROOT, *parts)


def card_address(pci_address: str) -> str:
    """A partition of a chip has the chip's address, with a function number of its own."""
    return f"{pci_address.rpartition('.')[0]}.0"


def card_name(pci_address: str) -> str:
    try:
        with open(
            os.path.join(pci.folder_of(pci_address), "product_name"), errors="replace"
        ) as file:
            return file.read().strip() or "AMD GPU"
    except OSError:
        return "AMD GPU"


def why_no_driver() -> str | None:
    """None if HIP has a kernel driver to talk to: amdgpu's, or Windows' own under WSL."""
    if sys.platform != "linux":
        return "nkctl drives ROCm only on Linux"
    node = path_of("dev/kfd")
    if os.access(node, os.R_OK | os.W_OK):
        return None
    if os.path.exists(node):
        return "this user may not open /dev/kfd; join the group that owns it, usually render"
    if os.path.exists(path_of("sys/class/kfd")):
        return (
            "the amdgpu driver is loaded, but /dev/kfd is missing; "
            "a container needs --device /dev/kfd --device /dev/dri"
        )
    if os.path.exists(path_of("dev/dxg")) and installed("amdhip64"):
        return None
    return "no AMD GPU driver (amdgpu) is loaded"


def visibility_setting() -> str | None:
    """The variables that can hide a GPU, as they are set. HIP reads CUDA's if its own is empty."""
    names = [name for name in _VISIBILITY if name in os.environ]
    if os.environ.get("HIP_VISIBLE_DEVICES") and "CUDA_VISIBLE_DEVICES" in names:
        names.remove("CUDA_VISIBLE_DEVICES")
    return " and ".join(f"{name}={os.environ[name]!r}" for name in names) or None


def file_names(stem: str) -> list[str]:
    return [*(f"lib{stem}.so.{major}" for major in _MAJOR_VERSIONS), f"lib{stem}.so"]


def installed(stem: str) -> list[str]:
    """A library's files in the usual places, the best first."""
    chosen = [os.environ.get(name) for name in ("ROCM_PATH", "HIP_PATH")]
    roots = [*filter(None, chosen), sys.prefix, path_of("opt/rocm"), path_of("usr")]
    folders = (os.path.join(root, folder) for root in roots for folder in _LIBRARY_FOLDERS)
    paths = (
        os.path.join(os.path.abspath(folder), name)
        for folder in folders
        if os.path.isdir(folder)
        for name in file_names(stem)
    )
    return [path for path in paths if os.path.exists(path)]
