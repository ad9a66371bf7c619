// The terms that iqp.cu reads, as turns: c, then s_0..s_{N-1}, then the p_jk in lexicographic order.
// One thread makes one term. INPUT is float or double.
//   XOR 0  x holds the terms, in radians
//   XOR 1  x holds N features a row. REVERSE, REFLECTED, CENTRED, counts and scale are those of XorPhases
// Sums and products are in the order of maps/formulas.py, so that large angles round as on the CPU.
constexpr int TERMS = 1 + N + N * (N - 1) / 2;
constexpr double PI = 3.141592653589793;

#if XOR
__device__ __forceinline__ double feature(const INPUT* row, int k) { return row[REVERSE ? N - 1 - k : k]; }

__device__ __forceinline__ double coupling(const INPUT* row, const double* counts, int j, int k) {
  const double a = feature(row, j), b = feature(row, k);
  return (REFLECTED ? (PI - a) * (PI - b) : a * b) * counts[j * N + k];
}

// b_j xor b_k = b_j + b_k - 2 b_j b_k, so each pair adds its coupling to the terms of both its qubits.
__device__ double single(const INPUT* row, const double* counts, int k) {
  double sum = feature(row, k);
  for (int j = 0; j < N; ++j) sum += coupling(row, counts, j, k);
  return sum;
}

__device__ double xor_term(const INPUT* row, const double* counts, int term) {
  if (term == 0) {
    double constant = 0;
#pragma unroll 1
    for (int k = 0; CENTRED && k < N; ++k) constant -= (feature(row, k) + single(row, counts, k)) * 0.25;
    return constant;
  }
  if (term <= N) return single(row, counts, term - 1);
  int j = 0, place = term - 1 - N;
  for (; place >= N - 1 - j; ++j) place -= N - 1 - j;
  return coupling(row, counts, j, j + 1 + place) * -2.0;
}
#endif

extern "C" __global__ void __launch_bounds__(256)
make_turns(const INPUT* __restrict__ x, const double* __restrict__ counts, double scale,
           turn* __restrict__ turns, u64 size) {
  const u64 i = blockIdx.x * 256ull + threadIdx.x;
  if (i >= size) return;
#if XOR
  const double radians = xor_term(x + i / TERMS * N, counts, i % TERMS) * scale;
#else
  const double radians = x[i];
#endif
  // Sine and cosine reduce an angle of any size exactly; dividing it by 2 pi would not.
  const double fraction = atan2(sin(radians), cos(radians)) * (0.5 / PI);
  const u64 fixed = (u64)(long long)rint(fraction * 0x1p62) << 2;
  turns[i] = DOUBLE ? fixed : (fixed + (1ull << 31)) >> 32;
}
