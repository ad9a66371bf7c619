"""The encode task: rows of input files become the shards of an output."""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from qdp.document import digest_of
from qdp.errors import InputError, OutputError, abridge, counted, printable
from qdp.format import commit, describe, keys
from qdp.format.change import CREATE, Change
from qdp.format.committed import Committed
from qdp.format.held import held_files, new_files
from qdp.format.plan import Plan
from qdp.format.receipt import Receipt
from qdp.format.reuse import check_same_fit, fitted_source
from qdp.preprocess.transform import Transform
from qdp.results import result_of
from qdp.runner.scheduler import Scheduler
from qdp.runner.task import OutputTask, Work
from qdp.spec.job import JobSpec
from qdp.storage import Connection, open_store
from qdp.storage.base import Entry
from qdp.storage.listing import Listing, NoInputError, list_wanted
from qdp.storage.places import check_places
from qdp.tasks.appending import plan_append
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
        """Without a `connection`, an endpoint in the environment comes before the job's own."""
        check_places(spec)
        self.settings = self._given = spec
        self._connection = connection or Connection.of(spec).overridden_by_environment()
        self.store = open_store(spec.output.uri, self._connection)
        #: The plan of an append. `change_to` makes it, since only a plan shows whether new files have any
        #: rows.
        self._appending: Plan | None = None

    @cached_property
    def _spec(self) -> JobSpec:
        """The job with its circuit's text. The file is read once, so that one text serves the whole run."""
        return with_circuit(self._given, self._connection)

    @cached_property
    def listing(self) -> Listing:
        wanted, open_input = self._given.input, partial(open_store, connection=self._connection.for_input())
        return with_overruled_partitions(list_wanted(wanted, open_input), wanted).require_files(wanted)

    @cached_property
    def fitted_in(self) -> Committed | None:
        """The output that `preprocess.from` names."""
        return fitted_source(self._given, partial(open_store, connection=self._connection))

    def change_to(self, output: Committed) -> Change | None:
        for name in ("listing", "fitted_in"):
            vars(self).pop(name, None)
        output.check_kind(self._given.identity())
        try:
            self._check_job(output)
            return self._change_for_input(output)
        except OutputError:
            if self._given.output.mode != "replace":
                raise
            return Change("replace", output)

    def _check_job(self, output: Committed) -> None:
        try:
            spec = self._spec
        except NoCircuitError:
            # The output holds its circuit, so it stands although the file that it came from is gone.
            if not output.has_circuit_from((spec := self._given).encoding.qasm_uri or ""):
                raise
        output.check_identity(spec.identity())
        check_same_fit(output, self.fitted_in)

    def _change_for_input(self, output: Committed) -> Change | None:
        try:
            listing, mode = self.listing, self._given.output.mode
        except NoInputError as error:  # A whole output stands although its input has expired since.
            log.warning("The output stays as it is, since there is no input to compare it with. %s", error)
            return None
        if mode != "append" and not output.manifest.input_lists:
            is_touched = listing.digest != output.manifest.inputs_digest
            output.check_inputs(listing, output.plan() if is_touched else None)
            return None
        if mode == "replace":  # Appended rows have the first fit and their own order, unlike a fresh run's.
            return Change("replace", output)
        change = Change("append", output, new_files(output, listing))
        if not change.files:
            return None
        if mode == "append":
            self._appending = self._plan_append(change)
            return change if self._appending else None
        with contextlib.suppress(InputError):
            if not self._plan_append(change):  # The new files have no rows.
                return None
        raise output.other_input(f"{abridge(file.key for file in change.files)} added")

    def _plan_append(self, change: Change) -> Plan | None:
        assert change.base
        whole, new = self.listing, replace(self.listing, found=change.files)
        own_id = change.plan_id(digest_of(["append", plan_id(self._spec, new, None)])[:32])
        if stored := commit.stored_plan(self.store, own_id, Plan):
            return stored.pinned_to(new.files, whole.digest)
        return plan_append(self._spec, change.base, new, id=own_id, inputs_digest=whole.digest)

    def _plan_repair(self, change: Change) -> Plan:
        """Plan a repair. `change_to` has found that no input file has changed, but some may have gone."""
        files: Sequence[Entry] = ()
        with contextlib.suppress(NoInputError):
            files = self.listing.files
        plan = commit.plan_to_repair(change, Plan)
        shards = self.shards(plan)
        needed = {span.file.path for shard in change.damaged for span in shards[shard].spans}
        if gone := sorted(needed - {entry.key for entry in files}):
            assert change.base
            note = self.store.locate(keys.damage(change.base.folder))
            raise InputError(
                printable(f"A damaged shard was made from {abridge(gone)}, now gone from {plan.input_root}. ")
                + printable(f"Restore that, or give up the repair by deleting {note}.")
            )
        return plan.pinned_to(files, plan.inputs_digest)

    def new_plan(self, change: Change = CREATE) -> Plan:
        if change.kind == "repair":
            return self._plan_repair(change)
        if change.kind == "append":
            assert self._appending
            return self._appending
        plan = make_plan(self._spec, self.listing, self.fitted_in)
        return plan.model_copy(update={"id": change.plan_id(plan.id)})

    def _plan_whole(self, change: Change) -> Plan:
        listing = self.listing
        own_id = change.plan_id(plan_id(self._spec, listing, self.fitted_in))
        if stored := commit.stored_plan(self.store, own_id, Plan):
            return stored.pinned_to(listing.files, listing.digest)
        plan = self.new_plan(change)
        return plan if change.base else earlier_plan(self.store, plan, self.fitted_in) or plan

    def plan(self, change: Change) -> Plan:
        if change.kind == "repair":
            log.info("Repairing %s.", counted(len(change.damaged), "damaged shard"))
            return self.new_plan(change)
        if self.listing.ignored:
            log.warning("Not named as data files, so not read: %s", abridge(self.listing.ignored))
        with contextlib.suppress(OutputError):  # What is damaged is about to be replaced.
            if warning := _about_gone_files(change, self._given, self.listing):
                log.warning("%s", warning)
        plan = self.new_plan(change) if change.kind == "append" else self._plan_whole(change)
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
        return RowsConfig(self._spec, self._connection, plan, self.listing.files[0])

    def shards_to_fit(self, plan: Plan) -> int:
        is_unfitted = self._spec.preprocess.steps and not plan.preprocess
        return len(FitTask(self._spec).shards(plan)) if is_unfitted else 0

    def fit(self, plan: Plan, scheduler: Scheduler) -> Plan:
        return plan.model_copy(update={"preprocess": fit_steps(self._spec, plan, scheduler)})

    def shards(self, plan: Plan) -> RowShards:
        return RowShards(plan, plan.bounds, result_of(plan).row_cost, self._spec.input.locality)

    def work(self, plan: Plan) -> Work[Receipt]:
        return partial(_encode_shard, Transform(plan.preprocess or ()))


