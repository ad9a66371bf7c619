"""The CustomResourceDefinitions, made from the job models and the status model."""

from pydantic import BaseModel

from qdp.spec.job import GROUP, VERSION
from qdp_operator.crd_rules import Schema, by_model
from qdp_operator.kinds import ENCODE, KERNEL, Kind
from qdp_operator.status import Status

#: The name, type, path and priority of each column of `kubectl get`. Priority 1 needs `-o wide`.
_FIRST_COLUMNS = [
    ("Phase", "string", ".status.phase", 0),
    ("Reason", "string", ".status.reason", 0),
    ("Done", "integer", ".status.progress.shards", 0),
]
_AGE_COLUMNS = [
    ("Attempt", "integer", ".status.attempt", 0),
    ("Age", "date", ".metadata.creationTimestamp", 0),
]
_LAST_COLUMNS = [
    ("Output", "string", ".spec.output.uri", 1),
    ("Snapshot", "integer", ".status.manifest.snapshot", 1),
    ("Added", "integer", ".status.addedRows", 1),
    ("Schedule", "string", ".spec.schedule", 1),
    ("Last run", "date", ".status.lastRunTime", 1),
    ("Next run", "string", ".status.nextRunTime", 1),
    ("Message", "string", ".status.message", 1),
]
_COLUMNS = {
    ENCODE: [
        *_FIRST_COLUMNS,
        ("Shards", "integer", ".status.progress.totalShards", 0),
        ("Rows", "integer", ".status.progress.rows", 0),
        *_AGE_COLUMNS,
        ("Method", "string", ".spec.encoding.method", 1),
        *_LAST_COLUMNS,
    ],
    KERNEL: [
        *_FIRST_COLUMNS,
        ("Tiles", "integer", ".status.progress.totalShards", 0),
        *_AGE_COLUMNS,
        ("Rows", "string", ".spec.rows", 1),
        ("Columns", "string", ".spec.columns", 1),
        *_LAST_COLUMNS,
    ],
}


def definition(kind: Kind) -> Schema:
    status = _schema_of(Status)
    # Without this default, Flux would take a job that the operator has not yet seen for a healthy one.
    status["default"] = {"observedGeneration": -1}
    status["properties"]["conditions"] |= {
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    }
    root = {
        "description": kind.document.__doc__,
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": _schema_of(kind.spec),
            "status": status,
        },
    }
    # The API server drops a priority of 0, and Argo CD would then never find the CRD in sync.
    columns = [
        {"name": name, "type": form, "jsonPath": path} | ({"priority": priority} if priority else {})
        for name, form, path, priority in _COLUMNS[kind]
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind.name,
                "listKind": f"{kind.name}List",
                "plural": kind.plural,
                "singular": kind.name.lower(),
                "shortNames": [kind.short_name],
            },
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": root},
                }
            ],
        },
    }


def _schema_of(model: type[BaseModel]) -> Schema:
    schema = model.model_json_schema()
    return _structural(schema, schema.pop("$defs"))


def _structural(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    """Convert a JSON schema from pydantic into the structural schema of a CRD.

    References and nulls are removed because Kubernetes refuses them, and defaults because they would be
    written into jobs.
    """
    schema = dict(schema)
    if choices := schema.pop("anyOf", None):
        [only] = (choice for choice in choices if choice.get("type") != "null")
        return _structural(only | schema, definitions)
    if reference := schema.pop("$ref", None):
        return _structural(definitions[reference.rpartition("/")[2]] | schema, definitions)
    title, _ = schema.pop("title", None), schema.pop("default", None)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "items" in schema:
        schema["items"] = _structural(schema["items"], definitions)
    if schema.get("type") == "integer":
        schema["format"] = "int64"
    if "exclusiveMinimum" in schema:  # OpenAPI 3.0 has it as a flag beside the minimum.
        schema |= {"minimum": schema["exclusiveMinimum"], "exclusiveMinimum": True}
    for bound in ("minimum", "maximum"):
        # The API server casts a bound to int64 to compare it with a whole number. The operator checks these.
        if abs(schema.get(bound, 0)) >= 1 << 63:
            del schema[bound]
    values = schema.pop("additionalProperties", False)
    if values is True:
        schema["x-kubernetes-preserve-unknown-fields"] = True
    elif values:
        schema["additionalProperties"] = _structural(values, definitions)
    if "properties" in schema:
        schema["properties"] = {
            name: _structural(part, definitions) for name, part in schema["properties"].items()
        }
        if rules := by_model().get(title):
            schema["x-kubernetes-validations"] = rules
    return schema
