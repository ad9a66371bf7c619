"""What each command does. Results go to standard output, and progress to standard error."""

import contextlib
import os
import signal
from argparse import Namespace

from qdp import machine
from qdp.cli import streams, terminal
from qdp.cli.flags import spec_from_flags, with_options
from qdp.errors import OutputError, abridge, counted, missing_extra, printable
from qdp.format import commit, describe
from qdp.format.committed import MAX_MANIFEST_BYTES, REPAIR, Committed
from qdp.spec.job import JobSpec
from qdp.spec.job_file import load_job
from qdp.spec.quantity import rough_size
from qdp.storage import open_store

_MOST_PROBLEMS = 20


def execute(arguments: Namespace) -> None:
    terminal.show_log()
    match arguments.command:
        case "run":
            _run(load_job(arguments.job), arguments)
        case "encode":
            _run(spec_from_flags(arguments), arguments)
        case "plan":
            _plan(load_job(arguments.job))
        case "inspect":
            _inspect(Committed.require(open_store(arguments.output)), arguments.json)
        case "verify":
            _verify(Committed.require(open_store(arguments.output)))
        case "clean":
            _clean(arguments.output)
        case "kernel":
            _kernel(arguments)
        case "serve":
            _serve(arguments)
        case "address":
            print(machine.address_of(arguments.interface))
        case "doctor":
            from qdp.cli.doctor import examine

            examine(arguments.device, arguments.store)


def _run(spec: JobSpec, flags: Namespace) -> None:
    from qdp.api.jobs import run

    with terminal.Meter("Encoding") as meter:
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


def _plan(spec: JobSpec) -> None:
    from qdp.tasks.encode import EncodeTask

    plan = (task := EncodeTask(spec)).new_plan()
    size, has_gpus = plan.rows * plan.stored.row_bytes, any(group.gpus for group in spec.workers)
    terminal.table(
        {
            "input": f"{spec.input.uri} ({counted(len(plan.files), 'file')})",
            "not read": abridge(task.listing.ignored),
            "features": describe.features(plan),
            "steps": describe.steps(plan.spec),
            "encoding": describe.encoding(plan.spec, plan.qubits, plan.dtype),
            "circuit": describe.circuit(plan),
            "measure": describe.measure(plan),
            "way": describe.way(plan),
            "cost": describe.cost(plan),
            "rows": f"{plan.rows:,}",
            "shards": f"{plan.shard_count:,}, of about {counted(plan.shard_rows(0), 'row')}",
            "bytes": f"{size:,} ({rough_size(size)}) of {plan.store}",
            "output": spec.output.uri,
            "advice": describe.store_advice(plan) or (describe.idle_gpus(plan) if has_gpus else ""),
        }
    )


def _inspect(output: Committed, as_json: bool) -> None:
    if as_json:
        streams.write_utf8(output.store.read(output.key, MAX_MANIFEST_BYTES))
        return
    manifest, plan = output.manifest, output.plan()
    features = plan.layout.features if plan else []
    terminal.table(
        {
            "output": output.store.uri,
            "input": manifest.spec.get("input", {}).get("uri", ""),
            "features": abridge(feature.name for feature in features),
            "kept": abridge(plan.layout.keep if plan else []),
            "steps": describe.steps(manifest.spec),
            "fitted": manifest.preprocess_digest or "",
            "encoding": describe.encoding(manifest.spec, manifest.qubits, manifest.dtype),
            "circuit": describe.circuit(manifest),
            "qasm": output.store.locate(manifest.circuit_file.path) if manifest.circuit_file else "",
            "measure": describe.measure(manifest),
            "way": describe.way(manifest),
            "error": describe.truncation(manifest.truncation).strip(),
            "rows": f"{manifest.rows:,}",
            "skipped": f"{manifest.skipped_rows:,}",
            "shards": f"{manifest.shard_count:,}",
            "bytes": f"{manifest.bytes:,} ({rough_size(manifest.bytes)}) of {manifest.store}",
            "seconds": ", ".join(f"{step} {seconds:.1f}" for step, seconds in manifest.timings.items()),
            "software": f"qdp-encode {manifest.software.version}, commit {manifest.software.commit or 'unknown'}",
            "manifest": output.digest,
        }
    )


def _verify(output: Committed) -> None:
    from qdp.dataset.verify import verify

    problems: list[str] = []
    with terminal.Meter("Verifying") as meter:
        for done, found in enumerate(verify(output), 1):
            problems += found
            meter.show(done, output.manifest.shard_count)
    if problems:
        raise OutputError(
            "\n  ".join(
                [f"Found {counted(len(problems), 'damaged file')}:", *problems[:_MOST_PROBLEMS], REPAIR]
            )
        )
    print(f"Verified {printable(output.store.uri)}: {describe.summary(output.manifest)}")


def _clean(uri: str) -> None:
    store = open_store(uri)
    if output := Committed.find(store):
        files, size = commit.sweep(output)
        print(f"Deleted {counted(files, 'leftover file')} ({rough_size(size)}).")
    else:
        print(f"Deleted nothing: {printable(store.uri)} has no manifest, so a job may still need its files.")


def _kernel(flags: Namespace) -> None:
    from qdp.api.gram import kernel

    plot = f"{os.path.splitext(flags.output)[0]}.png" if flags.plot == "" else flags.plot
    with terminal.Meter("Comparing", "pairs") as meter:
        matrix = kernel(
            flags.a,
            flags.b,
            output=flags.output,
            device=flags.device,
            plot=plot,
            label=flags.label,
            on_progress=meter.show,
        )
    drawn = f", and drew it in {plot}" if plot else ""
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
