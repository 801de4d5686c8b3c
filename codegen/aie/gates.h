// Applies an object's gates to its sixteen tiles. An amplitude is a plane of re, then one of im.
// V is one lane or all sixteen, and the helpers below exist for both.
static inline int32_t read(const int32_t *at, int32_t) { return *at; }
static inline void write(int32_t *at, int32_t x) { *at = x; }
static inline int32_t repeat(int32_t x, int32_t) { return x; }
static inline int32_t choose(bool first, int32_t a, int32_t b) { return first ? a : b; }
static inline int32_t moved(int32_t index, int32_t bits) { return index | bits; }
static inline bool has_all(int32_t index, int32_t bits) { return (index & bits) == bits; }
static inline bool has_any(int32_t index, int32_t bits) { return index & bits; }
static inline bool differs(bool a, bool b) { return a != b; }
static inline bool fails(bool applies, bool fits) { return applies && !fits; }

#ifdef HAS_VECTOR
static inline Words read(const int32_t *at, Words) { return load(at); }
static inline void write(int32_t *at, Words x) { aie::store_v(at, x); }
static inline Words repeat(int32_t x, Words) { return splat(x); }
static inline Words choose(Mask first, Words a, Words b) { return aie::select(b, a, first); }
static inline Words moved(Words index, int32_t bits) { return aie::bit_or(index, splat(bits)); }
static inline Mask has_all(Words index, int32_t bits) {
  return aie::eq(aie::bit_and(index, splat(bits)), splat(bits));
}
static inline Mask has_any(Words index, int32_t bits) {
  return aie::neq(aie::bit_and(index, splat(bits)), splat(0));
}
static inline bool fails(Mask applies, Mask fits) { return !(applies & ~fits).empty(); }
#endif

template <class V>
static bool update(const int32_t *gate, V index, const V *own, const V *other, int32_t *to) {
  const auto is_odd = differs(has_any(index, gate[1]), has_any(index, gate[2]));
  const auto applies = has_all(index, gate[3]);
  // Each amplitude takes its own two words first.
  V words[4], re, im;
  for (int k = 0; k < 4; k++)
    words[k] = choose(is_odd, repeat(gate[4 + (k ^ 6)], index), repeat(gate[4 + k], index));
  const auto fits =
      row(own[0], own[1], other[0], other[1], words[0], words[1], words[2], words[3], re, im);
  write(to, choose(applies, re, own[0]));
  write(to + 16, choose(applies, im, own[1]));
  return fails(applies, fits);
}

template <class V> static void apply_gates(const int32_t *in, int32_t *out, V zero) {
  constexpr int lanes = sizeof(V) / sizeof(int32_t);
  int32_t *amplitudes = out + HEADER;
  out[FAILED] = NO_FAILURE;
  if (!in[COUNT]) return;
  for (int at = 0; at < AMPLITUDE_WORDS; at += lanes)
    write(amplitudes + at, read(in + AMPLITUDES_AT + at, zero));
  for (int number = 0; number < in[COUNT]; number++) {
    const int32_t *gate = in + GATES_AT + number * GATE_WORDS;
    bool failed = false;
    for (int first = 0; first < ROWS; first++) {
      if (first & gate[0]) continue;
      // A diagonal gate has no distance, so each amplitude is its own partner.
      const int second = first | gate[0];
      for (int lane = 0; lane < 16; lane += lanes) {
        int32_t *a = amplitudes + 32 * first + lane, *b = amplitudes + 32 * second + lane;
        const V index = read(in + LANES_AT + lane, zero);
        const V old_a[2] = {read(a, zero), read(a + 16, zero)};
        const V old_b[2] = {read(b, zero), read(b + 16, zero)};
        failed |= update(gate, moved(index, in[ROWS_AT + first]), old_a, old_b, a);
        if (gate[0]) failed |= update(gate, moved(index, in[ROWS_AT + second]), old_b, old_a, b);
      }
    }
    if (failed && out[FAILED] == NO_FAILURE) out[FAILED] = number;
  }
}

static inline void run_scalar(const int32_t *in, int32_t *out) { apply_gates(in, out, int32_t(0)); }
#ifdef HAS_VECTOR
static inline void run_vector(const int32_t *in, int32_t *out) { apply_gates(in, out, splat(0)); }
#endif
