"""The CRDs' validation rules in CEL: the job models' own validators, and checks that only a cluster needs."""

import json
from typing import Any

from pydantic.alias_generators import to_camel

from qdp.spec import handover
from qdp.spec.encoding import OPTIONS
from qdp.spec.methods import ALL_METHODS, MAX_QUBITS, METHODS
from qdp.spec.pods import MIG_PREFIX
from qdp.spec.preprocess import STEP_OPTIONS
from qdp.spec.run import KUEUE_POD_SETS, MAX_QUEUED_GROUPS
from qdp.spec.schedule import SCHEDULE_FORM, SCHEDULE_PATTERN
from qdp.spec.uri import BUCKET_PATTERN

Schema = dict[str, Any]


def by_model() -> dict[str, list[Schema]]:
    return {
        "JobSpec": [*_encode_job_rules(), *_run_rules()],
        "KernelJobSpec": [*_kernel_job_rules(), *_run_rules()],
        "Kernel": _kernel_rules(),
        "Input": [_uri_rule("uri")],
        "Storage": [_secret_keys_rule()],
        "InputStorage": [
            _secret_keys_rule(),
            _rule(
                "anonymous",
                "!has(self.anonymous) || !self.anonymous || !has(self.secretName)",
                "an anonymous input takes no secretName",
            ),
        ],
        "Preprocess": [
            _uri_rule("from"),
            _rule(
                "from",
                "!has(self.from) || !has(self.steps) || size(self.steps) == 0",
                "give steps or from, not both",
            ),
            _rule(
                "steps",
                "!has(self.steps) || size(self.steps) == 0 || size(self.steps.filter(s, s.type == 'fill'))"
                " == (self.steps[0].type == 'fill' ? 1 : 0)",
                "fill must be the first step",
            ),
        ],
        "Step": _step_rules(),
        "Filter": [
            _rule(
                "values",
                "has(self.values) ? !has(self.min) && !has(self.max)"
                " : has(self.min) || has(self.max) || has(self.nulls)",
                "give either values, or min and max",
            )
        ],
        "Locality": [
            _rule("prefix", "has(self.prefix) || has(self.partition)", "give a prefix, a partition, or both")
        ],
        "Output": _output_rules(),
        "KernelOutput": _output_rules(),
        "Encoding": _encoding_rules(),
        "Measure": [
            _rule(
                "probabilities",
                "!has(self.probabilities) || self.probabilities.all(a, self.probabilities.exists_one(b, a == b))",
                "a qubit is listed twice",
            ),
        ],
        "Resources": _resource_rules(),
        "Pod": [
            _rule(
                "resources",
                f"!({_has_slice('requests')}) && !({_has_slice('limits')})",
                "ask for GPUs with a worker group's gpus. The head takes none",
            )
        ],
        "WorkerGroup": [
            _rule(
                "minReplicas",
                "!has(self.minReplicas) || self.minReplicas <= (has(self.replicas) ? self.replicas : 1)",
                "cannot be more than replicas",
            ),
            _rule(
                "gpus",
                f"(has(self.gpus) && self.gpus > 0) || ({_has_slice('limits')})"
                " || !(has(self.acceleratorType) || (has(self.device) && self.device == 'cuda'))",
                "device: cuda and acceleratorType need 1 or more gpus",
            ),
        ],
    }


def _rule(field: str, rule: str, message: str) -> Schema:
    return {"rule": rule, "message": message, "fieldPath": f".{field}"}


def _secret_keys_rule() -> Schema:
    return _rule("secretKeys", "!has(self.secretKeys) || has(self.secretName)", "needs a secretName")


def _has_slice(part: str) -> str:
    at = f"self.resources.{part}"
    return f"has(self.resources) && has({at}) && {at}.exists(name, name.startsWith('{MIG_PREFIX}'))"


def _queue_rule(rule: str, message: str) -> Schema:
    """Make a rule for the worker groups of a job that has a queue.

    A rule on the whole spec is checked again at each edit, so a job that is older than the rule may keep the
    groups that it had.
    """
    as_it_was = (
        "oldSelf.hasValue() && has(oldSelf.value().queueName) && has(oldSelf.value().workers)"
        " && oldSelf.value().workers.map(g, g.name) == self.workers.map(g, g.name)"
    )
    whole = f"!has(self.queueName) || !has(self.workers) || {rule} || ({as_it_was})"
    return _rule("workers", whole, message) | {"optionalOldSelf": True}


