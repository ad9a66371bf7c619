"""How the values off the diagonal are spread. A kernel whose values are all alike can learn nothing."""

import logging
from typing import Any

import numpy as np

from qdp.errors import counted, printable
from qdp.spec.kernel import Kernel
from qdp.tasks.kernel.sides import Side

log = logging.getLogger(__name__)

_SAMPLE, _MOST_ROWS = 20_000, 64
#: A matrix with fewer rows or columns gets no warning, since a few states may be unalike for good reasons.
_LEAST_ROWS = 7
#: The warnings given so far: the encoding, whether the kernel was a Gaussian, and whether its values were
#: near 1.
_warned: set[tuple[str, bool, bool]] = set()


class Spread:
    """A random sample of the values off a matrix's diagonal. The matrix may be in memory or stored."""

    def __init__(self, matrix: Any, kernel: Kernel, side: Side, is_square: bool) -> None:
        self._is_gaussian, self._side = kernel.type == "gaussian", side
        self._is_telling = min(matrix.shape) >= _LEAST_ROWS
        random, (height, width) = np.random.default_rng(0), matrix.shape
        rows = np.sort(random.choice(height, min(height, _MOST_ROWS), replace=False))
        columns = np.sort(random.choice(width, min(width, _SAMPLE // len(rows)), replace=False))
        self.sample = matrix[np.ix_(rows, columns)][(rows[:, None] != columns) | (not is_square)]
        #: The mean fidelity of random states, or None for a Gaussian kernel.
        self.random = None if self._is_gaussian else 2.0**-side.qubits

    def warn(self) -> None:
        """Warn if nearly all values are close to 0, or close to 1.

        The warning comes once for each encoding, or a search over its settings would repeat it for every
        fold.
        """
        if not self._is_telling:
            return
        low, high = np.quantile(self.sample, [0.05, 0.99])
        # Of the overlaps between random states, 99% are below 4.6 / 2^n.
        if low <= 0.95 and high >= min(0.5, max(0.01, 10 * (self.random or 0))):
            return
        name, is_high = self._encoding(), bool(low > 0.95)
        if name and (name, self._is_gaussian, is_high) in _warned:
            return
        _warned.add((name, self._is_gaussian, is_high))
        if is_high:
            finding = f"near 1 (95% are above {low:.4f}): all states are nearly the same"
        else:
            near = "0" if self._is_gaussian else f"2^-{self._side.qubits}, as those of random states do"
            finding = f"near {near} (99% are below {high:.2g}): a model can only memorise them"
        gamma = f"{'raise' if is_high else 'lower'} gamma, or " * self._is_gaussian
        advice = f"{gamma}{'widen' if is_high else 'narrow'} the features' range, as with a minmax step or a bandwidth"
        log.warning(
            "The kernel's values %scrowd %s. %s.", name and f"for {name} ", finding, advice.capitalize()
        )

    def _encoding(self) -> str:
        if not (made := self._side.feature_map):
            return ""
        info = self._side.dataset.manifest.circuit if self._side.dataset is not None else None
        name = (
            f"the circuit {info.source if info and info.source else ''}"
            if made.name == "circuit"
            else made.name
        )
        return printable(f"{name.strip()} on {counted(made.qubits, 'qubit')}")
