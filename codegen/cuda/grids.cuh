#ifndef SAMEBITS_GRIDS
#define SAMEBITS_GRIDS
#ifdef __CUDACC_RTC__
#define PACK_ALIGNMENT(bytes) __align__(bytes)
#define REQUIRE(holds)
#else
// The host lends memory of any alignment, so there the index is tested instead.
#define PACK_ALIGNMENT(bytes)
#define REQUIRE(holds) if (!(holds)) __builtin_trap()
#endif

// Neighbours that move as one. Every buffer on a card is aligned for any pack.
template <class T, int N> struct PACK_ALIGNMENT(sizeof(T) * N) Pack { T item[N]; };

template <class T, int N, class Index> INLINE Pack<T, N> load_pack(const void* buffer, Index at) {
  REQUIRE(at % N == 0);
  return *(const Pack<T, N>*)((const T*)buffer + at);
}
template <class T, int N, class Index> INLINE void store_pack(void* buffer, Index at, Pack<T, N> pack) {
  REQUIRE(at % N == 0);
  *(Pack<T, N>*)((T*)buffer + at) = pack;
}

#if __CUDA_ARCH__ >= 800
INLINE f32 float_minimum(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
INLINE f32 float_maximum(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

// The tree over the lowest LANES lanes. Both lanes of a pair get one total, as `combine` commutes.
template <int LANES, int FROM = 1, class T, class F> INLINE T across_lanes(T own, F combine) {
  UNROLL for (int distance = FROM; distance < LANES; distance *= 2)
    own = combine(own, (T)__shfl_xor_sync(~0u, own, distance));
  return own;
}

// The tree over part[0] of every lane, then part[1] of every lane, and so on. At each of the first
// levels, a lane hands half of its parts to its partner, so a shuffle serves two of them.
template <int N, int DISTANCE = 1, class T, class F> INLINE T ordered_total(T (&part)[N], F combine) {
  if constexpr (N == 1) {
    // The low bits of a lane's number now say which part it holds.
    return across_lanes<DISTANCE>(across_lanes<32, DISTANCE>(part[0], combine), combine);
  } else {
    bool is_upper = threadIdx.x & DISTANCE;
    T next[N / 2];
    UNROLL for (int k = 0; k < N / 2; k++) {
      T even = part[2 * k], odd = part[2 * k + 1];
      T given = __shfl_xor_sync(~0u, is_upper ? even : odd, DISTANCE);
      next[k] = combine(is_upper ? odd : even, given);
    }
    return ordered_total<N / 2, 2 * DISTANCE>(next, combine);
  }
}

template <int N, class T, class F> INLINE T unordered_total(T (&part)[N], F combine) {
  T own = part[0];
  UNROLL for (int k = 1; k < N; k++) own = combine(own, part[k]);
  return across_lanes<32>(own, combine);
}

// The tree over the totals of a block's WARPS warps, padded to PADDED. No `slot` is used twice.
template <int WARPS, int PADDED, class T, class F>
INLINE T across_warps(T own, T identity, int slot, F combine) {
  T* totals = (T*)(shared_memory + slot * 256);
  if (threadIdx.x % 32 == 0) totals[threadIdx.x / 32] = own;
  __syncthreads();
  int warp = threadIdx.x % PADDED;
  return across_lanes<PADDED>(warp < WARPS ? totals[warp] : identity, combine);
}
#endif
