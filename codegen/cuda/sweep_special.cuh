// One sweep, with its gates written out. Words and strides are data, in the constant bank, so one
// binary serves all angles, and every sweep whose gates lie alike within its tile.

#ifndef __CUDA_ARCH__
#define __grid_constant__
#endif

// The stride of each bit of the tile, in amplitudes, and then what `prepare` has computed.
struct Constants { u64 at[$length]; };
// Has `routine` compute constants from the words at `gate`, for the `top` row or the other.
struct alignas(16) Job { u32 routine, gate, top, at; };

extern "C" __global__ void __launch_bounds__(128) prepare(
    const word* words, const Job* jobs, u64* constants, i64 count, i64 first) {
  const u32 number = blockIdx.x * 128 + threadIdx.x;
  if (number >= count) return;
  const Job job = jobs[number];
  const word* m = words + 8ull * job.gate;
  const word *own = m + (job.top ? 0 : 6), *other = m + (job.top ? 2 : 4);
  u64* at = constants + first + job.at;
  switch (job.routine) {
    // A lead: whether it exchanges, and then its phase.
    case 0:
      *at++ = m[0] == 0;
      if (m[0] == 0) own = m + 2;
$routines
  }
}

#define BIT(x, bit) ((x) >> (bit) & 1)
// Always true. Without a branch between gates, ptxas fetches many gates' constants early, and spills.
#define FENCE(number) ((i32)(size >> 32) != -(number))
#define ROLLED _Pragma("unroll 1")
#define SLOT(offset) (*(Amplitude*)(shared_memory + (offset)))
#define SCALE(j, row, k) a[j] = row(a[j], a[j], k)
#define PAIR(i, j, x, y, top, k, bottom, l) { const Amplitude p = a[x], q = a[y]; a[i] = top(p, q, k); a[j] = bottom(q, p, l); }
#define FLIP(i, j) { const Amplitude p = a[i]; a[i] = a[j]; a[j] = p; }

// Has the highest bit of each |word|. A reach is a power of two.
INLINE u32 size_of(work x) { return x < 0 ? 0 - (u32)(i32)x : (u32)(i32)x; }
INLINE u32 size_of(Amplitude a) { return size_of(a.re) | size_of(a.im); }
INLINE bool is_below(u32 size, u32 top, u32 bottom) { return __builtin_expect(size < (top < bottom ? top : bottom), 1); }

#if defined(__CUDA_ARCH__) && $streams
template <int BYTES> struct Vector { typedef int2 type; };
template <> struct Vector<16> { typedef int4 type; };
typedef Vector<sizeof(Stored)>::type Moved;
INLINE Stored load(const Stored* at) { const Moved x = __ldcs((const Moved*)at); return *(const Stored*)&x; }
INLINE void store(Stored* at, Stored x) { __stcs((Moved*)at, *(const Moved*)&x); }
#else
INLINE Stored load(const Stored* at) { return *at; }
INLINE void store(Stored* at, Stored x) { *at = x; }
#endif

// Read anew each time, or addresses would be kept in registers from their first use to their last.
INLINE u32 thread() {
  u32 t = threadIdx.x;
#ifdef __CUDA_ARCH__
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(t));
#endif
  return t;
}

// Asks the second-level cache for a tile that another block will soon want, a line to a thread.
INLINE void prefetch(const Stored* state, u64 tile, u64 spread, u64 fixed) {
#if defined(__CUDA_ARCH__) && $ahead
  if (blockIdx.x + $ahead >= gridDim.x) return;
  state += deposit(blockIdx.x + $ahead, spread) | fixed;
  UNROLL for (u32 at = 0; at < $amplitudes; at += $threads * 128 / sizeof(Stored)) {
    const u32 line = at + threadIdx.x * (128 / sizeof(Stored));
    if (line < $amplitudes) asm volatile("prefetch.global.L2 [%0];" ::"l"(state + deposit(line, tile)));
  }
#endif
}

extern "C" __global__ void __launch_bounds__($threads, $blocks) special(
    Stored* __restrict__ state, i64 tile, i64 spread, i64 fixed, i64 size,
    const __grid_constant__ Constants constants) {
  const u64* const k = constants.at;
  const u64 base = deposit(blockIdx.x, spread) | fixed;
  u32 t = thread();
  Stored* mine;
  u32 slot;
  Amplitude a[$registers];
$body
}
