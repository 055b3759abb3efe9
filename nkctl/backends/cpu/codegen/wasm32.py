"""The WebAssembly instructions. Of those for one type, the fastest comes last."""

from __future__ import annotations

from nkctl.backends.cpu.codegen.instruction import (
    Instruction,
    MemoryUnit,
    fused,
    unfused,
    vector_i32,
    widening,
)
from nkctl.capabilities.flag import Capability as C


def _relaxed_madd(dtype: str, shape: str) -> Instruction:
    step = "{out} = call {A} @llvm.wasm.relaxed.madd({A} %a, {A} %b, {A} {acc})"
    return fused(C.V128RELAXED, dtype, f"{shape}.relaxed_madd", 16, 12)._replace(step=step)


_RELAXED_DOT = (
    "{out} = call {A} @llvm.wasm.relaxed.dot.i8x16.i7x16.add.signed({I} %b, {I} %a, {A} {acc})"
)

# Twelve chains fit the sixteen registers that an engine on x86-64 maps them to.
INSTRUCTIONS = (
    unfused(C.SERIAL, "f64", "f64.mul+f64.add", 0, 12),
    unfused(C.SERIAL, "f32", "f32.mul+f32.add", 0, 12),
    unfused(C.SERIAL, "i32", "i32.mul+i32.add", 0, 8),
    unfused(C.V128, "f64", "f64x2.mul+f64x2.add", 16, 12),
    unfused(C.V128, "f32", "f32x4.mul+f32x4.add", 16, 12),
    vector_i32(C.V128, "i32x4.mul+i32x4.add", 16, 12),
    _relaxed_madd("f64", "f64x2"),
    _relaxed_madd("f32", "f32x4"),
    widening(C.V128RELAXED, "i8", "i32x4.relaxed_dot_i8x16_i7x16_add_s", _RELAXED_DOT, 16, 12, 4),
)
MEMORY_UNITS = (
    MemoryUnit(C.SERIAL, 8),
    MemoryUnit(C.V128, 16),
)
