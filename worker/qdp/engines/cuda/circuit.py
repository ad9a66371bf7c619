"""Runs any circuit on a GPU. The circuit and its number of qubits are arguments, so neither causes a compile."""

import numpy as np

from qdp.circuits.angle_table import AngleTable
from qdp.circuits.fusion import Program
from qdp.circuits.stages import Shape, Tables, lay_out
from qdp.devices import Array, cuda
from qdp.engines.cuda import launch
from qdp.errors import SpecError

#: The shared memory of a thread block.
_HELD_BYTES = 32 << 10
#: Every tile has runs of 2^4 amplitudes, so that a warp reads whole lines.
_LOW_QUBITS = 4
_ENTRIES = 512
#: The most bytes that the coefficients of one stage take for one row.
ROW_BYTES = 32 * _ENTRIES


def write(program: Program, x: Array, out: Array) -> None:
    """Write the state of each row of `x` into `out`."""
    qubits = launch.check_output(out, ("complex64", "complex128"))
    if qubits != program.qubits or x.shape[1] < program.angles.width:
        raise SpecError(f"features: shape {x.shape} and states of shape {out.shape} do not fit the circuit.")
    xp, rows, held = cuda.xp(), np.uint64(len(out)), (_HELD_BYTES // out.itemsize).bit_length() - 1
    if (key := ("cuda", out.dtype)) not in program.derived:
        program.derived[key] = lay_out(
            program, Shape(0, min(qubits, _LOW_QUBITS), min(qubits, held), _ENTRIES)
        )
    tables: Tables = program.derived[key]
    # The tables are uploaded at each call, since memory that one stream allocated may not be freed while
    # another stream reads it.
    blocks, branches, factor_angles = map(xp.asarray, tables[1:4])
    terms = xp.asarray(tables.factor_terms.view(np.complex128).astype(out.dtype))
    _, cos, sin = angles(program.angles, x)
    flags = {"DOUBLE": out.itemsize == 16, "REAL": False, "HELD": held}

    for number, (first_block, end_block, first_branch, end_branch, *masks) in enumerate(
        tables.stages.tolist()
    ):
        count = end_branch - first_branch
        entries = xp.empty((len(out), 2 * count, 2), out.dtype)
        if count:
            given = (branches[first_branch:end_branch], np.int32(count), factor_angles, terms, cos, sin)
            launch.run("circuit.cu", "coefficients", len(out) * count, (*given, rows, entries), flags)
        stage = (
            blocks[first_block:end_block],
            np.int32(end_block - first_block),
            entries,
            np.int32(2 * count),
        )
        arguments = (*stage, np.int32(qubits), *map(np.uint32, masks), np.int32(number == 0), rows, out)
        launch.run("circuit.cu", "stage", launch.BLOCK * -(-out.size >> held), arguments, flags)
        del entries, stage, arguments  # Back to the pool before the next stage takes its own.


def angles(table: AngleTable, x: Array) -> tuple[Array, Array, Array]:
    """Work out an angle table for the rows `x`.

    Returns every value of the table, the cosines of its angles, and their sines. In each, the last axis is
    the rows.
    """
    xp = cuda.xp()
    values, cos, sin = (
        xp.empty((count, len(x)), np.float64) for count in (table.size, *[len(table.slots)] * 2)
    )
    tables = [argument for part in table.arrays for argument in (xp.asarray(part), np.int32(len(part)))]
    arguments = (x, np.uint64(len(x)), np.int32(x.shape[1]), *tables, values, cos, sin)
    flags = {"DOUBLE": True, "REAL": False, "INPUT": "double" if x.itemsize == 8 else "float"}
    launch.run("angles.cu", "angles", len(x), arguments, flags)
    return values, cos, sin
