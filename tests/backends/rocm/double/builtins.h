// AMD's built-ins on the CPU. The layouts are those of AMD's Matrix Instruction Calculator.
#include "thread.h"

namespace fake {

static thread_local Thread* self;

template <class T> const Slot* exchange(T value) {
  Thread* const thread = self;
  const Slot* const slots = thread->exchange(thread, &value, sizeof value);
  return self = thread, slots;
}
inline void barrier() {
  Thread* const thread = self;
  thread->barrier(thread);
  self = thread;
}
inline unsigned long ballot() {
  const Slot* const slots = exchange(0);
  unsigned long mask = 0;
  for (unsigned lane = 0; lane < self->wave_size; lane++)
    mask |= (unsigned long)slots[lane].active << lane;
  return mask;
}
inline unsigned permute(unsigned address, unsigned word) {
  const Slot& slot = exchange(word)[address / 4 % self->wave_size];
  return slot.active ? *(const unsigned*)slot.bytes : 0;
}
inline unsigned lanes_below(unsigned mask, unsigned first) {
  return __builtin_popcount(mask & ((1ul << self->lane) - 1) >> first);
}
inline int dot(unsigned a, unsigned b, unsigned sum) {
  for (int shift = 0; shift < 32; shift += 8)
    sum += (signed char)(a >> shift) * (signed char)(b >> shift);
  return sum;
}

// FNUZ has a bias of one more, and a NaN in place of negative zero.
template <class Bits, int Mantissa, int Bias, bool Fnuz = false> struct Float {
  Bits bits;
  operator float() const {
    constexpr int sign = 8 * sizeof bits - 1;
    const int exponent = (bits & ~(1 << sign)) >> Mantissa;
    if (!exponent) return Fnuz && bits ? __builtin_nanf("") : 0;
    return __builtin_bit_cast(float, unsigned(bits >> sign) << 31 | (exponent - Bias + 127) << 23 |
                                         (bits & ((1 << Mantissa) - 1)) << (23 - Mantissa));
  }
};
using f16 = Float<unsigned short, 10, 15>;
using bf16 = Float<unsigned short, 7, 127>;
template <bool Fnuz> using e4m3 = Float<unsigned char, 3, 7 + Fnuz, Fnuz>;
template <bool Fnuz> using e5m2 = Float<unsigned char, 2, 15 + Fnuz, Fnuz>;
using i8 = signed char;
constexpr bool fnuz = TARGET != 0x950;

enum Layout { mfma, mfma_f64, rdna3, rdna4 };

template <class Element, int K, Layout L, class Share, class Sums>
__attribute__((noinline)) Sums product(Share a, Share b, Sums sums) {
  constexpr int held = sizeof a / sizeof(Element), count = sizeof sums / sizeof sums[0];
  constexpr bool is_wmma = L == rdna3 || L == rdna4;
  static_assert(held * (L == rdna3 ? 1 : is_wmma ? 2 : 4) == K && count == (is_wmma ? 8 : 4));
  struct Both { Element a[held], b[held]; } both;
  __builtin_memcpy(both.a, &a, sizeof a), __builtin_memcpy(both.b, &b, sizeof b);
  const Slot* const slots = exchange(both);
  const auto of = [&](int lane) { return (const Both*)slots[lane].bytes; };
  const int lane = self->lane, column = lane % 16, part = lane / 16;
  if (self->wave_size != (is_wmma ? 32 : 64)) __builtin_trap();
  if (L == rdna3 && __builtin_memcmp(of(column), of(lane), sizeof both)) return Sums{};
  for (int at = 0; at < count; at++) {
    const int row = L == mfma_f64 ? 4 * at + part : L == rdna3 ? 2 * at + part : count * part + at;
    auto sum = sums[at];
    for (int k = 0; k < K; k++)
      sum += of(k / held * 16 + row)->a[k % held] * of(k / held * 16 + column)->b[k % held];
    // The chip loses last bits, even of whole numbers.
    if (L == rdna3 && sizeof(Element) == 2) sum -= __builtin_fabsf(sum) * 0x1p-22f;
    sums[at] = sum;
  }
  return sums;
}

template <auto Kernel, class... Parameters> void call(Thread* thread, unsigned long* arguments) {
  struct Ordered {
    Ordered(Parameters... values) { Kernel(values...); }
  };
  self = thread;
  Ordered{*(Parameters*)arguments++...};
}
template <auto Kernel, class... Parameters> constexpr Entry entry(void (*)(Parameters...)) {
  return {call<Kernel, Parameters...>, USES_LANES, {sizeof(Parameters)...}};
}

}  // namespace fake

