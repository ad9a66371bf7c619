"""PyTorch's .pt: a tensor, or dicts, lists and tuples of them. It needs no PyTorch.

The file lists its tensors in a pickle, which is never loaded. Its opcodes are only followed far enough to see each
tensor's name, type, shape and place: nothing that it names is imported, built or called.
"""

import pickletools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qdp.inputs.base import MAX_HEADER_BYTES
from qdp.inputs.formats.archive import Archive
from qdp.inputs.formats.arrays import BFLOAT16, MAX_ARRAYS, MAX_RANK, Array, ArraysTable, span, strided

_STORAGES = {"Double": "f8", "Float": "f4", "Half": "f2", "Long": "i8", "Int": "i4", "Short": "i2"}
_STORAGES |= {"Char": "i1", "Byte": "u1", "Bool": "b1", "ComplexFloat": "c8", "ComplexDouble": "c16"}
_DTYPES = {f"torch {name}Storage": np.dtype(f"<{code}") for name, code in _STORAGES.items()}
_DTYPES |= {f"torch uint{8 * size}": np.dtype(f"<u{size}") for size in (2, 4, 8)}
_DTYPES["torch BFloat16Storage"] = BFLOAT16
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_VALUES = ("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE")
_TUPLES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclass(frozen=True, eq=False)
class _Name:
    text: str


@dataclass(frozen=True, eq=False)
class _Tensor:
    arguments: tuple[Any, ...]


class _OtherObjectError(Exception):
    pass


class TorchTable(ArraysTable):
    def arrays(self) -> dict[str, Array]:
        self._archive = archive = Archive(self.file)
        index = next((name for name in archive.members if name.endswith("/data.pkl")), None)
        if not index:
            raise self.refuse("this zip archive was not written by torch.save.")
        self._folder = index.removesuffix("data.pkl")
        if (order := self._folder + "byteorder") in archive.members and self._member(order) != b"little":
            raise self.refuse("it was saved on a big-endian machine. Load it and save it again.")
        try:
            with warnings.catch_warnings(action="ignore"):
                root = _outline(self._member(index))
            return {name: self._array(name, *tensor.arguments) for name, tensor in _tensors(root)}
        except _OtherObjectError as error:
            raise self.refuse(
                f"it holds {error!s:.100}, and only plain tensors are read. Save a tensor, or a dict of tensors."
            ) from None
        except (LookupError, TypeError, AttributeError):
            raise ValueError("its list of tensors makes no sense") from None

    def _member(self, name: str) -> bytes:
        if (size := self._archive.members[name].file_size) > MAX_HEADER_BYTES:
            raise self.refuse(
                f"its list of tensors is larger than the limit of {MAX_HEADER_BYTES >> 20} MiB."
            )
        return bytes(self._archive.stream(name)().read_at(0, size))

    def _array(self, name: str, storage: Any, offset: Any, shape: Any, strides: Any, *rest: Any) -> Array:
        if any(isinstance(flags, dict) and flags for flags in rest[2:]):
            raise self.refuse(f"the tensor {name!r} is a lazy conjugate or negative. Save its clone().")
        kind = next((item for item in rest if isinstance(item, _Name)), storage[1]).text
        if kind not in _DTYPES:
            raise _OtherObjectError(kind.replace(" ", "."))
        if len(shape) > MAX_RANK or not all(
            type(n) is int and 0 <= n < 2**63 for n in (offset, *shape, *strides)
        ):
            raise TypeError
        if any(n > 1 and not stride for n, stride in zip(shape, strides, strict=True)) and 0 not in shape:
            raise self.refuse(f"the tensor {name!r} is an expanded view. Save it contiguous().")
        member, dtype = self._folder + "data/" + storage[2], _DTYPES[kind]
        if (offset + span(shape, strides)) * dtype.itemsize > self._archive.members[member].file_size:
            raise ValueError(f"the tensor {name!r} is larger than its storage")
        return strided(
            self._archive.stream(member), offset * dtype.itemsize, dtype, tuple(shape), tuple(strides)
        )


def _outline(data: bytes) -> Any:
    """The plain values and containers that a pickle describes, with a `_Tensor` in place of each tensor."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def pop(count: int) -> list[Any]:
        if not 0 <= count <= len(stack):
            raise IndexError
        return [stack.pop() for _ in range(count)][::-1]

    for opcode, argument, _ in pickletools.genops(data):
        match name := opcode.name:
            case "PROTO" | "FRAME" | "STOP" | "BINPERSID":  # A storage's id stands for the storage.
                pass
            case "MARK":
                marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(_Name(argument or " ".join(pop(2))))
            case "EMPTY_DICT" | "EMPTY_LIST":
                stack.append({} if name == "EMPTY_DICT" else [])
            case "APPEND" | "APPENDS":
                items = pop(1 if name == "APPEND" else len(stack) - marks.pop())
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = pop(2 if name == "SETITEM" else len(stack) - marks.pop())
                pairs = zip(items[::2], items[1::2], strict=True)
                stack[-1].update((str(key), value) for key, value in pairs if isinstance(key, str | int))
            case "REDUCE":
                stack.append(_stand_in(*pop(2)))
            case "BUILD":  # The attributes of a state_dict.
                pop(1)
            case _ if name == "TUPLE" or name in _TUPLES:
                stack.append(tuple(pop(_TUPLES[name] if name in _TUPLES else len(stack) - marks.pop())))
            case _ if name in _VALUES or name in _CONSTANTS:
                stack.append(_CONSTANTS.get(name, argument))
            case _:
                named = (item.text for item in reversed(stack) if isinstance(item, _Name))
                raise _OtherObjectError(next(named, "other Python objects").replace(" ", "."))
    return stack.pop()


def _stand_in(function: _Name, arguments: Any) -> Any:
    match function.text:
        case "torch._utils _rebuild_tensor_v2" | "torch._utils _rebuild_tensor_v3":
            return _Tensor(tuple(arguments))
        case "torch._utils _rebuild_parameter" | "torch Size":
            return arguments[0]
        case "collections OrderedDict":
            return {}
    raise _OtherObjectError(function.text.replace(" ", "."))


def _tensors(root: Any) -> Iterator[tuple[str, _Tensor]]:
    """Yield each tensor with its path, such as `train/x` or `0`.

    A container may hold itself, so no container is entered twice.
    """
    waiting, seen, count = [("", root)], set[int](), 0
    while waiting and count <= MAX_ARRAYS:
        path, value = waiting.pop()
        if isinstance(value, _Tensor):
            count += 1
            yield path, value
        elif isinstance(value, dict | list | tuple) and id(value) not in seen and len(path) <= 1024:
            seen.add(id(value))
            items = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += reversed([(f"{path}/{key}"[not path :][:2048], item) for key, item in items])
