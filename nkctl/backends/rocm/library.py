"""The system's HIP and hiprtc, through ctypes. No struct is declared, as their layouts change."""

from __future__ import annotations

import ctypes
import functools
import glob
import os
import sys
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from typing import Any

from nkctl.data.errors import UnavailableError

# Values of hipError_t.
OUT_OF_MEMORY = 2
INSUFFICIENT_DRIVER = 35
NO_DEVICE = 100
NOT_FOUND = 500
NOT_READY = 600
PEER_ACCESS_ALREADY_ENABLED = 704

OLDEST_MAJOR_VERSION = 6
INSTALL_HINT = "install ROCm 6 or later, or set ROCM_PATH to where it is"

_INT, _SIZE, _HANDLE = POINTER(c_int), POINTER(c_size_t), POINTER(c_void_p)
HIP_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "hipRuntimeGetVersion": (_INT,),
    "hipGetLastError": (),
    "hipGetDeviceCount": (_INT,),
    "hipGetDevice": (_INT,),
    "hipSetDevice": (c_int,),
    "hipGetDevicePropertiesR0600": (c_void_p, c_int),
    "hipDeviceGetName": (c_char_p, c_int, c_int),
    "hipDeviceGetUuid": (c_void_p, c_int),
    "hipDeviceGetPCIBusId": (c_char_p, c_int, c_int),
    "hipDeviceTotalMem": (_SIZE, c_int),
    "hipDeviceGetAttribute": (_INT, c_int, c_int),
    "hipDeviceCanAccessPeer": (_INT, c_int, c_int),
    "hipDeviceEnablePeerAccess": (c_int, c_uint),
    "hipMemGetInfo": (_SIZE, _SIZE),
    "hipMalloc": (_HANDLE, c_size_t),
    "hipFree": (c_void_p,),
    "hipHostMalloc": (_HANDLE, c_size_t, c_uint),
    "hipHostFree": (c_void_p,),
    "hipMemcpyAsync": (c_void_p, c_void_p, c_size_t, c_int, c_void_p),
    "hipStreamCreateWithFlags": (_HANDLE, c_uint),
    "hipStreamDestroy": (c_void_p,),
    "hipStreamQuery": (c_void_p,),
    "hipStreamWaitEvent": (c_void_p, c_void_p, c_uint),
    "hipEventCreateWithFlags": (_HANDLE, c_uint),
    "hipEventDestroy": (c_void_p,),
    "hipEventRecord": (c_void_p, c_void_p),
    "hipEventQuery": (c_void_p,),
    "hipEventElapsedTime": (POINTER(c_float), c_void_p, c_void_p),
    "hipModuleLoadData": (_HANDLE, c_void_p),
    "hipModuleUnload": (c_void_p,),
    "hipModuleGetFunction": (_HANDLE, c_void_p, c_char_p),
    "hipModuleLaunchKernel": (c_void_p, *[c_uint] * 7, c_void_p, _HANDLE, _HANDLE),
}
HIPRTC_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "hiprtcCreateProgram": (_HANDLE, c_char_p, c_char_p, c_int, c_void_p, c_void_p),
    "hiprtcCompileProgram": (c_void_p, c_int, POINTER(c_char_p)),
    "hiprtcGetProgramLogSize": (c_void_p, _SIZE),
    "hiprtcGetProgramLog": (c_void_p, c_char_p),
    "hiprtcGetCodeSize": (c_void_p, _SIZE),
    "hiprtcGetCode": (c_void_p, c_char_p),
    "hiprtcDestroyProgram": (_HANDLE,),
}
# Newest first. Those before 6 are tried so that the answer can be "too old".
_MAJOR_VERSIONS = range(12, 4, -1)


class HipError(Exception):
    """Its message has the function, and HIP's name for the status."""

    def __init__(self, function: str, status: int) -> None:
        name = hip().hipGetErrorName(status).decode(errors="replace")
        super().__init__(f"{function} gave {name} ({status})")
        self.status = status


def call(function: str, *arguments: Any) -> None:
    status = getattr(hip(), function)(*arguments)
    if status:
        # Otherwise the next library to ask would take the error for its own.
        hip().hipGetLastError()
        raise HipError(function, status)


def ask(function: str, kind: Any, *arguments: Any) -> Any:
    """The answer of a function that writes one `kind` through its first parameter."""
    answer = kind()
    call(function, ctypes.byref(answer), *arguments)
    return answer.value


def version(library: Any) -> tuple[int, int]:
    number = c_int()
    library.hipRuntimeGetVersion(ctypes.byref(number))
    return number.value // 10**7, number.value // 10**5 % 100


def installed(stem: str) -> list[str]:
    """The library's files in ROCm's usual folders. It loads nothing."""
    chosen = [os.environ.get(name) for name in ("ROCM_PATH", "HIP_PATH")]
    roots = [*filter(None, chosen), sys.prefix, "/opt/rocm"]
    name = f"bin/{stem}*[0-9].dll" if sys.platform == "win32" else f"lib*/lib{stem}.so*"
    paths = (sorted(glob.glob(os.path.join(glob.escape(root), name))) for root in roots)
    return [path for found in paths for path in found if "builtins" not in os.path.basename(path)]


def _mapped(stem: str) -> list[str]:
    """The copy that another library, such as PyTorch, has loaded. Only its streams suit that."""
    try:
        with open("/proc/self/maps", errors="surrogateescape") as file:
            paths = {line.split(maxsplit=5)[-1].strip() for line in file}
    except OSError:
        return []
    return sorted(path for path in paths if os.path.basename(path).startswith(f"lib{stem}.so"))


def _candidates(stem: str) -> Iterator[str]:
    yield from _mapped(stem)
    yield from installed(stem)
    for major in _MAJOR_VERSIONS:
        yield f"{stem}_{major}.dll" if sys.platform == "win32" else f"lib{stem}.so.{major}"


def _load(stem: str, what: str) -> Any:
    problem = f"{what} was not found; {INSTALL_HINT}"
    for path in _candidates(stem):
        try:
            return ctypes.CDLL(path)
        except OSError as error:
            if os.path.isabs(path):
                problem = f"{what} cannot be loaded: {error}"
    raise UnavailableError(problem)


def _declare(library: Any, functions: dict[str, tuple[Any, ...]], describer: str) -> Any:
    try:
        for name, parameters in functions.items():
            getattr(library, name).argtypes = parameters
        getattr(library, describer).restype = c_char_p
    except AttributeError as error:
        raise UnavailableError(f"ROCm lacks a function that nkctl needs: {error}") from None
    return library


@functools.cache
def hip() -> Any:
    """Any call starts the driver, which does not survive a fork."""
    library = _load("amdhip64", "the HIP runtime (libamdhip64)")
    major, minor = version(library)
    # With no device, some releases give no version either.
    if 0 < major < OLDEST_MAJOR_VERSION:
        raise UnavailableError(f"HIP {major}.{minor} is too old; {INSTALL_HINT}")
    return _declare(library, HIP_FUNCTIONS, "hipGetErrorName")


@functools.cache
def hiprtc() -> Any:
    library = _load("hiprtc", "ROCm's compiler (libhiprtc)")
    return _declare(library, HIPRTC_FUNCTIONS, "hiprtcGetErrorString")
