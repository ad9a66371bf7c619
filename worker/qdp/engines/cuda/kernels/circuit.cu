// One stage of any circuit: its coefficients for each row, and then its pass over the states.
// The structures are the rows of the tables in circuits/stages.py. Shared memory holds 2^HELD amplitudes.
struct Block { unsigned flip, controls, wanted, entry, keys[3]; };
struct Branch { int first_entry, second_entry, first_factor, end_factor; };
struct __align__(16) Entry { amp own, other; };

__device__ __forceinline__ amp dot(amp a, amp x, amp b, amp y) {
  return {a.re * x.re - a.im * x.im + b.re * y.re - b.im * y.im,
          a.re * x.im + a.im * x.re + b.re * y.im + b.im * y.re};
}

// `entries` is (rows, 2 * branch_count). One thread works out one branch of one row.
extern "C" __global__ void __launch_bounds__(256)
coefficients(const Branch* __restrict__ branches, int branch_count, const int* __restrict__ factor_angles,
             const amp* __restrict__ factor_terms, const double* __restrict__ cosines,
             const double* __restrict__ sines, u64 rows, Entry* __restrict__ entries) {
  const u64 id = blockIdx.x * 256ull + threadIdx.x, row = id / branch_count;
  if (row >= rows) return;
  const Branch branch = branches[id % branch_count];
  amp a = {1, 0}, b = {0, 0}, c = {0, 0}, d = {1, 0};
  for (int factor = branch.first_factor; factor < branch.end_factor; ++factor) {
    const int angle = factor_angles[factor];
    const real cosine = angle < 0 ? 0 : cosines[angle * rows + row];
    const real sine = angle < 0 ? 0 : sines[angle * rows + row];
    const amp* t = factor_terms + 12ull * factor;
    amp m[4];
#pragma unroll
    for (int k = 0; k < 4; ++k)
      m[k] = {t[k].re + cosine * t[4 + k].re + sine * t[8 + k].re,
              t[k].im + cosine * t[4 + k].im + sine * t[8 + k].im};
    const amp top_left = dot(m[0], a, m[1], c), top_right = dot(m[0], b, m[1], d);
    c = dot(m[2], a, m[3], c);
    d = dot(m[2], b, m[3], d);
    a = top_left;
    b = top_right;
  }
  entries += row * 2 * branch_count;
  entries[branch.first_entry] = {a, b};
  entries[branch.second_entry] = {d, c};
}

__device__ __forceinline__ unsigned entry_of(const Block& block, unsigned index) {
  return block.entry + !!(index & block.keys[0]) + 2 * !!(index & block.keys[1]) + 4 * !!(index & block.keys[2]);
}

// A thread block takes one tile of a large state, or several small states whole.
extern "C" __global__ void __launch_bounds__(256)
stage(const Block* __restrict__ blocks, int block_count, const Entry* __restrict__ entries, int entry_count,
      int qubits, unsigned tile_qubits, unsigned dead, unsigned skip, int is_first, u64 rows, amp* out) {
  __shared__ amp held[1 << HELD];
  const int tile_bits = qubits < HELD ? qubits : HELD;
  const unsigned in_tile = (1u << tile_bits) - 1, place = blockIdx.x & ((1u << (qubits - tile_bits)) - 1);
  if (place & skip) return;
  const u64 first_row = u64(blockIdx.x >> (qubits - tile_bits)) << (HELD - tile_bits);
  const u64 left = (rows - first_row) << tile_bits;
  const unsigned count = left < 1 << HELD ? left : 1 << HELD, outer = place << tile_bits;
  entries += first_row * entry_count;
  out += first_row << qubits;

  // With several states, the bits above a state's own count the rows.
  const unsigned own_bits = (1u << qubits) - 1, moving = qubits < HELD ? ~0u : tile_qubits;
  const unsigned start = spread(place, own_bits & ~tile_qubits) | spread(threadIdx.x, moving);
  const unsigned above = moving & ~spread(255, moving);
  for (unsigned k = threadIdx.x, high = 0; k < count; k += 256, high = (high - above) & above) {
    const unsigned index = start | high;
    if (is_first || index & dead) held[k] = {real(is_first && !(index & own_bits)), 0};
    else held[k] = out[index];
  }
  __syncthreads();

  for (int number = 0; number < block_count; ++number) {
    const Block block = blocks[number];
    if ((outer ^ block.wanted) & block.controls & ~in_tile) continue;
    // Of each pair, the amplitude with the lowest flipped bit clear is visited.
    const unsigned pivot = block.flip & -block.flip;
    for (unsigned t = threadIdx.x; t < (pivot ? count / 2 : count); t += 256) {
      const unsigned k = t + (t & -pivot), index = outer | (k & in_tile);
      if ((index & block.controls) != block.wanted) continue;
      const Entry* row = entries + (k >> tile_bits) * entry_count;
      const Entry here = row[entry_of(block, index)];
      const amp x = held[k];
      if (pivot) {
        const Entry there = row[entry_of(block, index ^ block.flip)];
        const amp y = held[k ^ block.flip];
        held[k] = dot(here.own, x, here.other, y);
        held[k ^ block.flip] = dot(there.own, y, there.other, x);
      } else {
        held[k] = here.own * x;
      }
    }
    __syncthreads();
  }

  for (unsigned k = threadIdx.x, high = 0; k < count; k += 256, high = (high - above) & above)
    out[start | high] = held[k];
}
