"""CUDA's driver and devices, on CuPy's bindings."""

from __future__ import annotations

import contextlib
import functools
import re
import threading
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from nkctl.backends import registry
from nkctl.backends.contract import Bytes, Device, Driver
from nkctl.backends.contract.grid import (
    Arithmetic,
    Ceiling,
    GridDevice,
    GridLimits,
    MatrixInstruction,
    Sensors,
)
from nkctl.backends.cpu.machine import read_machine
from nkctl.backends.cuda import compiler, detect, libcuda, nvml
from nkctl.backends.cuda.chips import Chip
from nkctl.backends.cuda.context import Context, DeviceMemory, PinnedMemory, runtime
from nkctl.backends.cuda.dialect import CudaDialect
from nkctl.backends.cuda.kernel import CudaKernel, Module
from nkctl.backends.cuda.streams import CudaStream, release_orphans
from nkctl.backends.survey import DeviceInfo
from nkctl.data.errors import UnavailableError
from nkctl.data.units import format_rate

T = TypeVar("T")

_MODULES_KEPT = 32
_PEERS_ALREADY = 704
# Sound cards reach 70% of the bus where ECC is stored in line, and over 90% with HBM.
_HEALTHY_SHARE_OF_BUS = 0.6
# A card of 70 W holds about half of its highest clock under load.
_HEALTHY_SHARE_OF_F32 = 1 / 3
# Turing's small chips run mma.sync on their f16 units.
_WITHOUT_TENSOR_CORES = re.compile(r"GTX 16|\bMX\d|\bT(400|5[05]0|600|1[02]00|2000)\b")


