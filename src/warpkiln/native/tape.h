/* Runs the arithmetic that runtime/sequences/tape.py has traced. It is a part of launcher.c.
 *
 * The first registers hold a call's slots, and each instruction fills the next one. A real number is the bits of a double. */

enum { /* tape.Op has the same list. */
  CONSTANT, REQUIRE, ADD, SUBTRACT, MULTIPLY, DIVIDE_DOWN, DIVIDE_UP, REMAINDER, LEAST, MOST, LESS, EQUAL, SHIFT_LEFT,
  SHIFT_RIGHT, BIT_LENGTH, RECIPROCAL, TO_REAL, TO_FLOAT, ROUND_TO_HALF, ROUND_TO_BFLOAT
};

typedef struct {
  int32_t op, a;
  int64_t b; /* A register, as `a` is. For CONSTANT and REQUIRE it is the value itself. */
} Instruction;

static inline int64_t float_bits(double real) {
  float narrow = (float)real;
  uint32_t bits;
  memcpy(&bits, &narrow, sizeof bits);
  return bits;
}

/* Gives the bits of a float, or for TO_REAL of a double. */
static int64_t convert_number(int op, int64_t word) {
  Word it = {.integer = word};
  if (op == TO_REAL) return (Word){.real = (double)word}.integer;
  if (op == TO_FLOAT || it.real != it.real) return float_bits(it.real);
  if (op == ROUND_TO_BFLOAT) { /* By way of a float, as ml_dtypes does. */
    int64_t bits = float_bits(it.real);
    return (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000;
  }
  if (it.real >= 65520 || it.real <= -65520) return float_bits(it.real > 0 ? Py_HUGE_VAL : -Py_HUGE_VAL);
  char half[2];
  PyFloat_Pack2(it.real, half, 1);
  return float_bits(PyFloat_Unpack2(half, 1));
}

/* Rounds down, as Python does. Most divisors are powers of two, and a division takes as long as ten instructions. */
static inline int64_t divided(int64_t a, int64_t b) { return b & (b - 1) ? a / b - (a % b < 0) : a >> __builtin_ctzll(b); }

/* For a Divisor of algorithms/collectives/strided.cuh. */
static inline int64_t reciprocal(int64_t divisor) {
  int bits = divisor > 1 ? 64 - __builtin_clzll(divisor - 1) : 0;
  return divisor & (divisor - 1) ? (int64_t)(((unsigned __int128)1 << (63 + bits)) / divisor + 1) : INT64_MIN;
}

/* False if a guard fails, so that the call is of another class. */
static inline bool run_tape(PyObject *tape, int64_t *registers, Py_ssize_t slots) {
  const Instruction *it = (const Instruction *)PyBytes_AS_STRING(tape), *end = it + PyBytes_GET_SIZE(tape) / sizeof *it;
  for (int64_t *out = registers + slots; it < end; it++, out++) {
    const int64_t a = registers[it->a], b = it->op <= REQUIRE ? it->b : registers[it->b];
    switch (it->op) {
      case CONSTANT: *out = b; break;
      case REQUIRE: if ((*out = a) != b) return false; break;
      case ADD: if (__builtin_add_overflow(a, b, out)) return false; break;
      case SUBTRACT: if (__builtin_sub_overflow(a, b, out)) return false; break;
      case MULTIPLY: if (__builtin_mul_overflow(a, b, out)) return false; break;
      case DIVIDE_DOWN: if (b <= 0) return false; *out = divided(a, b); break;
      case DIVIDE_UP: if (b <= 0 || a == INT64_MIN) return false; *out = -divided(-a, b); break;
      case REMAINDER: if (b <= 0) return false; *out = a - divided(a, b) * b; break;
      case LEAST: *out = Py_MIN(a, b); break;
      case MOST: *out = Py_MAX(a, b); break;
      case LESS: *out = a < b; break;
      case EQUAL: *out = a == b; break;
      case SHIFT_LEFT: if (b < 0 || b > 62 || __builtin_mul_overflow(a, (int64_t)1 << b, out)) return false; break;
      case SHIFT_RIGHT: if (b < 0) return false; *out = a >> Py_MIN(b, 63); break;
      case BIT_LENGTH: if (a < 0) return false; *out = a ? 64 - __builtin_clzll(a) : 0; break;
      case RECIPROCAL: if (a <= 0) return false; *out = reciprocal(a); break;
      default: *out = convert_number(it->op, a);
    }
  }
  return true;
}
