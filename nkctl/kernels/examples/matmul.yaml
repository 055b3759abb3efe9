# A matrix product, in square tiles that each threadgroup stages in its own memory.
# Try:  nkctl kernel tune FILE --sweep TILE=4,8,16,32
name: matmul
template: {T: f32, TILE: 16, M: 250, K: 200, N: 300}
inputs:
  a: {shape: [M, K], dtype: T, fill: normal}
  b: {shape: [K, N], dtype: T, fill: normal}
outputs:
  out: {shape: [M, N], dtype: T}
source: |
  threadgroup float a_tile[TILE][TILE];
  threadgroup float b_tile[TILE][TILE];
  const uint x = thread_position_in_threadgroup.x;
  const uint y = thread_position_in_threadgroup.y;
  const uint column = thread_position_in_grid.x;
  const uint row = thread_position_in_grid.y;

  float sum = 0;
  for (uint start = 0; start < K; start += TILE) {
    a_tile[y][x] = row < M && start + x < K ? float(a[row * K + start + x]) : 0.0;
    b_tile[y][x] = start + y < K && column < N ? float(b[(start + y) * N + column]) : 0.0;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    #pragma unroll
    for (uint k = 0; k < TILE; ++k) sum += a_tile[y][k] * b_tile[k][x];
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
  if (row < M && column < N) out[row * N + column] = T(sum);
# Rounded up to whole groups, because every thread helps to fill the tiles.
grid: ["ceildiv(N, TILE) * TILE", "ceildiv(M, TILE) * TILE", 1]
threadgroup: [TILE, TILE, 1]
expect:
  out: {reference: "matmul_reference.py:reference"}
flops: 2 * M * K * N
