// A block holds one tile in registers, 16 amplitudes to a thread. Between stages, threads trade
// amplitudes through shared memory, so that other qubits come to lie within a thread.
// This part only moves data. `word`, `work`, `enter`, `leave` and the rows come from the IR.
// In an adjoint kernel, registers 0 to 7 hold the state, and 8 to 15 its cotangent.

#define ADJOINT $adjoint

struct alignas(16) Matrix { word m[8]; };

// Where a thread's amplitudes lie. Each entry has an index within the tile in its low half, and
// that index's slot in shared memory in its high half. Entries combine by exclusive or.
struct alignas(16) Layout { u32 registers[4], lanes[32], warps[16]; };
struct alignas(16) Stage { u32 layout, first, last, register_qubits; };
// `on` and `odd` have a bit for each register. The two masks are of positions outside them.
struct alignas(16) Instruction { u32 routine, gate, on, odd; };
struct alignas(16) Masks { u64 controls, parity; };

#define EACH_REGISTER UNROLL for (int j = 0; j < 16; j++)
#define SPREAD(j, a, b, c, d) ((j & 1 ? a : 0) ^ (j & 2 ? b : 0) ^ (j & 4 ? c : 0) ^ (j & 8 ? d : 0))

template <int BIT, class Top, class Bottom> INLINE void pairs(Amplitude* a, const Matrix g, u32 on) {
  EACH_REGISTER if (!(j & BIT) && on >> j & 1) {
    Amplitude x = a[j], y = a[j | BIT];
    Top::run(x.re, x.im, y.re, y.im, g.m[0], g.m[1], g.m[2], g.m[3], a[j].re, a[j].im);
    Bottom::run(y.re, y.im, x.re, x.im, g.m[6], g.m[7], g.m[4], g.m[5], a[j | BIT].re, a[j | BIT].im);
  }
}

template <int BIT> INLINE void flip(Amplitude* a, u32 on) {
  EACH_REGISTER if (!(j & BIT) && on >> j & 1) {
    Amplitude x = a[j];
    a[j] = a[j | BIT];
    a[j | BIT] = x;
  }
}

template <class Row> INLINE void scale(Amplitude& a, word re, word im) {
  Row::run(a.re, a.im, a.re, a.im, re, im, 0, 0, a.re, a.im);
}

template <int CONTROLS, class Row> INLINE void phase(Amplitude* a, const word* entry) {
  word re = entry[0], im = entry[1];
  EACH_REGISTER if ((j & CONTROLS) == CONTROLS) scale<Row>(a[j], re, im);
}

INLINE void by_parity(Amplitude* a, const word* m, bool thread_is_odd, u32 on, u32 odd) {
  const word *same = m + (thread_is_odd ? 6 : 0), *other = m + (thread_is_odd ? 0 : 6);
  word same_re = same[0], same_im = same[1], other_re = other[0], other_im = other[1];
  EACH_REGISTER if (on >> j & 1) {
    scale<diagonal>(a[j], odd >> j & 1 ? other_re : same_re, odd >> j & 1 ? other_im : same_im);
  }
}

#if $turns
// A lead and the shear after it. See `plan.TURN`.
template <int BIT, bool FLIPS> INLINE void turn(Amplitude* a, const word* phase, const Matrix g) {
  word re = phase[0], im = phase[1];
  EACH_REGISTER if (!(j & BIT)) {
    scale<diagonal>(a[j | BIT], re, im);
    Amplitude x = a[FLIPS ? j | BIT : j], y = a[FLIPS ? j : j | BIT];
    shear::run(x.re, x.im, y.re, y.im, g.m[0], g.m[1], g.m[2], g.m[3], a[j].re, a[j].im);
    shear::run(y.re, y.im, x.re, x.im, g.m[6], g.m[7], g.m[4], g.m[5], a[j | BIT].re, a[j | BIT].im);
  }
}

template <int BIT> INLINE void turn(Amplitude* a, const Matrix* lead) {
  if (lead->m[0] == 0) turn<BIT, true>(a, lead->m + 2, lead[1]);
  else turn<BIT, false>(a, lead->m + 6, lead[1]);
}
#endif

#if ADJOINT
template <int FLIP, class Dot> INLINE void overlap(const Amplitude* a, Instruction step, u64* totals) {
  EACH_REGISTER if (j < 8 && step.on >> j & 1) {
    i64 product;
    Dot::run(a[j | 8].re, a[j | 8].im, a[j ^ FLIP].re, a[j ^ FLIP].im, product);
    if (step.odd >> j & 1) totals[1] += product;
    else totals[0] += product;
  }
}

