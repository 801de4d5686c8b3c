// Follows a kernel in its build for the host. ENTRY is the kernel's name.
static void *escape[5];
static const char *reason;

[[noreturn]] __attribute__((noinline)) static void fault(const char *why) {
  reason = why;
  __builtin_longjmp(escape, 1);
}

// UBSan's own runtime would print a line and go on, or end the process.
#define HANDLER(kind)                                        \
  void on_##kind() __asm__("__ubsan_handle_" #kind);         \
  __attribute__((used)) void on_##kind() { fault("UBSan reports " #kind); }
HANDLER(add_overflow)
HANDLER(sub_overflow)
HANDLER(mul_overflow)
HANDLER(negate_overflow)
HANDLER(divrem_overflow)
HANDLER(shift_out_of_bounds)
HANDLER(out_of_bounds)
HANDLER(pointer_overflow)
HANDLER(type_mismatch_v1)
HANDLER(load_invalid_value)
HANDLER(nonnull_arg)
HANDLER(invalid_builtin)
HANDLER(vla_bound_not_positive)
HANDLER(missing_return)
HANDLER(builtin_unreachable)

// Gives the reason if the kernel fails. `twin` has room for one more object like `out`.
extern "C" __attribute__((visibility("default"))) const char *emulate(int32_t *in, int32_t *out,
                                                                      int32_t *twin, int words) {
  if (__builtin_setjmp(escape)) return reason;
  aie::rounding = aie::rounding_mode::unset;
  aie::saturation = aie::saturation_mode::unset;
  __builtin_memcpy(twin, out, 4 * words);
  ENTRY(in, out);
#ifdef HAS_VECTOR
  run_scalar(in, twin);
  twin[STAMP] = out[STAMP];
  if (__builtin_memcmp(twin, out, 4 * words)) return "its vector and scalar forms disagree";
#endif
  return nullptr;
}
