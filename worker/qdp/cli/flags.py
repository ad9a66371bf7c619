"""Making a job from the flags of `qdp encode`."""

import re
from argparse import Namespace
from typing import Any

from qdp.errors import SpecError
from qdp.spec.job import JobSpec
from qdp.spec.job_file import AnySpec, read_documents
from qdp.storage.partitions import KIND_PATTERNS


def spec_from_flags(flags: Namespace) -> JobSpec:
    method = (
        {"method": flags.method} if flags.circuit is None else {"method": "circuit", "qasmUri": flags.circuit}
    )
    encoding = with_options(method | {"qubits": flags.qubits}, "--option", flags.option)
    features, keep = (
        [name.strip() for text in f for name in text.split(",")] for f in (flags.features, flags.keep)
    )
    document = {
        "input": {
            "uri": flags.input,
            "storage": with_options({}, "--input-storage", flags.input_storage) or None,
            "features": features,
            "keep": keep,
            "onBadRow": flags.on_bad_row,
            "filters": list(map(_filter, flags.filter)),
            "dateOrder": flags.date_order,
            "csv": _csv(flags.csv),
            "resize": flags.resize and _size(flags.resize),
        },
        "preprocess": {"steps": list(map(_step, flags.step)), "from": flags.preprocess_from},
        "encoding": encoding,
        "measure": _measure(flags),
        "simulator": simulator_from(flags.simulator),
        "output": {
            "uri": flags.output,
            "dtype": flags.dtype,
            "shardSize": flags.shard_size,
            "store": flags.store,
            "mode": flags.mode,
        },
    }
    return JobSpec.parse(document, snake_case=True)


def with_mode(spec: AnySpec, mode: str | None) -> AnySpec:
    if mode is None:
        return spec
    return spec.model_copy(update={"output": spec.output.parse(spec.output.document() | {"mode": mode})})


def with_options(values: dict[str, Any], flag: str, options: list[str]) -> dict[str, Any]:
    """Add each NAME=VALUE option to `values`. A value is read as YAML, unless it is one mark such as a comma."""
    for option in options:
        name, equals, value = option.partition("=")
        if not (equals and value.strip()) or values.get(name) is not None:
            raise SpecError(f"{flag} {option!r}: write each option once, as NAME=VALUE.")
        values[name] = (
            value
            if len(value) == 1 and not value.isalnum()
            else next(iter(read_documents(value.encode(errors="replace"))), value)
        )
    return values


def simulator_from(flags: list[str]) -> dict[str, Any]:
    """The job's `simulator` section, from the values of --simulator. A bare word such as `mps` is the type."""
    options = [option.strip() for text in flags for option in text.split(",")]
    return with_options(
        {}, "--simulator", [option if "=" in option else f"type={option}" for option in options]
    )


def _measure(flags: Namespace) -> dict[str, Any] | None:
    qubits = [_operand(qubit.strip()) for text in flags.probabilities for qubit in text.split(",")] or None
    observables = [name for text in flags.measure for name in text.split(",")] or None
    fields = {"observables": observables, "probabilities": qubits, "shots": flags.shots, "seed": flags.seed}
    return fields if any(value is not None for value in fields.values()) else None


def _csv(options: list[str]) -> dict[str, Any]:
    """The job's `input.csv` section. `nulls` may be a list in YAML, or cells with commas between them."""
    nulls = [option for option in options if re.match(r"nulls=\s*[^\[\s]", option)]
    cells = [cell.strip() for option in nulls for cell in option.removeprefix("nulls=").split(",")]
    return with_options(
        {"nulls": cells or None}, "--csv", [option for option in options if option not in nulls]
    )


def _step(text: str) -> dict[str, Any]:
    kind, *options = re.split(r"[,:\s]+", text.strip())
    return with_options({"type": kind}, "--step", options)


def _filter(text: str) -> dict[str, Any]:
    # A value may start with a sign, as in `income=>50K`, but `<>` and `=>1` are other ways to spell a comparison.
    test = re.fullmatch(r"([^<>=!]+?) *(==?|<=?|>=?) *(.+)", text, re.S)
    if not test or re.fullmatch(r"[^<>=]+(<>.*|=[<>] *[-+.0-9]+)", text):
        raise SpecError(f"--filter {text!r}: write it as label=0,1 or day>=2026-01-01, in quotes.")
    column, sign, operand = test.groups()
    if sign[0] == "=":
        return {"column": column, "values": [_operand(value.strip()) for value in operand.split(",")]}
    end = "min" if sign[0] == ">" else "max"
    return {"column": column, end: _operand(operand), f"{end}Inclusive": sign.endswith("=")}


def _operand(text: str) -> int | str:
    return int(text) if re.fullmatch(KIND_PATTERNS["int"], text) else text


def _size(text: str) -> dict[str, int]:
    if not (size := re.fullmatch("([0-9]{1,9})x([0-9]{1,9})", text)):
        raise SpecError(f"--resize {text!r}: write it as 16x16.")
    return {"width": int(size[1]), "height": int(size[2])}
