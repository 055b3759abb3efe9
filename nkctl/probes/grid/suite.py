"""The probes of a GPU-shaped device: the trial that proves it, and which kernel runs each case."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from nkctl.backends.contract import Device, DeviceError, Kernel
from nkctl.backends.contract.grid import GridDevice
from nkctl.capabilities.flag import Capability
from nkctl.data.errors import CompileError, UnavailableError, UnsupportedError, WrongResultError
from nkctl.probes.grid.compute import ComputeWorkload
from nkctl.probes.grid.memory_cases import MemoryCases
from nkctl.probes.grid.sources import count_source
from nkctl.probes.launch import LaunchWorkload
from nkctl.probes.modes import MemoryAccess
from nkctl.probes.workload import Case, MatrixShape, Settings, Suite, Workload

# Other types run when they are named: an unsigned type uses the same instructions as its twin.
_DEFAULT_TYPES = ("f64", "f32", "f16", "bf16", "i32", "i8")


def open_suite(device: Device, settings: Settings) -> GridSuite:
    assert isinstance(device, GridDevice)
    return GridSuite(device, settings)


def prove(device: GridDevice) -> Kernel:
    """Builds and runs the smallest kernel, since a driver may list a device that it cannot use."""
    try:
        kernel = device.compile(count_source(device.dialect), "count")
        with closing(LaunchWorkload(device, kernel, wait_for_each=False)) as trial:
            trial.run(1)
            trial.verify()
    except (CompileError, DeviceError, WrongResultError) as error:
        raise UnavailableError(
            f"{device.id} is listed, but fails a trial kernel: {error}"
        ) from None
    return kernel


class GridSuite(Suite):
    def __init__(self, device: GridDevice, settings: Settings) -> None:
        super().__init__(settings)
        self._device = device
        self._count_kernel = prove(device)
        self._memory = MemoryCases(device, settings.quick, self.warnings)
        if settings.threads is not None:
            self.warnings.append(f"--threads does not apply to {device.id}, which is used whole")

    def compute_tiers(self) -> dict[str, list[Capability]]:
        arithmetic = self._device.dialect.arithmetic
        return {dtype: [each.capability] for dtype, each in arithmetic.items()}

    def compute_types(self, tiers: Sequence[Capability]) -> list[str]:
        return [dtype for dtype in super().compute_types(tiers) if dtype in _DEFAULT_TYPES]

    def matrix_shapes(self) -> list[MatrixShape]:
        return []

    def curve_sizes(self, probe: str, access: MemoryAccess | None) -> list[int]:
        return self._memory.curve_sizes(probe, access)

    def check_size(self, case: Case) -> None:
        self._memory.check_size(case)

    def prepare(self, case: Case) -> Workload:
        device = self._device
        if case.capability is not None and case.capability not in device.info.enabled:
            raise UnsupportedError(f"{case.capability.name} is not a capability of {device.id}")
        if case.probe in ("launch", "launch-roundtrip"):
            return LaunchWorkload(device, self._count_kernel, case.probe == "launch-roundtrip")
        if case.probe == "compute-cmma":
            raise UnsupportedError(f"nkctl drives no matrix unit through {device.driver.name}")
        if case.probe == "clock":
            raise UnsupportedError("a driver's compiler gives no instruction of a known latency")
        try:
            if case.probe == "compute-direct":
                return self._compute(case.dtype)
            return self._memory.prepare(case)
        except CompileError as error:
            raise UnsupportedError(str(error)) from None

    def _compute(self, dtype: str | None) -> Workload:
        if dtype is None:
            raise UnsupportedError(f"{self._device.id} has no arithmetic at the tiers asked for")
        if dtype not in self._device.dialect.arithmetic:
            raise UnsupportedError(self._device.dialect.why_no_arithmetic(dtype))
        return ComputeWorkload(self._device, dtype)

    def close(self) -> None:
        self._memory.close()
