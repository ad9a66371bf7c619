"""Planning an append: the new files, read and encoded as the output's first files were."""

import pyarrow as pa

from qdp.dataset.files import ShardFiles, join_tables
from qdp.errors import InputError, SpecError, printable
from qdp.format.committed import OR_REPLACE, Committed
from qdp.format.plan import MAX_SHARDS, Contents, Plan
from qdp.inputs.columns import unpack_schema
from qdp.inputs.formats import open_table
from qdp.inputs.layout import InputFile, Layout
from qdp.inputs.source import Source
from qdp.spec.job import JobSpec
from qdp.storage.base import Entry
from qdp.storage.listing import Listing
from qdp.storage.partitions import partition_of
from qdp.tasks import planner


def plan_append(spec: JobSpec, base: Committed, new: Listing, **fields: str) -> Plan | None:
    """Plan the shards of the `new` files, or return None if they have no row that passes the filters."""
    earlier = base.plan()
    assert earlier, "an output that has this job's identity was made from files"
    layout, usual = earlier.layout, earlier.files[0].format

    def admit(entry: Entry) -> tuple[InputFile, pa.Schema | None, list[str]]:
        table, format = open_table(new.store, entry, spec.input)
        if format != usual and entry.size:
            raise table.refuse(f"it is {format}, but the files that the output holds are {usual}.")
        source = Source(table, partition_of(new.store.locate(entry.key)), new.partition_keys, settled=layout)
        file = source.scan(format)
        return file, planner.check_file(spec, file, source, layout) if file.rows else None, table.remarks

    admitted = planner.map_files(admit, new.files)
    planner.warn({new.store.locate(file.path): remarks for file, _, remarks in admitted})
    if not (schemas := [(new.store.locate(file.path), schema) for file, schema, _ in admitted if file.rows]):
        return None
    held = [(base.store.uri, unpack_schema(layout.kept_schema))]
    widened = planner.with_kept_types(layout, held + schemas, usual, new.partition_keys)
    _check_kept_types(base, layout, widened, schemas)
    plan = planner.divide(
        spec,
        Contents(**{name: getattr(earlier, name) for name in Contents.model_fields} | {"format_version": 2}),
        [file for file, _, _ in admitted if file.rows],
        checksums=new.checksums or None,
        input_root=new.store.uri,
        layout=widened,
        **fields,
    )
    if (count := base.manifest.shard_count + plan.shard_count) > MAX_SHARDS:
        raise SpecError(
            f"output.uri: the new rows would bring it to {count:,} shards, and the limit is {MAX_SHARDS:,}. "
            f"Choose another output, {OR_REPLACE}"
        )
    return plan


def _check_kept_types(
    base: Committed, old: Layout, new: Layout, schemas: list[tuple[str, pa.Schema]]
) -> None:
    """Refuse new files whose kept columns a reader could not join with the stored ones.

    A kept column may get a wider type, as when 2.5 follows whole numbers, if the stored values convert to it.
    """
    before, after = unpack_schema(old.kept_schema), unpack_schema(new.kept_schema)
    if not (widened := [field for field in after if field.type != before.field(field.name).type]):
        return
    files = ShardFiles(base)
    tables = files.tables([receipt.sidecar for receipt in files.receipts])
    for field in widened:
        try:
            join_tables([*(table.select([field.name]) for table in tables), pa.schema([field]).empty_table()])
        except pa.ArrowException:
            was = before.field(field.name).type
            types = [(place, schema.field(field.name).type) for place, schema in schemas]
            place, kind = min(types, key=lambda found: (found[1] != field.type, found[1] == was))
            problem = f"a kept column, {field.name!r}, is {kind} here and {was} in {base.store.uri}"
            raise InputError(printable(f"{place}: {problem}. Correct the file, {OR_REPLACE}")) from None
