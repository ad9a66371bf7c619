"""How a job reaches S3."""

import re
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from qdp.spec.model import Model, refuse
from qdp.spec.object_names import DataKey, ObjectName

ENDPOINT_PATTERN = r"^https?://[-A-Za-z0-9_.:\[\]]+(/[-A-Za-z0-9_./]*)?$"
#: The prefix that AWS's variables, such as AWS_ACCESS_KEY_ID, take for an input that has its own store.
INPUT_PREFIX = "QDP_INPUT_"
KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
CA_VARIABLE = "AWS_CA_BUNDLE"


def _endpoint(value: object) -> object:
    # The value is left out of the message, since a common mistake is to put a password in it.
    if isinstance(value, str) and not re.fullmatch(ENDPOINT_PATTERN, value):
        raise ValueError("should be a URL such as http://minio.minio:9000, with no credentials in it.")
    return value


class SecretKeys(Model):
    """The names of the Secret's keys, where they are not AWS's."""

    access_key_id: DataKey = KEY_VARIABLES[0]
    """The key that holds the access key ID. By default, AWS_ACCESS_KEY_ID."""
    secret_access_key: DataKey = KEY_VARIABLES[1]
    """The key that holds the secret access key. By default, AWS_SECRET_ACCESS_KEY."""
    session_token: DataKey = KEY_VARIABLES[2]
    """The key that holds a session token, if there is one. By default, AWS_SESSION_TOKEN."""


class CaConfigMap(Model):
    """The certificate authorities that the pods and the operator trust for this store, in place of the public ones."""

    name: ObjectName
    """A ConfigMap in the job's namespace."""
    key: DataKey = "ca.crt"
    """Its key that holds the certificates, as PEM. By default, ca.crt."""


class Storage(Model):
    """How to reach S3. Without it, the AWS defaults apply."""

    endpoint: (
        Annotated[str, Field(max_length=256, pattern=ENDPOINT_PATTERN), BeforeValidator(_endpoint)] | None
    ) = None
    """The URL of an S3-compatible store such as MinIO."""
    region: Annotated[str, Field(max_length=32, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")] | None = None
    """The buckets' region."""
    secret_name: ObjectName | None = None
    """A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, labelled qdp-encode.dev/storage=true."""
    secret_keys: SecretKeys = SecretKeys()
    ca_config_map: CaConfigMap | None = None

    @model_validator(mode="after")
    def _has_a_secret_for_its_keys(self) -> Self:
        if self.secret_keys != SecretKeys() and not self.secret_name:
            raise refuse("secretKeys", "needs a secretName.")
        return self

    def as_pods_see_it(self) -> Self:
        """A copy without the fields that the operator turns into variables and an older image refuses."""
        return self.model_copy(update={"secret_keys": SecretKeys(), "ca_config_map": None})


class InputStorage(Storage):
    """How to reach an input that is in another store than the output. Without an endpoint, that is AWS S3."""

    anonymous: bool = False
    """Read a public bucket with no credentials."""

    @model_validator(mode="after")
    def _has_one_identity(self) -> Self:
        if self.anonymous and self.secret_name:
            raise refuse("anonymous", "an anonymous input takes no secretName.")
        return self
