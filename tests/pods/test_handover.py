"""What the operator hands to a job's pods, which may run an earlier or a later release than it does."""

import json

import pytest

from qdp.errors import SpecError
from qdp.spec.handover import Handover
from qdp_operator import render
from tests.operator.test_circuit_specs import handed_to
from tests.operator.worlds import JOB, SETTINGS, job_spec, kernel_spec

#: As the first release wrote it, and all that its image can read.
RELEASED = {
    "spec": {
        "input": {"uri": "s3://data/in"},
        "encoding": {"method": "angle"},
        "output": {"uri": "s3://data/out"},
        "shardRetries": 2,
    },
    "actors": [{"resource": "qdp-group-cpu", "count": 1, "device": "cpu", "cpus": 2.0, "gpus": 0}],
    "runId": JOB.run_id(1),
}


def handover_of(spec):
    return json.loads(
        handed_to(render.ray_job(JOB, spec, 1, "image", SETTINGS)["spec"]["submitterPodTemplate"])
    )


def test_an_encode_job_is_handed_over_as_it_always_was():
    assert handover_of(job_spec(shardRetries=2, backoffLimit=9)) == RELEASED
    later = {"schedule": "@daily", "timeZone": "UTC", "output": {"uri": "s3://data/out", "mode": "create"}}
    assert handover_of(job_spec(shardRetries=2, **later)) == RELEASED
    assert Handover.parse(RELEASED).spec == job_spec(shardRetries=2)


def test_a_kernel_job_keeps_all_but_the_fields_that_shape_pods():
    fields = {"kernel": {"shots": 5, "seed": 1}, "simulator": {"type": "auto"}, "storage": {"region": "a"}}
    assert Handover.parse(handover_of(kernel_spec(backoffLimit=9, **fields))).spec == kernel_spec(**fields)


def test_a_field_of_a_later_release_is_the_only_fault_named():
    with pytest.raises(SpecError, match=r"\Aspec: later: unknown field[^\n]*\Z"):
        Handover.parse(RELEASED | {"spec": RELEASED["spec"] | {"later": 1}})
