"""Dividing the input into shards, from the files' headers and footers."""

import contextlib
import itertools
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
from numpy.typing import NDArray

from qdp.document import digest_of
from qdp.errors import InputError, SpecError, abridge, counted, printable
from qdp.format.commit import stored_plan
from qdp.format.committed import Committed
from qdp.format.plan import MAX_SHARDS, CircuitInfo, Contents, Plan, Simulation
from qdp.inputs.base import NoValuesError
from qdp.inputs.columns import pack_schema
from qdp.inputs.formats import open_table
from qdp.inputs.layout import Feature, InputFile, Layout
from qdp.inputs.source import Source
from qdp.maps import Circuit, FeatureMap, map_for_rows
from qdp.results import result_of
from qdp.results.base import TRUNCATION
from qdp.spec.encoding import Encoding
from qdp.spec.input import Input
from qdp.spec.job import JobSpec
from qdp.spec.methods import MAX_QUBITS
from qdp.spec.output import MAX_SHARD_SIZE
from qdp.spec.preprocess import Step
from qdp.spec.quantity import exact_size, parse_size, rough_size
from qdp.storage import Store
from qdp.storage.base import ChangedError, DeniedError, Entry, MissingError
from qdp.storage.listing import Listing
from qdp.storage.partitions import TextKind, partition_of
from qdp.tasks.column_checks import check_text_columns, doubts
from qdp.tasks.layouts import align_features, shared_schema
from qdp.tasks.sample import sample_rows

log = logging.getLogger(__name__)
T = TypeVar("T")

#: Raise this when results or planning change, so that no job resumes from shards made the old way.
REVISION = 3
PARALLEL_FILES, _MOST_REMARKS = 16, 20
_TEXT_FORMATS = ("csv", "jsonl")


def plan_id(spec: JobSpec, listing: Listing, fitted_in: Committed | None) -> str:
    return _id(REVISION, spec.identity(), listing.content_digest, fitted_in)


def _id(revision: int, identity: dict[str, Any], inputs: str, fitted_in: Committed | None) -> str:
    reused = [fitted_in.manifest.preprocess_digest] if fitted_in else []
    return digest_of([revision, identity, inputs, *reused])[:32]


def earlier_plan(store: Store, plan: Plan, fitted_in: Committed | None) -> Plan | None:
    """Return the plan that revision 2 stored for this job, if its shards hold what those of `plan` would.

    Revision 3 changed how text is read and how filters compare, and nothing else.
    """
    if plan.files[0].format in _TEXT_FORMATS or plan.spec["input"].get("filters"):
        return None
    old = stored_plan(store, _id(2, plan.spec, plan.inputs_digest, fitted_in), Plan)
    return old if old and (old.layout, old.bounds) == (plan.layout, plan.bounds) else None


def with_overruled_partitions(listing: Listing, wanted: Input) -> Listing:
    """Put back into the listing the files that were ruled out by their folder, but have rows that pass.

    A file's own column wins over its folder's key of the same name, so where files have both, the folder
    alone rules nothing out.
    """
    keys = {filter.column for filter in wanted.filters} & listing.partition_keys.keys()
    if not listing.ruled_out:
        return listing

    def overrules(entry: Entry, with_rows: bool = True) -> bool:
        # A partition that is ruled out may be half written, or gone.
        with contextlib.suppress(InputError, MissingError, ChangedError, DeniedError):
            source, format = _open(listing, entry, wanted)
            return not keys.isdisjoint(source.table.schema.names) and (
                not with_rows or source.scan(format).rows > 0
            )
        return False

    if not overrules((listing.files or listing.found)[0], with_rows=False):
        return listing
    others = [entry for entry in listing.found if entry.key in listing.ruled_out]
    with ThreadPoolExecutor(PARALLEL_FILES) as pool:
        taken = {entry.key for entry in itertools.compress(others, pool.map(overrules, others))}
    return replace(listing, ruled_out=listing.ruled_out - taken)


