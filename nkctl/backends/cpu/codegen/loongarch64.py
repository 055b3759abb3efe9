"""The LoongArch instructions. Of those for one type, the fastest comes last."""

from __future__ import annotations

from nkctl.backends.cpu.codegen.instruction import (
    Instruction,
    MemoryUnit,
    fused,
    scalars,
    vector_i32,
)
from nkctl.capabilities.flag import Capability as C

_EVEN_THEN_ODD = """\
{out}.even = call {A} @llvm.loongarch.lasx.xvmaddwev.h.b({A} {acc}, {I} %a, {I} %b)
{out} = call {A} @llvm.loongarch.lasx.xvmaddwod.h.b({A} {out}.even, {I} %a, {I} %b)"""

INSTRUCTIONS = (
    *scalars("fmadd.d", "fmadd.s", "mul.d+add.d"),
    fused(C.LOONGSONASX, "f64", "xvfmadd.d", 32, 24),
    fused(C.LOONGSONASX, "f32", "xvfmadd.s", 32, 24),
    vector_i32(C.LOONGSONASX, "xvmadd.w", 32, 24),
    Instruction(
        C.LOONGSONASX, "i8", "xvmaddwev.h.b+xvmaddwod.h.b", _EVEN_THEN_ODD, "dot", "i16", 32, 24, 2
    ),
)
MEMORY_UNITS = (
    MemoryUnit(C.SERIAL, 8),
    MemoryUnit(C.LOONGSONASX, 32),
)
