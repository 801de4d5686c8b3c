#ifndef SAMEBITS_PRODUCTS
#define SAMEBITS_PRODUCTS
// Matrix products. A product P gives its sizes, its arithmetic, and the layouts of its factors.
#define ROLLED _Pragma("unroll 1")

namespace products {

constexpr int RUN = 256;

// Under emulation, the host lends memory of any alignment.
#ifdef __CUDACC_RTC__
template <class T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack { T at[N]; };
#else
template <class T, int N> struct Pack { T at[N]; };
#endif
template <class I> INLINE I least(I a, I b) { return a < b ? a : b; }

// Moves slabs of factor F, WIDTH wide and P::SLAB deep, through registers to shared memory.
// Neighbouring threads read neighbouring memory. Shared memory always has the depth outermost.
template <class P, class F, int WIDTH> struct Mover {
  using T = typename P::T;
  using I = typename P::I;
  static constexpr int PITCH = WIDTH + (F::ALONG_DEPTH ? 4 : 0), SIZE = PITCH * P::SLAB;
  static constexpr int ACROSS = (F::ALONG_DEPTH ? P::SLAB : WIDTH) / F::VECTOR;
  static constexpr int PACKS = WIDTH * P::SLAB / F::VECTOR;
  static constexpr int COUNT = (PACKS + P::THREADS - 1) / P::THREADS;
  const T* from[COUNT];
  Pack<T, F::VECTOR> held[COUNT];

  // If there are more threads than packs, several move the same one.
  static INLINE int minor(int n) { return (threadIdx.x + n * P::THREADS) % ACROSS * F::VECTOR; }
  static INLINE int major(int n) {
    if constexpr (P::THREADS % ACROSS == 0 && PACKS % P::THREADS == 0)
      return threadIdx.x / ACROSS + n * (P::THREADS / ACROSS);
    else return (threadIdx.x + n * P::THREADS) % PACKS / ACROSS;
  }
  static INLINE int free(int n) { return F::ALONG_DEPTH ? major(n) : minor(n); }
  static INLINE int depth(int n) { return F::ALONG_DEPTH ? minor(n) : major(n); }

  INLINE Mover(const T* matrix, I first) {
    UNROLL for (int n = 0; n < COUNT; n++) {
      I line = first + free(n), last = F::EXTENT - (F::ALONG_DEPTH ? 1 : F::VECTOR);
      from[n] = matrix + F::free(F::EXTENT % WIDTH ? least(line, last) : line);
      if (F::LINEAR) from[n] += F::depth(depth(n));
    }
  }

  INLINE void fetch(I start) {
    UNROLL for (int n = 0; n < COUNT; n++) {
      const T* at = from[n] + F::depth(F::LINEAR ? start : start + depth(n));
      if (P::DEPTH % P::SLAB == 0 || start + depth(n) < P::DEPTH)
        held[n] = *(const Pack<T, F::VECTOR>*)at;
      else held[n] = {};
    }
  }

  INLINE void put(T* slab) const {
    UNROLL for (int n = 0; n < COUNT; n++) {
      T* to = slab + depth(n) * PITCH + free(n);
      if (F::ALONG_DEPTH) {
        UNROLL for (int e = 0; e < F::VECTOR; e++) to[e * PITCH] = held[n].at[e];
      } else *(Pack<T, F::VECTOR>*)to = held[n];
    }
  }
};

// A block computes P::HEIGHT by P::WIDTH totals, and a thread P::DOWN by P::ACROSS of them, in
// squares of four by four. A warp's threads lie four by eight.
template <class P, class Finish>
INLINE void tiled(const typename P::T* left, const typename P::T* right, Finish finish) {
  using T = typename P::T;
  using I = typename P::I;
  using Left = Mover<P, typename P::Left, P::HEIGHT>;
  using Right = Mover<P, typename P::Right, P::WIDTH>;
  constexpr I ROWS = P::Left::EXTENT, COLUMNS = P::Right::EXTENT;
  constexpr u32 BANDS = (ROWS + P::HEIGHT - 1) / P::HEIGHT;
  constexpr u32 PANELS = (COLUMNS + P::WIDTH - 1) / P::WIDTH;
  constexpr int DOWN = P::DOWN, ACROSS = P::ACROSS, STAGE = Left::SIZE + Right::SIZE;

  // Blocks that run together share the larger factor's part.
  u32 tile = blockIdx.x % (BANDS * PANELS);
  I matrix = blockIdx.x / (BANDS * PANELS);
  I top = (I)(BANDS < PANELS ? tile % BANDS : tile / PANELS) * P::HEIGHT;
  I side = (I)(BANDS < PANELS ? tile / BANDS : tile % PANELS) * P::WIDTH;
  Left lefts(left + P::Left::batch(matrix), top);
  Right rights(right + P::Right::batch(matrix), side);

  // In this order, each half of a warp reads shared memory in one transaction.
  constexpr int WARPS_ACROSS = P::WIDTH / (8 * ACROSS);
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int warp_row = warp / WARPS_ACROSS, lane_row = lane / 16 * 2 + lane % 2;
  int row = warp_row * 4 * DOWN + lane_row * 4;
  int column = warp % WARPS_ACROSS * 8 * ACROSS + lane / 2 % 8 * 4;

  T* shared = (T*)shared_memory;
  Pack<T, 4> a[2][DOWN / 4], b[2][ACROSS / 4];
  int stage = 0;
  // The next loads start here, a whole trip before their use. Within a trip, ptxas delays them.
  auto put = [&](I next) {
    constexpr I LAST = (P::DEPTH - 1) / P::SLAB * P::SLAB;
    lefts.put(shared + stage);
    rights.put(shared + stage + Left::SIZE);
    lefts.fetch(least(next, LAST)), rights.fetch(least(next, LAST));
    __syncthreads();
  };
  auto read = [&](int k) {
    const T* from = shared + stage + k * Left::PITCH + row;
    UNROLL for (int i = 0; i < DOWN / 4; i++) a[k % 2][i] = *(const Pack<T, 4>*)(from + 16 * i);
    from = shared + stage + Left::SIZE + k * Right::PITCH + column;
    UNROLL for (int j = 0; j < ACROSS / 4; j++) b[k % 2][j] = *(const Pack<T, 4>*)(from + 32 * j);
  };
  lefts.fetch(0), rights.fetch(0);
  put(P::SLAB);
  read(0);

  // Totals are touched once in a run, so those of a large tile leave the registers to the sums.
  typename P::Total totals[DOWN][ACROSS];
  T sums[DOWN][ACROSS];
  ROLLED for (I run = 0;; run += RUN) {
    UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int j = 0; j < ACROSS; j++) sums[i][j] = 0;
    I end = least<I>(run + RUN, P::DEPTH);
    ROLLED for (I start = run; start < end; start += P::SLAB) {
      UNROLL for (int k = 0; k < P::SLAB; k++) {
        if (k == P::SLAB - 1) stage = STAGE - stage, put(start + 2 * P::SLAB);
        read((k + 1) % P::SLAB);
        UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int n = 0; n < ACROSS; n++) {
          // Back and forth, so that each term shares an operand with the one before.
          int j = i % 2 ? ACROSS - 1 - n : n;
          sums[i][j] = P::term(a[k % 2][i / 4].at[i % 4], b[k % 2][j / 4].at[j % 4], sums[i][j]);
        }
      }
    }
    UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int j = 0; j < ACROSS; j++)
      sums[i][j] = P::gather(run ? (T)totals[i][j] : (T)0, sums[i][j]);
    if (run + RUN >= P::DEPTH) break;
    UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int j = 0; j < ACROSS; j++)
      totals[i][j] = sums[i][j];
  }

  // One row of each thread at a time passes through shared memory, so that the epilogue's code is
  // there only once, and its loads and stores are contiguous.
  __syncthreads();
  ROLLED for (int turn = 0; turn < DOWN; turn++) {
    T* rows = shared + turn % 2 * P::THREADS * ACROSS;
    T* to = rows + (warp_row * 4 + lane_row) * P::WIDTH + column;
    UNROLL for (int i = 0; i < DOWN; i++) if (i == turn) {
      UNROLL for (int j = 0; j < ACROSS; j += 4)
        *(Pack<T, 4>*)(to + 8 * j) = {sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]};
    }
    __syncthreads();
    ROLLED for (int part = 0; part < ACROSS; part += P::TOGETHER) {
      UNROLL for (int n = 0; n < P::TOGETHER; n++) {
        u32 at = (part + n) * P::THREADS + threadIdx.x, line = at / P::WIDTH;
        I i = top + line / 4 * 4 * DOWN + line % 4 * 4 + turn / 4 * 16 + turn % 4;
        I j = side + at % P::WIDTH;
        if ((ROWS % P::HEIGHT == 0 || i < ROWS) && (COLUMNS % P::WIDTH == 0 || j < COLUMNS))
          finish(matrix, i, j, rows[at]);
      }
    }
  }
}

