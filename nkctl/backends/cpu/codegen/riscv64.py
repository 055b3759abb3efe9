"""The RISC-V instructions. Of those for one type, the fastest comes last."""

from __future__ import annotations

from nkctl.backends.cpu.codegen.instruction import (
    Instruction,
    MemoryUnit,
    accumulate,
    fused,
    scalars,
    vector_i32,
)
from nkctl.capabilities.flag import Capability as C


def _rvv_widening(tier: C, dtype: str, accumulator: str, name: str, rounding: str) -> Instruction:
    # The last arguments are the vector length (-1 is all of it) and the tail policy.
    step = accumulate(f"riscv.{name}", f"{rounding}, i64 -1, i64 3")
    return Instruction(
        tier, dtype, f"{name}.vv", step, "dot", accumulator, 16, 12, scalable=True, operand_width=8
    )


_POPCOUNT = "{out}.n = call {A} @llvm.ctpop({A} {acc})\n{out} = add {A} {acc}, {out}.n"

# RISC-V's vscale counts 64 bits, so a width of 16 is a group of two registers.
INSTRUCTIONS = (
    *scalars("fmadd.d", "fmadd.s", "mul+add"),
    fused(C.RVV, "f64", "vfmacc.vv", 16, 12, scalable=True),
    fused(C.RVV, "f32", "vfmacc.vv", 16, 12, scalable=True),
    vector_i32(C.RVV, "vmadd.vv", 16, 12, scalable=True),
    _rvv_widening(C.RVV, "i8", "i16", "vwmacc", ""),
    fused(C.RVVHALF, "f16", "vfmacc.vv", 16, 12, scalable=True),
    _rvv_widening(C.RVVBF16, "bf16", "f32", "vfwmaccbf16", ", i64 7"),
    Instruction(C.RVVBB, "i32", "vcpop.v", _POPCOUNT, "popcount", "i32", 16, 2, scalable=True),
)
MEMORY_UNITS = (
    MemoryUnit(C.SERIAL, 8),
    MemoryUnit(C.RVV, 32),
)
