"""Feature maps as scikit-learn transformers. This module needs the `sklearn` extra."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from qdp import arrays
from qdp.api.arguments import encoding_fields, parse_encoding
from qdp.api.gram import kernel
from qdp.api.measurements import measure, parse_measure, parse_simulator
from qdp.calls import described, explains_signature, warn_caller
from qdp.errors import SpecError, missing_extra
from qdp.maps import Circuit, FeatureMap, map_for_rows
from qdp.spec.encoding import OPTIONS

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data
except ImportError as error:
    raise missing_extra("qdp.sklearn", "scikit-learn 1.6 or later", "sklearn") from error

__all__ = ["QuantumFeatures", "QuantumKernel"]

_EACH_PAULI = ("X", "Y", "Z")
T = TypeVar("T", bound=type)


def _explains_constructor(estimator: T) -> T:
    estimator.__init__ = explains_signature(estimator.__init__)  # type: ignore[misc]
    return estimator


# scikit-learn wants each parameter named in `__init__` and stored unchanged, which is what a dataclass does.
@dataclass(eq=False, repr=False)
class _QuantumTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    encoding: str | Circuit | Mapping[str, Any]
    _: KW_ONLY
    qubits: int | None = None
    reps: int | None = None
    entanglement: str | None = None
    pairs: Sequence[Sequence[int]] | None = None
    alpha: float | None = None
    rotation: str | None = None
    pad_with: float | None = None
    reverse_qubits: bool | None = None
    shots: int | None = None
    seed: int = 0
    simulator: str | Mapping[str, Any] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        # A row's shots depend on its place among the rows.
        tags.non_deterministic = self.shots is not None
        return tags

    def _encoding(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("qubits", *OPTIONS)}
        return encoding_fields(self.encoding, options, argument="encoding")

    def _feature_map(self, width: int) -> FeatureMap:
        encoding, circuit = parse_encoding(self._encoding())
        return map_for_rows(circuit or encoding, width, states=False)

    def _scaled(self, X: Any, *, fitting: bool, dtypes: Sequence[type]) -> Any:
        """Validate the rows `X`, and return them times the bandwidth, in a new array of one of `dtypes`."""
        bandwidth = self.bandwidth
        if not isinstance(bandwidth, numbers.Real) or not 0 < float(bandwidth) < math.inf:
            advice = " To try several, use GridSearchCV." * isinstance(bandwidth, list | tuple | np.ndarray)
            raise SpecError(f"bandwidth: expected one number above 0, got {described(bandwidth)}.{advice}")
        first = X[0] if isinstance(X, list | tuple) and X else X
        if arrays.is_a(first, "torch", "Tensor") or arrays.device_of(first).kind == "cuda":
            X = arrays.on_host(X)
        return validate_data(self, X, reset=fitting, accept_sparse="csr", dtype=dtypes) * float(bandwidth)

    def _with_states(self, rows: Any) -> tuple[Any, NDArray[np.intp]]:
        """Replace each row of zeros that has no state by a stand-in.

        Returns all the rows, and the numbers of the replaced ones. The caller sets the results of those rows
        to 0, as scikit-learn's Normalizer and cosine_similarity do.
        """
        made, none = self._feature_map(rows.shape[1]), np.empty(0, np.intp)
        if not (made.normalizes and made.bad_rows(np.zeros((1, rows.shape[1])))):
            return rows, none
        if not len(zeros := np.flatnonzero((rows != 0).sum(axis=1) == 0)):
            return rows, none
        warn_caller(f"A row of zeros has no {made.name} state, so all its values in the result are 0.")
        rows = rows.tolil() if arrays.is_sparse(rows) else rows.copy()
        rows[zeros, 0] = 1
        return rows, zeros


@_explains_constructor
@dataclass(eq=False, repr=False)
class QuantumFeatures(_QuantumTransformer):
    """Replaces each row by the expectations of `observables` in its state, as `qdp.measure` gives them.

    `encoding` is a method's name, a `qdp.Circuit` or a job's `encoding`, and `bandwidth` multiplies the features.
    `qubits`, `reps` and the like are the method's options. `probabilities`, `shots`, `seed` and `simulator` are as
    in `qdp.measure`. The result is float32 for float32 rows, and else float64.
    """

    observables: str | Iterable[str] | None = _EACH_PAULI
    bandwidth: float = 1.0
    _: KW_ONLY
    probabilities: Iterable[int] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check that the parameters suit rows of this width, and name the output's columns.

        Nothing is learnt.
        """
        rows = self._scaled(X, fitting=True, dtypes=(np.float64, np.float32))
        wanted, qubits = parse_measure(**self._measure()), self._feature_map(rows.shape[1]).qubits
        parse_simulator(self.simulator)
        self.qubits_, self.observables_ = qubits, wanted.names(qubits)
        return self

    def transform(self, X: Any) -> NDArray[Any]:
        """The measurements of each row of `X`, with the shape (rows, observables)."""
        check_is_fitted(self, "observables_")
        rows, zeros = self._with_states(self._scaled(X, fitting=False, dtypes=(np.float64, np.float32)))
        values: NDArray[Any] = measure(
            rows, self._encoding(), dtype=rows.dtype, simulator=self.simulator, **self._measure()
        )
        values[zeros] = 0
        return values

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The name of each column, such as "X0" or "Z0 Z1"."""
        check_is_fitted(self, "observables_")
        _check_feature_names_in(self, input_features, generate_names=False)
        return np.asarray(self.observables_, object)

    def _measure(self) -> dict[str, Any]:
        is_default = isinstance(self.observables, tuple) and self.observables == _EACH_PAULI
        observables = None if is_default and self.probabilities is not None else self.observables
        return {
            "observables": observables,
            "probabilities": self.probabilities,
            "shots": self.shots,
            "seed": self.seed,
        }


@_explains_constructor
@dataclass(eq=False, repr=False)
class QuantumKernel(ClassNamePrefixFeaturesOutMixin, _QuantumTransformer):  # type: ignore[misc]
    """Replaces each row by its kernel against the fitted rows, for an estimator with `kernel="precomputed"`.

    `encoding` is a method's name, a `qdp.Circuit` or a job's `encoding`, and `bandwidth` multiplies the features.
    `qubits`, `reps` and the like are the method's options. The kernel is the fidelity, or with `observables` or
    `gamma` the Gaussian of expectations. The other keywords are those of `qdp.kernel`. `psd` applies only to
    `fit_transform`.
    """

    bandwidth: float = 1.0
    _: KW_ONLY
    observables: str | Iterable[str] | None = None
    gamma: float | None = None
    precision: str = "double"
    psd: bool = False
    device: str = "auto"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows, times the bandwidth, as `X_fit_`. No state is made yet."""
        rows = self._scaled(X, fitting=True, dtypes=(np.float64,))
        self.qubits_, self.X_fit_ = self._feature_map(rows.shape[1]).qubits, rows
        self._n_features_out = rows.shape[0]
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        """The kernel of the rows of `X` against the fitted rows, with the shape (rows, fitted rows)."""
        check_is_fitted(self, "X_fit_")
        return self._kernel(self._scaled(X, fitting=False, dtypes=(np.float64,)), self.X_fit_, psd=False)

    def fit_transform(self, X: Any, y: Any = None) -> NDArray[np.float64]:
        """The symmetric kernel of the rows against themselves, in which each pair is computed once."""
        return self._kernel(self.fit(X).X_fit_, None, psd=self.psd)

    def _kernel(self, rows: Any, columns: Any, psd: bool) -> NDArray[np.float64]:
        names = ("observables", "gamma", "shots", "seed", "precision", "simulator", "device")
        keywords = {name: getattr(self, name) for name in names}
        rows, zero_rows = self._with_states(rows)
        columns, zero_columns = (None, zero_rows) if columns is None else self._with_states(columns)
        matrix = kernel(rows, columns, encoding=self._encoding(), psd=psd, **keywords)
        matrix[zero_rows] = matrix[:, zero_columns] = 0
        return matrix
