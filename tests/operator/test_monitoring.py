"""The chart's alerts and dashboard, on a real Prometheus that scrapes the operator."""

import contextlib
import json
import re
import shutil
import threading
import time
from datetime import UTC, datetime, timedelta

import prometheus_client
import pytest
import yaml

from qdp.format import keys
from qdp.format.reports import Heartbeat, Progress
from qdp_operator.metrics import Metrics
from qdp_operator.names import JobRef
from tests.deploy.installs import IMAGES, HelmError, helm
from tests.docs.pages import blocks, section
from tests.operator.conftest import QUICK
from tests.operator.test_day_two import finish
from tests.operator.test_operator import end_with, report
from tests.rig.control_plane import KubectlError
from tests.rig.jobs import ROOT, put
from tests.rig.operator import operator
from tests.rig.processes import end, eventually, free_ports
from tests.rig.prometheus import monitoring_crds, prometheus, scrape_config
from tools.generate import CHART

ENCODE, KERNEL = "QdpEncodeJob", "QdpKernelJob"
STALLED_SECONDS = 8
ENABLED = {name: {"enabled": True} for name in ("serviceMonitor", "prometheusRule", "grafanaDashboard")}


def release(namespace, chart=CHART, **values):
    """Its objects by kind. The dashboard's ConfigMap is there as "Dashboard"."""
    values = IMAGES | ENABLED | {name: ENABLED[name] | fields for name, fields in values.items()}
    made = filter(None, yaml.safe_load_all(helm("template", "qdp", chart, "-n", namespace, values=values)))
    return {"Dashboard" if o["metadata"]["name"].endswith("-dashboard") else o["kind"]: o for o in made}


def dashboard_of(made):
    (text,) = made["Dashboard"]["data"].values()
    return json.loads(text)


def hastened(spec):
    """The same rules, with seconds for their minutes."""
    text = re.sub(r'"for": "\d+m"', '"for": "1s"', json.dumps(spec))
    return json.loads(text.replace("5m", "15s").replace("10m", "5s"))


class Drivers:
    """Heartbeats, as the drivers of running jobs would write them."""

    def __init__(self, namespace, bucket):
        self._namespace, self._bucket, self._keys = namespace, bucket, {}
        self.advancing, self.silent = set(), set()
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._beat)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stop.set()
        self._thread.join()

    def start(self, name):
        job = JobRef(self._namespace.name, name, self._namespace.job(name)["metadata"]["uid"])
        self._keys = self._keys | {name: keys.run(job.run_id(1))}
        self._namespace.kuberay_says(self._namespace.ray_job(name), "Running")

    def _beat(self):
        beats = 0
        while not self._stop.wait(0.5):
            beats += 1
            for name, key in self._keys.items():
                done = beats if name in self.advancing else 0
                progress = Progress(total_shards=9999, total_rows=9999, shards=done, rows=done)
                written = datetime.now(UTC) - timedelta(minutes=10 * (name in self.silent))
                put(f"{self._bucket}/{name}", key, Heartbeat(time=written, progress=progress).to_json())


class Alerts:
    def __init__(self, server, release):
        self._server, self._release = server, release

    def now(self, state="firing"):
        mine = (a for a in self._server.alerts() if a["labels"]["qdp_operator"] == self._release)
        return {
            tuple(filter(None, map(alert["labels"].get, ("alertname", "name", "kind", "reason")))): alert
            for alert in mine
            if alert["state"] == state
        }

    def become(self, wanted):
        with contextlib.suppress(AssertionError):
            eventually(lambda: self.now().keys() == wanted)
            return
        assert self.now().keys() == wanted

    def fired_without_a_break(self, start, wanted):
        for alert, name, kind, reason in wanted:
            one = f'ALERTS{{alertname="{alert}", name="{name}", kind="{kind}", reason="{reason}"}}'
            assert self._server.values_since(start, f"count({one}) or vector(0)") == {1}, one

    def ever(self, label):
        found = self._server.query(f'count_over_time(ALERTS{{qdp_operator="{self._release}"}}[1h])')
        return {labels[label] for labels, _ in found if label in labels}


def check_dashboard(server, dashboard, namespace):
    """With Grafana's part played by substitution, since it only sends each query on."""
    source, variable = dashboard["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert server.get(f"label/{label}/values", **{"match[]": metric}) == [namespace]

    def ask(target, chosen):
        return server.query(target["expr"].replace("$namespace", chosen).replace("$__rate_interval", "2m"))

    shown = {}
    for panel in (panel for panel in dashboard["panels"] if panel["type"] != "row"):
        assert panel["datasource"] == {"type": source["query"], "uid": f"${{{source['name']}}}"}
        for target in panel["targets"]:
            shown[panel["title"]] = series = ask(target, namespace)
            assert any(value >= 0 for _, value in series), panel["title"]  # NaN is not.
            assert len(ask(target, variable["allValue"])) == len(series), panel["title"]
            named = {*re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))} - {"kind"}
            assert all(named <= labels.keys() for labels, _ in series), panel["title"]
            if "$namespace" in target["expr"]:
                assert ask(target, "another") in ([], [({}, 0)]), panel["title"]
    return shown


