// The kernels that codegen/gauges.py describes.

struct alignas(16) Quad { u32 x, y, z, w; };

INLINE u32 sum_of(Quad q) { return q.x + q.y + q.z + q.w; }
INLINE u32 mix(u32 x) { $mix return x; }
INLINE u64 first_quad(u32 group) { return (u64)group * $steps * $threads + threadIdx.x; }
INLINE u64 thread_number() { return (u64)blockIdx.x * $threads + threadIdx.x; }

// Past the first-level cache, where an earlier pass may have left it.
INLINE Quad streamed(const Quad* at) {
#ifdef __CUDA_ARCH__
  const uint4 q = __ldcg((const uint4*)at);
  return {q.x, q.y, q.z, q.w};
#else
  return *at;
#endif
}

INLINE void fill(Quad* table) {
  UNROLL for (int s = 0; s < $steps; s++) {
    const u32 at = first_quad(blockIdx.x) + s * $threads;
    table[at] = {mix(4 * at), mix(4 * at + 1), mix(4 * at + 2), mix(4 * at + 3)};
  }
}

INLINE void read_all(const Quad* table, u32* results, u32 groups) {
  const u32 group = blockIdx.x % groups;
  u32 total = 0;
  table += first_quad(group);
  UNROLL for (int s = 0; s < $steps; s++) total += sum_of(streamed(table + s * $threads));
  results[group * $threads + threadIdx.x] = total;
}

// Blocks of two passes may meet on a word, but they write the same value.
INLINE void update(Quad* table, u32 groups) {
  Quad q[$steps];
  table += first_quad(blockIdx.x % groups);
  UNROLL for (int s = 0; s < $steps; s++) q[s] = streamed(table + s * $threads);
  UNROLL for (int s = 0; s < $steps; s++) {
    table[s * $threads] = {q[s].x | $mark, q[s].y | $mark, q[s].z | $mark, q[s].w | $mark};
  }
}

// Four neighbouring threads share a row of 64 bytes, so that it is one request.
template <int WIDTH> INLINE u32 own_part(const Quad* __restrict__ table, u32 row) {
  if (WIDTH == 4) return ((const u32*)table)[row];
  return sum_of(table[WIDTH == 16 ? row : 4 * row + threadIdx.x % 4]);
}

template <int WIDTH> INLINE u32 whole_row(u32 part) {
  if (WIDTH == 64) {
    part += __shfl_xor_sync(~0u, part, 1);
    part += __shfl_xor_sync(~0u, part, 2);
  }
  return part;
}

template <int WIDTH, bool DEPENDENT>
INLINE void walk(const Quad* __restrict__ table, u32* results, u32 lanes, int steps, u32 seed, u32 shift) {
  const u32 item = blockIdx.x * lanes + threadIdx.x / (WIDTH == 64 ? 4 : 1);
  u32 x = mix(item ^ seed), total = 0;
  for (int s = 0; s < steps; s += 8) {
    UNROLL for (int k = 0; k < 8; k++) {
      const u32 part = own_part<WIDTH>(table, x >> shift);
      if (DEPENDENT) x += whole_row<WIDTH>(part) + item;
      else total += part, x = x * ${stride}u + 1;
    }
  }
  results[item] = DEPENDENT ? x : whole_row<WIDTH>(total);
}

INLINE u32 next_value(u32 x, u32 a, u32 b) { return x * a + b; }
INLINE u64 next_value(u64 x, u32, u32 b) { return (u64)(u32)x * b + x; }
INLINE f32 next_value(f32 x, u32, u32) { return __fmaf_rn(x, ${factor}f, ${term}f); }
INLINE f64 next_value(f64 x, u32, u32) { return __fma_rn(x, $factor, $term); }
INLINE u32 bits_of(u32 x) { return x; }
INLINE u64 bits_of(u64 x) { return x; }
INLINE u32 bits_of(f32 x) { return __float_as_int(x); }
INLINE u64 bits_of(f64 x) { return __double_as_longlong(x); }

template <class T> INLINE void arithmetic(u32* results, int steps, u32 a, u32 b) {
  T x[$chains];
  UNROLL for (int c = 0; c < $chains; c++) x[c] = 1 + ((u32)thread_number() + c) % 1024;
  for (int s = 0; s < steps; s += 32) {
    UNROLL for (int k = 0; k < 32 * $chains; k++) x[k % $chains] = next_value(x[k % $chains], a, b);
  }
  decltype(bits_of(x[0])) total = 0;
  UNROLL for (int c = 0; c < $chains; c++) total += bits_of(x[c]);
  ((decltype(total)*)results)[thread_number()] = total;
}
