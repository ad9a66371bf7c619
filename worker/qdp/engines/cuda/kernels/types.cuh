// Compiled at run time with DOUBLE and REAL (0 or 1: the output's type) defined, and for a named method N (qubits).
typedef unsigned long long u64;

#if DOUBLE
typedef double real;
typedef u64 turn;  // An angle as a fraction of a full turn: integer overflow is exactly mod 2*pi.
#else
typedef float real;
typedef unsigned int turn;
#endif

#if REAL
struct amp { real re; };
struct __align__(2 * sizeof(real)) amp_pair { amp even, odd; };

__device__ __forceinline__ amp operator*(amp a, amp b) { return {a.re * b.re}; }
#else
struct __align__(2 * sizeof(real)) amp { real re, im; };
struct __align__(16) amp_pair { amp even, odd; };  // One 16-byte store in single precision.

__device__ __forceinline__ amp operator*(amp a, amp b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
#endif

__host__ __device__ constexpr int clamp(int x, int lo, int hi) { return x < lo ? lo : x > hi ? hi : x; }

// The low bits of a number, moved to the set bits of a mask.
__device__ __forceinline__ unsigned spread(unsigned number, unsigned mask) {
  unsigned result = 0;
  for (; number; number >>= 1, mask &= mask - 1)
    if (number & 1) result |= mask & -mask;
  return result;
}
