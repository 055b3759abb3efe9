# Counts of values from 0 to 1 in equal bins. Each threadgroup counts alone, then adds its share.
name: histogram
template: {T: f32, BINS: 64}
inputs:
  x: {shape: [500000], dtype: T, fill: uniform}
outputs:
  counts: {shape: [BINS], dtype: u32}
atomic_outputs: true
init_value: 0
source: |
  threadgroup atomic_uint own[BINS];
  const uint first = thread_position_in_threadgroup.x;
  const uint step = threads_per_threadgroup.x;

  for (uint bin = first; bin < BINS; bin += step) {
    atomic_store_explicit(&own[bin], 0, memory_order_relaxed);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  for (uint i = thread_position_in_grid.x; i < uint(x_shape[0]); i += threads_per_grid.x) {
    const int bin = clamp(int(float(x[i]) * BINS), 0, BINS - 1);
    atomic_fetch_add_explicit(&own[bin], 1, memory_order_relaxed);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  for (uint bin = first; bin < BINS; bin += step) {
    const uint count = atomic_load_explicit(&own[bin], memory_order_relaxed);
    atomic_fetch_add_explicit(&counts[bin], count, memory_order_relaxed);
  }
grid: [16384, 1, 1]
threadgroup: [256, 1, 1]
expect:
  counts: {reference: "histogram_reference.py:reference"}
