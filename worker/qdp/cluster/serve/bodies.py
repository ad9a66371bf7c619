"""The bodies of requests and responses: JSON or .npy."""

import io
import json
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from starlette.exceptions import HTTPException

from qdp.errors import printable

JSON, NPY = "application/json", "application/x-npy"
_MAGIC = b"\x93NUMPY"
#: The most bytes that Python's `json` writes for a float64, with its comma.
_JSON_BYTES_A_NUMBER = 25
_SHAPES = 'Send {"rows": [[1, 2], [3, 4]]}, {"rows": [{"a": 1, "b": 2}]}, or a .npy file.'


def kind_of(body: bytes, content_type: str) -> str:
    """Tell whether a body is JSON or .npy.

    The body's first bytes count as well as its content type, since curl labels every body as a form.
    """
    named = content_type.partition(";")[0].strip().lower()
    if body.startswith(_MAGIC) or named == NPY:
        return NPY
    if named == JSON or not body or body.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"["):
        return JSON
    raise HTTPException(415, f"The body is neither JSON nor .npy. {_SHAPES}")


def parse(body: bytes, kind: str, max_rows: int) -> Any:
    """Parse a request's body into rows that `RowPreparer.prepare` takes."""
    rows = _from_npy(body) if kind == NPY else _from_json(body)
    if not len(rows):
        raise HTTPException(400, "There are no rows.")
    if len(rows) > max_rows:
        raise HTTPException(413, f"{len(rows):,} rows were sent, and the limit is {max_rows:,} (maxRows).")
    return rows


def response_size(amplitudes: int, dtype: np.dtype[Any], kind: str) -> int:
    """Return the most bytes that a response can take, apart from a few bytes around the numbers."""
    return amplitudes * (dtype.itemsize if kind == NPY else _JSON_BYTES_A_NUMBER * (1 + (dtype.kind == "c")))


def render(states: NDArray[Any], kind: str) -> bytes:
    if kind == NPY:
        np.save(data := io.BytesIO(), states)
        return data.getvalue()
    parts = {"real": states.real.tolist()} | (
        {"imag": states.imag.tolist()} if states.dtype.kind == "c" else {}
    )
    about = {"qubits": states.shape[1].bit_length() - 1, "dtype": states.dtype.name}
    return json.dumps(about | parts, separators=(",", ":")).encode()


def render_measurements(values: NDArray[Any], names: list[str], bounds: NDArray[Any], kind: str) -> bytes:
    if kind == NPY:
        return render(values, kind)
    document = {"observables": names, "dtype": values.dtype.name, "values": values.tolist()}
    return json.dumps(document | {"truncation": bounds.tolist()}, separators=(",", ":")).encode()


def _from_json(body: bytes) -> list[Any]:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(
            400, printable(f"The body is not valid JSON: {error!s:.200}. {_SHAPES}")
        ) from None
    rows = document.get("rows") if isinstance(document, dict) else document
    if not isinstance(rows, list) or not all(isinstance(row, list | dict) for row in rows):
        raise HTTPException(400, f"The body has no list of rows. {_SHAPES}")
    return rows


def _from_npy(body: bytes) -> NDArray[Any]:
    """Read a .npy body, without trusting the size that its header gives.

    An array of objects would be a pickle, and is never loaded.
    """
    stream, formats = io.BytesIO(body), np.lib.format
    try:
        is_first = formats.read_magic(stream) == (1, 0)
        read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
        shape, fortran, dtype = read(stream)
    except Exception:  # NumPy's parser of Python literals raises many kinds.
        raise HTTPException(400, "The .npy header is damaged or cut short.") from None
    if dtype.kind not in "biufc":
        raise HTTPException(422, printable(f"The array must hold numbers, but its dtype is {dtype!s:.60}."))
    data = memoryview(body)[stream.tell() :]
    if min(shape, default=0) <= 0:
        raise HTTPException(400, f"There are no rows: the array's shape is {shape}.")
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise HTTPException(
            400, f"The .npy file has {len(data):,} bytes of data, which is not {shape} of {dtype}."
        )
    try:
        array = np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")
    except (TypeError, ValueError):
        raise HTTPException(400, "The .npy header has a shape that NumPy cannot make.") from None
    return array.reshape(len(array) if array.ndim > 1 else 1, -1)
