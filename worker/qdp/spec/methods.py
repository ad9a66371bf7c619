"""The facts of each encoding method. The job model, the CRD's rules and the feature maps all read them here."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

#: The most qubits of a state vector, and of a feature map whose states are only measured.
MAX_QUBITS, MAX_MAP_QUBITS = 30, 10_000
BEYOND_STATES = (
    f"A state vector can have at most {MAX_QUBITS} qubits. For more, take expectations with `measure` (qdp.measure, "
    "--measure), or keep only the rows with `store: features`."
)

Dtype = Literal["complex64", "complex128", "float32", "float64"]
StoreKind = Literal["states", "features"]
ITEM_SIZE: Mapping[str, int] = {"complex64": 8, "complex128": 16, "float32": 4, "float64": 8}
_ORDER = {"reverse_qubits": False}
_PAIRS = {"entanglement": "full", "pairs": None}


@dataclass(frozen=True)
class Method:
    #: The options that the method takes, each with its default.
    options: Mapping[str, object] = field(default_factory=_ORDER.copy)
    #: What one feature stands for. A row of bits may also be given as one index, and amplitudes may be
    #: complex.
    feature: Literal["amplitude", "bit", "angle"] = "angle"
    #: Whether a row of `width` features makes a state of `qubits` qubits, and the same rule in words.
    fits: Callable[[int, int], bool] = lambda width, qubits: width == qubits
    takes: Callable[[int], str] = str
    #: The options with which real features give real amplitudes, or None if they never do.
    real_with: Mapping[str, object] | None = None
    #: The largest size of a feature. Beyond it, the products and sums in an angle could overflow float64.
    largest_angle: float = math.inf
    #: Whether the first feature belongs to the most significant bit of the index, as in PennyLane.
    high_bit_first: bool = False


#: The named methods.
METHODS: Mapping[str, Method] = {
    "amplitude": Method(
        {"pad_with": 0.0}, "amplitude", lambda w, n: w <= 1 << n, lambda n: f"up to {1 << n}", real_with={}
    ),
    "basis": Method(
        _ORDER, "bit", lambda w, n: w in (1, n), "1 (an index) or {} (bits)".format, real_with={}
    ),
    "angle": Method(real_with={}),
    "phase": Method(),
    "iqp-z": Method(),
    "iqp": Method(fits=lambda w, n: w == n * (n + 1) // 2, takes=lambda n: f"{n * (n + 1) // 2}"),
    "qiskit-z": Method({**_ORDER, "reps": 2}, largest_angle=1e307),
    "qiskit-zz": Method({**_ORDER, **_PAIRS, "reps": 2, "alpha": 2.0}, largest_angle=1e148),
    "pennylane-angle": Method(
        {**_ORDER, "rotation": "rx"},
        fits=lambda w, n: w <= n,
        takes="up to {}".format,
        real_with={"rotation": "ry"},
        high_bit_first=True,
    ),
    "pennylane-iqp": Method({**_ORDER, **_PAIRS, "reps": 1}, largest_angle=1e148, high_bit_first=True),
}
#: The named methods and `circuit`. A circuit's own text says how many qubits and features it has, and only
#: `qdp.maps` reads that text.
ALL_METHODS: Mapping[str, Method] = {**METHODS, "circuit": Method()}
if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[*ALL_METHODS]


def real_dtype(dtype: str) -> Dtype:
    """The real type of the same precision."""
    return "float64" if dtype in ("complex128", "float64") else "float32"