def _uri_rule(name: str) -> Schema:
    return _rule(
        name,
        f"!has(self.{name}) || self.{name}.startsWith('/') || self.{name}.matches('^s3://{BUCKET_PATTERN}(/|$)')",
        "must be s3://bucket/key, or an absolute path under a volume",
    )


def _output_rules() -> list[Schema]:
    return [
        _uri_rule("uri"),
        _rule(
            "shardSize",
            "!has(self.shardSize) || (quantity(string(self.shardSize)).compareTo(quantity('1')) >= 0"
            " && quantity(string(self.shardSize)).compareTo(quantity('64Gi')) <= 0)",
            "must be between 1 byte and 64Gi",
        ),
    ]


def _resource_rules() -> list[Schema]:
    return [
        *(
            _rule(
                part,
                f"!has(self.{part}) || self.{part}.all(name, !name.endsWith('gpu'))",
                "ask for GPUs with a worker group's gpus. The head takes none",
            )
            for part in ("requests", "limits")
        ),
        _rule(
            "requests",
            "!has(self.requests) || !has(self.limits) || self.requests.all(name, !(name in self.limits)"
            " || quantity(string(self.requests[name])).compareTo(quantity(string(self.limits[name]))) <= 0)",
            "a request cannot be more than its limit",
        ),
    ]


def _step_rules() -> list[Schema]:
    return [
        *(
            _rule(name, f"!has(self.{name}) || self.type == '{owner}'", f"is an option only of {owner}")
            for owner, options in STEP_OPTIONS.items()
            for name in options
        ),
        _rule("components", "has(self.components) || self.type != 'pca'", "pca needs it"),
        _rule(
            "max",
            "(has(self.min) ? double(self.min) : 0.0) < (has(self.max) ? double(self.max) : 1.0)",
            "must be more than min",
        ),
    ]


def _encoding_rules() -> list[Schema]:
    takers = {
        to_camel(o): [name for name, method in ALL_METHODS.items() if o in method.options] for o in OPTIONS
    }
    takers |= {"qasm": ["circuit"], "qasmUri": ["circuit"]}
    return [
        *(
            _rule(
                o,
                f"!has(self.{o}) || self.method in {json.dumps(names)}",
                f"is an option only of {', '.join(names)}",
            )
            for o, names in takers.items()
        ),
        _rule(
            "qasm",
            "self.method != 'circuit' || has(self.qasm) != has(self.qasmUri)",
            "a circuit needs exactly one of qasm and qasmUri",
        ),
        _rule(
            "qasm",
            f"!has(self.qasm) || size(self.qasm) <= {handover.MAX_BYTES}",
            "is too long to hand to a pod. Put the circuit in a file, and name it with qasmUri",
        ),
        _uri_rule("qasmUri"),
        _rule(
            "qubits",
            f"self.method != 'amplitude' || !has(self.qubits) || self.qubits <= {MAX_QUBITS}",
            f"amplitude has only state vectors, which have at most {MAX_QUBITS} qubits",
        ),
        _rule("pairs", "!has(self.pairs) || !has(self.entanglement)", "give pairs or entanglement, not both"),
        _rule(
            "pairs",
            "!has(self.pairs) || self.pairs.all(p, p[0] != p[1]"
            " && (!has(self.qubits) || (p[0] < self.qubits && p[1] < self.qubits)))",
            "a pair needs two different qubits, numbered from 0 to qubits - 1",
        ),
    ]


def _is_real() -> str:
    always = [name for name, method in METHODS.items() if method.real_with == {}]
    # Each of these options belongs to one method, so the rules of the encoding see to the method's name.
    sometimes = [
        " && ".join(
            f"has(self.encoding.{k}) && self.encoding.{k} == {v!r}" for k, v in method.real_with.items()
        )
        for method in METHODS.values()
        if method.real_with
    ]
    return " || ".join([f"self.encoding.method in {always}", *(f"({rule})" for rule in sometimes)])


