"""What Windows says of the CPU, and its way of making memory executable."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from collections.abc import Iterator

from nkctl.capabilities.features import aarch64, x86_64
from nkctl.capabilities.snapshot import Snapshot

assert sys.platform == "win32"

_MEM_COMMIT_AND_RESERVE, _MEM_RELEASE = 0x3000, 0x8000
_PAGE_READWRITE, _PAGE_EXECUTE_READ = 0x04, 0x20
_PROCESSOR_KEY = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"


def read_snapshot(architecture: str) -> Snapshot:
    numbers = (aarch64 if architecture == "aarch64" else x86_64).WINDOWS_NUMBERS.values()
    is_present = ctypes.WinDLL("kernel32").IsProcessorFeaturePresent
    answers = {number: bool(is_present(number)) for number in numbers}
    return Snapshot(architecture, _registry_name(), windows_features=answers)


def _registry_name() -> str | None:
    import winreg

    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _PROCESSOR_KEY) as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
    except OSError:
        return None


@contextlib.contextmanager
def executable(code: bytes) -> Iterator[int]:
    kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    kernel32.VirtualAlloc.restype = ctypes.c_void_p
    size = ctypes.c_size_t(len(code))
    address = kernel32.VirtualAlloc(None, size, _MEM_COMMIT_AND_RESERVE, _PAGE_READWRITE)
    if not address:
        raise ctypes.WinError(ctypes.get_last_error())
    page, previous = ctypes.c_void_p(address), ctypes.c_uint32()
    try:
        ctypes.memmove(page, code, len(code))
        if not kernel32.VirtualProtect(page, size, _PAGE_EXECUTE_READ, ctypes.byref(previous)):
            raise ctypes.WinError(ctypes.get_last_error())
        yield address
    finally:
        kernel32.VirtualFree(page, ctypes.c_size_t(0), _MEM_RELEASE)
