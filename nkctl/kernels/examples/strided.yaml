# exp of a transposed array, read in place through its strides.
name: strided
template: {T: f32}
inputs:
  inp: {shape: [48, 40, 50], dtype: T, fill: normal, transpose: [2, 0, 1]}
outputs:
  out: {shape: inp.shape, dtype: T}
ensure_row_contiguous: false
source: |
  uint elem = thread_position_in_grid.x;
  uint place = elem_to_loc(elem, inp_shape, inp_strides, inp_ndim);
  out[elem] = T(metal::exp(inp[place]));
grid: [inp.size, 1, 1]
threadgroup: [256, 1, 1]
expect:
  out: {reference: "exp_reference.py:reference"}
