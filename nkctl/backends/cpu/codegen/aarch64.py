"""The AArch64 instructions. Of those for one type, the fastest comes last."""

from __future__ import annotations

from nkctl.backends.cpu.codegen.instruction import (
    Arithmetic,
    Instruction,
    MemoryUnit,
    accumulate,
    fused,
    unfused,
    vector_i32,
    widening,
)
from nkctl.capabilities.flag import Capability as C

# Four pipes of latency 6 (BFMMLA on Neoverse V1) is the most that any core needs.
_CHAINS = 24


def _neon(tier: C, dtype: str, name: str, depth: int, kind: Arithmetic = "dot") -> Instruction:
    return widening(tier, dtype, name, accumulate(f"aarch64.neon.{name}"), 16, _CHAINS, depth, kind)


def _sve(tier: C, dtype: str, name: str, depth: int, kind: Arithmetic = "dot") -> Instruction:
    step = accumulate(f"aarch64.sve.{name}")
    return widening(tier, dtype, name, step, 16, _CHAINS, depth, kind, scalable=True)


def _fp8(dtype: str, fpmr: int) -> Instruction:
    """The instruction reads its operands' formats from the FPMR register."""
    row = widening(C.NEONFP8, dtype, "fdot", accumulate("aarch64.neon.fp8.fdot4"), 16, _CHAINS, 4)
    return row._replace(prologue=f"call void @llvm.aarch64.set.fpmr(i64 {fpmr})")


def _sme(
    tier: C, dtype: str, mnemonic: str, intrinsic: str, depth: int, kind: Arithmetic = "outer"
) -> Instruction:
    accumulator = {"f64": "f64", "i8": "i32", "i32": "i32"}.get(dtype, "f32")
    # ZA holds one tile for each byte of an accumulator's element.
    tiles = 8 if accumulator == "f64" else 4
    every_lane = f"<vscale x {16 // tiles * depth} x i1> splat (i1 true)"
    step = (
        f"call void @llvm.aarch64.sme.{intrinsic}"
        f"(i32 {{tile}}, {every_lane}, {every_lane}, {{I}} %a, {{I}} %b)"
    )
    return Instruction(tier, dtype, mnemonic, step, kind, accumulator, 16, tiles, depth, True)


_XAR = "{out} = call {A} @llvm.aarch64.sve.xar({A} {acc}, {A} %a, i32 7)"

INSTRUCTIONS = (
    fused(C.SERIAL, "f64", "fmadd", 0, _CHAINS),
    fused(C.SERIAL, "f32", "fmadd", 0, _CHAINS),
    unfused(C.SERIAL, "i32", "madd", 0, 12),
    fused(C.NEON, "f64", "fmla", 16, _CHAINS),
    fused(C.NEON, "f32", "fmla", 16, _CHAINS),
    vector_i32(C.NEON, "mla", 16, _CHAINS),
    _neon(C.NEONFHM, "f16", "fmlal", 1),
    fused(C.NEONHALF, "f16", "fmla", 16, _CHAINS),
    _neon(C.NEONBFDOT, "bf16", "bfdot", 2),
    _neon(C.NEONBFDOT, "bf16", "bfmmla", 4, "mmla"),
    _neon(C.NEONSDOT, "i8", "sdot", 4),
    _fp8("e4m3", 0b001_001),
    _fp8("e5m2", 0b000_000),
    fused(C.SVE, "f64", "fmla", 16, _CHAINS, scalable=True),
    fused(C.SVE, "f32", "fmla", 16, _CHAINS, scalable=True),
    vector_i32(C.SVE, "mad", 16, _CHAINS, scalable=True),
    _sve(C.SVE, "i8", "sdot", 4),
    fused(C.SVEHALF, "f16", "fmla", 16, _CHAINS, scalable=True),
    _sve(C.SVESDOT, "i8", "smmla", 8, "mmla"),
    _sve(C.SVEBFDOT, "bf16", "bfdot", 2),
    _sve(C.SVEBFDOT, "bf16", "bfmmla", 4, "mmla"),
    Instruction(C.SVE2, "i32", "xar", _XAR, "xor-rotate", "i32", 16, 2, scalable=True),
    _sme(C.SME, "f32", "fmopa", "mopa", 1),
    _sme(C.SME, "f16", "fmopa", "mopa.wide", 2),
    _sme(C.SME, "bf16", "bfmopa", "mopa.wide", 2),
    _sme(C.SME, "i8", "smopa", "smopa.wide", 4),
    _sme(C.SMEF64, "f64", "fmopa", "mopa", 1),
    _sme(C.SMEBI32, "i32", "bmopa", "bmopa.za32", 1, "bit-outer"),
)

MEMORY_UNITS = (
    MemoryUnit(C.SERIAL, 8),
    # A pair of registers, as LDP and STNP move them.
    MemoryUnit(C.NEON, 32, streaming_stores=True),
    MemoryUnit(C.SVE, 16, streaming_stores=True, scalable=True),
)
