"""What follows from a compute capability: the capability bits, the target, and the peak rates."""

from __future__ import annotations

from typing import NamedTuple

from nkctl.capabilities.flag import Capability

# Multiply-adds that one multiprocessor can finish in a clock, for each compute capability. Some
# products are held to less than their chip can do, so these are ceilings and not promises.
_DIRECT_RATES = {
    70: {"f64": 32, "f32": 64, "f16": 128, "i32": 64},
    75: {"f64": 2, "f32": 64, "f16": 128, "i32": 64},
    80: {"f64": 32, "f32": 64, "f16": 256, "bf16": 128, "i32": 64},
    86: {"f64": 2, "f32": 128, "i32": 64},
    89: {"f64": 2, "f32": 128, "i32": 64},
    90: {"f64": 64, "f32": 128, "f16": 256, "bf16": 256, "i32": 64},
    100: {"f64": 64, "f32": 128},
    103: {"f32": 128},
    120: {"f64": 2, "f32": 128},
    121: {"f32": 128},
}
# The same for its tensor cores in f16. Other types go by their width, apart from f64.
_F16_MATRIX_RATES = {75: 512, 80: 1024, 86: 512, 89: 512, 90: 2048, 100: 4096, 120: 512}
_F64_MATRIX_RATES = {80: 64, 90: 128}
_BYTES = {"tf32": 4, "f16": 2, "bf16": 2, "e4m3": 1, "e5m2": 1, "i8": 1}


class Chip(NamedTuple):
    # The compute capability as one number: 90 for 9.0.
    number: int

    def __str__(self) -> str:
        return f"{self.number // 10}.{self.number % 10}"

    @property
    def capabilities(self) -> Capability:
        """ADA and HOPPER have instructions that later chips emulate or lack."""
        mask = Capability.CUDA
        for bit, present in (
            (Capability.AMPERE, self.number >= 80),
            (Capability.ADA, self.number == 89),
            (Capability.HOPPER, self.number == 90),
            (Capability.BLACKWELL, self.number >= 100),
        ):
            if present:
                mask |= bit
        return mask

    @property
    def target(self) -> str:
        """wgmma exists only in the target that runs on no later chip."""
        return "sm_90a" if self.number == 90 else f"sm_{self.number}"

    @property
    def has_tensor_memory(self) -> bool:
        """The Blackwells whose tensor cores are driven by tcgen05."""
        return 100 <= self.number < 120

    def direct_rate(self, dtype: str) -> int | None:
        return _DIRECT_RATES.get(self.number, {}).get(dtype)

    def matrix_rate(self, dtype: str) -> int | None:
        if dtype == "f64":
            return _F64_MATRIX_RATES.get(self.number)
        in_f16 = _F16_MATRIX_RATES.get(self.number)
        return in_f16 and in_f16 * 2 // _BYTES[dtype]
