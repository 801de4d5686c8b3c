#ifndef SAMEBITS_PRELUDE
#define SAMEBITS_PRELUDE
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

extern __shared__ __align__(16) u8 shared_memory[];

INLINE bool is_negative(f32 x) { return __float_as_int(x) < 0; }
INLINE bool is_negative(f64 x) { return __double_as_longlong(x) < 0; }

// NaN wins, and -0.0 is below 0.0.
template <class T> INLINE T float_minimum(T a, T b) {
  return a < b || a != a || (a == b && is_negative(a)) ? a : b;
}
template <class T> INLINE T float_maximum(T a, T b) {
  return a > b || a != a || (a == b && is_negative(b)) ? a : b;
}
#endif
