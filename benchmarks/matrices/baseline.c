// The fidelities among matrix product states, by plain contraction from the first qubit to the last.
//
// It is the yardstick for the published runs, and no part of the product. BOND is given when it is compiled, so
// that every loop over a bond is unrolled. The rows come in groups, and a vector holds one number of each row in a group.
#include <stddef.h>

// A vector that is wider than the processor's own would be many times slower.
#ifdef __AVX512F__
#define GROUP 8
#else
#define GROUP 4
#endif
#define BRAS 4
#define CACHE_LINE 64
#define QUBITS_AHEAD 4
#define UNROLLED _Pragma("GCC unroll 16")

const int group = GROUP;

typedef double Lanes __attribute__((vector_size(GROUP * sizeof(double))));
typedef struct { Lanes real, imag; } Numbers;
typedef struct { double real, imag; } Number;
// A qubit's tensor, by its left bond, its bit and its right bond.
typedef struct { Number at[BOND][2][BOND]; } Tensor;
typedef struct { Numbers at[BOND][2][BOND]; } Tensors;
// The overlap of the qubits so far, by the bra's open bond and the kets'.
typedef struct { Numbers at[BOND][BOND]; } Overlap;

static inline void add_product(Numbers *sum, Numbers a, Numbers b) {
  sum->real = sum->real + a.real * b.real - a.imag * b.imag;
  sum->imag = sum->imag + a.real * b.imag + a.imag * b.real;
}

static inline void add_conjugate_product(Numbers *sum, Number a, Numbers b) {
  sum->real = sum->real + a.real * b.real + a.imag * b.imag;
  sum->imag = sum->imag + a.real * b.imag - a.imag * b.real;
}

static inline void add_qubit(const Overlap *restrict before, const Tensor *bra, const Tensors *kets,
                             Overlap *restrict after) {
  UNROLLED for (int bra_right = 0; bra_right < BOND; bra_right++) {
    Numbers sums[BOND] = {0};
    UNROLLED for (int bit = 0; bit < 2; bit++) {
      Numbers through_bra[BOND] = {0};
      UNROLLED for (int bra_left = 0; bra_left < BOND; bra_left++)
        UNROLLED for (int ket_left = 0; ket_left < BOND; ket_left++)
          add_conjugate_product(&through_bra[ket_left], bra->at[bra_left][bit][bra_right], before->at[bra_left][ket_left]);
      UNROLLED for (int ket_left = 0; ket_left < BOND; ket_left++)
        UNROLLED for (int ket_right = 0; ket_right < BOND; ket_right++)
          add_product(&sums[ket_right], through_bra[ket_left], kets->at[ket_left][bit][ket_right]);
    }
    UNROLLED for (int ket_right = 0; ket_right < BOND; ket_right++) after->at[bra_right][ket_right] = sums[ket_right];
  }
}

// A few bras against one group. They go along the chain together, so that the kets' tensors are fetched once for all.
static inline void fill_block(const Tensor *bras, const Tensors *kets, size_t qubits, double *out, size_t stride) {
  Overlap by_turns[2][BRAS] = {0};
  for (int row = 0; row < BRAS; row++) by_turns[0][row].at[0][0].real += 1;
  for (size_t qubit = 0; qubit < qubits; qubit++)
    for (int row = 0; row < BRAS; row++) {
      const Tensor *bra = bras + row * qubits + qubit;
      UNROLLED for (size_t byte = 0; byte < sizeof *bra; byte += CACHE_LINE)
        __builtin_prefetch((const char *)(bra + QUBITS_AHEAD) + byte);
      add_qubit(&by_turns[qubit % 2][row], bra, kets + qubit, &by_turns[1 - qubit % 2][row]);
    }
  for (int row = 0; row < BRAS; row++) {
    Numbers whole = by_turns[qubits % 2][row].at[0][0];
    Lanes fidelities = whole.real * whole.real + whole.imag * whole.imag;
    __builtin_memcpy(out + row * stride, &fidelities, sizeof fidelities);
  }
}

// `single` and `grouped` hold the same states, and `rows` is a multiple of GROUP.
void fill_lower_triangle(const Tensor *single, const Tensors *grouped, size_t rows, size_t qubits, double *matrix) {
  for (size_t column = 0; column < rows; column += GROUP)
    for (size_t row = column; row < rows; row += BRAS)
      fill_block(single + row * qubits, grouped + column / GROUP * qubits, qubits, matrix + row * rows + column, rows);
}
