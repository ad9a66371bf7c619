"""Our errors in the form in which a program that was written for Apache Mahout QDP catches them."""

import contextlib
from collections.abc import Iterator

from qdp.errors import CallError, CapacityError, InputError, QdpError, SpecError, StoreError
from qdp.storage.listing import NoInputError


class EngineSpecError(SpecError, RuntimeError):
    pass


class EngineCallError(CallError, RuntimeError):
    pass


class EngineInputError(InputError, RuntimeError):
    pass


class EngineFileNotFoundError(EngineInputError, FileNotFoundError):
    """Mahout's engine raises a RuntimeError for a missing file, and its loader a FileNotFoundError."""


class EngineCapacityError(CapacityError, RuntimeError):
    pass


class EngineStoreError(StoreError, RuntimeError):
    pass


#: A subclass comes before its base. A DeviceError is a RuntimeError already.
_COUNTERPARTS: dict[type[QdpError], type[QdpError]] = {
    CallError: EngineCallError,
    SpecError: EngineSpecError,
    NoInputError: EngineFileNotFoundError,
    InputError: EngineInputError,
    CapacityError: EngineCapacityError,
    StoreError: EngineStoreError,
}


@contextlib.contextmanager
def as_runtime_errors() -> Iterator[None]:
    """Raise each of our errors again as a subclass that is also a RuntimeError, with the same message."""
    try:
        yield
    except RuntimeError:
        raise
    except tuple(_COUNTERPARTS) as error:
        kind = next(counterpart for ours, counterpart in _COUNTERPARTS.items() if isinstance(error, ours))
        raise kind(*error.args).with_traceback(error.__traceback__) from error.__cause__
