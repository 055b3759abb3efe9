# Each row over its root mean square, times a weight for each column.
name: rms_norm
template: {T: f32}
inputs:
  x: {shape: [256, 4096], dtype: T, fill: normal}
  weight: {shape: ["x.shape[1]"], dtype: T, fill: uniform, low: 0.5, high: 1.5}
  eps: {values: 1e-5, dtype: f32}  # no dimensions, so the body sees a value
outputs:
  out: {shape: x.shape, dtype: T}
source: |
  const uint columns = x_shape[1];
  const uint first = thread_position_in_threadgroup.x;
  const uint step = threads_per_threadgroup.x;
  const uint lane = thread_index_in_simdgroup;
  const device T* row = x + threadgroup_position_in_grid.y * columns;
  device T* out_row = out + threadgroup_position_in_grid.y * columns;
  threadgroup float sums[32];

  float squares = 0;
  for (uint i = first; i < columns; i += step) squares += float(row[i]) * float(row[i]);
  squares = simd_sum(squares);
  if (lane == 0) sums[simdgroup_index_in_threadgroup] = squares;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  squares = simd_sum(lane < simdgroups_per_threadgroup ? sums[lane] : 0.0);

  const float scale = metal::precise::rsqrt(squares / columns + eps);
  for (uint i = first; i < columns; i += step) out_row[i] = T(row[i] * scale * weight[i]);
grid: [threadgroup.x, "x.shape[0]", 1]
threadgroup: [256, 1, 1]           # a multiple of 32
expect:
  out: {reference: "rms_norm_reference.py:reference"}
flops: 4 * x.size
