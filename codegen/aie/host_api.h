// The calls of the AIE API that kernels make, on the host, as that API documents them.
#pragma once
#include <stdint.h>

// Ends the kernel's call, and reports why.
[[noreturn]] static void fault(const char *why);

struct acc64 {};

namespace aie {
enum class rounding_mode { unset, floor };
enum class saturation_mode { unset, none };
// A core keeps what its last kernel set, so a kernel that relies on either must set it.
static rounding_mode rounding;
static saturation_mode saturation;
inline void set_rounding(rounding_mode mode) { rounding = mode; }
inline void set_saturation(saturation_mode mode) { saturation = mode; }

// Only the kernel's own code is under test, and these loops would be most of the sanitizer's work.
#define LANEWISE __attribute__((no_sanitize("undefined"), noinline)) inline
#define EACH for (unsigned k = 0; k < N; k++)

template <class T, unsigned N> struct vector {
  T lanes[N];
};

template <unsigned N> struct mask {
  uint32_t bits;
  explicit mask(bool set = false) : bits(set ? (1u << N) - 1 : 0) {}
  mask with(uint32_t others) const {
    mask result;
    result.bits = others & ((1u << N) - 1);
    return result;
  }
  mask operator&(const mask &other) const { return with(bits & other.bits); }
  mask operator|(const mask &other) const { return with(bits | other.bits); }
  mask operator~() const { return with(~bits); }
  bool empty() const { return !bits; }
};

template <class Tag, unsigned N> struct accum {
  int64_t lanes[N];
  LANEWISE void from_vector(const vector<int32_t, N> &x, int shift = 0) {
    EACH lanes[k] = (uint64_t)(int64_t)x.lanes[k] << shift;
  }
  template <class T> LANEWISE vector<T, N> to_vector(int shift = 0) const {
    if (rounding == rounding_mode::unset || saturation == saturation_mode::unset)
      fault("it read an accumulator before setting the rounding and the saturation");
    vector<T, N> result;
    EACH result.lanes[k] = (T)(lanes[k] >> shift);
    return result;
  }
};

#define WORDS vector<int32_t, N>
#define WIDE accum<acc64, N>
#define BINARY(name, Result, Operand, value)                                       \
  template <unsigned N> LANEWISE Result name(const Operand &x, const Operand &y) { \
    Result result;                                                                 \
    EACH {                                                                         \
      const auto a = x.lanes[k], b = y.lanes[k];                                   \
      result.lanes[k] = value;                                                     \
    }                                                                              \
    return result;                                                                 \
  }
#define COMPARISON(name, relation)                                              \
  template <unsigned N> LANEWISE mask<N> name(const WORDS &x, const WORDS &y) { \
    mask<N> result;                                                             \
    EACH result.bits |= uint32_t(x.lanes[k] relation y.lanes[k]) << k;          \
    return result;                                                              \
  }

BINARY(add, WORDS, WORDS, (uint32_t)a + b)
BINARY(sub, WORDS, WORDS, (uint32_t)a - b)
BINARY(min, WORDS, WORDS, a < b ? a : b)
BINARY(max, WORDS, WORDS, a < b ? b : a)
BINARY(bit_and, WORDS, WORDS, a & b)
BINARY(bit_or, WORDS, WORDS, a | b)
BINARY(bit_xor, WORDS, WORDS, a ^ b)
BINARY(mul, WIDE, WORDS, (int64_t)a * b)
BINARY(add, WIDE, WIDE, (uint64_t)a + b)
BINARY(sub, WIDE, WIDE, (uint64_t)a - b)
COMPARISON(eq, ==)
COMPARISON(neq, !=)
COMPARISON(lt, <)
COMPARISON(ge, >=)

template <unsigned N> LANEWISE WORDS select(const WORDS &clear, const WORDS &set, const mask<N> &m) {
  WORDS result;
  EACH result.lanes[k] = m.bits >> k & 1 ? set.lanes[k] : clear.lanes[k];
  return result;
}
template <class T, unsigned N> LANEWISE vector<T, N> broadcast(T x) {
  vector<T, N> result;
  EACH result.lanes[k] = x;
  return result;
}
template <unsigned N> LANEWISE WORDS load_v(const int32_t *at) {
  if ((uintptr_t)at % 64) fault("it loaded a vector from an address that is no multiple of 64");
  WORDS result;
  EACH result.lanes[k] = at[k];
  return result;
}
template <unsigned N> LANEWISE void store_v(int32_t *at, const WORDS &x) {
  if ((uintptr_t)at % 64) fault("it stored a vector at an address that is no multiple of 64");
  EACH at[k] = x.lanes[k];
}
}  // namespace aie
