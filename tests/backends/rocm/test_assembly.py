"""The probes' machine code, from clang with no ROCm."""

import re
from collections import Counter

import pytest

from nkctl.backends.rocm.targets import target_named
from nkctl.probes.grid import sources
from tests.support import nkctl_json, run_nkctl

ALL_MFMA = ["f64", "f32", "tf32", "f16", "bf16", "i8", "e4m3", "e5m2"]
MATRIX_TYPES = {
    "gfx908": ["f32", "f16", "bf16", "i8"],
    "gfx90a": ["f64", "f32", "f16", "bf16", "i8"],
    "gfx942": ALL_MFMA,
    "gfx950": [dtype for dtype in ALL_MFMA if dtype != "tf32"],
    "gfx1030": [],
    "gfx1100": ["f16", "bf16", "i8"],
    "gfx1201": ["f16", "bf16", "i8", "e4m3", "e5m2"],
}
# The forms of one instruction. That with a `c` adds to its own destination.
SPELLINGS = {"32-bit multiply-add": r"v_mad(_co)?_u64_u32", "v_dot4_i32_i8": "v_dot4c?_i32_i8"}


def compiled(target, source, most_registers=64):
    text = target.assembly(source)
    for key in ("vgpr_spill_count", "sgpr_spill_count", "private_segment_fixed_size"):
        assert set(re.findall(rf"\.{key}: +(\d+)", text)) == {"0"}
    # With more, a compute unit would not hold at once all the groups that it is given.
    assert max(map(int, re.findall(r"\.vgpr_count: +(\d+)", text))) <= most_registers
    return text


def opcodes(text):
    return Counter(re.sub("_e(32|64)$", "", name) for name in re.findall(r"^\t(\w+)", text, re.M))


def vector_work_in_loop(text):
    """All but the scalar instructions, which another unit runs."""
    (loop,) = re.findall(r"Loop Header.*?s_cbranch", text, re.S)
    return {name: count for name, count in opcodes(loop).items() if not name.startswith("s_")}


@pytest.mark.parametrize("name", ["gfx90a", "gfx942", "gfx1100"])
def test_a_direct_loop_holds_its_counted_instructions_and_no_others(name):
    target = target_named(name)
    for dtype in ("f64", "f32", "f16", "i32", "i16", "i8"):
        instruction = target.dialect.arithmetic[dtype].instruction
        text = compiled(target, sources.compute_source(target.dialect, dtype))
        ((opcode, count),) = vector_work_in_loop(text).items()
        assert re.fullmatch(SPELLINGS.get(instruction, instruction), opcode)
        assert count == sources.CHAINS * sources.STEPS


@pytest.mark.parametrize("name", MATRIX_TYPES)
def test_a_matrix_loop_holds_its_counted_instructions_and_no_others(name):
    target = target_named(name)
    assert [unit.dtype for unit in target.dialect.matrix] == MATRIX_TYPES[name]
    for unit in target.dialect.matrix:
        text = compiled(target, sources.matrix_source(target.dialect, unit), 96)
        products = unit.chains * sources.ROUNDS * len(sources.PAIRS)
        assert vector_work_in_loop(text) == {unit.instruction.split()[0]: products}
        assert unit.tile in unit.instruction
        assert re.search(r"\.wavefront_size: +(\d+)", text)[1] == str(unit.team)


@pytest.mark.parametrize("name", ["gfx90a", "gfx942", "gfx1100"])
def test_memory_moves_16_bytes_at_a_time_and_the_chase_makes_each_load(name):
    target = target_named(name)
    text = compiled(target, sources.memory_source(target.dialect, threads_take_turns=False))
    for kernel, loads, stores in (("read", 1, 0), ("write", 0, 1), ("copy", 1, 1)):
        found = opcodes(re.search(rf"^{kernel}_pool:.*?\.Lfunc_end", text, re.S | re.M)[0])
        moves = {key: count for key, count in found.items() if key.startswith("global_")}
        assert all(key.endswith(("dwordx4", "b128")) for key in moves)
        for kind, wanted in (("load", loads), ("store", stores)):
            assert sum(moves[key] for key in moves if kind in key) >= wanted * (sources.PARTS + 1)
    chase = vector_work_in_loop(compiled(target, sources.chase_source(target.dialect)))
    # A load through the scalar cache would time another path than the one that kernels use.
    assert sum(chase[key] for key in chase if key.startswith("global_load")) == sources.LOADS_A_PASS
    compiled(target, sources.count_source(target.dialect))


def test_emit_needs_no_rocm_and_says_what_a_target_lacks():
    arguments = ("bench", "compute-cmma", "--emit", "asm", "--dtype")
    report = nkctl_json(*arguments, "bf16", "--target", "GFX942")
    assert report["target"] == "gfx942" and "v_mfma_f32_16x16x16_bf16" in report["text"]
    lacking = run_nkctl(*arguments, "f64", "--target", "gfx1100")
    assert lacking.returncode == 3 and "f16 16x16x16 into f32" in lacking.stderr
    unknown = run_nkctl("bench", "launch", "--emit", "asm", "--target", "gfx999")
    assert unknown.returncode == 2 and "does not know the target gfx999" in unknown.stderr
