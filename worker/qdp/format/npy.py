"""The matrix in a shard's .npy file. The header's size is fixed, so a row's offset follows from its number."""

from typing import NamedTuple

from qdp.spec.methods import ITEM_SIZE

HEADER_SIZE = 128
_DESCRIPTORS = {"complex64": "<c8", "complex128": "<c16", "float32": "<f4", "float64": "<f8"}


class Matrix(NamedTuple):
    dtype: str
    width: int

    @property
    def descriptor(self) -> str:
        return _DESCRIPTORS[self.dtype]

    @property
    def row_bytes(self) -> int:
        return ITEM_SIZE[self.dtype] * self.width

    def header(self, rows: int) -> bytes:
        """The header of a file with this many rows, as `numpy.save` writes it."""
        text = f"{{'descr': '{self.descriptor}', 'fortran_order': False, 'shape': ({rows}, {self.width}), }}"
        length = HEADER_SIZE - 10
        return b"\x93NUMPY\x01\x00" + length.to_bytes(2, "little") + text.ljust(length - 1).encode() + b"\n"
