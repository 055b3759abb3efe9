# e to the power of each element. Edit the source, and run:  nkctl kernel run FILE --watch
name: exp
template: {T: f32}                 # types, integers and booleans; change one with --set T=f16
inputs:                            # each has values, a file, or a shape and a fill
  inp: {shape: [1048576], dtype: T, fill: normal}
outputs:
  out: {shape: inp.shape, dtype: T}
source: |
  uint elem = thread_position_in_grid.x;
  out[elem] = T(metal::exp(inp[elem]));
grid: [inp.size, 1, 1]             # threads, not groups
threadgroup: [256, 1, 1]
expect:
  out: {reference: "exp_reference.py:reference"}
flops: 20 * inp.size               # for the roofline; about what one exp costs
