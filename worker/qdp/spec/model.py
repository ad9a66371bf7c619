"""The base of every part of a job, and validation errors in the user's terms."""

import typing
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, PydanticCustomError

from qdp.errors import SpecError, abridge, counted, printable, suggest


class Model(BaseModel):
    """Strictly typed, as the API server is; camelCase in documents and snake_case in Python."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        extra="forbid",
        strict=True,
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        # A NumPy integer is as good as Python's.
        return {
            k: int(v) if isinstance(v, Integral) and not isinstance(v, int) else v
            for k, v in value.items()
            if v is not None
        }

    @classmethod
    def parse(cls, document: object, *, at: str = "", snake_case: bool = False) -> Self:
        """Validate `document`, which stands at the path `at`; raise a SpecError that lists every fault."""
        try:
            return cls.model_validate(document, by_name=snake_case, context={"from_python": snake_case})
        except ValidationError as error:
            raise SpecError("\n".join(_explain(cls, fault, at) for fault in error.errors())) from None

    def document(self) -> dict[str, Any]:
        """The model as JSON data, without the fields that are at their defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)


def refuse(field: str, message: str) -> PydanticCustomError:
    """An error for a model's validator to raise, so that the message names one of the model's fields."""
    return PydanticCustomError("refused", "{message}", {"field": field, "message": message})


def _explain(model: type[BaseModel], fault: ErrorDetails, at: str) -> str:
    place, value, context = fault["loc"], fault["input"], fault.get("ctx", {})
    parent = _model_at(model, place[:-1])
    fields = _fields(parent)
    match fault["type"]:
        case "extra_forbidden":
            message = f"unknown field. {suggest(str(place[-1]), fields)}"
        case "missing":
            message = "this field is required."
        case "literal_error" if place[-1] in fields:
            message = f"{value!r} is not allowed. {suggest(str(value), _choices(fields[str(place[-1])]))}"
        case "string_type" if isinstance(value, bool):
            message = "expected text. YAML reads a bare y, n, yes, no, on or off as a boolean: quote it."
        case "string_type" if isinstance(value, int | float):
            message = f"expected text, got the number {value}: quote it."
        case "list_type" if isinstance(value, str):
            message = f"expected a list: write [{value!r}]."
        case "model_type":
            inner = abridge(_fields(_model_at(model, place)))
            message = f"expected a mapping of fields, got {value!r:.60}. The fields are {inner}."
        case "too_short" if isinstance(value, list):
            message = f"the list needs at least {counted(context['min_length'], 'item')}."
        case "too_long" if isinstance(value, list):
            message = f"the list has {len(value):,} items, and the limit is {context['max_length']:,}."
        case "refused":
            place, message = (*place, context["field"]), context["message"]
        case "value_error":
            message = str(context["error"])
        case _:
            message = f"{fault['msg'].replace('Input should', 'should')}, got {value!r:.60}."
    path = at + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return f"{printable(path.lstrip('.'))}: {message}" if path else message


def _fields(model: type[BaseModel] | None) -> dict[str, Any]:
    return {f.alias or name: f.annotation for name, f in model.model_fields.items()} if model else {}


def _model_at(model: type[BaseModel] | None, place: tuple[int | str, ...]) -> type[BaseModel] | None:
    for step in place:
        if isinstance(step, str):
            inner = _leaves(_fields(model).get(step))
            model = next((t for t in inner if isinstance(t, type) and issubclass(t, BaseModel)), None)
    return model


def _choices(annotation: object) -> list[str]:
    return [leaf for leaf in _leaves(annotation) if isinstance(leaf, str)]


def _leaves(annotation: object) -> list[object]:
    parts = typing.get_args(annotation)
    return [leaf for part in parts for leaf in _leaves(part)] if parts else [annotation]