def _about_gone_files(change: Change, spec: JobSpec, listing: Listing) -> str:
    """Return a warning about input files that the output holds and that are now gone, or "" if none is due.

    A replace drops the rows of such files, and an append doubles the rows if the files were only renamed.
    """
    if not change.base or change.base.manifest.spec["input"].get("uri") != spec.identity()["input"]["uri"]:
        return ""
    present = {entry.key for entry in listing.found}
    gone = [file for file in held_files(change.base) if file.rows and file.path not in present]
    if gone and change.kind == "replace":
        return (
            f"The rows of {abridge(file.path for file in gone)}, gone from the input, will not be in the new "
            f"snapshot. They stay in snapshot {change.base.number} until that is freed."
        )
    versions = {(file.bytes, file.version) for file in gone}
    twins = abridge(entry.key for entry in change.files if (entry.size, entry.version) in versions)
    return (
        twins and f"Rows may now be there twice, since a file that has gone seems to be renamed to {twins}."
    )


def _encode_shard(transform: Transform, workspace: RowsWorkspace, ticket: ReadTicket) -> Receipt:
    with workspace.reader.reading(ticket) as batches:
        receipt = write_shard(workspace, ticket.shard.number, batches, transform)
    return commit.publish_receipt(workspace.store, workspace.config.plan_id, receipt)
