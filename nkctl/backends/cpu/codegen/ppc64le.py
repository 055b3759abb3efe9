"""The POWER instructions. Of those for one type, the fastest comes last."""

from __future__ import annotations

from nkctl.backends.cpu.codegen.instruction import (
    MemoryUnit,
    fused,
    scalars,
    vector_i32,
    widening,
)
from nkctl.capabilities.flag import Capability as C

_VMSUM = "{out} = call {A} @llvm.ppc.altivec.vmsummbm({I} %b, {I} %a, {A} {acc})"

INSTRUCTIONS = (
    *scalars("xsmaddadp", "xsmaddasp", "mullw+add"),
    fused(C.POWERVSX, "f64", "xvmaddadp", 16, 24),
    fused(C.POWERVSX, "f32", "xvmaddasp", 16, 24),
    vector_i32(C.POWERVSX, "vmuluwm+vadduwm", 16, 16),
    widening(C.POWERVSX, "i8", "vmsummbm", _VMSUM, 16, 24, 4),
)
MEMORY_UNITS = (
    MemoryUnit(C.SERIAL, 8),
    MemoryUnit(C.POWERVSX, 16),
)
