"""CUDA's driver and devices, on CuPy's bindings."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
from typing import TypeVar

from nkctl.backends import registry
from nkctl.backends.contract import Device, Driver
from nkctl.backends.contract.grid import (
    Arithmetic,
    Ceiling,
    GridLimits,
    MatrixInstruction,
    Sensors,
)
from nkctl.backends.cuda import compiler, detect, libcuda, nvml
from nkctl.backends.cuda.chips import Chip
from nkctl.backends.cuda.context import CudaContext
from nkctl.backends.cuda.dialect import CudaDialect
from nkctl.backends.cuda.kernel import CudaKernel, Module
from nkctl.backends.cudalike.device import CudaLikeDevice
from nkctl.backends.survey import DeviceInfo
from nkctl.data.errors import UnavailableError
from nkctl.data.units import format_rate

T = TypeVar("T")

_MODULES_KEPT = 32
# Sound cards reach 70% of the bus where ECC is stored in line, and over 90% with HBM.
_HEALTHY_SHARE_OF_BUS = 0.6
# A card of 70 W holds about half of its highest clock under load.
_HEALTHY_SHARE_OF_F32 = 1 / 3
# Turing's small chips run mma.sync on their f16 units.
_WITHOUT_TENSOR_CORES = re.compile(r"GTX 16|\bMX\d|\bT(400|5[05]0|600|1[02]00|2000)\b")


class CudaDevice(CudaLikeDevice):
    lowering_target = "cuda"
    has_run_on_hardware = False

    def __init__(self, driver: Driver, info: DeviceInfo) -> None:
        super().__init__(driver, info)
        self._gpu = detect.census().gpus[info.ordinal]
        self._properties = known = self._gpu.properties
        memory_bytes = known.memory_bytes if known else 0
        self._chip = known.chip if known else Chip(0)
        self.integrated = bool(known and known.integrated)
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
        self._load = functools.lru_cache(_MODULES_KEPT)(
            lambda source: Module(self.context, source, self._chip.target)
        )

    def _open(self) -> CudaContext:
        ordinal = self.info.ordinal
        if not (self.info.enabled and self._properties):
            obstacle = self.info.problem or "NKCTL_DISABLE names CUDA"
            raise UnavailableError(f"{self.id} cannot be used: {obstacle}")
        try:
            if libcuda.properties(ordinal).uuid != self._properties.uuid:
                raise UnavailableError("CUDA_VISIBLE_DEVICES has changed since it was first read")
            return CudaContext(self.id, libcuda.primary_context(ordinal))
        except UnavailableError as error:
            raise UnavailableError(f"{self.id} cannot be opened: {error}") from None

    def compile(self, source: str, entry: str) -> CudaKernel:
        return CudaKernel(self, self.context, self._load(source), entry)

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
        if not (known and known.bus_bits and known.memory_kilohertz) or self.integrated:
            return None
        clock = known.memory_kilohertz * 1000
        basis = f"{known.bus_bits}-bit bus x 2 transfers a cycle x {format_rate(clock, 'Hz')}"
        # A MIG slice has only a part of its card's memory controllers.
        is_whole = self._gpu.identity is not None and self._gpu.identity.place.mig_slice is None
        share = _HEALTHY_SHARE_OF_BUS if is_whole else None
        return Ceiling(known.bus_bits / 8 * 2 * clock, basis, share)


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
