"""Reading a job file as kubectl reads it.

kubectl's YAML is version 1.1 as Go implements it, which differs from PyYAML's: a bare `y` is true, `1e-3` is a
number, and a date or `1:30` is text. So plain scalars are resolved here by Go's rules.
"""

import graphlib
import os
import re
from typing import Any, TypeAlias

import yaml

from qdp.errors import SpecError, printable, suggest
from qdp.spec.job import KIND, Job, JobSpec
from qdp.spec.kernel import KERNEL_KIND, KernelJob, KernelJobSpec
from qdp.spec.uri import canonical_uri

AnySpec: TypeAlias = JobSpec | KernelJobSpec

MAX_BYTES = 1 << 20
MAX_NODES = 200_000

_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("y yes on true", True), ("n no off false", False), ("null ~", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_PLAIN = "!plain"


def load_job(path: str | os.PathLike[str]) -> AnySpec:
    """The spec of the one job in a file, which may hold other Kubernetes objects too."""
    if len(specs := load_jobs(path)) > 1:
        raise SpecError(
            f"{printable(os.fspath(path))}: expected one job, found {len(specs)}. Only the `qdp run` command "
            "takes a file of several."
        )
    return specs[0]


def load_jobs(path: str | os.PathLike[str]) -> list[AnySpec]:
    """The specs of all jobs in a file. Each comes after those whose outputs it reads."""
    name = printable(os.fspath(path))
    try:
        with open(path, "rb") as file:
            return _inputs_first(_jobs_in(read_documents(file.read(MAX_BYTES + 1))))
    except OSError as error:
        raise SpecError(f"{name}: cannot read the job file: {error.strerror}.") from None
    except SpecError as error:
        raise SpecError("\n".join(f"{name}: {line}" for line in str(error).splitlines())) from None


def read_documents(text: bytes) -> list[Any]:
    if len(text) > MAX_BYTES:
        raise SpecError("a job file is at most 1 MiB. To encode a data file, use `qdp encode`.")
    try:
        reader = _Reader()
        return [reader.value(node) for node in yaml.compose_all(text, _Composer)]
    except yaml.MarkedYAMLError as error:
        advice = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        if "\N{NO-BREAK SPACE}".encode() in text:
            advice = " The file has no-break spaces, which look like spaces and are not."
        if "alias" in str(error):
            advice = " Quote a glob that starts with *."
        raise SpecError(f"{_place(error.problem_mark)}: not valid YAML: {error.problem}.{advice}") from None
    except yaml.YAMLError:
        raise SpecError(
            "not a YAML file in UTF-8 or UTF-16. To encode a data file, use `qdp encode`."
        ) from None
    except RecursionError:
        raise SpecError("the YAML is nested too deeply.") from None


def spec_in(resource: Any) -> AnySpec:
    """The spec of a whole resource of either kind."""
    kind = resource.get("kind") if isinstance(resource, dict) else None
    if isinstance(kind, str) and kind not in (KIND, KERNEL_KIND):
        raise SpecError(printable(f"kind: {kind!r:.60} is not allowed. {suggest(kind, (KIND, KERNEL_KIND))}"))
    return KernelJob.parse(resource).spec if kind == KERNEL_KIND else Job.parse(resource).spec


def _jobs_in(documents: list[Any]) -> list[AnySpec]:
    documents = [document for document in documents if document is not None]
    jobs = [d for d in documents if isinstance(d, dict) and d.get("kind") in (KIND, KERNEL_KIND)]
    if not jobs and len(documents) != 1:
        raise SpecError(f"expected one {KIND}, found 0.")
    specs = []
    for number, job in enumerate(jobs or documents, 1):
        try:
            specs.append(spec_in(job))
        except SpecError as error:
            place = f"job {number}: " if len(jobs) > 1 else ""
            raise SpecError("\n".join(place + line for line in str(error).splitlines())) from None
    return specs


def _inputs_first(specs: list[AnySpec]) -> list[AnySpec]:
    makers = {canonical_uri(spec.output.uri): n for n, spec in enumerate(specs)}
    order = graphlib.TopologicalSorter[int](dict.fromkeys(range(len(specs)), ()))
    for n, spec in enumerate(specs):
        if (other := makers[canonical_uri(spec.output.uri)]) != n:
            raise SpecError(f"jobs {n + 1} and {other + 1} have the same output.")
        reads = [spec.preprocess.source] if isinstance(spec, JobSpec) else [*spec.inputs.values()]
        order.add(n, *{makers.get(canonical_uri(uri), n) for uri in reads if uri} - {n})
    try:
        return [specs[n] for n in order.static_order()]
    except graphlib.CycleError as error:
        numbers = ", ".join(str(n + 1) for n in sorted({*error.args[1]}))
        raise SpecError(f"jobs {numbers} each need the output of another of them.") from None


class _Composer(yaml.BaseLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        return _PLAIN if kind is yaml.ScalarNode and implicit[0] else super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]


class _Reader:
    def __init__(self) -> None:
        self._nodes = 0

    def value(self, node: yaml.Node) -> Any:
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise SpecError(f"the YAML expands to more than {MAX_NODES:,} values.")
        if node.tag == _PLAIN:
            return _scalar(node)
        if node.tag.removeprefix("tag:yaml.org,2002:") not in ("str", "seq", "map"):
            raise SpecError(f"{_place(node.start_mark)}: tags such as {node.tag!r} are not supported.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node)
        return (
            [self.value(item) for item in node.value] if isinstance(node, yaml.SequenceNode) else node.value
        )

    def _mapping(self, node: yaml.MappingNode) -> dict[str, Any]:
        result: dict[str, Any] = {}
        written: set[str] = set()
        for key_node, value_node in node.value:
            key, value, place = self.value(key_node), self.value(value_node), _place(key_node.start_mark)
            if key == "<<" and key_node.tag == _PLAIN:
                for merged in reversed(value if isinstance(value, list) else [value]):
                    if not isinstance(merged, dict):
                        raise SpecError(f"{place}: only mappings can be merged.")
                    if written & merged.keys():
                        raise SpecError(
                            f"{place}: tools disagree on a merge after a key it sets. Move << first."
                        )
                    result |= merged
            elif not isinstance(key, str):
                raise SpecError(f"{place}: this key is read as {key!r:.40}, not as text: quote it.")
            elif key in written:
                raise SpecError(f"{place}: {key!r} is given twice.")
            else:
                written.add(key)
                result[key] = value
        return result


def _scalar(node: yaml.Node) -> object:
    text: str = node.value
    if text in _WORDS:
        return _WORDS[text]
    if _NOT_FINITE.fullmatch(text):
        raise SpecError(f"{_place(node.start_mark)}: {text} cannot be sent to Kubernetes.")
    digits = text.replace("_", "") if text[0] in "+-0123456789" else text
    if integer := _INTEGER.fullmatch(digits):
        return int(digits, 8 if integer["octal"] else 0)
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        # On its way through JSON, 2.0 becomes 2.
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _place(mark: Any) -> str:
    return f"line {mark.line + 1}, column {mark.column + 1}"