// Every thread comes here. A tile of fewer than 2^9 amplitudes has no whole warp to share the work.
INLINE void add_to(u64* sum, u64 total, i64 tile) {
  if (__popcll(tile) >= 9) {
    UNROLL for (int distance = 1; distance < 32; distance *= 2) total += __shfl_xor_sync(~0u, total, distance);
    if (threadIdx.x % 32) return;
  }
#ifdef __CUDA_ARCH__
  if (total) atomicAdd(sum, total);
#else
  *sum += total;  // On the host, threads take turns.
#endif
}
#endif

// A state that is too small for the registers is padded with zeros. One that is a single tile is
// addressed by the layout alone, so that any tile of any sweep can be tried in a buffer of its own.
template <bool INWARD> INLINE void copy(
    Amplitude* a, Stored* state, Stored* cotangent, u64 first, u32 qubits, const u32* r, u64 tile, u64 size) {
  const auto stride = [&](int k) { return size == tile + 1 ? r[k] & 0xffff : 1ull << (qubits >> 8 * k & 255); };
  const u64 s0 = stride(0), s1 = stride(1), s2 = stride(2), s3 = ADJOINT ? 0 : stride(3);
  u32 present = size < 16 ? size : 16;
  EACH_REGISTER {
    Stored* at = (ADJOINT && j & 8 ? cotangent : state) + first + SPREAD(j, s0, s1, s2, s3);
    const bool exists = (ADJOINT ? j & 7 : j) < present;
    if (INWARD) a[j] = entered(exists ? *at : Stored{0, 0});
    else if (exists) *at = left(a[j]);
  }
}

INLINE u64 address(u64 base, u32 within, u64 tile, u64 size) {
  return origin(base, tile, size) | deposit(within, tile);
}

extern "C" __global__ void __launch_bounds__($threads, 2) $name(
    Stored* __restrict__ state, const Matrix* __restrict__ words, const Stage* __restrict__ table,
#if ADJOINT
    Stored* __restrict__ cotangent, u64* sums,
#endif
    i64 tile, i64 spread, i64 fixed, i64 size, i64 entries, i64 matrix_rows,
#if ADJOINT
    i64 shards, i64 shard_length,
#endif
    i64 first_stage, i64 last_stage, i64 start, i64 stop) {
  // A single state has a kernel of its own, which keeps no pointers in registers.
  const u64 entry = $batch ? blockIdx.x >> __popcll(spread) : 0;
  state += entry * size;
  words += entry * matrix_rows;
#if ADJOINT
  cotangent += entry * size;
  sums += (entry * shards + blockIdx.x % (u32)shards) * shard_length;
#else
  Stored* const cotangent = nullptr;
#endif
  Amplitude* slots = (Amplitude*)shared_memory;
  const u64 base = deposit(blockIdx.x, spread) | fixed;
  Amplitude a[16];

  for (int s = first_stage; s < last_stage; s++) {
    const Stage stage = table[s];
    const Layout& layout = *(const Layout*)(table + stage.layout);
    const u32 mine = layout.lanes[threadIdx.x % 32] ^ layout.warps[threadIdx.x / 32];
    const u32* r = layout.registers;
    if (s == first_stage) {
      copy<true>(a, state, cotangent, address(base, mine & 0xffff, tile, size), stage.register_qubits, r, tile, size);
    } else {
      __syncthreads();
      EACH_REGISTER a[j] = slots[(mine ^ SPREAD(j, r[0], r[1], r[2], r[3])) >> 16];
    }

    const u64 position = base << $position_bits | (mine & 0xffff);
    const u32 last = stage.last < (u32)stop ? stage.last : (u32)stop;
    for (u32 at = stage.first > (u32)start ? stage.first : (u32)start; at < last; at += 2) {
      const Instruction step = *(const Instruction*)(table + at);
      const Masks masks = *(const Masks*)(table + at + 1);
#define IS_ODD (__popcll(masks.parity & position) & 1)
#if ADJOINT
      if (step.routine >= $first_overlap) {
        u64 totals[2] = {0, 0};
        if (!(masks.controls & ~position)) switch (step.routine) {
$overlaps
        }
        add_to(sums + step.gate, IS_ODD ? totals[1] : totals[0], tile);
        add_to(sums + step.gate + 1, IS_ODD ? totals[0] : totals[1], tile);
        continue;
      }
#endif
      if (masks.controls & ~position) continue;
      const Matrix& matrix = words[step.gate];
      switch (step.routine) {
$cases
      }
#undef IS_ODD
    }

    // No barrier is needed here: each thread writes the slots that it has read.
    if (s + 1 < last_stage) {
      EACH_REGISTER slots[(mine ^ SPREAD(j, r[0], r[1], r[2], r[3])) >> 16] = a[j];
    } else {
      copy<false>(a, state, cotangent, address(base, mine & 0xffff, tile, size), stage.register_qubits, r, tile, size);
    }
  }
}
#undef ADJOINT
