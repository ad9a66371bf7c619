"""How long to wait: before trying again, and for a shard."""

import logging
import random
from collections.abc import Callable
from typing import Any, TypeVar

import tenacity

from qdp.storage.base import UnavailableError

log = logging.getLogger(__name__)
T = TypeVar("T")

FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0
_LEAST_DEADLINE = 300.0
#: Until some shard has been timed, a shard is given as long as it would take at this rate.
_SLOWEST_BYTES_PER_SECOND = 256 << 10


def backoff(failures: int) -> float:
    """Return the seconds to wait after so many failures.

    The wait is a little random, so that the workers do not all return to a store at once.
    """
    return min(LONGEST_WAIT, FIRST_WAIT * 2.0 ** min(failures - 1, 32)) * random.uniform(1, 1.25)


def retry_call(call: Callable[[], T], retries: int) -> T:
    """Call again while the store is unavailable. The call must be safe to repeat."""

    def warn(state: Any) -> None:
        log.warning("Trying again in %.0f s: %s", state.upcoming_sleep, state.outcome.exception())

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(UnavailableError),
        stop=tenacity.stop_after_attempt(retries + 1),
        wait=lambda state: backoff(state.attempt_number),
        before_sleep=warn,
        reraise=True,
    )(call)


class Deadline:
    """The seconds that a shard may take.

    Unless the job sets them, they follow from the slowest shard that has finished.
    """

    def __init__(self, fixed: int | None, shard_bytes: int) -> None:
        self._fixed, self._untimed = fixed, shard_bytes / _SLOWEST_BYTES_PER_SECOND
        self._slowest = 0.0

    def record(self, seconds: float) -> None:
        self._slowest = max(self._slowest, seconds)

    def after(self, failures: int) -> float:
        """Return the seconds allowed after so many failures.

        A deadline that we guessed doubles with each failure, in case the shard or its worker is only slow.
        """
        guess = max(_LEAST_DEADLINE, 10 * self._slowest or self._untimed)
        return self._fixed or guess * 2.0 ** min(failures, 8)
