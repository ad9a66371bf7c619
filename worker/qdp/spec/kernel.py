"""A kernel job: which outputs to compare, by what function, and where the matrix goes."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from qdp.spec.measure import MAX_SHOTS, Simulator
from qdp.spec.model import Model, refuse
from qdp.spec.output import OUTSIDE_IDENTITY, ShardSize
from qdp.spec.run import RunSettings
from qdp.spec.uri import Uri, canonical_uri

KERNEL_KIND = "QdpKernelJob"


class Kernel(Model):
    """The function of two rows that the matrix holds."""

    type: Literal["fidelity", "gaussian"] = "fidelity"
    """fidelity is |<a|b>|^2 of states or of stored features. gaussian is exp(-gamma |a - b|^2) of measurements."""
    gamma: Annotated[float, Field(gt=0)] | None = None
    """For gaussian. The default is 1."""
    shots: Annotated[int, Field(ge=1, le=MAX_SHOTS)] | None = None
    """Estimate each fidelity from this many shots. By default the values are exact."""
    seed: Annotated[int, Field(ge=0, le=2**53)] = 0
    """A value's shots depend only on this and on the value's row and column."""
    precision: Literal["double", "single"] = "double"
    """Of the products of state vectors. single is faster, but leaves eigenvalues a little below 0."""

    @model_validator(mode="after")
    def _fields_suit_type(self) -> Self:
        if self.type == "fidelity" and self.gamma is not None:
            raise refuse("gamma", "only the gaussian kernel has it. Set type: gaussian, or leave it out.")
        if self.type == "gaussian" and self.shots:
            raise refuse(
                "shots", "a gaussian kernel compares measurements, so take the shots when measuring."
            )
        if self.type == "gaussian" and self.precision == "single":
            raise refuse("precision", "a gaussian kernel is always taken in double precision. Leave it out.")
        return self

    def identity(self) -> dict[str, Any]:
        same_as_absent = {"seed": not self.shots, "gamma": self.gamma == 1}
        return {name: value for name, value in self.document().items() if not same_as_absent.get(name)}


class KernelOutput(Model):
    """Where the matrix is stored."""

    uri: Uri
    """A folder or s3://bucket/prefix that holds nothing but this job's output."""
    shard_size: ShardSize = "32Mi"
    """The most bytes in a tile of the matrix. A tile is smaller if its states are large or slow to compare."""
    mode: Literal["create", "replace"] = "create"
    """With replace, a matrix that is there is swapped for the new one if the job or its inputs differ."""


class KernelFields(Model):
    """The sections that decide a kernel job's result."""

    rows: Uri
    """The output of an encode job, whose rows are the matrix's rows. To predict, this is the test set."""
    columns: Uri | None = None
    """The output whose rows are the matrix's columns. Without it, rows are compared with themselves."""
    kernel: Kernel = Kernel()
    simulator: Simulator | None = None
    """How states are made from stored features. By default, as the job that stored the columns said."""
    output: KernelOutput

    @property
    def inputs(self) -> dict[str, str]:
        """The outputs that the job reads, by the field that names each. One named twice is listed once."""
        is_square = not self.columns or canonical_uri(self.columns) == canonical_uri(self.rows)
        return {"rows": self.rows} | ({} if is_square or not self.columns else {"columns": self.columns})

    def identity(self) -> dict[str, Any]:
        """The part of the spec that decides the result. Defaults are absent, so new fields change nothing."""
        parts = {
            **{field: canonical_uri(uri) for field, uri in self.inputs.items()},
            "kernel": self.kernel.identity(),
            "simulator": self.simulator and {"type": self.simulator.type, **self.simulator.document()},
            "output": {
                name: value for name, value in self.output.document().items() if name not in OUTSIDE_IDENTITY
            },
        }
        return {name: part for name, part in parts.items() if part}


class KernelJobSpec(RunSettings, KernelFields):
    """Which outputs to compare, where to put the matrix, and what to run it on."""


class KernelJob(Model):
    """A kernel matrix to compute from the outputs of encode jobs."""

    api_version: Literal["qdp-encode.dev/v1alpha1"]
    kind: Literal["QdpKernelJob"]
    metadata: dict[str, Any] = {}
    spec: KernelJobSpec
    status: dict[str, Any] = {}
