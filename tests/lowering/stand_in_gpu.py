"""Runs the CUDA or the HIP source on the CPU, with the built-ins of stand_in_gpu.h.

That proves the lowering's own logic: ragged groups, reductions from shuffles, and simdgroups of 32
in waves of 64. It proves nothing about the real built-ins.
"""

import ctypes
import re
from pathlib import Path

import numpy as np

from nkctl.backends.cpu.bodies import compiler
from nkctl.kernels.launcher import first_content
from nkctl.lowering.targets import SOURCES

BUILT_INS = Path(__file__).with_suffix(".h").read_text()
REPLACED = {
    r"#pragma clang force_cuda_host_device \w+": "",
    r"__attribute__\(\(global, .*": "",
    r"__attribute__\(\(shared, aligned\(16\)\)\)": "static",
    r"__builtin_amdgcn_": "amdgcn_",
}


def run_on_stand_in(target, call, inputs):
    instance = call.instance()
    source = SOURCES[target](instance)
    for pattern, replacement in REPLACED.items():
        source = re.sub(pattern, replacement, source)
    pointers = ", ".join(f"Pointer{{buffers[{i}]}}" for i in range(len(instance.parameters)))
    library = compiler.load(
        f"#define WAVE {32 if target == 'cuda' else 64}\n{BUILT_INS}{source}\n"
        f"void run_thread() {{ msl::{instance.entry}({pointers}, grid.x, grid.y, grid.z); }}"
    )
    [layout] = call.outputs
    arrays = [*inputs.values(), first_content(call, layout)]
    buffers = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
    sizes = np.array([call.grid, call.groups, call.group], np.uint32)
    library.launch(buffers, sizes.ctypes)
    return arrays[-1].reshape(layout.shape)
