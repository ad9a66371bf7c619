"""The arithmetic of the named methods: features in, a recipe's factors or terms out.

Only element-wise real operations are used, in a fixed order: a matrix product, a reduction or a complex product
may round differently with the size of the batch.
"""

import math
from dataclasses import dataclass

import numpy as np

from qdp.devices import Array
from qdp.maps.recipes import ArrayMath, XorPhases

_ROOT_HALF = math.sqrt(0.5)


@dataclass(frozen=True)
class Formulas:
    qubits: int
    #: Whether feature k belongs to qubit n-1-k.
    reverse: bool

    def basis(self, x: Array, m: ArrayMath) -> Array:
        if x.shape[1] == 1:
            x = (x.astype(np.int32) >> m.xp.arange(self.qubits, dtype=np.int32)) & 1
        bits = self._by_qubit(x, m)
        return self._factors(x, m, 1 - bits, bits)

    def angle(self, x: Array, m: ArrayMath) -> Array:
        return self._factors(x, m, *m.cos_sin(self._by_qubit(x, m)))

    def phase(self, x: Array, m: ArrayMath) -> Array:
        cos, sin = m.cos_sin(self._by_qubit(x, m))
        return self._factors(x, m, _ROOT_HALF, 0.0, cos * _ROOT_HALF, sin * _ROOT_HALF)

    def iqp_z(self, x: Array, m: ArrayMath) -> Array:
        cos, sin = (part * 0.5 for part in m.cos_sin(self._by_qubit(x, m)))
        return self._factors(x, m, 0.5 + cos, sin, 0.5 - cos, -sin)

    def qiskit_z(self, reps: int, x: Array, m: ArrayMath) -> Array:
        cos, sin = m.cos_sin(self._by_qubit(x, m, 2.0))
        # The Hadamards' factors are applied once, at the start.
        scale = 2.0 ** (-reps / 2)
        a_re, a_im, b_re, b_im = scale, 0.0, cos * scale, sin * scale
        for _ in range(reps - 1):
            re, im = a_re - b_re, a_im - b_im
            a_re, a_im, b_re, b_im = a_re + b_re, a_im + b_im, re * cos - im * sin, re * sin + im * cos
        return self._factors(x, m, a_re, a_im, b_re, b_im)

    def pennylane_angle(self, rotation: str, x: Array, m: ArrayMath) -> Array:
        if x.shape[1] < self.qubits:
            # A rotation by zero leaves a spare qubit in |0>.
            given, x = x, m.xp.zeros((len(x), self.qubits), np.float64)
            x[:, : given.shape[1]] = given
        cos, sin = m.cos_sin(self._by_qubit(x, m, 0.5))
        return self._factors(x, m, *((cos, sin) if rotation == "ry" else (cos, 0.0, 0.0, -sin)))

    def iqp_terms(self, x: Array, m: ArrayMath) -> Array:
        if self.reverse:
            first, second = np.triu_indices(self.qubits, 1)
            columns = np.diag(np.arange(self.qubits))
            columns[first, second] = columns[second, first] = np.arange(self.qubits, x.shape[1])
            columns = columns[::-1, ::-1]
            order = np.concatenate([columns.diagonal(), columns[first, second]])
            x = m.xp.take(x, m.xp.asarray(order), axis=1)
        terms = m.xp.zeros((len(x), 1 + x.shape[1]), np.float64)
        terms[:, 1:] = x
        return terms

    def xor_terms(self, phases: XorPhases, x: Array, m: ArrayMath) -> Array:
        # Here each state is a column, so that every operation runs along the batch.
        x = m.xp.ascontiguousarray(self._by_qubit(x, m).T)
        n, counts, y = self.qubits, m.xp.asarray(phases.counts), math.pi - x if phases.reflected else x
        terms = m.xp.zeros((1 + n * (n + 1) // 2, x.shape[1]), np.float64)
        singles, start = terms[1 : 1 + n], 1 + n
        singles += x
        for j in range(n):
            products = y * y[j]
            products *= counts[j][:, None]
            singles += products
            terms[start : start + n - 1 - j] = products[j + 1 :] * -2.0
            start += n - 1 - j
        # z_k = 1 - 2 b_k and z_j z_k = 1 - 2 (b_j xor b_k) leave a constant, -(sum x_k + sum x_j x_k) / 2.
        # The singles hold every pair's product twice.
        for k in range(n if phases.centred else 0):
            terms[0] -= (x[k] + singles[k]) * 0.25
        if phases.scale != 1:
            terms *= phases.scale
        return m.xp.ascontiguousarray(terms.T)

    def _by_qubit(self, x: Array, m: ArrayMath, scale: float = 1.0) -> Array:
        """`x` times `scale` as contiguous float64, with qubit k's feature in column k. It may be `x` itself."""
        values = m.xp.ascontiguousarray(x[:, ::-1] if self.reverse else x, dtype=np.float64)
        return values if scale == 1 else values * scale

    def _factors(self, x: Array, m: ArrayMath, *parts: Array | float) -> Array:
        """Each qubit's state a|0> + b|1>, from two parts (a, b) or from four (re a, im a, re b, im b)."""
        factors = m.xp.empty((len(x), self.qubits, len(parts)), np.float64)
        for place, part in enumerate(parts):
            factors[:, :, place] = part
        return factors if len(parts) == 2 else factors.view(np.complex128)
