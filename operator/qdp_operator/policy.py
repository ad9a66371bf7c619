"""What the administrator lets the jobs of each namespace use."""

from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, Field

from qdp.errors import abridge
from qdp.spec.job_file import AnySpec
from qdp.spec.model import Model
from qdp.spec.object_names import ObjectName
from qdp.spec.storage import ENDPOINT_PATTERN
from qdp_operator.uses import AWS, Use, What, uses

_Endpoint = Annotated[
    str, Field(pattern=f"^{AWS}$|{ENDPOINT_PATTERN}"), AfterValidator(lambda url: url.rstrip("/"))
]
_LISTS = {
    What.SERVICE_ACCOUNT: "service_accounts",
    What.IMAGE: "images",
    What.PRIORITY_CLASS: "priority_classes",
    What.SECRET: "secrets",
    What.CONFIG_MAP: "config_maps",
    What.VOLUME_CLAIM: "volume_claims",
    What.CSI_DRIVER: "csi_drivers",
    What.ENDPOINT: "endpoints",
}


class Rules(Model):
    """Each list holds the names that are allowed, in which `*` matches any text. An absent list allows all."""

    service_accounts: list[str] | None = None
    images: list[str] | None = None
    priority_classes: list[str] | None = None
    secrets: list[str] | None = None
    config_maps: list[str] | None = None
    volume_claims: list[str] | None = None
    #: A driver can fetch secrets from outside the cluster, so none is allowed unless it is listed.
    csi_drivers: list[str] = []
    #: Endpoints are whole URLs and not patterns, since the operator sends requests to them.
    endpoints: list[_Endpoint] | None = None
    autoscaling: bool = True

    def objection(self, use: Use) -> str | None:
        if use.what is What.AUTOSCALING:
            return None if self.autoscaling else "autoscaling is not allowed."
        if use.what is What.TOKEN:
            # With any account's token, a pod could read the Secrets that have no label.
            refusal = "a pod gets a Kubernetes token only where the policy lists serviceAccounts."
            return refusal if self.service_accounts is None else None
        allowed: list[str] | None = getattr(self, field := _LISTS[use.what])
        matches = str.__eq__ if use.what is What.ENDPOINT else fnmatchcase
        if allowed is None or any(matches(use.name, pattern) for pattern in allowed):
            return None
        key = Rules.model_fields[field].alias
        return f"the {use.what.value} {use.name!r} is not among its {key} ({abridge(allowed) or 'none'})."


class Policy(Rules):
    #: The rules of single namespaces. Each key that a namespace sets replaces that key of the general rules.
    namespaces: dict[ObjectName, Rules] = {}

    def of(self, namespace: str) -> Rules:
        if not (own := self.namespaces.get(namespace)):
            return self
        return self.model_copy(update={name: getattr(own, name) for name in own.model_fields_set})

    def denial(self, namespace: str, spec: AnySpec, default_image: str) -> str | None:
        """Return why the job may have no pods, naming every field at fault, or None if it is allowed."""
        rules = self.of(namespace)
        faults = [
            f"{use.field}: {objection}"
            for use in uses(spec)
            if (use.what, use.name) != (What.IMAGE, default_image) and (objection := rules.objection(use))
        ]
        if not faults:
            return None
        return (
            f"The administrator's policy for the namespace {namespace!r} denies this job. {' '.join(faults)}"
        )
