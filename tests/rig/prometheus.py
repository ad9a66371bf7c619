"""A real Prometheus, set up as the Prometheus Operator would set it up from the chart's objects."""

import contextlib
import json
import os
import time

import urllib3

from tests.rig.http import answers
from tests.rig.processes import eventually, free_ports, running
from tools.programs import go_module, program

PROMETHEUS_OPERATOR = "github.com/prometheus-operator/prometheus-operator@v0.85.0"
INTERVAL_SECONDS = 0.5


def monitoring_crds():
    folder = go_module(PROMETHEUS_OPERATOR) / "example/prometheus-operator-crd"
    return [folder / f"monitoring.coreos.com_{name}.yaml" for name in ("prometheusrules", "servicemonitors")]


def scrape_config(made, ports):
    """For a release's objects by kind, with a pod at each port of loopback."""
    service, (endpoint,) = made["Service"]["metadata"], made["ServiceMonitor"]["spec"]["endpoints"]
    labels = {
        "job": service["name"],
        "service": service["name"],
        "namespace": service["namespace"],
        "endpoint": endpoint["port"],
        "container": made["Deployment"]["spec"]["template"]["spec"]["containers"][0]["name"],
    }
    return {
        "job_name": f"serviceMonitor/{service['namespace']}/{made['ServiceMonitor']['metadata']['name']}/0",
        "metrics_path": endpoint["path"],
        "honor_labels": endpoint.get("honorLabels", False),
        "static_configs": [
            {"targets": [f"127.0.0.1:{port}"], "labels": labels | {"pod": f"pod-{port}"}} for port in ports
        ],
    }


class Prometheus:
    def __init__(self, url):
        self._url = url

    def get(self, path, **fields):
        reply = urllib3.request("GET", f"{self._url}/api/v1/{path}", fields=fields, timeout=30).json()
        assert reply["status"] == "success", (fields, reply)
        return reply["data"]

    def query(self, expression):
        """Each series' labels and value."""
        return [(s["metric"], float(s["value"][1])) for s in self.get("query", query=expression)["result"]]

    def values(self, expression):
        return [value for _, value in self.query(expression)]

    def values_since(self, start, expression):
        """Every value that it has had, in steps too short to miss a scrape or an evaluation."""
        found = self.get(
            "query_range", query=expression, start=start, end=time.time(), step=INTERVAL_SECONDS / 2
        )
        return {float(value) for series in found["result"] for _, value in series["values"]}

    def alerts(self):
        return self.get("alerts")["alerts"]

    def rules(self):
        return [rule for group in self.get("rules")["groups"] for rule in group["rules"]]


@contextlib.contextmanager
def prometheus(folder, scrape_configs, rule_specs):
    folder.mkdir()
    files = [folder / f"rules-{number}.yaml" for number in range(len(rule_specs))]
    for file, spec in zip(files, rule_specs, strict=True):
        file.write_text(json.dumps(spec))
    interval = f"{INTERVAL_SECONDS * 1000:.0f}ms"
    config = {
        "global": {"scrape_interval": interval, "scrape_timeout": interval, "evaluation_interval": interval},
        "scrape_configs": scrape_configs,
        "rule_files": list(map(str, files)),
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    (port,), log = free_ports(1), folder / "log"
    command = [program("prometheus"), f"--config.file={folder}/config.yaml"]
    command += [f"--storage.tsdb.path={folder}/data", f"--web.listen-address=127.0.0.1:{port}"]
    with running(command, log, env={"PATH": os.defpath}) as process:
        url = f"http://127.0.0.1:{port}"
        eventually(lambda: answers(f"{url}/api/v1/rules") or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield Prometheus(url)
