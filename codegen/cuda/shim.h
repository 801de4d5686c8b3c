// Enough of CUDA to run our kernels on the host. The threads of a block are fibers, which take
// turns: each runs up to its next barrier or shuffle.
#include <setjmp.h>
#include <ucontext.h>
#include <utility>

// Reading <cmath> would take longer than compiling most kernels.
#define fabsf __builtin_fabsf
#define fabs __builtin_fabs
#define floorf __builtin_floorf
#define floor __builtin_floor
#define rintf __builtin_rintf
#define rint __builtin_rint

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

static struct { unsigned x; } threadIdx, blockIdx;
__align__(16) unsigned char shared_memory[1 << 18];

template <class To, class From> static inline To bit_cast(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}
#define __float_as_int bit_cast<int, float>
#define __int_as_float bit_cast<float, int>
#define __double_as_longlong bit_cast<long long, double>
#define __longlong_as_double bit_cast<double, long long>
#define __fadd_rn(a, b) ((a) + (b))
#define __fsub_rn(a, b) ((a) - (b))
#define __fmul_rn(a, b) ((a) * (b))
#define __fdiv_rn(a, b) ((a) / (b))
#define __dadd_rn __fadd_rn
#define __dsub_rn __fsub_rn
#define __dmul_rn __fmul_rn
#define __ddiv_rn __fdiv_rn
#define __fmaf_rn __builtin_fmaf
#define __fma_rn __builtin_fma
#define __fsqrt_rn __builtin_sqrtf
#define __dsqrt_rn __builtin_sqrt
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __mul64hi(a, b) ((long long)((__int128)(a) * (b) >> 64))
#define __umul64hi(a, b) ((unsigned long long)((unsigned __int128)(a) * (b) >> 64))

namespace shim {

constexpr unsigned MOST_THREADS = 1024, STACK_BYTES = 1 << 17;

// Fibers start through ucontext, and then switch through setjmp, which makes no system call.
static struct Fiber {
  jmp_buf resume;
  bool started, waiting;
  unsigned shuffles;
  unsigned long long offered[2];
} fibers[MOST_THREADS];
static char stacks[MOST_THREADS][STACK_BYTES];
static jmp_buf scheduler;
static void (*run_thread)(void**);
static void** arguments;

__attribute__((noinline)) static void pause(bool waiting) {
  fibers[threadIdx.x].waiting = waiting;
  if (!_setjmp(fibers[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

static void serve() {
  for (;;) {
    run_thread(arguments);
    pause(false);
  }
}

__attribute__((noinline)) static bool resume(unsigned thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler)) return fibers[threadIdx.x].waiting;
  if (fibers[thread].started) _longjmp(fibers[thread].resume, 1);
  fibers[thread].started = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread];
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, serve, 0);
  return setcontext(&context);
}

static void launch(void (*run)(void**), void** args, unsigned blocks, unsigned threads) {
  run_thread = run;
  arguments = args;
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
    bool waiting = false;
    for (unsigned t = 0; t < threads; t++) fibers[t].shuffles = 0, waiting |= resume(t);
    while (std::exchange(waiting, false))
      for (unsigned t = 0; t < threads; t++) waiting |= fibers[t].waiting && resume(t);
  }
}

// Every argument is a pointer or an i64, but the last may be a struct of all the remaining ones.
template <class... Args, std::size_t... I>
static void unpack(void (*kernel)(Args...), void** args, std::index_sequence<I...>) {
  kernel(*(Args*)(args + I)...);
}
template <class... Args> static void unpack(void (*kernel)(Args...), void** args) {
  unpack(kernel, args, std::index_sequence_for<Args...>());
}

}  // namespace shim

static inline void __syncthreads() { shim::pause(true); }

// Offers alternate between two slots, as a thread may run one shuffle ahead of its partner.
template <class T> static T __shfl_xor_sync(unsigned, T value, int distance) {
  unsigned thread = threadIdx.x, slot = shim::fibers[thread].shuffles++ % 2;
  __builtin_memcpy(&shim::fibers[thread].offered[slot], &value, sizeof value);
  shim::pause(true);
  __builtin_memcpy(&value, &shim::fibers[thread ^ distance].offered[slot], sizeof value);
  return value;
}

#define EXPORT(name, kernel)                                                           \
  extern "C" __attribute__((visibility("default"))) void launch_##name(                \
      void** args, unsigned blocks, unsigned threads) {                                \
    shim::launch([](void** a) { shim::unpack(kernel, a); }, args, blocks, threads);    \
  }
