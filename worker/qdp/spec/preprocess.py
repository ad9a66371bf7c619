"""`spec.preprocess`: the steps that are fitted to the input, or the output whose fitted steps are reused."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from qdp.errors import SpecError
from qdp.spec.model import Model, refuse
from qdp.spec.uri import Uri, canonical_uri

#: The most features that PCA takes. It holds a covariance matrix, which at this width is 128 MiB.
MAX_PCA_WIDTH = 4096
#: The most numbers that the steps may fit. The plan holds all of them as JSON.
MAX_FITTED_NUMBERS = 1 << 22
#: The options that each type of step takes, with their defaults.
STEP_OPTIONS: Mapping[str, Mapping[str, object]] = {
    "fill": {"value": None},
    "standardize": {},
    "pca": {"components": None},
    "minmax": {"min": 0.0, "max": 1.0, "clip": False},
}
Bound = Annotated[float, Field(ge=-1e100, le=1e100)]


class Step(Model):
    """A transform of the features, fitted to what the steps before it give."""

    type: Literal["fill", "standardize", "pca", "minmax"]
    """fill replaces nulls and NaNs, and must come first. The others are scikit-learn's scalers and PCA."""
    value: Bound | None = None
    """fill: what to put in. By default, each feature's mean."""
    components: Annotated[int, Field(ge=1, le=MAX_PCA_WIDTH)] | None = None
    """pca: how many to keep. Required."""
    min: Bound | None = None
    """minmax: what each feature's least value becomes (default 0)."""
    max: Bound | None = None
    """minmax: what each feature's greatest value becomes (default 1)."""
    clip: bool | None = None
    """minmax: hold new rows within min and max too (default false)."""

    @model_validator(mode="after")
    def _options_suit_type(self) -> Self:
        for owner, options in STEP_OPTIONS.items():
            for name in options:
                if getattr(self, name) is not None and owner != self.type:
                    raise refuse(name, f"{self.type} has no such option. It belongs to {owner}.")
        if self.type == "pca" and self.components is None:
            raise refuse("components", "pca needs the number of components to keep.")
        if self.type == "minmax" and not self.option("min") < self.option("max"):
            raise refuse("max", "must be more than min. They are 0 and 1 by default.")
        return self

    def option(self, name: str) -> Any:
        value = getattr(self, name)
        return STEP_OPTIONS[self.type][name] if value is None else value

    def document(self) -> dict[str, Any]:
        defaults = STEP_OPTIONS[self.type]
        return {name: value for name, value in super().document().items() if value != defaults.get(name)}


class Preprocess(Model):
    """What is done to the features before they are encoded."""

    steps: Annotated[list[Step], Field(max_length=16)] = []
    """Fitted to this job's input, in order."""
    source: Uri | None = Field(None, alias="from")
    """A committed output, whose fitted steps are applied as they are. For test data, name the training output."""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.steps and self.source:
            raise refuse("from", "give steps or from, not both.")
        if any(step.type == "fill" for step in self.steps[1:]):
            raise refuse("steps", "fill must be the first step, since the others cannot take nulls.")
        return self

    def document(self) -> dict[str, Any]:
        if self.source:
            return {"from": canonical_uri(self.source)}
        return {"steps": [step.document() for step in self.steps]} if self.steps else {}

    def width_after(self, width: int) -> int:
        """How many features the steps make of `width`; a SpecError if they cannot take so many."""
        numbers = 0
        for n, step in enumerate(self.steps):
            if step.components and width > MAX_PCA_WIDTH:
                raise SpecError(
                    f"preprocess.steps[{n}]: pca takes up to {MAX_PCA_WIDTH:,} features, but rows have "
                    f"{width:,}. Choose fewer, or shrink images with input.resize."
                )
            if step.components and step.components > width:
                raise SpecError(
                    f"preprocess.steps[{n}].components: {step.components} is more than the {width} features a row."
                )
            numbers += width * (1 + (step.components or 1))
            width = step.components or width
        if numbers > MAX_FITTED_NUMBERS:
            raise SpecError(
                f"preprocess.steps: they would fit {numbers:,} numbers, and the limit is "
                f"{MAX_FITTED_NUMBERS:,}. Choose fewer features or components."
            )
        return width
