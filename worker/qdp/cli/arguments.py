"""The command line's grammar. Values are checked by the job model, not here."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from qdp.spec.methods import ITEM_SIZE, METHODS

_EPILOG = (
    "Exit status: 0 done; 1 a retry may help; 2 bad spec or usage; 3 bad input; "
    "4 the output belongs to another job, or is damaged."
)
_DEVICE = {"choices": ("auto", "cpu", "cuda"), "default": "auto"}
_MANY = {"action": "append", "default": []}
#: Adds an argument to a command, given its name, the word that stands for its value, and its help.
_Add: TypeAlias = Callable[..., None]


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from qdp import software

        print(f"qdp-encode {software.version()} (commit {software.commit() or 'unknown'})")
        parser.exit()


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    arguments, extra = (top := _parser()).parse_known_args(argv)
    if extra:
        advice = (
            "Quote a glob, or an observable with spaces."
            if getattr(arguments, "measure", 0)
            else "Quote a glob."
        )
        if extra[0][:1] == "-":
            advice = "A method's options are given as --option reps=2."
        top.error(f"unrecognized arguments: {' '.join(extra)}. {advice * (arguments.command == 'encode')}")
    if arguments.command == "encode":
        if arguments.method is None and arguments.circuit is None:
            top.error("qdp encode needs --method NAME or --circuit FILE.qasm.")
        if arguments.circuit is not None and arguments.method not in (None, "circuit"):
            top.error("give --method or --circuit, not both.")
    return arguments


def _parser() -> argparse.ArgumentParser:
    about = "Run data sets through quantum feature maps."
    top = argparse.ArgumentParser(prog="qdp", description=about, epilog=_EPILOG)
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and commit")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str) -> _Add:
        parser = commands.add_parser(name, help=about, description=about, epilog=_EPILOG, allow_abbrev=False)

        def add(flag: str, metavar: str | None, help: str | None = None, **more: Any) -> None:
            parser.add_argument(flag, help=help, **(more | {"metavar": metavar} if metavar else more))

        return add

    (run := command("run", "run or resume the jobs in a YAML file"))("job", "JOB.yaml")
    _add_encode(encode := command("encode", "run or resume a job given by flags"))
    for add in (run, encode):
        add("--ray", "local|auto|ADDRESS", "run on Ray actors, not in this process")
        add("--workers", "N", "by default, one for each GPU or for all the cores", type=int)
        add("--device", None, "auto takes a GPU if there is one", **_DEVICE)
        add("--node", "NAME", "pin actors to this Ray node; repeatable", **_MANY)
        add("--ray-option", "NAME=VALUE", "an option of the actors, such as num_cpus=4; repeatable", **_MANY)
    (plan := command("plan", "show a job's columns, rows, shards and bytes; write nothing"))(
        "job", "JOB.yaml"
    )
    for add in (run, plan):
        add("--mode", "create|append|replace", "in place of the file's output.mode")
    (add := command("inspect", "summarise a committed output, and list its snapshots"))("output", "OUTPUT")
    add("--json", None, "print the manifest", action="store_true")
    add("--snapshot", "N", "by default, the newest", type=int)
    add = command("verify", "read all of an output, and check checksums, shapes and values")
    add("output", "OUTPUT")
    add("--repair", None, "note any damage, so that the job's next run repairs it", action="store_true")
    (add := command("clean", "delete what failed attempts left in a committed output"))("output", "OUTPUT")
    add("--keep-snapshots", "N", "also free all but the newest N snapshots", type=int)
    _add_kernel(command("kernel", "write the kernel matrix of one output or two, by default |<a_i|b_j>|^2"))
    _add_serve(command("serve", "answer rows with states over HTTP, as an output's job would have made them"))
    add = command("doctor", "check each engine against known states, and a store if one is named")
    add("store", "STORE", "a folder or s3://bucket/prefix to try", nargs="?")
    add("--device", None, "check this engine alone, and require it", **_DEVICE)
    add = command("address", "print a network interface's address, for `ray start --node-ip-address`")
    add("interface", "INTERFACE")
    return top


def _add_encode(add: _Add) -> None:
    add("input", "INPUT", "a file, a folder or a glob; local or s3://")
    add("output", "OUTPUT", "a new or empty folder, or s3://bucket/prefix")
    add("--method", "M", ", ".join(METHODS))
    add("--circuit", "FILE.qasm", "your own circuit in OpenQASM 3, in place of --method; local or s3://")
    add("--qubits", "N", "by default, inferred from the number of features", type=int)
    add("--features", "A,B*", "columns to encode: names or globs", **_MANY)
    add("--keep", "A,B", "columns to carry beside the states", **_MANY)
    add("--option", "NAME=VALUE", "an option of the method, such as reps=2", **_MANY)
    tests = "'label=0,1' or 'day>=2026-01-01'"
    add("--filter", "TEST", f"take only the rows that pass, such as {tests}; repeatable", **_MANY)
    fields = "endpoint=URL, region=NAME or anonymous=true; repeatable"
    add("--input-storage", "NAME=VALUE", f"for an input in another store than the output: {fields}", **_MANY)
    order = "whether a filter reads 01/02/2026 with the day or the month first"
    add("--date-order", None, order, choices=("dmy", "mdy"))
    add("--csv", "NAME=VALUE", "a field of input.csv, such as header=false; repeatable", **_MANY)
    add("--resize", "WxH", "scale images to this many pixels, such as 16x16")
    steps = "standardize or pca,components=8"
    add("--step", "TYPE[,NAME=VALUE...]", f"a step of preprocessing, such as {steps}; repeatable", **_MANY)
    add("--preprocess-from", "OUTPUT", "reuse the preprocessing that was fitted for this output")
    add("--measure", "X,Y,Z", "store these expectations and no states, such as Z,ZZ,'X0 Z3'", **_MANY)
    add(
        "--probabilities",
        "0,1",
        "store the probability of each outcome on these qubits, and no states",
        **_MANY,
    )
    add("--shots", "N", "estimate the measurements from this many shots", type=int)
    add("--seed", "N", "for the shots (default 0)", type=int)
    fields = "type=auto|dense|mps, tolerance=1e-6 or maxBond=256; with commas between them"
    add("--simulator", "NAME=VALUE", f"how to simulate what is measured: {fields}", **_MANY)
    add("--store", "states|features", "with features, whoever reads the output makes the states")
    add(
        "--mode",
        "create|append|replace",
        "what to do if the output holds rows; create (default) changes none",
    )
    add("--dtype", "D", f"{', '.join(ITEM_SIZE)} (default complex64)")
    add("--shard-size", "SIZE", "the most bytes of states in a shard (default 128Mi)")
    add("--on-bad-row", "fail|skip", "stop at a bad row (default), or leave it out")


def _add_kernel(add: _Add) -> None:
    add("a", "A", "the output for the rows; to predict, the test set")
    add("b", "B", "the output for the columns; by default, A", nargs="?")
    places = "a local file, which is replaced; or s3://bucket/prefix, or with --ray a folder, for its tiles"
    add("--output", "K.npy", places, required=True)
    add("--type", "fidelity|gaussian", "gaussian is for measurements, and --gamma implies it")
    add("--gamma", "G", "of exp(-G |a_i - b_j|^2) (default 1)", type=float)
    add("--shots", "N", "estimate each fidelity from this many shots", type=int)
    add("--seed", "N", "for the shots (default 0)", type=int, default=0)
    add("--psd", None, "project to the nearest positive semidefinite matrix", action="store_true")
    add("--precision", "double|single", "single is faster, and rougher", default="double")
    add("--simulator", "NAME=VALUE", "for stored features; by default, as their job said", **_MANY)
    add("--ray", "local|auto|ADDRESS", "run on Ray actors, not in this process")
    add("--workers", "N", "for --ray or an output on S3", type=int)
    add("--mode", "create|replace", "for an output of tiles: replace swaps one of other inputs or settings")
    add("--device", "auto|cpu|cuda[:N]", "where to multiply", default="auto")
    add("--plot", "K.png", "draw it; by default, beside the matrix", nargs="?", const="")
    add("--label", "COLUMN", "the kept column that orders the plot (default label)")


def _add_serve(add: _Add) -> None:
    add("output", "OUTPUT")
    add("--host", None, "the address to listen on (default 127.0.0.1)", default="127.0.0.1")
    add("--port", None, "(default 8000)", type=int, default=8000)
    add("--device", None, "auto takes a GPU if there is one", **_DEVICE)
    add("--max-rows", "N", "in a request (default 1024)", type=int)
    add("--max-request-size", "SIZE", "(default 8Mi)")
    add("--max-response-size", "SIZE", "(default 64Mi)")
    add("--max-read-seconds", "S", "to receive a body (default 30)", type=float)
