"""The Metal Shading Language, for the shared probe kernels."""

from __future__ import annotations

from collections.abc import Sequence

from nkctl.backends.contract.grid import Arithmetic, Dialect, MatrixInstruction, Parameter
from nkctl.capabilities.flag import Capability

_DECLARATIONS = {
    "in": "const device {type}* {name} [[buffer({index})]]",
    "out": "device {type}* {name} [[buffer({index})]]",
    "value": "const constant {type}& {name} [[buffer({index})]]",
}
_POSITION = ("u32 worker [[thread_position_in_grid]]", "u32 workers [[threads_per_grid]]")
_FUSED = "metal::fma({a}, {b}, {c})"
_PLAIN = "{a} * {b} + {c}"
_TYPES = {"f32": "float", "f16": "half", "bf16": "bfloat"}
# An operand's type, and that of the sums.
_PRODUCTS = (("f32", "f32"), ("f16", "f16"), ("f16", "f32"), ("bf16", "f32"))
_NO_BYTE_ARITHMETIC = "the GPU has no 8-bit arithmetic, so it is done in wider registers"
_NO_TENSORS = "the chip's peak needs its neural accelerators, which only tensor operations reach"


class MetalDialect(Dialect):
    line_bytes = 16
    prelude = (
        "#include <metal_stdlib>\ntypedef uint u32;\ntypedef uint4 line;\n#define splat(x) line(x)"
    )

    def __init__(
        self, enabled: Capability, has_bfloat: bool = True, has_accelerators: bool = False
    ) -> None:
        base = Capability.METAL
        self.arithmetic = {
            "f32": Arithmetic("float", 1, _FUSED, "float fma", base),
            "f16": Arithmetic("half2", 2, _FUSED, "half2 fma", base),
        }
        for bits, name, lanes in ((32, "uint", 1), (16, "ushort2", 2), (8, "uchar4", 4)):
            unit = Arithmetic(name, lanes, _PLAIN, f"{name} multiply-add", base)
            unit = unit._replace(caveat=_NO_BYTE_ARITHMETIC if bits == 8 else None)
            self.arithmetic[f"i{bits}"] = self.arithmetic[f"u{bits}"] = unit
        self.matrix = [
            _product(dtype, accumulator, _NO_TENSORS if has_accelerators else None)
            for dtype, accumulator in _PRODUCTS
            if Capability.APPLE7 in enabled and (has_bfloat or dtype != "bf16")
        ]

    def kernel(self, name: str, parameters: Sequence[Parameter], body: str) -> str:
        declarations = [
            _DECLARATIONS[each.role].format(type=each.type_name, name=each.name, index=index)
            for index, each in enumerate(parameters)
        ]
        signature = ",\n    ".join([*declarations, *_POSITION])
        return f"[[kernel]] void {name}(\n    {signature}) {{\n{body}\n}}"

    def why_no_arithmetic(self, dtype: str) -> str:
        if dtype == "bf16":
            return "Metal has no fma in bf16; compute-cmma measures that type"
        return f"Metal has no {dtype} multiply-add that nkctl measures"

    def why_no_matrix(self, dtype: str | None) -> str | None:
        if not self.matrix:
            return "simdgroup_matrix needs APPLE7: an Apple M1 or later"
        if dtype == "bf16":
            return "bf16 needs Metal 3.1, which came with macOS 14"
        return f"simdgroup_matrix has no {dtype}"


def _product(dtype: str, accumulator: str, caveat: str | None) -> MatrixInstruction:
    def load(element: str) -> str:
        tile = f"metal::simdgroup_matrix<{element}, 8, 8>"
        return f"{tile} {{tile}}; metal::simdgroup_load({{tile}}, {{at}}, 8);"

    operand, total = _TYPES[dtype], _TYPES[accumulator]
    return MatrixInstruction(
        dtype=dtype,
        accumulator=accumulator,
        m=8,
        n=8,
        k=8,
        instruction="simdgroup_multiply_accumulate",
        capability=Capability.APPLE7,
        team=32,
        operand_type=operand,
        sum_type=total,
        definitions="",
        load_a=load(operand),
        load_b=load(operand),
        load_sum=load(total),
        multiply_add="metal::simdgroup_multiply_accumulate({c}, {a}, {b}, {c});",
        store_sum="metal::simdgroup_store({tile}, {at}, 8);",
        groups_a_unit=8,
        caveat=caveat,
    )
