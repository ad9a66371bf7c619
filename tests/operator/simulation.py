"""A simulated cluster for `decide` and `apply`, with its users, drivers and store. It checks each step."""

import contextlib
import copy
import json
import random
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from qdp.spec.handover import VARIABLE
from qdp_operator.apply import apply
from qdp_operator.decide import decide, question
from qdp_operator.kube import KubeError
from qdp_operator.status import Disruption, Reason, Status
from qdp_operator.world import Pod, RayJob, StoreView, Trouble, World
from tests.operator.worlds import JOB, MANIFEST, SETTINGS, at, job_spec, report

PERIOD = 600


class Output(NamedTuple):
    """The job's qubits stand for its identity, and each file has one row."""

    qubits: int
    files: int
    snapshot: int

    @property
    def summary(self):
        return MANIFEST.model_copy(
            update={"digest": str(self), "rows": self.files, "snapshot": self.snapshot}
        )


@dataclass
class State:
    spec: object
    clock: int = 0
    version: int = 0
    generation: int = 1
    request: str | None = None
    status: Status = field(default_factory=Status)
    ray_jobs: dict = field(default_factory=dict)
    pods: dict = field(default_factory=dict)
    files: int = 1
    output: Output | None = None
    store_is_up: bool = True


class CrashError(Exception):
    pass


