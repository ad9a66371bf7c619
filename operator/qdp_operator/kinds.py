"""The two kinds of job, and the places that a spec of either kind names."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from qdp.spec.job import KIND, Job, JobSpec
from qdp.spec.job_file import AnySpec
from qdp.spec.kernel import KERNEL_KIND, KernelJob, KernelJobSpec
from qdp.spec.storage import InputStorage
from qdp.spec.uri import S3, canonical_uri


@dataclass(frozen=True)
class Kind:
    name: str
    plural: str
    short_name: str
    document: type[Job | KernelJob]
    spec: type[AnySpec]


ENCODE = Kind(KIND, "qdpencodejobs", "qej", Job, JobSpec)
KERNEL = Kind(KERNEL_KIND, "qdpkerneljobs", "qkj", KernelJob, KernelJobSpec)
KINDS = {kind.name: kind for kind in (ENCODE, KERNEL)}


def upstream_outputs(spec: AnySpec) -> dict[str, str]:
    """The outputs of other jobs that this job reads, by the field that names each."""
    if isinstance(spec, KernelJobSpec):
        return spec.inputs
    return {"preprocess.from": spec.preprocess.source} if spec.preprocess.source else {}


def places(spec: AnySpec) -> dict[str, str]:
    """Every URI in the spec, by its field."""
    if isinstance(spec, KernelJobSpec):
        return spec.inputs | {"output.uri": spec.output.uri}
    named = {
        "input.uri": spec.input.uri,
        "preprocess.from": spec.preprocess.source,
        "encoding.qasmUri": spec.encoding.qasm_uri,
        "output.uri": spec.output.uri,
    }
    return {field: uri for field, uri in named.items() if uri}


def input_storage(spec: AnySpec) -> InputStorage | None:
    """Return the `input.storage` section, if there is one. Only an encode job's input can have its own."""
    return spec.input.storage if isinstance(spec, JobSpec) else None


def can_read(spec: AnySpec, output_uri: str) -> bool:
    """Whether the operator has the means to read an output that the job writes or reads."""
    return bool(spec.storage.secret_name) and output_uri.startswith(S3)


class Location(NamedTuple):
    """A place in a store.

    It is equal for jobs that mean the same place, even if they mount its claim at different paths.
    """

    endpoint_or_claim: str
    path: str


def location(spec: Mapping[str, Any], uri: str) -> Location:
    """Return the place that `uri` means in a spec.

    The spec is plain JSON, since a job that our model refuses is still the one that should make its output.
    """
    if uri.startswith(S3):
        return Location(spec.get("storage", {}).get("endpoint", "").rstrip("/"), canonical_uri(uri))
    path = f"{posixpath.normpath(uri)}/"
    claims = {f"{volume['mountPath']}/": volume["claimName"] for volume in spec.get("volumes", ())}
    mount = max(filter(path.startswith, claims), key=len, default="")
    return Location(claims.get(mount, ""), path.removeprefix(mount))
