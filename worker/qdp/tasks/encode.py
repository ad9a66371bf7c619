"""The encode task: rows of input files become the shards of an output."""

import contextlib
import logging
from functools import cached_property, partial

from qdp.errors import abridge
from qdp.format import commit, describe
from qdp.format.committed import Committed
from qdp.format.plan import Plan
from qdp.format.receipt import Receipt
from qdp.format.reuse import check_same_fit, fitted_source
from qdp.preprocess.transform import Transform
from qdp.results import result_of
from qdp.runner.scheduler import Scheduler
from qdp.runner.task import OutputTask, Work
from qdp.spec.job import JobSpec
from qdp.storage import Connection, open_store
from qdp.storage.listing import Listing, NoInputError, list_wanted
from qdp.storage.places import check_places
from qdp.tasks.circuit_file import NoCircuitError, with_circuit
from qdp.tasks.fit import FitTask, fit_steps
from qdp.tasks.planner import earlier_plan, make_plan, plan_id, with_overruled_partitions
from qdp.tasks.reader import ReadTicket
from qdp.tasks.shard_writer import write_shard
from qdp.tasks.shards import RowShards
from qdp.tasks.workspace import RowsConfig, RowsWorkspace

log = logging.getLogger(__name__)


class EncodeTask(OutputTask[Plan]):
    step = "encode"

    def __init__(self, spec: JobSpec, connection: Connection | None = None) -> None:
        """By default, an endpoint in the environment comes before the job's own."""
        check_places(spec)
        self.settings = self._given = spec
        self._connection = connection or Connection.of(spec).overridden_by_environment()
        self.store = open_store(spec.output.uri, self._connection)

    @cached_property
    def _spec(self) -> JobSpec:
        """A circuit's file is read once, so that one text serves the whole run."""
        return with_circuit(self._given, self._connection)

    @cached_property
    def listing(self) -> Listing:
        wanted, open_input = self._given.input, partial(open_store, connection=self._connection.for_input())
        return with_overruled_partitions(list_wanted(wanted, open_input), wanted).require_files(wanted)

    @cached_property
    def fitted_in(self) -> Committed | None:
        """The output that `preprocess.from` names."""
        return fitted_source(self._given, partial(open_store, connection=self._connection))

    def check_output(self, output: Committed) -> None:
        try:
            spec = self._spec
        except NoCircuitError:
            # The output holds its circuit, so it stands although the file that it came from is gone.
            if not output.has_circuit_from((spec := self._given).encoding.qasm_uri or ""):
                raise
        output.check_identity(spec.identity())
        check_same_fit(output, self.fitted_in)
        with contextlib.suppress(NoInputError):  # A whole output stands although its input has expired since.
            is_touched = self.listing.digest != output.manifest.inputs_digest
            output.check_inputs(self.listing, output.plan() if is_touched else None)

    def new_plan(self) -> Plan:
        return make_plan(self._spec, self.listing, self.fitted_in)

    def plan(self) -> Plan:
        spec, listing = self._spec, self.listing
        if listing.ignored:
            log.warning("Not named as data files, so not read: %s", abridge(listing.ignored))
        if plan := commit.stored_plan(self.store, plan_id(spec, listing, self.fitted_in)):
            plan = plan.pinned_to(listing.files, listing.digest)
        else:
            plan = earlier_plan(self.store, plan := self.new_plan(), self.fitted_in) or plan
        log.info("Features: %s", describe.features(plan))
        if plan.circuit:
            log.info("Circuit: %s", describe.circuit(plan))
        if plan.simulation:
            log.info("Measuring %s", describe.measure(plan))
            log.info("Simulating %s.", describe.way(plan))
            log.info("That takes %s.", describe.cost(plan))
        log.info("Plan: %s", describe.size(plan))
        return plan

    def worker_config(self, plan: Plan) -> RowsConfig:
        return RowsConfig(self._spec, self._connection, plan)

    def shards_to_fit(self, plan: Plan) -> int:
        is_unfitted = self._spec.preprocess.steps and not plan.preprocess
        return len(FitTask(self._spec).shards(plan)) if is_unfitted else 0

    def fit(self, plan: Plan, scheduler: Scheduler) -> Plan:
        return plan.model_copy(update={"preprocess": fit_steps(self._spec, plan, scheduler)})

    def shards(self, plan: Plan) -> RowShards:
        return RowShards(plan, plan.bounds, result_of(plan).row_cost, self._spec.input.locality)

    def work(self, plan: Plan) -> Work[Receipt]:
        return partial(_encode_shard, Transform(plan.preprocess or ()))


def _encode_shard(transform: Transform, workspace: RowsWorkspace, ticket: ReadTicket) -> Receipt:
    with workspace.reader.reading(ticket) as batches:
        receipt = write_shard(workspace, ticket.shard.number, batches, transform)
    return commit.publish_receipt(workspace.store, workspace.config.plan_id, receipt)