def make_plan(spec: JobSpec, listing: Listing, fitted_in: Committed | None = None) -> Plan:
    """Plan a whole output. The first file that has values settles the layout, and all others must fit it.

    The plan has the fitted steps of `fitted_in`, the output that `preprocess.from` names. The job's own steps
    are yet to be fitted.
    """
    fitted_to = earlier.layout.features if fitted_in and (earlier := fitted_in.plan()) else []
    store, usual, without_values = listing.store, [f.name for f in fitted_to], dict[Entry, NoValuesError]()
    has_rows = False
    for start, entry in enumerate(listing.files):  # noqa: B007
        lead, format = _open(listing, entry, spec.input, usual)
        try:
            with lead.table.named():
                has_rows = has_rows or not lead.table.is_empty()
            check_text_columns(lead.table, format)
            if (first := lead.scan(format)).rows:
                contents, layout = _settle(spec, first, lead, fitted_in, fitted_to)
                break
        except NoValuesError as error:
            without_values[entry] = error
    else:
        warn({lead.table.place: lead.table.remarks})
        problem = "no row passes the filters" if has_rows and spec.input.filters else "the input has no rows"
        raise next(iter(without_values.values()), InputError(f"{printable(spec.input.uri)}: {problem}."))

    def admit(entry: Entry) -> tuple[InputFile, pa.Schema | None, list[str]]:
        file, source = first, lead
        if entry != first.entry:
            names = [feature.name for feature in layout.features] if entry in without_values else usual
            source, format = _open(listing, entry, spec.input, names)
            if format != first.format and entry.size:
                raise source.table.refuse(
                    f"it is {format}, but {first.path} is {first.format}. Use a glob to pick one kind."
                )
            file = source.scan(format)
        return file, check_file(spec, file, source, layout) if file.rows else None, source.table.remarks

    admitted = map_files(admit, [*without_values, *listing.files[start:]])
    for warning in listing.warnings:
        log.warning("%s", warning)
    warn({store.locate(file.path): remarks for file, _, remarks in admitted})
    schemas = [(store.locate(file.path), schema) for file, schema, _ in admitted if file.rows]
    return divide(
        spec,
        contents,
        [file for file, _, _ in admitted if file.rows],
        id=plan_id(spec, listing, fitted_in),
        inputs_digest=listing.digest,
        checksums=listing.checksums or None,
        input_root=store.uri,
        layout=with_kept_types(layout, schemas, first.format, listing.partition_keys),
    )


def map_files(call: Callable[[Entry], T], files: Sequence[Entry]) -> list[T]:
    """Return `call`'s result for each file, from several threads. An error cancels the calls not begun."""
    pool = ThreadPoolExecutor(PARALLEL_FILES)
    try:
        return list(pool.map(call, files))
    finally:
        pool.shutdown(cancel_futures=True)


def _open(listing: Listing, entry: Entry, wanted: Input, usual: Sequence[str] = ()) -> tuple[Source, str]:
    table, format = open_table(listing.store, entry, wanted)
    return Source(table, partition_of(listing.store.locate(entry.key)), listing.partition_keys, usual), format


def warn(remarks: Mapping[str, Sequence[str]]) -> None:
    """Log the remarks about each file as warnings. A remark comes once, however many files it is about."""
    places: dict[str, list[str]] = {}
    for place, said in remarks.items():
        for remark in said:
            places.setdefault(remark, []).append(place)
    for remark, (place, *others) in itertools.islice(places.items(), _MOST_REMARKS):
        more = f" and {counted(len(others), 'other file')}" if others else ""
        log.warning("%s%s: %s", place, more, remark)
    if len(places) > _MOST_REMARKS:
        log.warning("%s about the input are not shown.", counted(len(places) - _MOST_REMARKS, "more warning"))


def plan_rows(spec: JobSpec, id: str, source: Source) -> Plan | None:
    """Plan rows that are in memory, or return None if none passes the filters. The plan is never stored."""
    if not (file := source.scan("memory")).rows:
        return None
    contents, layout = _settle(spec, file, source, None, [])
    layout = with_kept_types(layout, [(file.path, check_file(spec, file, source, layout))], file.format, {})
    warn({file.path: source.table.remarks})
    return divide(spec, contents, [file], id=id, inputs_digest="", input_root="", layout=layout)


