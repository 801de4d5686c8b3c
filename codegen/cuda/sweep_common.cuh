// What the data-driven and the specialised sweep kernels share.
typedef $word word;
typedef $work work;

// NVRTC often misses that both factors are narrow, and then takes three multiplies for one.
INLINE i64 wide_product(i32 a, i32 b) {
#ifdef __CUDA_ARCH__
  i64 product;
  asm("mul.wide.s32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
  return product;
#else
  return (i64)a * b;
#endif
}

// The low half is a shift to the left, which merges with an addition after it.
template <int PLACES> INLINE i64 shifted(i64 x) {
#ifdef __CUDA_ARCH__
  u32 low;
  asm("shf.l.wrap.b32 %0, %1, %2, %3;" : "=r"(low) : "r"((u32)x), "r"((u32)(x >> 32)), "n"(32 - PLACES));
  return (u64)(x >> 32 >> PLACES) << 32 | low;
#else
  return x >> PLACES;
#endif
}

$conversions

struct alignas(2 * sizeof(word)) Stored { word re, im; };
struct alignas(2 * sizeof(work)) Amplitude { work re, im; };

INLINE Amplitude entered(Stored x) {
  Amplitude a;
  enter::run(x.re, a.re);
  enter::run(x.im, a.im);
  return a;
}

INLINE Stored left(Amplitude a) {
  Stored x;
  leave::run(a.re, x.re);
  leave::run(a.im, x.im);
  return x;
}

// Spreads `bits` over the set bits of `mask`, one unbroken run of them at a time.
INLINE u64 deposit(u32 bits, u64 mask) {
  u64 result = 0;
  _Pragma("unroll 1") for (u64 rest = bits; rest && mask;) {
    const u64 run = mask & ~(mask + (mask & (0 - mask)));
    result |= rest << __popcll(~mask & (mask - 1)) & run;
    rest >>= __popcll(run);
    mask ^= run;
  }
  return result;
}

// Where the tile `base` starts. In a buffer of one tile that is 0, whichever tile it stands for.
INLINE u64 origin(u64 base, u64 tile, u64 size) { return base & ~tile & (size - 1); }
