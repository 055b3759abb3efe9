# A matrix of 4-bit weights times a vector, with one simdgroup to a row. A word holds eight
# weights, lowest first, and each GROUP of them in a row shares a scale and a bias.
name: quantized_matvec
template: {T: f32, ROWS: 1024, COLUMNS: 2048, GROUP: 64}
inputs:
  words: {shape: [ROWS, COLUMNS / 8], dtype: u32, fill: uniform}
  scales: {shape: [ROWS, COLUMNS / GROUP], dtype: T, fill: uniform, low: 0.01, high: 0.02}
  biases: {shape: scales.shape, dtype: T, fill: uniform, low: -0.15, high: -0.07}
  x: {shape: [COLUMNS], dtype: T, fill: normal}
outputs:
  out: {shape: [ROWS], dtype: T}
header: |
  inline float4 nibbles(uint bits) {
    return float4(int4((uint4(bits) >> uint4(0, 4, 8, 12)) & 15));
  }
source: |
  const uint row = thread_position_in_grid.y;
  const device vec<T, 4>* quads = (const device vec<T, 4>*)x;

  float sum = 0;
  for (uint word = thread_index_in_simdgroup; word < COLUMNS / 8; word += 32) {
    const uint bits = words[row * (COLUMNS / 8) + word];
    const uint group = row * (COLUMNS / GROUP) + word * 8 / GROUP;
    const float scale = scales[group], bias = biases[group];
    sum += dot(nibbles(bits) * scale + bias, float4(quads[2 * word]));
    sum += dot(nibbles(bits >> 16) * scale + bias, float4(quads[2 * word + 1]));
  }
  sum = simd_sum(sum);
  if (thread_index_in_simdgroup == 0) out[row] = T(sum);
grid: [32, ROWS, 1]
threadgroup: [32, 4, 1]
expect:
  out: {reference: "quantized_matvec_reference.py:reference"}
flops: 4 * ROWS * COLUMNS
