# A Python function, compiled by Numba. It is called once, and prange spreads it over the cores.
name: numba_exp
language: numba
inputs:
  inp: {shape: [1048576], dtype: f32, fill: normal}
outputs:
  out: {shape: inp.shape, dtype: f32}
source: |
  def kernel(inp, out):
      for i in prange(inp.size):
          out[i] = math.exp(inp[i])
expect:
  out: {reference: "exp_reference.py:reference"}
flops: 20 * inp.size
