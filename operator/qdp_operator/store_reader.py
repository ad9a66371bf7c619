"""Reading a job's stores with the job's own Secrets. The operator lends no rights, and never writes."""

import base64
import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeAlias

from qdp.errors import InputError, OutputError, StoreError
from qdp.format import keys
from qdp.format.committed import Committed
from qdp.format.reports import Heartbeat, ManifestSummary
from qdp.format.reuse import check_same_fit, fitted_source
from qdp.format.sides import check_same_sides
from qdp.spec.job import JobSpec
from qdp.spec.job_file import AnySpec
from qdp.spec.kernel import KernelJobSpec
from qdp.spec.storage import Storage
from qdp.spec.uri import S3, canonical_uri
from qdp.storage.base import MissingError, Store
from qdp.storage.guarded import MAX_REPLY_BYTES
from qdp.storage.listing import NoInputError, list_wanted
from qdp.storage.s3 import S3Store
from qdp.storage.s3_clients import guarded_client
from qdp_operator.kinds import can_read, input_storage
from qdp_operator.kube import Kube, KubeError
from qdp_operator.names import STORAGE_LABEL, JobRef
from qdp_operator.settings import Settings
from qdp_operator.status import Reason
from qdp_operator.world import Question, StoreView, Trouble

#: An input or an output with more pages than this, of 1,000 objects each, is left to the driver.
MAX_PAGES = 10
_MAX_HEARTBEAT_BYTES = 16 << 10
SECRET_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")

_Keys: TypeAlias = tuple[str, str, str | None]
_Opener: TypeAlias = Callable[[str], Store]


class _ObstacleError(Exception):
    pass


class _TooManyError(Exception):
    pass


class _BoundedStore(S3Store):
    def _pages(self, prefix: str) -> Iterator[Any]:
        for count, page in enumerate(super()._pages(prefix)):
            if count == MAX_PAGES:
                raise _TooManyError
            yield page


def can_check(spec: AnySpec) -> bool:
    """Whether the operator has the means to read any of the job's stores."""
    return bool(spec.storage.secret_name) or _input_has_own_identity(spec)


def _input_has_own_identity(spec: AnySpec) -> bool:
    storage = input_storage(spec)
    return storage is not None and bool(storage.secret_name or storage.anonymous)


class StoreReader:
    def __init__(self, kube: Kube, settings: Settings) -> None:
        self._kube, self._settings = kube, settings

    def read(self, job: JobRef, spec: AnySpec, question: Question) -> StoreView:
        """For a job that `can_check` holds for."""
        view = StoreView(datetime.now(UTC), readable=can_read(spec, spec.output.uri))
        stores = _Stores(self._kube, self._settings, job.namespace, spec)
        try:
            return _look(view, job, spec, question, stores)
        except KubeError:
            raise
        except _ObstacleError as error:
            return replace(view, obstacle=Trouble(*error.args))
        except InputError as error:
            return replace(view, obstacle=Trouble(Reason.INPUT_MISSING, stores.without_keys(error)))
        except OutputError as error:
            return replace(view, conflict=stores.without_keys(error))
        except Exception as error:  # A store can send anything, and the client's parser raises what it likes.
            said = (
                stores.without_keys(error)
                if isinstance(error, StoreError)
                else f"The store's reply makes no sense ({type(error).__name__})."
            )
            return replace(view, obstacle=Trouble(Reason.STORE_UNAVAILABLE, said))


class _Stores:
    """Opens a job's stores, after checking their endpoints and Secrets."""

    def __init__(self, kube: Kube, settings: Settings, namespace: str, spec: AnySpec) -> None:
        self._kube, self._settings, self._namespace, self._spec = kube, settings, namespace, spec
        self._secrets: dict[str, _Keys] = {}

    def of_job(self) -> _Opener | None:
        """None if the job names no Secret."""
        storage = self._spec.storage
        return self._opener(storage, storage.secret_name) if storage.secret_name else None

    def of_input(self) -> _Opener | None:
        """For an input that has a store of its own."""
        storage = input_storage(self._spec)
        if not storage:
            return None
        return self._opener(
            storage, None if storage.anonymous else storage.secret_name or self._spec.storage.secret_name
        )

    def without_keys(self, error: Exception) -> str:
        """A store's error may quote the request. Whole words only, as a key may be as plain as `minio`."""
        message = str(error)
        for value in filter(None, itertools.chain(*self._secrets.values())):
            message = re.sub(rf"(?<![\w.-])(?<!//){re.escape(value)}(?![\w-])", "[hidden]", message)
        return message

    def _opener(self, storage: Storage, secret_name: str | None) -> _Opener:
        if not self._settings.allows(storage.endpoint):
            message = (
                f"The operator may not read {storage.endpoint}. An administrator can allow it, with the chart's "
                "storage.allowedEndpoints or with --allow-endpoint."
            )
            raise _ObstacleError(Reason.ENDPOINT_NOT_ALLOWED, message)
        if secret_name and secret_name not in self._secrets:
            self._secrets[secret_name] = self._read_secret(self._namespace, secret_name)
        secret = self._secrets[secret_name] if secret_name else None
        client = guarded_client(storage.endpoint, storage.region, secret, self._settings.store_seconds)
        return lambda uri: _BoundedStore(canonical_uri(uri), lambda: client)

    def _read_secret(self, namespace: str, name: str) -> _Keys:
        secret = self._kube.secret(namespace, name)
        if not secret:
            raise _ObstacleError(
                Reason.SECRET_MISSING, f"Waiting for the Secret {name!r} in the namespace {namespace!r}."
            )
        if secret["metadata"].get("labels", {}).get(STORAGE_LABEL) != "true":
            command = f"kubectl -n {namespace} label secret {name} {STORAGE_LABEL}=true"
            message = f"The Secret is not marked for jobs to use: {command}"
            raise _ObstacleError(Reason.SECRET_NOT_LABELLED, message)
        values = [
            base64.b64decode(secret.get("data", {}).get(key, "")).decode("latin-1") for key in SECRET_KEYS
        ]
        for key, value in zip(SECRET_KEYS, values, strict=True):
            if not value and key != SECRET_KEYS[-1]:
                raise _ObstacleError(Reason.SECRET_INVALID, f"The Secret {name!r} has no {key}.")
            if not re.fullmatch("[ -~]*", value):
                message = (
                    f"{key} in the Secret {name!r} has a newline or another character that a key cannot have."
                )
                raise _ObstacleError(Reason.SECRET_INVALID, message)
        return values[0], values[1], values[2] or None