def _settle(
    spec: JobSpec, file: InputFile, source: Source, fitted_in: Committed | None, fitted_to: list[Feature]
) -> tuple[Contents, Layout]:
    """Work out the output's contents and the layout from one file.

    A job that cannot run is then refused at once, and not after every file has been opened.
    """
    layout, fitted = source.choose(file), fitted_in.fitted() if fitted_in else []
    source.table.remarks += doubts(source, file, layout, [feature.name for feature in fitted_to])
    if fitted_in:
        layout = align_features(layout, fitted_to, fitted_in.store.uri, source.table.place)
    steps = fitted or spec.preprocess.steps
    width = fitted[-1].width_out if fitted else spec.preprocess.width_after(layout.width)
    if spec.encoding.facts.feature == "amplitude" and width == 1:
        log.warning(
            "Each row has one feature, so its state keeps only the sign. A 1-D array is read as a column."
        )
    columns = abridge(feature.name for feature in layout.features)
    origin = f" ({columns})" if width == layout.width else " after preprocessing"
    made = map_for_rows(spec.encoding, width, origin, states=spec.stores_states)
    if made.qubits > MAX_QUBITS:
        made.sequence_for(width)  # Only gates can make such states, so it must have some.
    if isinstance(made, Circuit) and (unused := made.sequence.unused_features):
        by_column = not any(step.type == "pca" for step in steps)
        names = abridge(layout.label(n) if by_column else f"component {n}" for n in unused)
        log.warning("The circuit has %s, and none depends on %s.", counted(made.gates, "gate"), names)
    layout = layout.model_copy(update={"fills_nulls": any(step.type == "fill" for step in steps)})
    if spec.measure and TRUNCATION in layout.keep:
        raise source.table.refuse(
            f"column {TRUNCATION!r} cannot be kept, as the output has one of that name."
        )
    contents = Contents(
        # Format 1 is for what the first release can read.
        format_version=2 if spec.measure or made.qubits > MAX_QUBITS else 1,
        spec=spec.identity(),
        qubits=made.qubits,
        dtype=spec.dtype,
        store="measurements" if spec.measure else spec.output.store,
        columns=spec.measure and spec.measure.columns(made.qubits),
        simulation=_simulation(spec, made, width, partial(sample_rows, source, file, layout, made, fitted)),
        width=width,
        preprocess=fitted or None,
        circuit=_circuit_info(made, spec.encoding) if isinstance(made, Circuit) else None,
    )
    return contents, layout


def _simulation(
    spec: JobSpec, made: FeatureMap, width: int, sample: Callable[[list[Step]], NDArray[Any]]
) -> Simulation | None:
    if not spec.measure:
        return None
    from qdp.results.ways import Ways

    ways = Ways(made, width, spec.measure, bool(spec.encoding.reverse_qubits))
    return ways.choose(
        spec.simulator, spec.dtype, partial(sample, spec.preprocess.steps), spec.input.on_bad_row
    )


def _circuit_info(circuit: Circuit, encoding: Encoding) -> CircuitInfo:
    return CircuitInfo(
        gates=circuit.gates,
        depth=circuit.depth,
        operations=sum(bool(part.arguments) for part in circuit.sequence.expressions),
        source=encoding.qasm_uri,
        qasm=encoding.qasm,
    )


def check_file(spec: JobSpec, file: InputFile, source: Source, layout: Layout) -> pa.Schema:
    kept = source.check(file, layout)
    if not source.has_complex(layout):
        return kept
    if spec.encoding.facts.feature != "amplitude" or not (spec.measure or "complex" in spec.dtype):
        raise source.table.refuse(
            "it holds complex numbers, which need the amplitude method and a complex dtype."
        )
    if spec.preprocess.document() or spec.output.store == "features":
        raise source.table.refuse(
            "it holds complex numbers, which cannot be preprocessed or stored as features."
        )
    return kept


def divide(spec: JobSpec, contents: Contents, files: list[InputFile], **fields: Any) -> Plan:
    rows, shard_bytes = sum(file.rows for file in files), parse_size(spec.output.shard_size)
    # A row that costs more than its bytes makes shards smaller, but never so small that there are too many.
    row_cost = min(result_of(contents).row_cost, shard_bytes // -(-rows // MAX_SHARDS))
    bounds = balance(rows, max(row_cost, contents.stored.row_bytes), shard_bytes)
    return Plan(**dict(contents), files=files, bounds=bounds, **fields)


def balance(rows: int, row_bytes: int, shard_bytes: int) -> list[int]:
    """The bounds of the fewest shards that hold the rows, in sizes that differ by one row at most."""
    count = -(-rows // max(1, shard_bytes // row_bytes))
    if count > MAX_SHARDS:
        enough = 1 << (-(-rows // MAX_SHARDS) * row_bytes - 1).bit_length()
        is_possible = enough <= MAX_SHARD_SIZE
        advice = f"Raise it to {exact_size(enough)}" if is_possible else "Divide the input between jobs"
        raise SpecError(
            f"output.shardSize: {rough_size(rows * row_bytes)} of states would make {count:,} shards, "
            f"and the limit is {MAX_SHARDS:,}. {advice}."
        )
    return [rows * n // count for n in range(count + 1)]


def with_kept_types(
    layout: Layout, schemas: Sequence[tuple[str, pa.Schema]], format: str, keys: Mapping[str, TextKind]
) -> Layout:
    kept = shared_schema(layout.keep, schemas, format in _TEXT_FORMATS)
    return layout.model_copy(update={"kept_schema": pack_schema(kept), "partition_keys": dict(keys)})
