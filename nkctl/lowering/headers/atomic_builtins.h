// The atomic steps that atomics.h is built on, for clang and g++.

namespace nk {

template <class W> NK_INLINE W load_word(const W* place) {
  return __atomic_load_n(place, __ATOMIC_RELAXED);
}
template <class W> NK_INLINE bool swap_word_if(W* place, W& expected, W desired) {
  return __atomic_compare_exchange_n(place, &expected, desired, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED);
}
template <class T> constexpr bool adds_atomically = is_integer<T>;
template <class T> NK_INLINE T add_atomically(T* place, T value) {
  return __atomic_fetch_add(place, value, __ATOMIC_RELAXED);
}
NK_INLINE void fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

}  // namespace nk
