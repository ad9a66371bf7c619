"""The Serve deployment. Each request is checked alone, and those that pass are encoded together."""

import asyncio
import contextlib
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ray import serve
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from qdp.cluster.serve import bodies
from qdp.cluster.serve.bodies import JSON, NPY
from qdp.cluster.serve.settings import Settings
from qdp.cluster.session import device_given
from qdp.dataset.reader import Dataset
from qdp.errors import InputError, SpecError
from qdp.format.committed import Committed
from qdp.results.measured import Measured
from qdp.spec.quantity import rough_size
from qdp.storage import Connection, open_store

_REQUESTS_A_BATCH = 16


def app(arguments: Mapping[str, Any]) -> serve.Application:
    """Build the application that a Serve config names as `qdp.cluster.serve:app`.

    `arguments` holds the fields of `Settings`.
    """
    return deploy(Encoder, Settings.parse(dict(arguments), at="args", snake_case=True))


def deploy(encoder: type["Encoder"], settings: Settings) -> serve.Application:
    deployment: Any = serve.deployment(
        serve.ingress()(encoder),
        name="Encoder",
        max_ongoing_requests=2 * _REQUESTS_A_BATCH,
        max_queued_requests=16 * _REQUESTS_A_BATCH,
        ray_actor_options={"num_gpus": 1} if settings.device == "cuda" else {},
    )
    application: serve.Application = deployment.bind(settings)
    return application


def open_output(settings: Settings) -> Committed:
    connection = Connection(settings.storage.endpoint, settings.storage.region).overridden_by_environment()
    output = Committed.require(open_store(settings.uri, connection))
    if (size := output.manifest.result.row_bytes) > settings.max_response_size:
        what = "row" if output.manifest.columns else "state"
        raise SpecError(f"maxResponseSize: one {what} alone takes {rough_size(size)}. Raise it.")
    return output


class Encoder:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._dataset = Dataset(open_output(settings), str(device_given(settings.device)))
        self._manifest, self._preparer = self._dataset.manifest, self._dataset.preparer
        self._observables = self._dataset.observables or []
        #: One request is simulated at a time, on all cores, since each may need the memory of a whole state.
        self._measuring = threading.Lock()
        # The plan is read and the kernels are compiled before the replica counts as ready.
        steps, width = self._preparer.fitted, self._preparer.width
        with contextlib.suppress(InputError):  # For a circuit, any row may be a bad one.
            self._encode([np.ones((1, steps[-1].width_out if steps else width or 1))])

    def __serve_build_asgi_app__(self) -> Starlette:
        encode = [Route(path, self._answer, methods=["POST"]) for path in ("/encode", "/encode/")]
        refusals = dict.fromkeys((HTTPException, InputError, SpecError, ClientDisconnect), _refusal)
        return Starlette(routes=[Route("/", self._describe), *encode], exception_handlers=refusals)

    async def _answer(self, request: Request) -> Response:
        body = await self._body(request)
        given = bodies.kind_of(body, request.headers.get("content-type", ""))
        accepted = [kind for kind in (JSON, NPY) if kind in request.headers.get("accept", "")]
        wanted = accepted[0] if len(accepted) == 1 else given
        features = await asyncio.to_thread(self._prepare, body, given, wanted)
        headers = {"Qdp-Manifest": self._dataset.output.digest}
        if isinstance(result := self._dataset.result, Measured):
            # Requests for measurements are not batched, since a row's shots depend on its place in its
            # request, and simulating may yet find a bad row.
            content, headers["Qdp-Truncation"] = await asyncio.to_thread(
                self._measure, result, features, wanted
            )
        else:
            content = await asyncio.to_thread(bodies.render, await self.encode_together(features), wanted)
        return Response(content, media_type=wanted, headers=headers)

    def _measure(self, result: Measured, features: NDArray[Any], wanted: str) -> tuple[bytes, str]:
        """Measure the rows. Returns the response's body, and the largest bound on the error of truncation."""
        device = self._dataset.device
        with self._measuring:
            values, bounds = result.with_bounds(device.put(features), device)
        content = bodies.render_measurements(device.fetch(values), self._observables, bounds, wanted)
        return content, repr(float(bounds.max()))

    async def _body(self, request: Request) -> bytes:
        limit, body = self._settings.max_request_size, bytearray()
        too_large = HTTPException(
            413, f"The body is larger than {limit:,} bytes (maxRequestSize). Send fewer rows."
        )
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        # A replica takes only so many requests at once, so stalled uploads would shut out all others.
        try:
            async with asyncio.timeout(seconds := self._settings.max_read_seconds):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > limit:
                        raise too_large
        except TimeoutError:
            raise HTTPException(
                408,
                f"The body did not arrive within {seconds:g} s (maxReadSeconds). Send it again.",
                {"Connection": "close"},
            ) from None
        return bytes(body)

    def _prepare(self, body: bytes, given: str, wanted: str) -> NDArray[Any]:
        settings, states = self._settings, self._manifest.result
        features = self._preparer.prepare(bodies.parse(body, given, settings.max_rows))
        size = bodies.response_size(len(features) * states.width, np.dtype(states.dtype), wanted)
        if size > settings.max_response_size:
            advice = f", or ask for .npy with `Accept: {NPY}`" if wanted == JSON else ""
            raise HTTPException(
                413,
                f"The {'measurements' if self._observables else 'states'} would take up to {size:,} bytes, and the "
                f"limit is {settings.max_response_size:,} (maxResponseSize). Send fewer rows{advice}.",
            )
        return features

    @serve.batch(max_batch_size=_REQUESTS_A_BATCH, batch_wait_timeout_s=0.001)
    async def encode_together(self, requests: list[NDArray[Any]]) -> list[NDArray[Any]]:
        return await asyncio.to_thread(self._encode, requests)

    def _encode(self, requests: list[NDArray[Any]]) -> list[NDArray[Any]]:
        # If real rows were joined with complex ones, they would be summed in another order, and could differ
        # in a last bit.
        if len({(rows.dtype, rows.shape[1]) for rows in requests}) > 1:
            return [self._encode([rows])[0] for rows in requests]
        device = self._dataset.device
        states = device.fetch(self._dataset.result.compute(device.put(np.concatenate(requests)), device))
        return np.split(states, np.cumsum([len(rows) for rows in requests[:-1]], dtype=int))

    async def _describe(self, request: Request) -> Response:
        settings, layout = self._settings, self._preparer.layout
        description = {
            "manifest": self._dataset.output.digest,
            "features": [feature.name for feature in layout.features if feature.name] if layout else [],
            "width": self._preparer.width,
            "preprocess": [step.type for step in self._preparer.fitted],
            "encoding": self._manifest.spec["encoding"],
            "qubits": self._manifest.qubits,
            "dtype": self._manifest.dtype,
            "maxRows": settings.max_rows,
            "maxRequestSize": settings.max_request_size,
            "maxResponseSize": settings.max_response_size,
            "maxReadSeconds": settings.max_read_seconds,
        }
        if self._observables:
            description |= {"measure": self._manifest.spec["measure"], "observables": self._observables}
        return JSONResponse(description)


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = "There is only GET / and POST /encode." if error.status_code in (404, 405) else error.detail
        return JSONResponse({"error": message}, error.status_code, error.headers)
    if isinstance(error, ClientDisconnect):
        return JSONResponse({"error": "The request broke off."}, 400)
    return JSONResponse({"error": str(error)}, 422)
