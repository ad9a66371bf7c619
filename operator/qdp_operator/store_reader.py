"""Reading a job's stores with the job's own Secrets. The operator lends no rights, and never writes."""

import contextlib
from dataclasses import replace
from datetime import UTC, datetime

from qdp.errors import InputError, OutputError, QdpError, StoreError
from qdp.format import keys
from qdp.format.committed import Committed
from qdp.format.reports import MAX_HEARTBEAT_BYTES, Heartbeat, ManifestSummary
from qdp.spec.job import JobSpec
from qdp.spec.job_file import AnySpec
from qdp.storage.base import MissingError
from qdp_operator.freshness import compare
from qdp_operator.kinds import can_read, input_storage
from qdp_operator.kube import Kube, KubeError
from qdp_operator.names import JobRef
from qdp_operator.objects import ObstacleError, names_objects
from qdp_operator.relay import relayed_heartbeat
from qdp_operator.settings import Settings
from qdp_operator.status import Reason
from qdp_operator.stores import JobStores
from qdp_operator.world import Question, StoreView, Trouble


def can_answer(spec: AnySpec, question: Question) -> bool:
    """Whether the operator has the means to learn anything that the question asks."""
    if question.stage == "check":
        return _has_identity(spec) or names_objects(spec)
    return can_read(spec, spec.output.uri) or bool(question.submitter)


def _has_identity(spec: AnySpec) -> bool:
    """Whether the job gives the operator a way into one of its stores."""
    own = input_storage(spec)
    return bool(spec.storage.secret_name or (own and (own.secret_name or own.anonymous)))


class StoreReader:
    def __init__(self, kube: Kube, settings: Settings) -> None:
        self._kube, self._settings = kube, settings

    def read(self, job: JobRef, spec: AnySpec, question: Question) -> StoreView:
        """Read the job's stores to answer a question. Call this only if `can_answer` is true for it."""
        view = StoreView(datetime.now(UTC), readable=can_read(spec, spec.output.uri))
        if question.submitter:
            return replace(view, heartbeat=relayed_heartbeat(self._kube, job.namespace, question.submitter))
        stores = JobStores(self._kube, self._settings, job.namespace, spec)
        try:
            return _look(view, job, spec, question, stores)
        except KubeError:
            raise
        except ObstacleError as error:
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


def _look(view: StoreView, job: JobRef, spec: AnySpec, question: Question, stores: JobStores) -> StoreView:
    open_store, output = stores.of_job(), None
    if question.stage == "check":
        stores.objects.check(spec)
        if not _has_identity(spec):
            return view
    if open_store and view.readable:
        store = open_store(spec.output.uri)
        if output := _of_this_job(Committed.find(store), spec):
            uri = spec.encoding.qasm_uri if isinstance(spec, JobSpec) else None
            is_other = bool(uri and not output.has_circuit_from(uri))
            view = replace(view, manifest=ManifestSummary.of(output), other_circuit_file=is_other)
        if question.stage == "watch":
            with contextlib.suppress(MissingError, OutputError):
                data = store.read(keys.run(job.run_id(question.attempt)), MAX_HEARTBEAT_BYTES)
                view = replace(view, heartbeat=Heartbeat.from_json(data, ""))
    # Once an attempt has run, its commit stands whatever has happened to the input since.
    if output and question.awaits_first_commit:
        return view
    if question.stage != "check":
        return _after_a_commit(view, spec, output, question, stores) if output else view
    try:
        return compare(view, spec, output, stores, question)
    except OutputError:
        # What looks like damage may be a snapshot that was just freed, after a newer one was committed.
        if output and output.at(output.number + 1):
            return view
        raise


def _of_this_job(output: Committed | None, spec: AnySpec) -> Committed | None:
    """Return the output if it has the job's identity, and None if it is absent or is to be replaced.

    Raises an OutputError for another job's output that this job may not replace.
    """
    if not output:
        return None
    output.check_kind(identity := spec.identity())
    try:
        output.check_identity(identity)
    except OutputError:
        if spec.output.mode != "replace":
            raise
        return None
    return output


def _after_a_commit(
    view: StoreView, spec: AnySpec, output: Committed, question: Question, stores: JobStores
) -> StoreView:
    """Return `view` with whether the output is current, if the output has changed or the attempt is over.

    A driver may commit and then be lost before it says so. Any other problem is left for the driver to
    report.
    """
    if output.digest != question.base_digest or question.stage == "finish":
        with contextlib.suppress(QdpError, ObstacleError):
            return replace(view, inputs_match=compare(view, spec, output, stores, question).inputs_match)
    return view