@contextlib.contextmanager
def standby(port):
    server, _ = prometheus_client.start_http_server(port, "127.0.0.1", Metrics(lambda: 0).registry)
    with server:
        try:
            yield
        finally:
            server.shutdown()


def test_alerts_fire_outlast_a_failover_and_resolve(namespace, spec, bucket, proxy, tmp_path):
    limits = {"stalledSeconds": STALLED_SECONDS, "overdueSeconds": 2, "alertLabels": {"team": "quantum"}}
    # The twin has the same name in another namespace, and only a standby. Its rules run as they were rendered.
    ours, twin = release("qdp-system", prometheusRule=limits), release("twin", prometheusRule=limits)
    first_port, second_port, twin_port = free_ports(3)
    scrapes = [scrape_config(ours, [first_port, second_port]), scrape_config(twin, [twin_port])]
    rules = [hastened(ours["PrometheusRule"]["spec"]), twin["PrometheusRule"]["spec"]]
    kubeconfig, kernels = namespace.grant(), namespace.kernels

    def replica(port):
        flags = (*QUICK, "--allow-endpoint", proxy.url, "--metrics-port", port)
        return stack.enter_context(operator(namespace, kubeconfig, tmp_path / f"{port}.log", *flags))

    def fail(attempt):
        end_with(namespace, ray_job := namespace.ray_job("nightly", attempt), report(ray_job, 3), "Failed")

    with contextlib.ExitStack() as stack:
        stack.enter_context(standby(twin_port))
        server = stack.enter_context(prometheus(tmp_path / "prometheus", scrapes, rules))
        drivers = stack.enter_context(Drivers(namespace, bucket))
        alerts, first = Alerts(server, "qdp-system/qdp-operator"), replica(first_port)

        namespace.secret()
        for name in ("healthy", "stuck", "silent", "deleted"):
            namespace.submit(name, spec(name))
        namespace.submit("done", spec("done", schedule="@yearly"))
        namespace.submit("nightly", spec("nightly", schedule="@every 2s"))
        namespace.submit("paused", spec("paused", schedule="@every 1s", suspend=True))
        storage = spec()["storage"] | {"secretName": "typo"}
        kernels.submit(
            "healthy", {"rows": f"{bucket}/done", "output": {"uri": f"{bucket}/k"}, "storage": storage}
        )
        eventually(
            lambda: server.values('qdp_runs_total{job="qdp-operator-metrics", namespace="qdp-system"}')
        )
        finish(namespace, "done", 1)
        drivers.advancing.add("healthy")
        drivers.silent.add("silent")
        for name in ("healthy", "stuck", "silent"):
            drivers.start(name)
        end_with(namespace, ray_job := namespace.ray_job("deleted"), report(ray_job, 2), "Failed")
        fail(1)
        about_jobs = {
            ("QdpJobFailed", "deleted", ENCODE, "InvalidSpec"),
            failed := ("QdpJobFailed", "nightly", ENCODE, "BadInput"),
            ("QdpJobOverdue", "nightly", ENCODE, "Starting"),  # Its second run never ends.
            ("QdpJobStalled", "stuck", ENCODE, "NoProgress"),
            ("QdpJobStalled", "silent", ENCODE, "NoHeartbeat"),
            ("QdpJobStalled", "healthy", KERNEL, "SecretMissing"),
        }
        eventually(lambda: failed in alerts.now())
        failed_since = time.time()
        namespace.ray_job("nightly", 2)
        fail(2)
        namespace.ray_job("nightly", 3)
        alerts.become(about_jobs)
        alert = alerts.now()[failed]
        assert {"namespace": namespace.name, "team": "quantum"}.items() <= alert["labels"].items()
        assert alert["annotations"]["description"] == (
            f"The QdpEncodeJob {namespace.name}/nightly has failed with the reason BadInput. "
            f"Run: kubectl describe -n {namespace.name} QdpEncodeJob nightly"
        )

        shown = check_dashboard(server, dashboard_of(ours), namespace.name)
        counts = {title: shown[title][0][1] for title in ("Running", "Pending", "Failed", "Active replicas")}
        assert counts == {"Running": 3, "Pending": 2, "Failed": 2, "Active replicas": 1}
        ages = {labels["name"]: age for labels, age in shown["Heartbeat age"]}
        assert ages["healthy"] < 60 < 590 < ages["silent"]
        assert {labels["phase"]: runs > 0 for labels, runs in shown["Runs ended in the last hour"]} == {
            "Succeeded": True,
            "Failed": True,
        }
        assert server.values("sum(qdp_runs_total)") == server.values("sum(qdp_run_seconds_count)") == [4]
        (example,) = blocks(section("operating.md", "Alerts"), "promql")
        assert (server.query(example), len(server.query(example.replace("3600", "0")))) == ([], 5)

        failover = time.time()
        end(first.process)
        alerts.become(about_jobs | {("QdpOperatorNotActive",)})
        replica(second_port)
        eventually(lambda: server.values("count(qdp_job_status)") == [8])
        alerts.become(about_jobs)
        assert server.values("sum(qdp_runs_total)") == [0]
        time.sleep(1.5)  # For a few evaluations on what the new replica knows.
        alerts.fired_without_a_break(failover, about_jobs)
        alerts.fired_without_a_break(failed_since, [failed])

        namespace.submit("unread", spec(output="unread", input={"uri": "s3://no-such-bucket/in"}))
        role = json.loads(namespace.kubectl("get", "role", "qdp-operator", "-ojson"))
        for rule in role["rules"]:
            rule["resources"] = [name for name in rule["resources"] if name != "qdpkerneljobs/status"]
        role["rules"] = [rule for rule in role["rules"] if rule["resources"]]
        namespace.kubectl("replace", "-f-", document=role)
        kernels.edit("healthy", storage={"secretName": "keys"})  # The operator cannot record the cure.
        eventually(lambda: {("QdpStoreErrors",), ("QdpReconcileErrors",)} <= alerts.now().keys())

        namespace.kubectl("apply", "-f", ROOT / "manifests/rbac/role.yaml")
        for name in ("unread", "deleted"):
            namespace.call("DELETE", f"qdpencodejobs/{name}")
        drivers.advancing |= {"stuck", "silent"}
        drivers.silent.clear()
        finish(namespace, "nightly", 3)
        namespace.suspend("nightly", True)  # It stays Succeeded, and its ticks pass.
        suspended = time.time()
        alerts.become(set())
        time.sleep(max(0, suspended + 6 - time.time()))  # Its next tick is then past the limit.
        assert namespace.status("nightly")["phase"] == "Succeeded"
        assert not server.query("qdp_job_overdue_seconds")

        assert alerts.ever("alertname") == {rule["name"] for rule in server.rules()}
        assert not alerts.ever("name") & {"done", "paused"}
        assert not server.query(f'count_over_time(ALERTS{{name="healthy", kind="{ENCODE}"}}[1h])')
        assert {rule["health"] for rule in server.rules()} == {"ok"}
        assert Alerts(server, "twin/qdp-operator").ever("alertname") == {"QdpOperatorNotActive"}
        assert Alerts(server, "twin/qdp-operator").now("pending").keys() == {("QdpOperatorNotActive",)}