class CudaDevice(GridDevice):
    """Its context is made on first use, so a card that is not asked for is not touched."""

    lowering_target = "cuda"
    has_run_on_hardware = False

    def __init__(self, driver: Driver, info: DeviceInfo) -> None:
        super().__init__(driver, info)
        self._gpu = detect.census().gpus[info.ordinal]
        self._properties = known = self._gpu.properties
        memory_bytes = known.memory_bytes if known else 0
        self._chip = known.chip if known else Chip(0)
        self.limits = GridLimits(
            compute_units=(known and known.multiprocessors) or 1,
            largest_group=(known and known.largest_group) or 1,
            memory_bytes=memory_bytes,
            largest_buffer_bytes=memory_bytes,
            cache_bytes=(known and known.cache_bytes) or None,
            threads_take_turns=False,
        )
        self.dialect = dialect = CudaDialect(self._chip, info.enabled)
        if _WITHOUT_TENSOR_CORES.search(self.name):
            caveat = "emulated: the chip has no tensor cores"
            dialect.matrix = [unit._replace(caveat=caveat) for unit in dialect.matrix]
        self._context: Context | None = None
        self._context_lock = threading.Lock()
        self._peers: set[Device] = set()
        self._load = functools.lru_cache(_MODULES_KEPT)(
            lambda source: Module(self.context, source, self._chip.target)
        )

    @property
    def context(self) -> Context:
        with self._context_lock:
            if self._context is None:
                self._context = self._open()
            return self._context

    def _open(self) -> Context:
        ordinal = self.info.ordinal
        if not (self.info.enabled and self._properties):
            obstacle = self.info.problem or "NKCTL_DISABLE names CUDA"
            raise UnavailableError(f"{self.id} cannot be used: {obstacle}")
        try:
            if libcuda.properties(ordinal).uuid != self._properties.uuid:
                raise UnavailableError("CUDA_VISIBLE_DEVICES has changed since it was first read")
            return Context(self.id, libcuda.primary_context(ordinal))
        except UnavailableError as error:
            raise UnavailableError(f"{self.id} cannot be opened: {error}") from None

    def create_stream(self) -> CudaStream:
        return CudaStream(self)

    def compile(self, source: str, entry: str) -> CudaKernel:
        return CudaKernel(self, self.context, self._load(source), entry)

    def free_bytes(self) -> int | None:
        """An integrated GPU's own figure leaves out the page cache, and a container's limit."""
        if self._properties and self._properties.integrated:
            return read_machine().usable_memory_bytes
        free, _ = self.context.call(runtime.memGetInfo)
        return int(free)

    def _allocate(self, nbytes: int) -> DeviceMemory:
        release_orphans()
        with contextlib.suppress(MemoryError):
            return DeviceMemory(self.context, nbytes)
        # Freed buffers stay until their streams are next waited for.
        for stream in list(self.driver._streams.values()):
            if stream.device is self:
                stream.sync_with_host()
        release_orphans()
        return DeviceMemory(self.context, nbytes)

    def _allocate_pinned(self, nbytes: int) -> Bytes:
        storage: Bytes = np.asarray(PinnedMemory(self.context, nbytes))
        storage.fill(0)
        return storage

    def copy_compatible(self, other: Device) -> bool:
        if other is self or other in self._peers:
            return True
        if other.driver is not self.driver or not (self.info.enabled and other.info.enabled):
            return False
        ordinals = self.info.ordinal, other.info.ordinal
        return bool(self.context.call(runtime.deviceCanAccessPeer, *ordinals))

    def connect(self, peer: Device) -> None:
        """Until two devices have mapped each other, CUDA copies between them through the host."""
        if peer not in self._peers:
            assert isinstance(peer, CudaDevice)
            self.context.call(_enable_peer_access, peer.info.ordinal)
            peer.context.call(_enable_peer_access, self.info.ordinal)
            self._peers.add(peer)

    def _read(self, question: Callable[[nvml.Reader], T]) -> T | None:
        with contextlib.suppress(UnavailableError):
            if self._gpu.identity:
                return question(nvml.Reader(self._gpu.identity.place))
        return None

    def sensors(self) -> Sensors:
        told = self._read(lambda reader: reader.sensors(holds_context=self._context is not None))
        return Sensors(**told or {})

    def compute_ceiling(self, unit: Arithmetic | MatrixInstruction) -> Ceiling | None:
        """CUDA's own clock rate is not the highest: a card with power to spare boosts past it."""
        if isinstance(unit, MatrixInstruction):
            rate, share = self._chip.matrix_rate(unit.dtype), None
        else:
            dtype = next(name for name, own in self.dialect.arithmetic.items() if own == unit)
            rate = self._chip.direct_rate(dtype)
            share = _HEALTHY_SHARE_OF_F32 if dtype == "f32" else None
        clock, units = self._read(nvml.Reader.max_clock_hz), self.limits.compute_units
        if not (rate and clock):
            return None
        basis = f"{units} SMs x {2 * rate} operations a cycle x {format_rate(clock, 'Hz')} at most"
        return Ceiling(2.0 * rate * units * clock, basis, share)

    def memory_ceiling(self) -> Ceiling | None:
        """An integrated GPU reports a clock that is not its memory's."""
        known = self._properties
        if not (known and known.bus_bits and known.memory_kilohertz) or known.integrated:
            return None
        clock = known.memory_kilohertz * 1000
        basis = f"{known.bus_bits}-bit bus x 2 transfers a cycle x {format_rate(clock, 'Hz')}"
        return Ceiling(known.bus_bits / 8 * 2 * clock, basis, _HEALTHY_SHARE_OF_BUS)


def _enable_peer_access(ordinal: int) -> None:
    try:
        runtime.deviceEnablePeerAccess(ordinal)
    except runtime.CUDARuntimeError as error:
        if error.status != _PEERS_ALREADY:
            raise


class CudaDriver(Driver):
    name = detect.NAME

    def __init__(self) -> None:
        super().__init__()
        compiler.limit_to(detect.census().driver[0])
        self._devices = [CudaDevice(self, info) for info in registry.survey(self.name).devices]

    def get_devices(self) -> list[Device]:
        return list(self._devices)


def create_driver() -> CudaDriver:
    return CudaDriver()