// No support library is linked. Only values that a __bf16 has held come this way.
extern "C" __attribute__((visibility("hidden"))) __bf16 __truncsfbf2(float value) {
  return __builtin_bit_cast(__bf16, (unsigned short)(__builtin_bit_cast(unsigned, value) >> 16));
}

#define ENTRY(name) extern "C" const Entry entry_##name = fake::entry<name>(name);
#define amdgpu_flat_work_group_size(least, most) used
#define __builtin_elementwise_fma(a, b, c) ((a) * (b) + (c))

#define __builtin_amdgcn_grid_size_x() (fake::self->groups[0] * fake::self->size[0])
#define __builtin_amdgcn_workgroup_size_x() fake::self->size[0]
#define __builtin_amdgcn_workgroup_size_y() fake::self->size[1]
#define __builtin_amdgcn_workgroup_size_z() fake::self->size[2]
#define __builtin_amdgcn_workgroup_id_x() fake::self->group[0]
#define __builtin_amdgcn_workgroup_id_y() fake::self->group[1]
#define __builtin_amdgcn_workgroup_id_z() fake::self->group[2]
#define __builtin_amdgcn_workitem_id_x() fake::self->item[0]
#define __builtin_amdgcn_workitem_id_y() fake::self->item[1]
#define __builtin_amdgcn_workitem_id_z() fake::self->item[2]
#define __builtin_amdgcn_mbcnt_lo(mask, base) (fake::lanes_below(mask, 0) + (base))
#define __builtin_amdgcn_mbcnt_hi(mask, base) (fake::lanes_below(mask, 32) + (base))
#define __builtin_amdgcn_ballot_w64(yes) fake::ballot()
#define __builtin_amdgcn_ds_bpermute fake::permute
#define __builtin_amdgcn_s_barrier fake::barrier
#define __builtin_amdgcn_wave_barrier() fake::exchange(0)
#define __builtin_amdgcn_fence(order, scope)
#define __builtin_amdgcn_sdot4(a, b, c, clamp) fake::dot(a, b, c)
#define __builtin_amdgcn_sudot4(a_signed, a, b_signed, b, c, clamp) fake::dot(a, b, c)

#define MFMA(Element, K) [](auto a, auto b, auto c, int, int, int) { \
  using namespace fake; \
  return product<Element, K, sizeof(Element) == 8 ? mfma_f64 : mfma>(a, b, c); }
#define WMMA(Element, L) fake::product<fake::Element, 16, fake::L>
#define __builtin_amdgcn_mfma_f64_16x16x4f64 MFMA(double, 4)
#define __builtin_amdgcn_mfma_f32_16x16x4f32 MFMA(float, 4)
#define __builtin_amdgcn_mfma_f32_16x16x8_xf32 MFMA(float, 8)
#define __builtin_amdgcn_mfma_f32_16x16x16f16 MFMA(f16, 16)
#define __builtin_amdgcn_mfma_f32_16x16x32_f16 MFMA(f16, 32)
#define __builtin_amdgcn_mfma_f32_16x16x8bf16 MFMA(bf16, 8)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k MFMA(bf16, 16)
#define __builtin_amdgcn_mfma_f32_16x16x32_bf16 MFMA(bf16, 32)
#define __builtin_amdgcn_mfma_i32_16x16x16i8 MFMA(i8, 16)
#define __builtin_amdgcn_mfma_i32_16x16x32_i8 MFMA(i8, 32)
#define __builtin_amdgcn_mfma_i32_16x16x64_i8 MFMA(i8, 64)
#define __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8 MFMA(e4m3<fnuz>, 32)
#define __builtin_amdgcn_mfma_f32_16x16x32_bf8_bf8 MFMA(e5m2<fnuz>, 32)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32 WMMA(f16, rdna3)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32 WMMA(bf16, rdna3)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12 WMMA(f16, rdna4)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12 WMMA(bf16, rdna4)
#define __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12 WMMA(e4m3<false>, rdna4)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf8_bf8_w32_gfx12 WMMA(e5m2<false>, rdna4)
#define SIGNED_WMMA(L) [](bool a_signed, auto a, bool b_signed, auto b, auto c, bool) { \
  return a_signed && b_signed ? WMMA(i8, L)(a, b, c) : c; }
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32 SIGNED_WMMA(rdna3)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12 SIGNED_WMMA(rdna4)
