"""Results: what a job stores for each row, how that is computed, and how it is read back."""

from collections.abc import Callable
from functools import partial

from qdp.format.committed import Committed
from qdp.format.plan import Contents
from qdp.maps import FeatureMap, feature_map
from qdp.results.base import Result
from qdp.results.circuit import StoredCircuit
from qdp.results.states import Features, States
from qdp.spec.encoding import Encoding
from qdp.spec.measure import Measure, Simulator

__all__ = ["Result", "States", "result_in", "result_of"]


def result_of(plan: Contents) -> Result:
    """The result that a plan describes."""
    return _result(plan, partial(str, plan.circuit and plan.circuit.qasm))


def result_in(output: Committed) -> Result:
    """The result that a committed output holds."""
    return _result(output.manifest, output.qasm)


def _result(contents: Contents, qasm: Callable[[], str]) -> Result:
    contents.check_has_rows()
    encoding = contents.spec.get("encoding")
    made: FeatureMap
    if contents.circuit and isinstance(encoding, dict):
        made = StoredCircuit(encoding, contents.qubits, qasm)
    else:
        made = feature_map(Encoding.parse(encoding, at="the manifest's spec.encoding"), contents.qubits)
    if contents.simulation and contents.width and isinstance(encoding, dict):
        from qdp.results.measured import Measured
        from qdp.results.ways import Ways

        measure = Measure.parse(contents.spec.get("measure"), at="the manifest's spec.measure")
        simulator = Simulator.parse(contents.spec.get("simulator", {}), at="the manifest's spec.simulator")
        ways = Ways(made, contents.width, measure, bool(encoding.get("reverseQubits")))
        return Measured(ways, measure, contents.simulation, simulator.max_bond, contents.stored)
    states = States(made, contents.dtype, contents.circuit and contents.circuit.without_text())
    return states if contents.store == "states" else Features(states, contents.stored)
