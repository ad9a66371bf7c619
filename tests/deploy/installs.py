"""Running Helm, and looking at what an install made."""

import json
import os
import re
import secrets
import subprocess
import tempfile

import yaml

from tests.rig.control_plane import CRD
from tests.rig.jobs import ROOT, job
from tests.rig.operator import Namespace
from tests.rig.processes import eventually
from tools.generate import CHART
from tools.programs import program

MANIFESTS = ROOT / "manifests"
STRICT = CHART / "values-strict.yaml"
IMAGES = {
    "image": {"repository": "example.invalid:5000/qdp-operator"},
    "workerImage": {"repository": "example.invalid/qdp-worker", "tag": "v7"},
}
#: The operator reads no store for a job that has no Secret.
ON_A_VOLUME = job("/data/in", "/data/out") | {"volumes": [{"claimName": "data", "mountPath": "/data"}]}
KERNEL_ON_A_VOLUME = {
    "rows": "/data/rows",
    "output": {"uri": "/data/kernel"},
    "volumes": ON_A_VOLUME["volumes"],
}


class HelmError(Exception):
    pass


def helm(*arguments, values=None, plane=None):
    command = [program("helm"), *arguments, *([] if values is None else ["--values", "-"])]
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "PATH": os.defpath} | ({"KUBECONFIG": plane.kubeconfig} if plane else {})
        done = subprocess.run(
            command, input=json.dumps(values), env=environment, capture_output=True, text=True
        )
    if done.returncode:
        raise HelmError(done.stdout + done.stderr)
    return done.stdout


def documents(text):
    """With libyaml, since Python's parser takes most of a second over the CRDs."""
    return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]


def by_kind(text):
    return {document["kind"]: document for document in documents(text)}


def objects(values, *arguments, chart=CHART):
    return documents(helm("template", "qdp", chart, *arguments, values=values))


def rendered(values):
    return by_kind(helm("template", "qdp", CHART, values=values))


def new_namespace(plane):
    return Namespace(plane, f"test-{secrets.token_hex(4)}")


def get(client, *arguments):
    return json.loads(client.kubectl("get", "-ojson", *arguments))


def await_crd(plane, crd=CRD):
    eventually(lambda: plane.answers("wait", "--for=condition=Established", "-f", crd))


def pod_of(deployment):
    return deployment["spec"]["template"]["spec"]


def container_of(deployment):
    (container,) = pod_of(deployment)["containers"]
    return container


def mounted_policy(deployment, config_map):
    """The text that the pod finds at the path in --policy-file."""
    flags = dict(argument.partition("=")[::2] for argument in arguments_of(deployment))
    folder, name = os.path.split(flags["--policy-file"])
    (mount,) = [mount for mount in container_of(deployment)["volumeMounts"] if mount["mountPath"] == folder]
    (volume,) = [volume for volume in pod_of(deployment)["volumes"] if volume["name"] == mount["name"]]
    assert volume["configMap"]["name"] == config_map["metadata"]["name"]
    return config_map["data"][name]


def arguments_of(deployment):
    """With variables expanded from the pod's annotations, as a kubelet would."""
    template = deployment["spec"]["template"]
    (container,) = template["spec"]["containers"]
    assert "command" not in container
    fields = {
        f"metadata.annotations['{key}']": text for key, text in template["metadata"]["annotations"].items()
    }
    variables = {
        v["name"]: fields[v["valueFrom"]["fieldRef"]["fieldPath"]]
        for v in container["env"]
        if "value" not in v
    }
    return [re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], text) for text in container["args"]]


def assert_restricted(namespace, deployment):
    """Pod Security only warns about a Deployment, so its template is offered as a pod."""
    template = deployment["spec"]["template"]
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        **template,
        "metadata": template["metadata"] | {"name": "trial"},
    }
    namespace.kubectl("create", "--dry-run=server", "-f-", document=pod)
    containers = pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
    assert all(container["securityContext"]["readOnlyRootFilesystem"] for container in containers)