// Holds P::RUNS runs of LINES rows or columns of factor F. Every load is in flight at once.
template <class P, class F, int LINES> struct Stager {
  using T = typename P::T;
  using I = typename P::I;
  // A chain reads 16 bytes at a time, and this keeps neighbouring chains in different banks.
  static constexpr int PITCH = RUN + 16 / sizeof(T), SIZE = P::RUNS * LINES * PITCH;
  T held[P::RUNS][LINES];

  static INLINE int line(int n) { return F::ALONG_DEPTH ? n : threadIdx.x % LINES; }
  static INLINE int depth(int n) {
    return F::ALONG_DEPTH ? threadIdx.x : threadIdx.x / LINES + n * (RUN / LINES);
  }

  INLINE void fetch(const T* matrix, I first, I start) {
    UNROLL for (int run = 0; run < P::RUNS; run++) UNROLL for (int n = 0; n < LINES; n++) {
      I free = first + line(n), k = start + run * RUN + depth(n);
      if (F::EXTENT % LINES) free = least<I>(free, F::EXTENT - 1);
      bool is_inside = P::DEPTH % (P::RUNS * RUN) == 0 || k < P::DEPTH;
      held[run][n] = is_inside ? matrix[F::free(free) + F::depth(k)] : (T)0;
    }
  }

  INLINE void put(T* to) const {
    UNROLL for (int run = 0; run < P::RUNS; run++) UNROLL for (int n = 0; n < LINES; n++)
      to[(run * LINES + line(n)) * PITCH + depth(n)] = held[run][n];
  }
};