def _look(view: StoreView, job: JobRef, spec: AnySpec, question: Question, stores: _Stores) -> StoreView:
    open_store, output = stores.of_job(), None
    if open_store and view.readable:
        store = open_store(spec.output.uri)
        if output := Committed.find(store):
            output.check_identity(spec.identity())
            uri = spec.encoding.qasm_uri if isinstance(spec, JobSpec) else None
            is_other = bool(uri and not output.has_circuit_from(uri))
            view = replace(view, manifest=ManifestSummary.of(output), other_circuit_file=is_other)
        if question.stage == "watch":
            with contextlib.suppress(MissingError, OutputError):
                data = store.read(keys.run(job.run_id(question.attempt)), _MAX_HEARTBEAT_BYTES)
                return replace(view, heartbeat=Heartbeat.from_json(data, ""))
    # Once an attempt has run, its commit stands whatever has happened to the input since.
    if question.stage != "check" or (output and question.attempt):
        return view
    if isinstance(spec, KernelJobSpec):
        assert open_store
        return _look_at_sides(view, spec, output, open_store)
    open_input = stores.of_input() or open_store
    with contextlib.suppress(_TooManyError):
        if output:
            assert open_store
            assert open_input
            return replace(view, inputs_match=_is_current(output, spec, open_store, open_input))
        if open_store and (spec.preprocess.source or "").startswith(S3):
            fitted_source(spec, open_store)
        if open_input and spec.input.uri.startswith(S3):
            list_wanted(spec.input, open_input).require_files(spec.input)
    return view


def _look_at_sides(
    view: StoreView, spec: KernelJobSpec, output: Committed | None, open_store: _Opener
) -> StoreView:
    """An OutputError if a matrix that was there before the job has lost files, or is of other snapshots."""
    found: dict[str, Committed | None] = {}
    for field, uri in spec.inputs.items():
        try:
            if can_read(spec, uri):
                found[field] = Committed.find(open_store(uri))
        except OutputError as error:  # It is no conflict of this job's output.
            raise InputError(f"{field}: {error}") from None
    view = replace(view, absent_inputs=tuple(field for field, side in found.items() if not side))
    if output:
        check_same_sides(output, {field: side for field, side in found.items() if side})
        with contextlib.suppress(_TooManyError):
            _check_present(output)
            return replace(view, inputs_match=found.keys() == spec.inputs.keys())
    return view


def _is_current(output: Committed, spec: JobSpec, open_store: _Opener, open_input: _Opener) -> bool:
    """For an output that was there before the job. False where only the driver can tell.

    An OutputError if files of the output are lost, or if it was made from other input than is there now.
    """
    _check_present(output)
    if not (spec.input.uri.startswith(S3) and (spec.preprocess.source or S3).startswith(S3)):
        return False
    if spec.encoding.qasm_uri:  # The file may have changed, and the operator never reads it.
        return False
    check_same_fit(output, fitted_source(spec, open_store))
    try:
        listing = list_wanted(spec.input, open_input).require_files(spec.input)
    except NoInputError:  # Raw data is often left to expire once it has been encoded.
        return True
    if listing.ruled_out and listing.digest != output.manifest.inputs_digest:
        return False  # The files may have a column of a key's name, which only the driver can see.
    output.check_inputs(listing)
    return True


def _check_present(output: Committed) -> None:
    index = output.store.stat(output.manifest.shard_index.path)
    if index and index.size > MAX_REPLY_BYTES:
        raise _TooManyError
    output.check_present()
