// AMD's part, in clang's built-ins so that it needs no ROCm. A simdgroup is a wave of 32, or
// either half of a wave of 64.

#define NK_KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, 1024)))
#define NK_SHARED(Type, name, id) __attribute__((shared, aligned(16))) Type name

namespace nk {

NK_INLINE metal::uint3 block_size() {
  return {__builtin_amdgcn_workgroup_size_x(), __builtin_amdgcn_workgroup_size_y(),
          __builtin_amdgcn_workgroup_size_z()};
}
NK_INLINE metal::uint3 block_position() {
  return {__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y(),
          __builtin_amdgcn_workgroup_id_z()};
}
NK_INLINE metal::uint3 thread_position() {
  return {__builtin_amdgcn_workitem_id_x(), __builtin_amdgcn_workitem_id_y(),
          __builtin_amdgcn_workitem_id_z()};
}

NK_INLINE uint lane_in_wave() {
  return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
}
NK_INLINE uint lane() { return lane_in_wave() % simd_width; }

NK_INLINE uint active_lanes(Site) {
  return uint(__builtin_amdgcn_ballot_w64(true) >> (lane_in_wave() & simd_width));
}
// The instruction takes the source lane as a byte address.
NK_INLINE uint read_lane(uint, uint word, uint source) {
  return __builtin_amdgcn_ds_bpermute(((lane_in_wave() & simd_width) | source) * 4, word);
}

NK_INLINE void group_barrier(Site) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
NK_INLINE void lane_barrier(Site) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

}  // namespace nk
