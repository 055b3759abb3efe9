# Softmax of each row, with one threadgroup to a row.
name: softmax
template: {T: f32}
inputs:
  x: {shape: [256, 4000], dtype: T, fill: normal}
outputs:
  out: {shape: x.shape, dtype: T}
source: |
  const uint columns = x_shape[1];
  const uint first = thread_position_in_threadgroup.x;
  const uint step = threads_per_threadgroup.x;
  const uint lane = thread_index_in_simdgroup;
  const device T* row = x + threadgroup_position_in_grid.y * columns;
  device T* out_row = out + threadgroup_position_in_grid.y * columns;
  threadgroup float peaks[32];
  threadgroup float totals[32];

  float peak = -INFINITY;
  for (uint i = first; i < columns; i += step) peak = max(peak, float(row[i]));
  peak = simd_max(peak);
  if (lane == 0) peaks[simdgroup_index_in_threadgroup] = peak;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  peak = simd_max(lane < simdgroups_per_threadgroup ? peaks[lane] : -INFINITY);

  float total = 0;
  for (uint i = first; i < columns; i += step) total += metal::exp(float(row[i]) - peak);
  total = simd_sum(total);
  if (lane == 0) totals[simdgroup_index_in_threadgroup] = total;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  const float scale = 1 / simd_sum(lane < simdgroups_per_threadgroup ? totals[lane] : 0.0);

  for (uint i = first; i < columns; i += step) {
    out_row[i] = T(metal::exp(float(row[i]) - peak) * scale);
  }
grid: [threadgroup.x, "x.shape[0]", 1]
threadgroup: [128, 1, 1]           # a multiple of 32
expect:
  out: {reference: "softmax_reference.py:reference"}
flops: 45 * x.size                 # two exps of about 20 each
