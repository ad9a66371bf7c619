"""`qdp-operator`. Kopf supplies the login, the watches and liveness; every event only puts a key on the queue.

Only `on.event` handlers are used, and they return nothing. Kopf's other handlers write annotations or finalizers
to what they watch, and a returned value is patched into its status.
"""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from qdp.spec.job import GROUP, VERSION
from qdp_operator import names
from qdp_operator.access import KOPF_WATCH_LOGGER, EndlessBackoffs
from qdp_operator.kinds import ENCODE, KINDS, Kind
from qdp_operator.settings import Settings, parse_settings

if TYPE_CHECKING:
    from qdp_operator.kube import Kube
    from qdp_operator.reconciler import Reconciler
    from qdp_operator.scope import Scope

log = logging.getLogger(__name__)

_THREADS = 8
#: A child's event waits this long, since a cluster's pods change in bursts that one reconcile can cover.
_GATHER_SECONDS = 0.5
#: The liveness probe fails if no thread has looked for work for this long. That is longer than a reconcile in
#: which every request times out.
_MOST_SILENT_SECONDS = 300


def main(argv: Sequence[str] | None = None) -> int:
    settings = parse_settings(argv)
    try:
        import kopf
        import prometheus_client

        from qdp_operator.kube import Kube, KubeError
        from qdp_operator.reconciler import Reconciler
        from qdp_operator.scope import Scope
    except ModuleNotFoundError as error:
        print(f"qdp-operator: {error}. Install qdp-encode with its `operator` extra.", file=sys.stderr)
        return 2
    kopf.configure(log_format=kopf.LogFormat.JSON)
    _set_log_level(logging.getLevelNamesMapping()[settings.log_level.upper()])
    try:
        kube = Kube()
        if ENCODE not in (kinds := kube.installed_kinds()):
            raise KubeError(f"The {ENCODE.name} CRD is not installed. Run: kubectl apply -k manifests/crd")
        reconciler = Reconciler(kube, settings)
        scope = Scope(kube, settings, reconciler.queue.add)
        scope.start()
        reconciler.metrics.active.set_function(lambda: scope.is_active)
        prometheus_client.start_http_server(settings.metrics_port, settings.bind, reconciler.metrics.registry)
    except (KubeError, OSError) as error:
        log.error("Cannot start: %s", error)
        return 1
    if not settings.kuberay_namespace:
        log.warning(
            "A pod in any namespace can reach the jobs' dashboards by taking KubeRay's label. Name KubeRay's "
            "namespace with the chart's kuberay.namespace or with --kuberay-namespace."
        )
    logging.getLogger(KOPF_WATCH_LOGGER).addFilter(reconciler.access)
    reconciler.queue.start(
        lambda key: (reconciler.reconcile if scope.holds(key) else reconciler.forget)(key), _THREADS
    )
    asyncio.run(_serve(kube, kinds, reconciler, scope, settings))
    return 0


def _set_log_level(level: int) -> None:
    """Set the log level. Libraries never log at debug, where they would show the Secrets that they carry."""
    logging.getLogger().setLevel(max(level, logging.INFO))
    logging.getLogger("qdp_operator").setLevel(level)
    for chatty in ("kopf.objects", "kopf.activities", "aiohttp.access", "botocore", "leaderelection"):
        logging.getLogger(chatty).setLevel(max(level, logging.WARNING))


async def _serve(
    kube: "Kube", kinds: Sequence[Kind], reconciler: "Reconciler", scope: "Scope", settings: Settings
) -> None:
    """Run Kopf until a signal stops it.

    Kopf looks for resources only at its start, so it is started again when a CRD comes late, as in an
    upgrade.
    """
    if absent := [kind.name for kind in KINDS.values() if kind not in kinds]:
        log.warning(
            "The %s CRD is not installed, so only encode jobs are served. Run: kubectl apply -k manifests/crd",
            " and ".join(absent),
        )
        arrival = asyncio.create_task(_all_kinds_installed(kube, settings.poll_seconds))
        await _watch(kinds, reconciler, scope, settings, until=arrival)
        if not arrival.done() or arrival.cancelled():  # A signal stopped Kopf.
            return
    await _watch(list(KINDS.values()), reconciler, scope, settings)


async def _all_kinds_installed(kube: "Kube", poll_seconds: float) -> None:
    from qdp_operator.kube import KubeError

    while True:
        await asyncio.sleep(poll_seconds)
        with contextlib.suppress(KubeError):
            if len(await asyncio.to_thread(kube.installed_kinds)) == len(KINDS):
                log.info("The CRDs are all installed now, so the watches start again.")
                return


async def _watch(
    kinds: Sequence[Kind],
    reconciler: "Reconciler",
    scope: "Scope",
    settings: Settings,
    until: asyncio.Task[None] | None = None,
) -> None:
    import kopf

    queue = reconciler.queue
    registry, options = kopf.OperatorRegistry(), kopf.OperatorSettings()
    options.posting.enabled = False
    # Watching CRDs and namespaces would need rights over the whole cluster. A KubeRay that is installed after
    # we start is not watched, but every unfinished job is also polled.
    options.scanning.disabled = True
    options.watching.server_timeout, options.watching.client_timeout = 600, 660
    options.networking.error_backoffs = EndlessBackoffs(settings.poll_seconds)

    @kopf.on.login(registry=registry)
    def login(**arguments: Any) -> kopf.ConnectionInfo | None:
        return kopf.login_via_client(**arguments)

    @kopf.on.probe(id="queue_depth", registry=registry)
    async def queue_depth(**_: Any) -> int:
        if queue.silent_seconds() > _MOST_SILENT_SECONDS:
            raise kopf.PermanentError("The work queue is stuck.")
        return queue.depth()

    async def job_changed(meta: kopf.Meta, resource: kopf.Resource, event: kopf.RawEvent, **_: Any) -> None:
        key = names.Key(meta["namespace"], meta["name"], str(resource.kind))
        scope.notice(key, exists=event["type"] != "DELETED")
        queue.add(key)

    async def child_changed(meta: kopf.Meta, body: kopf.Body, resource: kopf.Resource, **_: Any) -> None:
        kind = meta.annotations.get(names.KIND_ANNOTATION, ENCODE.name)
        if (job := meta.annotations.get(names.JOB_ANNOTATION)) and kind in KINDS:
            key = names.Key(meta["namespace"], job, kind)
            if resource.plural == "pods":
                reconciler.disruptions.notice(key, body)
            queue.add(key, _GATHER_SECONDS)

    for kind in kinds:
        kopf.on.event(GROUP, VERSION, kind.plural, registry=registry)(job_changed)
    for resource in (("ray.io", "v1", "rayjobs"), ("", "v1", "pods")):
        options.watching.label_selectors[resource] = names.JOB_LABEL
        kopf.on.event(*resource, registry=registry)(child_changed)

    await kopf.operator(
        registry=registry,
        settings=options,
        standalone=True,
        clusterwide=not settings.namespaces,
        namespaces=settings.namespaces,
        liveness_endpoint=f"http://{settings.bind}:{settings.health_port}/healthz",
        stop_flag=until,
    )
