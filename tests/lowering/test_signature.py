"""Our signature beside MLX's own, which it prints on Linux without compiling it."""

import re

import pytest

from nkctl.lowering.signature import ATTRIBUTES, Body, Instance
from nkctl.lowering.targets import metal_source
from tests.support import missing

MLX_TYPES = {
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "bool": "bool_",
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}


def parameters_in(text):
    signature = re.search(r"\[\[kernel\]\] void \w+\((.*?\]\])\) \{", text, re.DOTALL)[1]
    return [line.strip() for line in signature.split(",\n")]


def mlx_source(body, inputs, outputs, template=()):
    try:
        import mlx.core as mx
    except ImportError:
        missing("mlx is not installed")
    kernel = mx.fast.metal_kernel(
        body.name, body.inputs, body.outputs, body.source, body.header, True, body.atomic_outputs
    )
    types = {name: getattr(mx, theirs) for name, theirs in MLX_TYPES.items()}
    records = []
    mx.export_function(
        records.append,
        lambda *arrays: kernel(
            inputs=list(arrays),
            template=[(name, types.get(value, value)) for name, value in template],
            grid=(1, 1, 1),
            threadgroup=(1, 1, 1),
            output_shapes=[(8,)] * len(outputs),
            output_dtypes=[types[dtype] for dtype in outputs],
        ),
        *(mx.zeros(shape, types[dtype]) for shape, dtype in inputs),
    )
    [record] = [each for each in records if each.get("name") == "CustomKernel"]
    return record["arguments"][1]


def both(source, inputs, outputs, header="", atomic=False, template=()):
    names = tuple("abcdefghijkl"[: len(inputs)])
    body = Body("k", names, ("out", "more")[: len(outputs)], source, header, atomic)
    types, scalars = tuple(t for _, t in inputs), tuple(not shape for shape, _ in inputs)
    ours = metal_source(Instance(body, types, scalars, tuple(outputs), template))
    return ours, mlx_source(body, inputs, outputs, template)


@pytest.mark.parametrize(
    ("source", "inputs", "outputs", "options"),
    [
        ("", [((8,), dtype) for dtype in MLX_TYPES], ["f16"], {}),
        (
            "a_shape b_strides b_ndim c_shape out_shape",
            [((2, 4), "f32")] * 2 + [((), "i32")],
            ["f32"],
            {},
        ),
        ("a_ndim a_strides a_shape grid_size", [((9,), "bf16")], ["u32", "f32"], {"atomic": True}),
        (" ".join(reversed(ATTRIBUTES)), [((8,), "f32")], ["f32"], {}),
        ("// a_shape and threads_per_grid", [((8,), "f32")], ["f32"], {}),
        ("", [((8,), "f32")], ["f32"], {"header": "// a_shape thread_position_in_grid\n"}),
        *((name, [((), "f32")], ["i8"], {}) for name in ATTRIBUTES),
    ],
)
def test_parameters_are_mlxs(source, inputs, outputs, options):
    ours, theirs = both(source, inputs, outputs, **options)
    assert parameters_in(ours) == parameters_in(theirs)


def test_there_are_twenty_attributes():
    assert len(ATTRIBUTES) == 20


def test_small_arrays_stay_in_device_memory_unlike_mlxs():
    ours, theirs = both("", [((7,), "f32")], ["f32"])
    assert parameters_in(theirs)[0] == "const constant float* a [[buffer(0)]]"
    assert parameters_in(ours)[0] == "const device float* a [[buffer(0)]]"


def test_template_values_are_lines_of_the_body_unlike_mlxs():
    template = (("T", "bf16"), ("N", -3), ("B", True))
    ours, theirs = both("", [((8,), "f32")], ["f32"], template=template)
    assert "template <typename T, int N, bool B>" in theirs
    assert (
        "{\n  typedef bfloat16_t T;\n  constexpr int N = -3;\n  constexpr bool B = true;\n" in ours
    )