def test_the_api_server_takes_the_objects(plane, namespace):
    plane.install(*monitoring_crds())
    labels = {"labels": {"release": "prometheus"}}
    made = release(
        namespace.name,
        prometheusRule=labels | {"alertLabels": {"severity": "page"}},
        grafanaDashboard={"annotations": {"grafana_folder": "Jobs"}},
    )
    create = ("create", "--validate=strict", "-ojson", "-f-")
    rule, _, config_map = (
        json.loads(namespace.kubectl(*create, document=made[kind]))
        for kind in ("PrometheusRule", "ServiceMonitor", "Dashboard")
    )
    assert rule["metadata"]["labels"]["release"] == "prometheus"
    assert {a["labels"]["severity"] for g in rule["spec"]["groups"] for a in g["rules"]} == {"page"}
    assert config_map["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert config_map["metadata"]["annotations"] == {"grafana_folder": "Jobs"}
    made["PrometheusRule"]["spec"]["groups"][0]["rules"][0]["during"] = "5m"
    with pytest.raises(KubectlError, match="unknown field"):
        namespace.kubectl(*create, document=made["PrometheusRule"])


def test_two_releases_have_dashboards_that_do_not_clash():
    one, other = release("one"), release("other")
    assert one["Dashboard"]["data"].keys() != other["Dashboard"]["data"].keys()
    assert all(dashboard_of(one)[field] != dashboard_of(other)[field] for field in ("uid", "title"))


def test_an_alert_label_cannot_hide_the_job():
    with pytest.raises(HelmError, match='cannot set "namespace"'):
        release("a", prometheusRule={"alertLabels": {"namespace": "mine"}})


def test_the_values_of_an_older_release_give_the_same_defaults(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    values = yaml.safe_load((chart / "values.yaml").read_text())
    del values["prometheusRule"], values["grafanaDashboard"]
    (chart / "values.yaml").write_text(yaml.safe_dump(values))
    text = helm("template", "qdp", chart, values=IMAGES)
    assert "PrometheusRule" not in text
    assert "-dashboard" not in text
    older, present = release("a", chart), release("a")
    assert all(older[kind] == present[kind] for kind in ("PrometheusRule", "Dashboard"))
