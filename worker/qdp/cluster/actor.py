"""A Ray actor for a program of the user's own, which sends it batches and gets their states."""

import asyncio
import functools
from collections.abc import Mapping
from typing import Any

import ray

from qdp.api.arrays import ArrayEncoder
from qdp.cluster.session import device_given
from qdp.devices import DeviceChoice
from qdp.maps import Circuit


@ray.remote(max_restarts=0)
class QdpWorkerActor:
    """An actor that encodes batches, and makes its engine once.

    Start one for each GPU, or for each share of a node's cores.
    """

    def __init__(
        self, job: Mapping[str, Any] | Circuit, device: DeviceChoice = "auto", dtype: str = "complex64"
    ) -> None:
        """`job` is a job's encoding, such as {"method": "angle"}, or a `qdp.Circuit`."""
        # The encoder is made on first use. An error here would reach the caller only as a traceback's text.
        self._encoder = functools.cache(lambda: ArrayEncoder(job, dtype, device_given(device)))

    async def encode_batch(self, batch: Any) -> Any:
        """Return the states of a NumPy array or a PyTorch tensor.

        Unlike a job's states, these go through Ray's object store.
        """
        return await asyncio.to_thread(self._encoder().encode_batch, batch)