def _volume_rule(field: str, absent: str = "", *, writable: bool = False) -> Schema:
    """Make the rule that a local path lies under a volume.

    `absent` is a CEL test, ending in `||`, that excuses an optional field which is not set.
    """
    under = f"(self.{field} + '/').startsWith(v.mountPath + '/')"
    usable = " && !(has(v.readOnly) && v.readOnly)" if writable else ""
    return _rule(
        field,
        f"{absent}!self.{field}.startsWith('/') || (has(self.volumes) && self.volumes.exists(v, {under}{usable}))",
        f"a local path must be under the mountPath of a {'writable ' if writable else ''}volume",
    )


def _kernel_rules() -> list[Schema]:
    gaussian = "(has(self.type) && self.type == 'gaussian')"
    return [
        _rule(
            "gamma",
            f"!has(self.gamma) || {gaussian}",
            "only the gaussian kernel has it. Set type: gaussian, or leave it out",
        ),
        _rule(
            "shots",
            f"!has(self.shots) || !{gaussian}",
            "a gaussian kernel compares measurements, so take the shots when measuring",
        ),
        _rule(
            "precision",
            f"!has(self.precision) || self.precision != 'single' || !{gaussian}",
            "a gaussian kernel is always taken in double precision. Leave it out",
        ),
    ]


def _kernel_job_rules() -> list[Schema]:
    return [
        _uri_rule("rows"),
        _uri_rule("columns"),
        _volume_rule("rows"),
        _volume_rule("columns", "!has(self.columns) || "),
        _volume_rule("output.uri", writable=True),
        _rule(
            "output.uri",
            "self.output.uri != self.rows && (!has(self.columns) || self.output.uri != self.columns)",
            "the matrix needs a place of its own, apart from rows and columns",
        ),
    ]


def _encode_job_rules() -> list[Schema]:
    keeps_features = "has(self.output.store) && self.output.store == 'features'"
    no_states = f"has(self.measure) || ({keeps_features})"
    return [
        _volume_rule("input.uri"),
        _volume_rule("preprocess.from", "!has(self.preprocess) || !has(self.preprocess.from) || "),
        _volume_rule("encoding.qasmUri", "!has(self.encoding.qasmUri) || "),
        _volume_rule("output.uri", writable=True),
        _rule(
            "output.dtype",
            f"has(self.measure) || !has(self.output.dtype) || self.output.dtype.startsWith('complex') || {_is_real()}",
            "this method's states are complex. Use complex64 or complex128",
        ),
        _rule(
            "output.store",
            f"!has(self.measure) || !({keeps_features})",
            "with measure, the output holds the measurements. Leave one of them out",
        ),
        _rule(
            "encoding.qubits",
            f"{no_states} || !has(self.encoding.qubits) || self.encoding.qubits <= {MAX_QUBITS}",
            f"a state vector can have at most {MAX_QUBITS} qubits. For more, add measure or store: features",
        ),
        _rule(
            "simulator.type",
            f"{no_states} || !has(self.simulator) || !has(self.simulator.type) || self.simulator.type != 'mps'",
            "matrix product states are never stored. Add measure or store: features",
        ),
    ]


def _run_rules() -> list[Schema]:
    return [
        _rule(
            "schedule", f"!has(self.schedule) || self.schedule.matches('{SCHEDULE_PATTERN}')", SCHEDULE_FORM
        ),
        # The API server fails to evaluate the next rule for a zone that it does not know, and says so.
        _rule(
            "timeZone",
            "!has(self.timeZone) || (self.timeZone != 'Local'"
            " && timestamp('2000-01-01T00:00:00Z').getHours(self.timeZone) >= 0)",
            "timeZone must name a time zone, such as Europe/Berlin",
        ),
        _rule(
            "workers",
            "!has(self.workers) || self.workers.all(a, self.workers.exists_one(b, a.name == b.name))",
            "two groups have the same name",
        ),
        _rule(
            "queueName",
            "!has(self.queueName) || !has(self.workers) || self.workers.all(group, !has(group.minReplicas))",
            "Kueue does not admit autoscaling jobs: remove it or minReplicas",
        ),
        _queue_rule(
            f"size(self.workers) <= {MAX_QUEUED_GROUPS}",
            f"Kueue admits at most {MAX_QUEUED_GROUPS} worker groups",
        ),
        _queue_rule(
            f"self.workers.all(group, !(group.name in {json.dumps(KUEUE_POD_SETS)}))",
            "Kueue reserves the names head and submitter. Rename the group",
        ),
    ]