class Cluster:
    """Stands in for `Kube` too. While it is `calm`, nothing fails and nothing happens unasked."""

    def __init__(self, mode, readable, seed=0, calm=False, fenced=True, **fields):
        self.mode, self.readable, self.calm, self.fenced = mode, readable, calm, fenced
        self.random = random.Random(seed)
        self.fields = fields | {"output": {"uri": "s3://data/out", "mode": mode}}
        self.fields |= {"encoding": {"method": "angle", "qubits": 1}, "image": "0"}
        self.now = State(job_spec(**self.fields))
        self.history, self.outputs, self.statuses = [replace(self.now)], [], []
        #: The qubits of each RayJob, and the files that each driver saw when it began.
        self.handed, self.listed = {}, {}

    # What users do.

    def edit(self, **fields):
        self.fields |= fields
        self.now.spec = job_spec(**self.fields)
        self.now.version, self.now.generation = self.now.version + 1, self.now.generation + 1

    def edit_result(self):
        self.edit(encoding={"method": "angle", "qubits": self.now.spec.encoding.qubits % 2 + 1})

    def edit_pods(self):
        self.edit(image=str(self.now.generation))

    def edit_ttl(self):
        self.edit(ttlSecondsAfterFinished=100 * self.now.generation)

    def flip_suspend(self):
        self.edit(suspend=not self.now.spec.suspend)

    def flip_schedule(self):
        self.edit(schedule=None if self.now.spec.schedule else "*/10 * * * *")

    def ask(self):
        self.now.request, self.now.version = f"at {len(self.history)}", self.now.version + 1

    def add_file(self):
        self.now.files += 1

    def tick(self):
        self.now.clock += PERIOD

    # What the cluster does.

    def record(self):
        now = self.now
        live = {name for name, r in now.ray_jobs.items() if not r.ended}
        assert len(live | {p.ray_job for p in now.pods.values() if p.live}) <= 1, "two live attempts"
        assert len(now.ray_jobs) <= 1, "RayJobs pile up"
        assert now.status.retries <= now.spec.backoff_limit
        self.history.append(replace(now, ray_jobs=copy.copy(now.ray_jobs), pods=copy.copy(now.pods)))

    def happen(self):
        now, chance = self.now, self.random
        now.clock += 5 if self.calm else chance.choice([0, 1, 5, 60])
        now.store_is_up = self.calm or chance.random() < 0.9
        acts = (self.edit_result, self.edit_pods, self.edit_ttl, self.flip_schedule, self.ask, self.add_file)
        if not self.calm and chance.random() < 0.06:
            chance.choice(acts)()
        if not self.calm and chance.random() < (0.2 if now.spec.suspend else 0.02):
            self.flip_suspend()
        for name, pod in list(now.pods.items()):  # Pods outlive their RayJob, and may still commit.
            owner = now.ray_jobs.get(pod.ray_job)
            is_going = not owner or owner.deleting or owner.suspended
            if pod.live and (is_going if self.calm else chance.random() < 0.04):
                self._drive(pod)
            if is_going and (self.calm or chance.random() < 0.3):
                del now.pods[name]
        for name, ray_job in list(now.ray_jobs.items()):
            self._advance(name, ray_job, 0.3 if self.calm else chance.random())
        self.record()

    def _drive(self, pod):
        """Does what a driver would, and returns its exit status."""
        now, qubits, files = self.now, self.handed[pod.ray_job], self.listed[pod.submission_id]
        if (old := now.output) and (old.qubits, old.files) == (qubits, files):
            return 0
        if old and self.mode != "replace" and (old.qubits != qubits or self.mode == "create"):
            return 4
        now.output = Output(qubits, files, len(self.outputs) + 1)
        self.outputs.append(now.output)
        return 0

    def _advance(self, name, ray_job, luck):
        now = self.now
        pod = now.pods.get(ray_job.submission_id)
        if luck < (0.4 if ray_job.deleting else 0.03):
            del now.ray_jobs[name]
        elif ray_job.deleting or ray_job.ended:
            pass
        elif luck < 0.1 or ray_job.suspended:
            now.ray_jobs[name] = replace(
                ray_job, suspended=not ray_job.suspended, state="", submission_id=None
            )
        elif not ray_job.state:
            identifier = f"{name}-{len(self.history)}"
            now.ray_jobs[name] = replace(ray_job, state="Running", submission_id=identifier)
            now.pods[identifier] = Pod(name, submission_id=identifier, running_since=at(now.clock))
            self.listed[identifier] = now.files
        elif pod and pod.live and luck < 0.4:
            self._end(pod, 0 if self.calm else self.random.choice([0, 0, 1, 1, 1, None, 3]))
        elif self.calm or luck > 0.8:  # KubeRay's verdict need not be true.
            state = self.random.choice(["Complete", "Failed"])
            now.ray_jobs[name] = replace(ray_job, state=state, end_time=at(now.clock))

    def _end(self, pod, exit_status):
        exit_status = self._drive(pod) if exit_status == 0 else exit_status
        manifest = self.now.output.summary if exit_status == 0 else None
        said = report(exit_status, submission_id=pod.submission_id, manifest=manifest)
        loss = Disruption(time=at(self.now.clock), message="Lost.") if exit_status is None else None
        self.now.pods[pod.submission_id] = replace(pod, live=False, report=said, disruption=loss)

    # What the operator does.

    def reconcile(self, staleness=0):
        """Each read is from any time since the one before it, and the world moves on before the writes."""
        self.record()
        times = sorted(max(0, len(self.history) - 1 - self.random.randint(0, staleness)) for _ in range(4))
        job, pods, ray_jobs, store = (self.history[time] for time in times)
        children = tuple(ray_jobs.ray_jobs.values()), tuple(pods.pods.values())
        world = World(at(self.now.clock), SETTINGS, JOB, job.generation, job.spec, job.status, *children)
        world = replace(world, request=job.request)
        if (asked := question(world)) and (self.calm or self.random.random() < 0.8):
            world = replace(world, store=self._answer(asked, job.spec, store))
        decision = decide(world)
        assert decide(world) == decision
        with contextlib.suppress(KubeError, CrashError):
            apply(decision, world, {"version": job.version, "metadata": {}}, self)

    def _answer(self, asked, spec, state):
        view, output = StoreView(at(state.clock), self.readable), state.output
        if self.readable and not state.store_is_up:
            return replace(view, obstacle=Trouble(Reason.STORE_UNAVAILABLE, "down"))
        if not self.readable or not output:
            return view
        if output.qubits != spec.encoding.qubits:
            return view if self.mode == "replace" else replace(view, conflict="another job")
        view = replace(view, manifest=output.summary)
        if asked.awaits_first_commit:
            return view
        if output.files != state.files and self.mode == "create" and asked.stage == "check":
            return replace(view, manifest=None, conflict="other input")
        return replace(view, inputs_match=output.files == state.files)

    def _write(self):
        if not self.calm and self.random.random() < 0.1:
            raise CrashError
        if not self.calm and self.random.random() < 0.3:
            self.happen()

    def replace_status(self, job, status):
        self._write()
        if self.fenced and job["version"] != self.now.version:
            raise KubeError("conflict", 409)
        if (status := Status.model_validate(status)) != self.now.status:
            self._check(self.now.status, status)
            self.now.status, self.now.version = status, self.now.version + 1
            self.statuses.append(status)
        self.record()

    def _check(self, old, new):
        now = self.now
        assert new.observed_generation == now.generation, "a status of another generation"
        assert old.run <= new.run <= old.run + 1, "a status went back"
        if new.run > old.run:
            is_due = old.next_run_time and old.next_run_time <= at(now.clock)
            is_called = is_due or now.request != old.run_request
            is_edited = old.observed_generation != now.generation
            assert is_edited or (old.is_final and is_called and not now.spec.suspend), "a run had no cause"
        elif old.is_final:
            assert (new.phase, new.manifest, new.attempt) == (old.phase, old.manifest, old.attempt), (
                "an outcome changed"
            )
        if new.phase == "Succeeded":
            [made] = (output for output in self.outputs if output.summary == new.manifest)
            assert made.qubits == now.spec.encoding.qubits, "Succeeded with another spec's manifest"

    def create(self, plural, body):
        self._write()
        if plural == "rayjobs" and (name := body["metadata"]["name"]) not in self.now.ray_jobs:
            self.now.ray_jobs[name] = RayJob(name, f"uid-{len(self.history)}")
            [container] = body["spec"]["submitterPodTemplate"]["spec"]["containers"]
            [handover] = (json.loads(v["value"]) for v in container["env"] if v["name"] == VARIABLE)
            self.handed[name] = handover["spec"]["encoding"]["qubits"]
        self.record()

    def create_event(self, event):
        self.create("events", event)

    def delete(self, plural, namespace, name, uid):
        self._write()
        if (ray_job := self.now.ray_jobs.get(name)) and ray_job.uid == uid:
            self.now.ray_jobs[name] = replace(ray_job, deleting=True)
        self.record()

    def step(self, times=1):
        for _ in range(times):
            self.happen()
            self.reconcile(0 if self.calm else self.random.choice([0, 0, 3, 30]))

    def come_to_rest(self):
        """Goes on calmly until the job is finished and a further step changes nothing."""
        self.calm = True
        for _ in range(120):
            before = self.now.status
            self.step()
            if self.now.status == before and before.is_final:
                return before
        raise AssertionError(f"it never came to rest: {self.now.status}")
