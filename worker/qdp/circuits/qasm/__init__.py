"""OpenQASM 3, as far as it describes a unitary circuit. docs/encodings.md#openqasm says what is accepted.

`tokens` and `syntax` turn text into statements, one at a time. `reader` runs each statement, after `cost` has
counted what it would take. `scope` evaluates expressions, with the arithmetic of `values` and the indexing of `arrays`.
"""

from qdp.circuits.qasm.reader import read
from qdp.circuits.qasm.writer import write

__all__ = ["read", "write"]