// For few rows. A block has all the rows and P::WIDTH columns, and a thread for each depth of a
// run. All threads load. Then each takes one run of one output, and the first add the runs up.
template <class P, class Finish>
INLINE void thin(const typename P::T* left, const typename P::T* right, Finish finish) {
  using T = typename P::T;
  using I = typename P::I;
  // If PAIRED, there is one row, and each column has its own line of the left factor.
  constexpr int ROWS = P::PAIRED ? 1 : P::Left::EXTENT, LINES = P::PAIRED ? P::WIDTH : ROWS;
  using Left = Stager<P, typename P::Left, LINES>;
  using Right = Stager<P, typename P::Right, P::WIDTH>;
  constexpr int OUTPUTS = ROWS * P::WIDTH, VECTOR = 16 / sizeof(T);
  constexpr int LENGTH = P::DEPTH < RUN ? P::DEPTH : RUN, SPAN = P::RUNS * RUN;
  constexpr u32 PANELS = (P::Right::EXTENT + P::WIDTH - 1) / P::WIDTH;

  I matrix = blockIdx.x / PANELS, side = (I)(blockIdx.x % PANELS) * P::WIDTH;
  I top = P::PAIRED ? side : 0;
  left += P::Left::batch(matrix), right += P::Right::batch(matrix);
  int run = threadIdx.x / OUTPUTS, row = threadIdx.x % OUTPUTS / P::WIDTH;
  int column = threadIdx.x % P::WIDTH, line = P::PAIRED ? column : row;
  T *rows = (T*)shared_memory, *columns = rows + Left::SIZE, *sums = columns + Right::SIZE;
  Left lefts;
  Right rights;
  rights.fetch(right, side, 0), lefts.fetch(left, top, 0);

  T total = 0;
  ROLLED for (I start = 0; start < P::DEPTH; start += SPAN) {
    rights.put(columns), lefts.put(rows);
    __syncthreads();
    if (start + SPAN < P::DEPTH)
      rights.fetch(right, side, start + SPAN), lefts.fetch(left, top, start + SPAN);
    if (run < P::RUNS) {
      auto a = (const Pack<T, VECTOR>*)(rows + (run * LINES + line) * Left::PITCH);
      auto b = (const Pack<T, VECTOR>*)(columns + (run * P::WIDTH + column) * Right::PITCH);
      T sum = 0;
      _Pragma("unroll 16") for (int k = 0; k < (LENGTH + VECTOR - 1) / VECTOR; k++) {
        Pack<T, VECTOR> x = a[k], y = b[k];
        UNROLL for (int e = 0; e < VECTOR; e++) sum = P::term(x.at[e], y.at[e], sum);
      }
      sums[threadIdx.x] = sum;
    }
    __syncthreads();
    if (run == 0) {
      UNROLL for (int n = 0; n < P::RUNS; n++)
        total = P::gather(total, sums[n * OUTPUTS + threadIdx.x]);
    }
  }
  if (run == 0 && side + column < P::Right::EXTENT) finish(matrix, row, side + column, total);
}

}  // namespace products
#endif
