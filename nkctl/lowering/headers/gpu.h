// What CUDA and HIP share, built on each one's `active_lanes` and `read_lane`.

namespace nk {

// These GPUs launch only whole blocks. In a ragged group the first threads of the block stand for
// the group's, so that its simdgroups are packed as Metal packs them, and the rest leave.
struct Thread {
  Group group;
  metal::uint3 local;
  uint index;

  NK_INLINE explicit Thread(metal::uint3 grid)
      : group(grid, block_size(), block_position()), local(thread_position()) {
    index = (local.z * group.dispatch.y + local.y) * group.dispatch.x + local.x;
    if (group.size.x != group.dispatch.x || group.size.y != group.dispatch.y)
      local = group.local_of(index);
  }
};

// Metal leaves the value of an inactive lane undefined; here it is `otherwise`.
template <class T> NK_INLINE T value_in_lane(uint active, T value, uint source, T otherwise) {
  using Piece = Word<sizeof(T) % 4 == 0 ? 4 : sizeof(T) % 2 == 0 ? 2 : 1>;
  struct Pieces {
    Piece each[sizeof(T) / sizeof(Piece)];
  } pieces = bit_cast<Pieces>(value);
  for (Piece& piece : pieces.each) piece = Piece(read_lane(active, piece, source));
  return active >> source & 1 ? bit_cast<T>(pieces) : otherwise;
}

template <class Source, uint Width, class T>
NK_INLINE T collective(Shuffle<Source, Width> shuffle, T value, ushort argument, Site site) {
  return value_in_lane(active_lanes(site), value, shuffle.source(lane(), argument), T());
}

// Combines, in order, the lanes of this one's Width from the first up to but not including `end`.
template <class Combiner, uint Width, class W> NK_INLINE W fold(uint active, W value, uint end) {
  const W identity = Combiner::template identity<W>();
  W result = identity;
  // Unrolled, this rare path needs more predicate registers than ptxas can find.
#pragma unroll 1
  for (uint other = 0; other < Width; ++other) {
    const W theirs = value_in_lane(active, value, lane() / Width * Width + other, identity);
    if (other < end) result = Combiner::combine(result, theirs);
  }
  return result;
}

template <class Combiner, uint Width, class W>
NK_INLINE W combine_lanes(Reduction<Combiner, Width>, uint active, W value) {
  // An inactive lane cannot pass on the others' partial results.
  if (active != ~0u) return fold<Combiner, Width>(active, value, Width);
  for (uint apart = Width / 2; apart > 0; apart /= 2)
    value = Combiner::combine(value, value_in_lane(~0u, value, lane() ^ apart, value));
  return value;
}

template <class Combiner, bool Inclusive, uint Width, class W>
NK_INLINE W combine_lanes(Prefix<Combiner, Inclusive, Width>, uint active, W value) {
  const uint at = lane() % Width;
  if (active != ~0u) return fold<Combiner, Width>(active, value, at + Inclusive);
  for (uint apart = 1; apart < Width; apart *= 2) {
    const W below = value_in_lane(~0u, value, (lane() - apart) % simd_width, value);
    if (at >= apart) value = Combiner::combine(below, value);
  }
  if (Inclusive) return value;
  const W below = value_in_lane(~0u, value, (lane() - 1) % simd_width, value);
  return at ? below : Combiner::template identity<W>();
}

template <class Operation, class T>
NK_INLINE T collective(Operation operation, T value, ushort, Site site) {
  using E = Element<T>;
  const uint active = active_lanes(site);
  if constexpr (is_vector<T>) {
    for (int i = 0; i < width<T>; ++i)
      value[i] = E(combine_lanes(operation, active, Widened<E>(value[i])));
    return value;
  } else {
    return T(combine_lanes(operation, active, Widened<E>(value)));
  }
}

}  // namespace nk
