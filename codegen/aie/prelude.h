// A kernel from samebits. With SAMEBITS_SCALAR it needs no vector API, and gives the same bits.
#include <stdint.h>

template <class T> static inline T high_half(T a, T b) {
  return T(-1) < T(1) ? T((int64_t)a * b >> 8 * sizeof(T)) : T((uint64_t)a * b >> 8 * sizeof(T));
}
static inline uint64_t high_half(uint64_t a, uint64_t b) {
  const uint64_t a0 = (uint32_t)a, a1 = a >> 32, b0 = (uint32_t)b, b1 = b >> 32;
  const uint64_t middle = a1 * b0 + (a0 * b0 >> 32);
  return a1 * b1 + (middle >> 32) + ((a0 * b1 + (uint32_t)middle) >> 32);
}
static inline int64_t high_half(int64_t a, int64_t b) {
  return high_half((uint64_t)a, (uint64_t)b) - (a < 0 ? b : 0) - (b < 0 ? a : 0);
}
static inline int set_bits(uint64_t x) {
  int count = 0;
  for (; x; x &= x - 1) count++;
  return count;
}
static inline uint64_t joined(int32_t low, int32_t high) {
  return (uint64_t)(uint32_t)high << 32 | (uint32_t)low;
}

#ifndef SAMEBITS_SCALAR
#include <aie_api/aie.hpp>

using Words = aie::vector<int32_t, 16>;
using Wide = aie::accum<acc64, 16>;
using Mask = aie::mask<16>;

// Both modes are state of the core. With these, to_vector is a plain shift that keeps 32 bits.
static inline void set_modes() {
  aie::set_rounding(aie::rounding_mode::floor);
  aie::set_saturation(aie::saturation_mode::none);
}
static inline Words splat(int32_t x) { return aie::broadcast<int32_t, 16>(x); }
static inline Words load(const int32_t *at) { return aie::load_v<16>(at); }
static inline Words low(Wide x, int shift = 0) { return x.to_vector<int32_t>(shift); }
static inline Wide widen(Words x, int shift = 0) {
  Wide wide;
  wide.from_vector(x, shift);
  return wide;
}
static inline Words shifted(Words x, int count) { return low(widen(x), count); }
// The result may have more than 32 bits, so it leaves the accumulator in two parts.
static inline Wide shifted(Wide x, int count) {
  return aie::add(widen(low(x, count + 16), 16), widen(aie::bit_and(low(x, count), splat(0xffff))));
}
static inline Mask same(Wide a, Wide b) {
  return aie::eq(low(a), low(b)) & aie::eq(low(a, 32), low(b, 32));
}
static inline Mask differs(Mask a, Mask b) { return (a | b) & ~(a & b); }
#endif
