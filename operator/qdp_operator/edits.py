"""Telling what an edit has changed, by the digests that the status keeps of each part of the spec."""

from qdp.document import digest_of
from qdp.spec.job import JobSpec
from qdp.spec.job_file import AnySpec
from qdp_operator.kinds import input_storage, location, places
from qdp_operator.status import SpecDigests

#: Only the operator acts on these fields, so an edit of them restarts nothing.
_UNSEEN_BY_PODS = (
    "suspend",
    "backoffLimit",
    "activeDeadlineSeconds",
    "ttlSecondsAfterFinished",
    "schedule",
    "timeZone",
)


def digests_of(spec: AnySpec | str) -> SpecDigests:
    if isinstance(spec, str):
        return SpecDigests(result="", pods="", schedule="")
    document, own_store = spec.document(), input_storage(spec)
    # The same URI is another place at another endpoint, or on another claim.
    where = {field: location(document, uri) for field, uri in places(spec).items()}
    if isinstance(spec, JobSpec) and own_store:
        where["input.uri"] = location(document | {"storage": own_store.document()}, spec.input.uri)
    return SpecDigests(
        result=_short([spec.identity(), spec.output.mode, where]),
        pods=_short({name: value for name, value in document.items() if name not in _UNSEEN_BY_PODS}),
        schedule=_short([spec.schedule, spec.time_zone]),
    )


def _short(value: object) -> str:
    return digest_of(value)[:16]
