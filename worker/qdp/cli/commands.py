"""What each command does. Results go to standard output, and progress to standard error."""

import contextlib
import os
import signal
from argparse import Namespace

from qdp import machine
from qdp.calls import whole_number
from qdp.cli import streams, summaries, terminal
from qdp.cli.flags import simulator_from, spec_from_flags, with_mode, with_options
from qdp.errors import OutputError, counted, missing_extra, printable
from qdp.format import describe
from qdp.format.committed import MAX_MANIFEST_BYTES, REPAIR, Committed
from qdp.format.damage import note_damage
from qdp.format.sweep import sweep
from qdp.spec.job import JobSpec
from qdp.spec.job_file import AnySpec, load_job, load_jobs
from qdp.spec.quantity import rough_size
from qdp.storage import open_store

_MOST_PROBLEMS = 20


def execute(arguments: Namespace) -> None:
    terminal.show_log()
    match arguments.command:
        case "run":
            for spec in load_jobs(arguments.job):
                _run(with_mode(spec, arguments.mode), arguments)
        case "encode":
            _run(spec_from_flags(arguments), arguments)
        case "plan":
            terminal.table(summaries.of_job(with_mode(load_job(arguments.job), arguments.mode)))
        case "inspect":
            _inspect(Committed.require(open_store(arguments.output), arguments.snapshot), arguments.json)
        case "verify":
            _verify(Committed.require(open_store(arguments.output)), arguments.repair)
        case "clean":
            _clean(arguments.output, arguments.keep_snapshots)
        case "kernel":
            _kernel(arguments)
        case "serve":
            _serve(arguments)
        case "address":
            print(machine.address_of(arguments.interface))
        case "doctor":
            from qdp.cli.doctor import examine

            examine(arguments.device, arguments.store)


def _run(spec: AnySpec, flags: Namespace) -> None:
    from qdp.api.jobs import run

    words = ("Encoding", "shards") if isinstance(spec, JobSpec) else ("Comparing", "tiles")
    with terminal.Meter(*words) as meter:
        manifest = run(
            spec,
            ray=flags.ray,
            workers=flags.workers,
            device=flags.device,
            nodes=flags.node,
            ray_options=with_options({}, "--ray-option", flags.ray_option),
            on_progress=lambda done: meter.show(
                done.shards, done.total_shards, f"{done.rows:,} rows, {rough_size(done.bytes_per_second)}/s"
            ),
        )
    print(f"Committed {printable(spec.output.uri)}: {describe.summary(manifest)}")


def _inspect(output: Committed, as_json: bool) -> None:
    if as_json:
        streams.write_utf8(output.store.read(output.key, MAX_MANIFEST_BYTES))
    else:
        terminal.table(summaries.of_output(output))
        print(*summaries.history(output), sep="\n")


def _verify(output: Committed, repair: bool) -> None:
    from qdp.dataset.verify import damaged_files

    problems: dict[str, str] = {}
    with terminal.Meter("Verifying") as meter:
        try:
            for done, found in enumerate(damaged_files(output), 1):
                problems |= found
                meter.show(done, output.manifest.shard_count)
        except OutputError as error:
            problems = {output.manifest.shard_index.path: str(error)}
    if not problems:
        print(f"Verified {printable(output.store.uri)}: {describe.summary(output.manifest)}")
        return
    lines = [f"Found {counted(len(problems), 'damaged file')}:", *list(problems.values())[:_MOST_PROBLEMS]]
    if not repair:
        raise OutputError("\n  ".join([*lines, REPAIR]))
    note_damage(output, problems)
    print("\n  ".join(lines) + "\nThe damage is noted. Run the output's job again to repair it.")


def _clean(uri: str, keep_snapshots: int | None) -> None:
    if keep_snapshots is not None:
        whole_number("--keep-snapshots", keep_snapshots, 1)
    store = open_store(uri)
    if output := Committed.find(store):
        files, size = sweep(output, keep_snapshots)
        print(
            f"Deleted {counted(files, 'file' if keep_snapshots else 'leftover file')} ({rough_size(size)})."
        )
    else:
        print(f"Deleted nothing: {printable(store.uri)} has no manifest, so a job may still need its files.")


def _kernel(flags: Namespace) -> None:
    from qdp.api.gram import kernel
    from qdp.api.gram.plot import plot_file

    plot = plot_file(True if flags.plot == "" else flags.plot, flags.output, flags.label)
    names = (
        "output",
        "device",
        "label",
        "type",
        "gamma",
        "shots",
        "seed",
        "psd",
        "precision",
        "ray",
        "workers",
        "mode",
    )
    with terminal.Meter("Comparing", "values") as meter:
        matrix = kernel(
            flags.a,
            flags.b,
            plot=plot,
            simulator=simulator_from(flags.simulator) or None,
            on_progress=meter.show,
            **{name: getattr(flags, name) for name in names},
        )
    drawn = f", and drew it in {flags.plot or os.path.relpath(plot)}" if plot else ""
    print(
        printable(f"Wrote a matrix of {matrix.shape[0]:,} by {matrix.shape[1]:,} to {flags.output}{drawn}.")
    )


def _serve(flags: Namespace) -> None:
    try:
        from qdp.cluster.serve.local import serving
    except ImportError:
        raise missing_extra("Serving", "Ray Serve", "serve") from None

    names = ("device", "max_rows", "max_request_size", "max_response_size", "max_read_seconds")
    with serving(
        {"uri": flags.output} | {name: getattr(flags, name) for name in names}, flags.host, flags.port
    ):
        print(printable(f"Serving {flags.output} at http://{flags.host}:{flags.port}/encode"), flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                signal.pause()
