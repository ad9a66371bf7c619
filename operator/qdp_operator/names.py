"""The names and labels of a job's children."""

import hashlib
import re
from dataclasses import dataclass
from typing import NamedTuple

from qdp.spec.job import GROUP
from qdp_operator.kinds import ENCODE, Kind

#: This label selects a job's children by its UID. The job's name would not do, since names are reused, and
#: may be too long for a label.
JOB_LABEL = f"{GROUP}/job-uid"
JOB_ANNOTATION = f"{GROUP}/job"
#: The kind of a child's job. The children that an earlier release made lack it, and belong to encode jobs.
KIND_ANNOTATION = f"{GROUP}/job-kind"
#: A user sets this annotation on a job. Each new value asks for a run.
RUN_ANNOTATION = f"{GROUP}/run"
RAY_JOB_LABEL = f"{GROUP}/ray-job"
ROLE_LABEL = f"{GROUP}/role"
#: A Secret is used only if this label on it is "true".
STORAGE_LABEL = f"{GROUP}/storage"


class Key(NamedTuple):
    """Where a job is found. Jobs of different kinds may have the same name."""

    namespace: str
    name: str
    kind: str

    @property
    def log_fields(self) -> dict[str, str]:
        return {"namespace": self.namespace, "job": self.name, "kind": self.kind}


@dataclass(frozen=True)
class JobRef:
    namespace: str
    name: str
    uid: str
    kind: Kind = ENCODE

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name, self.kind.name)

    @property
    def annotations(self) -> dict[str, str]:
        """The annotations that lead from a child back to its job."""
        return {JOB_ANNOTATION: self.name, KIND_ANNOTATION: self.kind.name}

    @property
    def stem(self) -> str:
        return self._name("")

    def ray_job(self, attempt: int) -> str:
        return self._name(f"-{attempt}")

    def _name(self, suffix: str) -> str:
        """Return a child's name, which is a DNS-1035 label within KubeRay's limit of 47 characters.

        From attempt 100,000 on, the job's name is cut shorter to make room for the suffix.
        """
        room = min(32, 38 - len(suffix))
        slug = re.sub("^(?=[0-9])", "q", self.name.replace(".", "-"))[:room].rstrip("-")
        return f"{slug}-{_digest(self.uid)[:8]}{suffix}"

    def run_id(self, attempt: int) -> str:
        return _digest(f"{self.uid}/{attempt}")[:32]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
