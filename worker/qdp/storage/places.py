"""Refusing an input and an output that cannot work, from their URIs alone."""

import fnmatch
import os
from collections.abc import Sequence

from qdp.errors import SpecError, printable
from qdp.spec.job import JobSpec
from qdp.spec.kernel import KernelFields
from qdp.spec.uri import S3, canonical_uri
from qdp.storage.listing import split_glob


def check_places(spec: JobSpec) -> None:
    check_output(spec.output.uri, "output.uri")
    _check_bucket(spec.input.uri, "input.uri")
    own = spec.input.storage
    if own and not spec.input.uri.startswith(S3):
        raise SpecError("input.storage: it is for an input on S3, and input.uri is a path.")
    # Two stores may each have a bucket of one name.
    if not own or (own.endpoint or "").rstrip("/") == (spec.storage.endpoint or "").rstrip("/"):
        check_apart(spec.input.uri, spec.output.uri, spec.input.paths)


def check_kernel_places(spec: KernelFields) -> None:
    check_output(spec.output.uri, "output.uri")
    for field, uri in spec.inputs.items():
        _check_bucket(uri, field)
        check_apart(uri, spec.output.uri)


def check_output(uri: str, field: str) -> None:
    _check_bucket(uri, field)
    if uri.startswith(S3) and {"", ".", ".."} & {*canonical_uri(uri).removeprefix(S3).split("/")}:
        raise SpecError(
            f"{field}: {printable(uri)} has `//`, `/./` or `/../` in its key, which stores treat in different "
            "ways. Write it as s3://bucket/folder."
        )


def _check_bucket(uri: str, field: str) -> None:
    if uri.startswith(S3) and uri.split("/")[2].endswith(("--x-s3", "--xa-s3")):
        raise SpecError(
            f"{field}: {printable(uri)} is in a directory bucket (S3 Express One Zone), which is not supported. "
            "Use a general purpose bucket."
        )


def check_apart(input_uri: str, output_uri: str, paths: Sequence[str] = ()) -> None:
    """Refuse an output that holds the input, or that the input would take in once it is written."""
    for uri in [os.path.join(input_uri, path) for path in paths] or [input_uri]:
        _check_apart(uri, output_uri)


def _check_apart(input_uri: str, output_uri: str) -> None:
    root, pattern = split_glob(canonical_uri(input_uri))
    source, target = _real_parts(root), _real_parts(canonical_uri(output_uri))
    whole = _real_parts(canonical_uri(input_uri))
    below = target[len(source) :]
    reached = target[: len(source)] == source and (
        "**" in pattern or all(fnmatch.fnmatchcase(*pair) for pair in zip(below, pattern, strict=False))
    )
    if reached or whole[: len(target)] == target or target[: len(whole)] == whole:
        raise SpecError(
            f"output.uri: {printable(output_uri)} overlaps the input, {printable(input_uri)}. "
            "Choose an output that neither holds the input nor lies inside it."
        )


def _real_parts(uri: str) -> list[str]:
    return (uri if uri.startswith(S3) else os.path.realpath(uri)).rstrip("/").split("/")
