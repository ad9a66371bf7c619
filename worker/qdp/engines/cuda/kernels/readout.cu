// The sums that expectations and probabilities are made of. A Term is a row of the table in circuits/readout.py.
struct Term { unsigned flip, signs, fixed, wanted; };

__device__ __forceinline__ bool is_odd(unsigned bits) {
  bits ^= bits >> 16;
  bits ^= bits >> 8;
  bits ^= bits >> 4;
  return 0x6996u >> (bits & 15) & 1;
}

// 2^lane_bits threads of a warp take one term over one slab of one state. Neighbouring groups take other terms over
// the same slab, so that they find it in the cache. `sums` is (rows, slabs, terms, 2).
extern "C" __global__ void __launch_bounds__(256)
add_terms(const amp* __restrict__ states, u64 rows, const Term* __restrict__ terms, int term_count, int qubits,
          int slab_bits, int lane_bits, double* __restrict__ sums) {
  const u64 id = blockIdx.x * 256ull + threadIdx.x, group = id >> lane_bits;
  const u64 slab = group / term_count, row = slab >> slab_bits;
  const unsigned lanes = 1u << lane_bits, lane = threadIdx.x & (lanes - 1);
  double re = 0, im = 0;
  if (row < rows) {
    const Term term = terms[group % term_count];
    const amp* state = states + (row << qubits);
    // Of the bits that the term leaves free, the lowest number the lanes and the highest the slabs.
    const unsigned free = ((1u << qubits) - 1) & ~term.fixed, of_lanes = spread(lanes - 1, free);
    unsigned own = free & ~of_lanes, of_slabs = 0;
    for (unsigned bit = 1u << qubits, left = slab_bits; left; bit >>= 1)
      if (own & bit) own ^= bit, of_slabs |= bit, --left;
    const unsigned start = term.wanted | spread(lane, free) | spread(unsigned(slab), of_slabs);
    unsigned k = 0;
    do {
      // Most GPUs are slow in double precision, so it takes only the sums of 16.
      real short_re = 0, short_im = 0;
      for (int count = 0; count < 16; ++count) {
        const unsigned index = start | k;
        const amp x = state[index], y = state[index ^ term.flip];
        const real sign = is_odd(index & term.signs) ? -1 : 1;
        short_re += sign * (y.re * x.re + y.im * x.im);
        short_im += sign * (y.re * x.im - y.im * x.re);
        k = (k - own) & own;
        if (!k) break;
      }
      re += short_re;
      im += short_im;
    } while (k);
  }
  for (unsigned gap = lanes / 2; gap; gap /= 2) {
    re += __shfl_xor_sync(~0u, re, gap);
    im += __shfl_xor_sync(~0u, im, gap);
  }
  if (row < rows && !lane) {
    sums[2 * group] = re;
    sums[2 * group + 1] = im;
  }
}
