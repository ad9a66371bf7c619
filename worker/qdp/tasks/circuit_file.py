"""Reading the file that `encoding.qasmUri` names."""

from qdp.circuits.limits import MAX_QASM_BYTES
from qdp.errors import SpecError, printable
from qdp.maps import check_has_states, circuit_map
from qdp.spec.encoding import Encoding
from qdp.spec.job import JobSpec
from qdp.spec.uri import S3, canonical_uri
from qdp.storage import Connection, open_store
from qdp.storage.base import MissingError


class NoCircuitError(SpecError):
    """There is no file at `encoding.qasmUri`."""


def with_circuit(spec: JobSpec, connection: Connection) -> JobSpec:
    """Return the job with its circuit read and checked.

    The circuit's file is read from the job's own store, and never from the input's.
    """
    encoding = with_circuit_text(spec.encoding, connection)
    if encoding.qasm:
        circuit = circuit_map(encoding)
        if spec.stores_states:
            check_has_states(circuit)
    return spec.model_copy(update={"encoding": encoding})


def with_circuit_text(encoding: Encoding, connection: Connection | None = None) -> Encoding:
    """Return the encoding with the text of its circuit's file as `qasm`.

    `qasm_uri` stays, in its canonical form, to say where the text is from.
    """
    if not encoding.qasm_uri:
        return encoding
    uri = canonical_uri(encoding.qasm_uri)
    (folder, _, name), place = uri.rpartition("/"), f"encoding.qasmUri: {printable(uri)}"
    if f"{folder}/" == S3:
        raise SpecError(f"{place} is a bucket. Name a file in it.")
    store = open_store(folder or "/", connection)
    try:
        # A folder or a pipe has no entry. Opening a pipe could wait for ever.
        if not store.stat(name):
            raise MissingError
        data = store.read(name, MAX_QASM_BYTES + 1)
    except MissingError:
        raise NoCircuitError(f"{place}: no such file.") from None
    if not data:
        raise SpecError(f"{place} is empty.")
    if len(data) > MAX_QASM_BYTES:
        raise SpecError(f"{place} is larger than {MAX_QASM_BYTES:,} bytes, the limit for a circuit.")
    try:
        text = data.decode().removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SpecError(f"{place}: line {line} is not UTF-8. The file must be OpenQASM 3 text.") from None
    return encoding.model_copy(update={"qasm": text, "qasm_uri": uri})
