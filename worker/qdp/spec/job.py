"""A job: what to read, how to encode it, where to write it, and what to run it on."""

import os
from typing import Any, Literal, Self

from pydantic import model_validator

from qdp.errors import SpecError, suggest
from qdp.spec.encoding import Encoding
from qdp.spec.input import Input
from qdp.spec.measure import Measure, Simulator
from qdp.spec.methods import BEYOND_STATES, MAX_QUBITS, Dtype, real_dtype
from qdp.spec.model import Model, refuse
from qdp.spec.output import OUTSIDE_IDENTITY, Output
from qdp.spec.preprocess import Preprocess
from qdp.spec.run import RunSettings
from qdp.spec.storage import Storage
from qdp.spec.uri import canonical_uri

GROUP, VERSION, KIND = "qdp-encode.dev", "v1alpha1", "QdpEncodeJob"
API_VERSION = f"{GROUP}/{VERSION}"


class EncodeFields(Model):
    """The sections that decide an encode job's result."""

    input: Input
    preprocess: Preprocess = Preprocess()
    encoding: Encoding
    measure: Measure | None = None
    simulator: Simulator = Simulator()
    output: Output

    @model_validator(mode="after")
    def _output_suits_result(self) -> Self:
        if self.measure and self.output.store == "features":
            raise refuse(
                "output.store", "with measure, the output holds the measurements. Leave one of them out."
            )
        if not self.measure and (fault := self.encoding.dtype_fault(self.output.dtype)):
            raise refuse("output.dtype", fault)
        if self.stores_states and (qubits := self.encoding.qubits or 0) > MAX_QUBITS:
            raise refuse("encoding.qubits", f"it is {qubits:,}. {BEYOND_STATES}")
        if self.stores_states and self.simulator.type == "mps":
            raise refuse(
                "simulator.type", "matrix product states are never stored. Add measure or store: features."
            )
        return self

    @property
    def stores_states(self) -> bool:
        return not self.measure and self.output.store == "states"

    @property
    def dtype(self) -> Dtype:
        """The type of the values that a reader gets. Measurements are real, in `output.dtype`'s precision."""
        return real_dtype(self.output.dtype) if self.measure else self.output.dtype

    def identity(self) -> dict[str, Any]:
        """The part of the spec that decides the result. Defaults are absent, so new fields change nothing."""
        output = {
            name: value for name, value in self.output.document().items() if name not in OUTSIDE_IDENTITY
        }
        if self.measure and output.pop("dtype", None) and self.dtype == "float64":
            output["dtype"] = self.dtype
        parts = {
            "input": self.input.identity(),
            "preprocess": self.preprocess.document(),
            "encoding": self.encoding.identity(),
            "measure": self.measure and self.measure.identity(),
            "simulator": None if self.stores_states else self.simulator.document(),
            "output": output,
        }
        return {name: part for name, part in parts.items() if part}


class JobSpec(RunSettings, EncodeFields):
    """What to encode, where to put it, and what to run it on."""

    @classmethod
    def from_fields(cls, input: dict[str, Any], output: str | os.PathLike[str], **fields: Any) -> Self:
        """Makes a spec from keyword arguments, which are the fields of all its sections side by side."""
        document: dict[str, Any] = {"input": dict(input), "output": {"uri": output}}
        models: list[type[Model]] = [Input, Encoding, Output, Storage]
        places = {
            name: document.setdefault(m.__name__.lower(), {}) for m in models for name in m.model_fields
        }
        whole = "preprocess", "measure", "simulator", "shard_retries", "shard_timeout_seconds"
        places |= dict.fromkeys(whole, document)
        del places["uri"]
        for name, value in fields.items():
            if name not in places:
                raise SpecError(f"{name}: unknown keyword. {suggest(name, places)}")
            listed = [value] if name in ("features", "keep") and isinstance(value, str) else value
            places[name][name] = list(listed) if isinstance(listed, tuple) else listed
        return cls.parse(document, snake_case=True)

    def anchored(self) -> Self:
        """A copy of the spec with absolute paths, for a process that has another working folder."""
        fields, places = {}, {"input": "uri", "preprocess": "source", "encoding": "qasm_uri", "output": "uri"}
        for name, field in places.items():
            uri = getattr(section := getattr(self, name), field)
            fields[name] = section.model_copy(update={field: uri and canonical_uri(uri)})
        return self.model_copy(update=fields)


class Job(Model):
    """A data set to encode into quantum states."""

    api_version: Literal["qdp-encode.dev/v1alpha1"]
    kind: Literal["QdpEncodeJob"]
    metadata: dict[str, Any] = {}
    spec: JobSpec
    status: dict[str, Any] = {}
