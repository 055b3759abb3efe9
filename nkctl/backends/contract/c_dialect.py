"""What CUDA and HIP share: C++ with no header, whose vectors have no operators of their own."""

from __future__ import annotations

from collections.abc import Sequence

from nkctl.backends.contract.grid import GROUP_SIZE, Dialect, Parameter

_DECLARATIONS = {
    "in": "const {type}* __restrict__ {name}",
    "out": "{type}* __restrict__ {name}",
    "value": "{type} {name}",
}
_PRELUDE = """\
typedef unsigned int u32;
typedef unsigned long long u64;
struct alignas(16) line { u32 x, y, z, w; };
DEVICE line splat(u32 a) { return {a, a, a, a}; }
DEVICE line operator+(line a, line b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
DEVICE line operator*(line a, line b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
"""


class CDialect(Dialect):
    """`definitions`, and those of a matrix instruction, may mark a function with `DEVICE`."""

    line_bytes = 16
    # What stands before a function that kernels call.
    function_qualifier: str
    # What stands before a kernel; `{threads}` is the most that its groups have.
    kernel_qualifier: str
    # Expressions for a thread's index in the grid, and for the grid's size.
    worker: str
    workers: str

    def __init__(self, definitions: str = "") -> None:
        self.prelude = f"#define DEVICE {self.function_qualifier}\n{_PRELUDE}{definitions}".strip()

    def kernel(self, name: str, parameters: Sequence[Parameter], body: str) -> str:
        declarations = ", ".join(
            _DECLARATIONS[parameter.role].format(type=parameter.type_name, name=parameter.name)
            for parameter in parameters
        )
        return (
            f'extern "C" {self.kernel_qualifier.format(threads=GROUP_SIZE)}\n'
            f"void {name}({declarations}) {{\n"
            f"    const u32 worker = {self.worker}, workers = {self.workers};\n"
            f"{body}\n}}"
        )
